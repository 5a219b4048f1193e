"""Stops a loop of plain Python, which takes no steps and so would never use up the budget."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from tilemu.emulator.machine.core import Core, current_core
from tilemu.frontends.pyasc.frames import finder
from tilemu.kernels.callers import is_library

_TICK = 0.25  # seconds of CPU time, so a pause in a debugger does not count
_STEPS_A_SECOND = 5_000_000
_PATIENCE = 2.0  # seconds, however small the budget


@contextmanager
def watching_for_idle_loops(budget: int) -> Iterator[None]:
    """It needs a signal, and those reach only the main thread, and not on Windows."""
    if not hasattr(signal, "SIGVTALRM") or threading.current_thread() is not threading.main_thread():
        yield
        return
    limit, idle, last = max(_PATIENCE, budget / _STEPS_A_SECOND), 0.0, None

    def tick(number: int, frame: FrameType | None) -> None:
        nonlocal idle, last
        if isinstance(core := current_core(), Core) and frame and not is_library(frame):
            idle, last = (idle + _TICK if last == (core.index, core.time) else 0.0), (core.index, core.time)
            if idle >= limit:
                summary = f"has run plain Python for {idle:.0f} s without a step, which uses up the budget"
                cure = "End the loop, or raise the limit with tilemu.capture(budget=...)."
                core.halt("sync", summary, cure, finder.get().find(frame))

    handler = signal.signal(signal.SIGVTALRM, tick)
    timer = signal.setitimer(signal.ITIMER_VIRTUAL, _TICK, _TICK)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, *timer)
        signal.signal(signal.SIGVTALRM, signal.SIG_DFL if handler is None else handler)
