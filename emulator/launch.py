"""One launch: cores run one after another, each until it ends or waits for another core."""

from __future__ import annotations

from array import array
from collections import Counter, deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from itertools import combinations
from types import CodeType
from typing import Any

import numpy as np
from greenlet import greenlet

from tilemu.emulator.checks.gm_races import GmRaces
from tilemu.emulator.checks.order import Meeting
from tilemu.emulator.core import Core, running
from tilemu.emulator.faults import FaultLog, Halt
from tilemu.emulator.gm import Argument
from tilemu.emulator.lines import Line, user_line
from tilemu.emulator.run import TRACE_LIMIT, Run, Trace, bytes_covered
from tilemu.emulator.settings import current_settings
from tilemu.emulator.ub import UnifiedBuffer

MAX_CORES = 65_535  # the launch's block count is a 16-bit field
_NO_TRACE = Trace(deque(maxlen=0), deque(maxlen=0))


class Launch:
    def __init__(
        self, name: str, blocks: int, *, per_block: int = 1, auto_sync: bool = True, insert_sync: bool | None = None
    ) -> None:
        if not 1 <= blocks <= MAX_CORES:
            raise ValueError(f"a kernel runs on 1 to {MAX_CORES:,} cores, not {blocks:,}")
        self.line = user_line()
        self.settings = current_settings()
        self.chip = self.settings.chip
        self.blocks, self.per_block = blocks, per_block
        self.auto_sync = auto_sync
        self.insert_sync = insert_sync  # None: off, until the kernel makes an automatic tensor
        self.run = Run(kernel=name, chip=self.chip, cores=blocks * per_block)
        self.log = FaultLog(self.settings.collect, self.settings.quiet)
        self.arguments: dict[Argument, GmRaces] = {}
        self.meetings: dict[Hashable, Meeting] = {}
        self.rounds: Counter[Hashable] = Counter()  # how often each cross-core call has been made
        self.lines: dict[tuple[int, int], tuple[Line, CodeType]] = {}
        self.notes: dict[Hashable, Any] = {}  # the front end's
        self._resident: dict[Core, greenlet] = {}
        self._spare: list[UnifiedBuffer] = []

    def argument(self, name: str, value: Any) -> Argument:
        argument = Argument(name, value, self.settings.compute, self.settings.before_write)
        self.arguments[argument] = GmRaces(argument)
        return argument

    def execute(self, body: Callable[[Core], None]) -> Run:
        for one, other in combinations(self.arguments, 2):
            if np.may_share_memory(one.source, other.source):
                one.unshare()
                other.unshare()
        finished = False
        try:
            with suppress(Halt), np.errstate(all="ignore"):
                self._schedule(body)
            finished = True
        finally:
            for argument in self.arguments:
                argument.finish(keep=finished)
            for core, thread in list(self._resident.items()):
                thread.throw()
                self._retire(core)
            self.run.faults = list(self.log.faults.values())
            self.arguments.clear()
            for ub in self._spare:
                ub.calls.clear()
            for observer in self.settings.observers:
                observer(self.run)
        return self.run

    def _schedule(self, body: Callable[[Core], None]) -> None:
        """More cores than the chip has run in waves, so one that waits for a later wave hangs."""
        started = 0
        while started < self.run.cores or self._resident:
            ready = next((core for core in self._resident if core.waiting and core.waiting[2]()), None)
            if ready is None and started < self.run.cores and len(self._resident) < self.chip.cores:
                ready = self._start(started, body)
                started += 1
            if ready is None:
                self._report_hang(started)
            else:
                self._resume(ready)

    def _start(self, index: int, body: Callable[[Core], None]) -> Core:
        trace = _NO_TRACE
        if self.run.traces is not None:
            self.run.traces.append(trace := Trace([], array("q")))
        core = Core(self, index, self._spare.pop() if self._spare else UnifiedBuffer(self.chip), trace)
        thread = self._resident[core] = greenlet(partial(_main, core, body))
        thread.gr_context = copy_context()
        return core

    def _resume(self, core: Core) -> None:
        core.time, core.waiting = self.run.steps, None
        try:
            self._resident[core].switch()
        finally:
            self.run.steps = core.time
        if core.waiting is None:
            self._retire(core)

    def _retire(self, core: Core) -> None:
        del self._resident[core]
        core.races.forget()
        self._spare.append(core.ub)
        buffers = list(core.buffers)
        if buffers != self.run.buffers and bytes_covered(buffers) > self.run.ub_bytes:
            self.run.buffers = buffers

    def block(self, core: Core, what: str, line: Line, ready: Callable[[], bool]) -> None:
        """Let other cores run until `ready()`."""
        if not ready():
            core.waiting = (what, line, ready)
            scheduler = self._resident[core].parent
            assert scheduler is not None
            scheduler.switch()

    def _report_hang(self, started: int) -> None:
        waits: dict[tuple[str, Line], list[int]] = {}
        for core in self._resident:
            assert core.waiting is not None
            waits.setdefault(core.waiting[:2], []).append(core.index)
        ended = sorted(set(range(started)) - {core.index for core in self._resident})
        states = [f"{_name(cores)} waiting at {line} for {what}" for (what, line), cores in waits.items()]
        states += [f"{_name(ended)} finished"] if ended else []
        cure = "Every core must reach each synchronisation, and every wait needs its set."
        if started < self.run.cores:
            cure = f"{self.chip.name} runs only {self.chip.cores} cores at once; launch no more than that."
        next(iter(self._resident)).halt("sync", "hangs: " + "; ".join(states), cure, next(iter(waits))[1])

    def ring(self, core: Core) -> None:
        """Enforce the limits on a launch's length."""
        budget = self.settings.budget
        if core.time > budget:
            core.halt(
                "sync",
                f"is still running after the budget of {budget:,} steps",
                "End the loop, or raise the limit with tilemu.capture(budget=...).",
            )
        if core.time > TRACE_LIMIT and self.run.traces is not None:
            self.run.traces = None
            for resident in self._resident:
                resident.records, resident.offsets = _NO_TRACE
        core.alarm = budget if self.run.traces is None else min(budget, TRACE_LIMIT)


def _main(core: Core, body: Callable[[Core], None]) -> None:
    running.set(core)
    body(core)
    core.check_exit()


def _name(cores: list[int]) -> str:
    if len(cores) > 2 and cores == list(range(cores[0], cores[-1] + 1)):
        return f"cores {cores[0]} to {cores[-1]} are"
    return f"core {cores[0]} is" if len(cores) == 1 else f"cores {', '.join(map(str, cores))} are"
