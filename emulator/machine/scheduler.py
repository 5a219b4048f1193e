"""Runs a launch: its cores one after another, each until it ends or waits for another core."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import partial

import numpy as np
from greenlet import greenlet

from tilemu.emulator.checks.outputs import check_filled
from tilemu.emulator.faults import Halt
from tilemu.emulator.machine.call_cache import CallCache
from tilemu.emulator.machine.core import Core
from tilemu.emulator.machine.launch import Launch
from tilemu.emulator.memory.ub import UnifiedBuffer
from tilemu.emulator.reporting import running
from tilemu.emulator.run import Run, bytes_covered
from tilemu.emulator.sites import Line
from tilemu.emulator.trace import share_records

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
Body = Callable[[Core], None]


def execute(launch: Launch, body: Body) -> Run:
    """Call `body` on each core. If that raises, the arguments are left as they were."""
    scheduler = _Scheduler(launch, body)
    try:
        with suppress(Halt), _fewer_collections(), np.errstate(all="call", under="ignore", call=_note_overflow):
            scheduler.run_all()
            for argument in launch.arguments:
                check_filled(argument, launch.log, launch.site)
        launch.run.finished = True
    finally:
        for argument in launch.arguments:
            argument.finish(keep=launch.run.finished)
        scheduler.close()
        launch.run.faults, launch.run.guessed = list(launch.log.faults.values()), launch.log.guessed
        launch.arguments.clear()
        launch.scalar_caches.clear()
        for observer in launch.settings.observers:
            observer(launch.run)
    return launch.run


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """Records are many and stay alive, so the garbage collector would spend a third of the time looking at them."""
    usual = gc.get_threshold()
    raised = 0 < usual[0] < _OBJECTS_BETWEEN_COLLECTIONS  # if not, the program or another thread has chosen
    if raised:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *usual[1:])
    try:
        yield
    finally:
        if raised:
            gc.set_threshold(*usual)


def _note_overflow(what: str, flags: int) -> None:
    """NumPy calls this after making an inf or NaN, so other instructions need no check."""
    if isinstance(core := running.get(), Core):
        core.suspects.saw_overflow = True


class _Scheduler:
    def __init__(self, launch: Launch, body: Body) -> None:
        self.launch, self.run, self.body = launch, launch.run, body
        self.started = 0
        self.resident: dict[Core, tuple[greenlet, CallCache]] = {}
        self.spare: list[CallCache] = []  # a core that ends leaves its UB to the next, with the calls decoded for it

    def run_all(self) -> None:
        """More cores than the chip has run in waves, so one that waits for a later wave hangs."""
        while self.started < self.run.cores or self.resident:
            ready = next((core for core in self.resident if core.waiting and core.waiting.is_over()), None)
            if ready is None and self.started < self.run.cores and len(self.resident) < self.launch.chip.cores:
                ready = self._start()
            if ready is None:
                self._report_hang()
            else:
                self._resume(ready)

    def close(self) -> None:
        for core, (thread, _) in list(self.resident.items()):
            thread.throw()
            self._retire(core)
        for cache in self.spare:
            cache.clear()

    def _start(self) -> Core:
        cache = self.spare.pop() if self.spare else CallCache(UnifiedBuffer(self.launch.chip))
        core = Core(self.launch, self.started, cache.ub)
        thread = greenlet(partial(self._main, core, cache))
        thread.gr_context = copy_context()
        self.resident[core] = thread, cache
        self.started += 1
        return core

    def _main(self, core: Core, cache: CallCache) -> None:
        running.set(core)
        cache.serve(core)
        try:
            self.body(core)
        except Exception:  # a fault that is still to be reported may be the cause
            core.report_deferred()
            raise
        core.check_exit()

    def _resume(self, core: Core) -> None:
        core.time, core.waiting = self.run.steps, None
        try:
            self.resident[core][0].switch()
        finally:
            self.run.steps = core.time
        if core.waiting is None:
            self._retire(core)
            if self.run.traces and all(other.index != core.index - 1 for other in self.resident):
                self.launch.shared_steps += share_records(self.run.traces, core.index)

    def _retire(self, core: Core) -> None:
        self.spare.append(self.resident.pop(core)[1])
        buffers = list(core.buffers)
        if buffers != self.run.buffers and bytes_covered(buffers) > self.run.ub_bytes:
            self.run.buffers = buffers

    def _report_hang(self) -> None:
        waits = {core: core.waiting for core in self.resident if core.waiting}
        alike: dict[tuple[str, Line], list[int]] = {}
        for core, wait in waits.items():
            alike.setdefault((wait.what, wait.site.line), []).append(core.index)
        ended = sorted(set(range(self.started)) - {core.index for core in waits})
        states = [f"{_name(cores)} waiting at {line} for {what}" for (what, line), cores in alike.items()]
        states += [f"{_name(ended)} finished"] if ended else []
        chip, cure = self.launch.chip, "Every core must reach each synchronisation, and every wait needs its set."
        if self.started < self.run.cores:
            cure = f"{chip.name} runs only {chip.cores} cores at once; launch no more than that."
        core, wait = next(iter(waits.items()))
        core.halt("sync", "hangs: " + "; ".join(states), cure, wait.site)


def _name(cores: list[int]) -> str:
    if len(cores) > 2 and cores == list(range(cores[0], cores[-1] + 1)):
        return f"cores {cores[0]} to {cores[-1]} are"
    return f"core {cores[0]} is" if len(cores) == 1 else f"cores {', '.join(map(str, cores))} are"
