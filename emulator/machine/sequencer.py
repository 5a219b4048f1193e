"""The part of a core that counts its steps, keeps its trace, and holds it to the launch's limits."""

from array import array
from collections import deque
from collections.abc import Callable, Hashable

from tilemu.emulator.machine.launch import Launch
from tilemu.emulator.records import Control
from tilemu.emulator.reporting import Reporter
from tilemu.emulator.trace import TRACE_LIMIT, Trace, place

_NO_TRACE = Trace(deque(maxlen=0), deque(maxlen=0))
_PATIENCE = 1000  # steps for which a deferred report waits


class Sequencer(Reporter):
    def __init__(self, launch: Launch, index: int) -> None:
        super().__init__(launch.log, launch.chip, index, launch.site)
        self.launch, self.compute = launch, launch.settings.compute
        trace = _NO_TRACE
        if launch.run.traces is not None:
            launch.run.traces.append(trace := Trace([], array("q")))
        self.records, self.offsets = trace
        self.time = 0  # steps of the whole launch so far
        self.alarm = 0  # a limit is due once `time` passes this
        self._deferred_until = 0

    def step(self) -> int:
        self.time = time = self.time + 1
        if time > self.alarm:
            self.enforce_limits()
        return time

    def enforce_limits(self) -> None:
        run, budget = self.launch.run, self.launch.settings.budget
        if self.time > budget:
            cure = "End the loop, or raise the limit with tilemu.capture(budget=...)."
            self.halt("sync", f"is still running after the budget of {budget:,} steps", cure)
        last_traced = TRACE_LIMIT + self.launch.shared_steps if self.compute else budget
        if self.time > last_traced:
            run.traces, (self.records, self.offsets) = None, _NO_TRACE
        self.alarm = budget if run.traces is None else min(budget, last_traced)
        if self.deferred and self.time > self._deferred_until:
            self.report_deferred()
        elif self.deferred:
            self.alarm = min(self.alarm, self._deferred_until)

    def defer(self, about: Hashable, make_report: Callable[[], None]) -> None:
        """Report an error a little later, but ahead of any other. Until then it can be replaced or withdrawn."""
        self.deferred[about] = make_report
        self._deferred_until = self.time + _PATIENCE
        self.alarm = min(self.alarm, self._deferred_until)

    def trace(self, control: Control) -> None:
        self.records.append(self.site.placed.get(control) or place(control, self.site))
