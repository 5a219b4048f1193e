"""One vector core: its UB, its registers, and the order of its pipes."""

from array import array
from collections import deque
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple, cast

from greenlet import getcurrent

from tilemu.emulator.checks.hazards import Hazard
from tilemu.emulator.checks.suspects import Suspects
from tilemu.emulator.checks.ub_races import UbRaces
from tilemu.emulator.machine.clocks import Clock, Clocks
from tilemu.emulator.machine.flags import INSERTED_ID, SETS, WAITS, event_name, first_flag, id_of
from tilemu.emulator.machine.launch import Launch
from tilemu.emulator.machine.modes import DEFAULT_MODES
from tilemu.emulator.memory.ub import Buffer, UnifiedBuffer
from tilemu.emulator.records import Barrier, Control, Placed, S, Signal
from tilemu.emulator.reporting import Reporter, running
from tilemu.emulator.sites import Site
from tilemu.emulator.trace import TRACE_LIMIT, Trace, place

_NO_TRACE = Trace(deque(maxlen=0), deque(maxlen=0))
_PATIENCE = 1000  # steps for which a deferred report waits
_BARRIERS = {pipe: Barrier(pipe) for pipe in (None, *range(4))}


class Wait(NamedTuple):
    what: str
    site: Site
    is_over: Callable[[], bool]


class Core(Reporter):
    def __init__(self, launch: Launch, index: int, ub: UnifiedBuffer) -> None:
        super().__init__(launch.log, launch.chip, index, launch.site)
        self.launch, self.ub, self.compute = launch, ub, launch.settings.compute
        trace = _NO_TRACE
        if launch.run.traces is not None:
            launch.run.traces.append(trace := Trace([], array("q")))
        self.records, self.offsets = trace
        self.time = 0  # steps of the whole launch so far
        self.alarm = 0  # a limit is due once `time` passes this
        self._deferred_until = 0
        self.waiting: Wait | None = None

        self.modes = DEFAULT_MODES
        self.results: dict[str, Any] = {}  # the registers in which instructions leave counts, by instruction
        self.cross_core_modes: dict[int, int] = {}  # of each cross-core flag that it has set
        self.buffers: dict[Buffer, bool] = {}  # all that it has declared, in order, and whether each is in use
        self.stack_start = 0  # the first UB byte above all buffers of its pipe

        in_order = launch.policy.orders_vector_calls or self.chip.vector_functions
        self.clocks = Clocks(in_order, lambda pipe: self.races.times(pipe))
        self.races: UbRaces = UbRaces(self.clocks.pipes, ub.reach, self.resolve)
        self.has_pipe = False  # whether the kernel has made a TPipe, which hands out the flags
        self.suspects = Suspects(ub, self.compute, launch.settings.ignore)
        self.taken_flags: set[int] = set()  # handed out to a queue or to the kernel
        self.lost_flags: dict[int, Site] = {}  # the taken ones that the reset of a pool never gave back
        self._set_flags: dict[int, tuple[Clock, Site]] = {}
        self._early_waits: dict[int, tuple[Site, int]] = {}  # each with its time
        ub.power_on()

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

    def set_modes(self, **changes: Any) -> None:
        self.modes = self.modes.changed(changes)

    def hint(self, kind: str) -> str:
        since = self.modes.counter
        return f" Counter mode has been on since {since}, so masks count elements." if since and kind != "state" else ""

    # Order between its pipes

    def set_flag(self, flag: int) -> None:
        record = SETS[flag]
        if flag in self._set_flags:
            self.report(
                "sync",
                f"sets {event_name(flag)} id {record.id}, which is still set from {self._set_flags[flag][1]}",
                "Wait for a flag before setting it again, or take a free id from `alloc_event_id`.",
            )
        done = self.clocks.pipes[record.source][:4]  # clocks.done, spelt out for speed
        done[record.source] = self.step()
        self._set_flags[flag] = done, self.site
        self.records.append(self.site.placed.get(record) or place(record, self.site))
        if self.deferred and flag in self.deferred:
            self._end_early_wait(flag)

    def wait_flag(self, flag: int) -> None:
        record = WAITS[flag]
        if posted := self._set_flags.pop(flag, None):
            self.clocks.wait(record.target, posted[0], self.time)
            self.records.append(self.site.placed.get(record) or place(record, self.site))
        elif record.target in (S, record.source) or flag in self.deferred or self._lost_count():
            self.step()
            self._report_endless_wait(flag, self.site)
        else:  # only its pipe is held, and the scalar unit may yet issue the set
            self._early_waits[flag] = self.site, self.step()
            self.defer(flag, partial(self._report_endless_wait, flag, self.site))

    def _lost_count(self) -> bool:
        """Whether sets and waits are already known not to pair up."""
        return any(fault.kind == "sync" and fault.severity == "error" for fault in self.log.faults.values())

    def _report_endless_wait(self, flag: int, site: Site) -> None:
        self.report(
            "sync",
            f"waits for {event_name(flag)} id {id_of(flag)}, which is not set, so the chip would hang",
            "Call `set_flag` with the same event and id before each wait.",
            site=site,
        )

    def _end_early_wait(self, flag: int) -> None:
        """A set has come after its wait. That works, unless the set in turn waits for the pipe that is held."""
        site, time = self._early_waits.pop(flag)
        if self._set_flags[flag][0][SETS[flag].target] >= time:
            self.report_deferred()
            return
        del self.deferred[flag]
        self.wait_flag(flag)
        summary = f"waits for {event_name(flag)} id {id_of(flag)} before {self.site} sets it"
        cure = "Set it first: the chip hangs if the waiting pipe's queue fills up in between."
        self.report("sync", summary, cure, site=site, severity="warning")

    def free_flag(self, first: int) -> int:
        """The lowest flag of an event that the TPipe has not handed out."""
        flag = first
        while flag in self.taken_flags:
            flag += 1
        if flag - first < self.chip.event_ids:
            return flag
        summary = f"needs one more {event_name(first)} id, but all {self.chip.event_ids} are taken"
        lost = [each for each in range(first, flag) if each in self.lost_flags]
        if not lost:
            self.halt("sync", summary, "Each queued or freed buffer holds one id: use fewer buffers, or release ids.")
        summary += f": the real library's reset of a pool, as at {self.lost_flags[lost[0]]}, never gives its ids back"
        self.report("vendor-defect", summary, "Call `free_all_event` on the pool's queues before each reset.")
        for each in lost:
            self.taken_flags.discard(each)
            del self.lost_flags[each]
        return lost[0]

    def flag_pair(self, first: int) -> None:
        """Set and wait for an event's lowest free flag, as the library does within a call."""
        flag = self.free_flag(first) if first in self.taken_flags else first
        self.set_flag(flag)
        self.wait_flag(flag)

    def report_missing_pipe(self, call: str) -> None:
        summary = f"calls `{call}`, which takes its event ids from a TPipe, but the kernel has none"
        self.report("sync", summary, "Make a TPipe first.", severity="warning", about="pipe")

    def barrier(self, pipe: int | None) -> None:
        """None stands for all pipes."""
        time = self.step()
        if pipe is None:
            self.clocks.learn(S, [time] * 4)
        elif pipe != S:
            self.clocks.learn(pipe, self.clocks.done(pipe, time))
        self.trace(_BARRIERS[pipe])

    def resolve(self, hazard: Hazard) -> None:
        """Add the flag pair that the compiler would, or else report a race."""
        policy = self.launch.policy
        if policy.inserts_flag(hazard):
            self.clocks.order_after(hazard.pipe, hazard.earlier_pipe, hazard.earlier_time)
            flag = first_flag(hazard.earlier_pipe, hazard.pipe) + INSERTED_ID
            self.trace(SETS[flag])
            self.trace(WAITS[flag])
        else:
            self.report("race", hazard.describe(), policy.cure(hazard), about=hazard.earlier_site.line)

    # Order between cores

    def post(self, name: Hashable, pipe: int | None = None) -> None:
        """Tell other cores that `pipe`, or every pipe, is done."""
        if pipe is None:
            self.barrier(None)
        time = self.step()
        done = [time] * 4 if pipe is None else self.clocks.done(pipe, time)
        self.launch.meetings[name].post(self.index, done, self.clocks.other_cores)
        self.records.append(Placed(Signal(False, name, pipe), self.site))

    def meet(self, name: Hashable, what: str, cores: int = 1) -> None:
        """Wait until `cores` cores have posted; as many will wait here."""
        meeting = self.launch.meetings[name]
        if meeting.posts < cores:
            self.waiting = Wait(what, self.site, lambda: meeting.posts >= cores)
            cast(Any, getcurrent().parent).switch()  # to the scheduler
        self.clocks.other_cores = meeting.leave(self.clocks.other_cores)
        if own := self.clocks.other_cores.get(self.index):
            self.clocks.learn(S, own)
        if meeting.leavers == cores:
            del self.launch.meetings[name]
        self.records.append(Placed(Signal(True, name), self.site))

    def synchronise(self, name: Hashable, what: str, cores: int) -> None:
        """Post that all is done, and wait until `cores` cores have done the same."""
        self.post(name)
        if self.launch.meetings[name].posts == self.launch.run.cores:  # every core of the launch stands still here
            for races in self.launch.arguments.values():
                races.forget()
        self.meet(name, what, cores)

    def follows(self, pipe: int, core: int, earlier_pipe: int, time: int) -> bool:
        """Whether new work on `pipe` comes after what a pipe of any core did at `time`."""
        known = self.clocks.pipes[pipe] if core == self.index else self.clocks.other_cores.get(core)
        return known is not None and known[earlier_pipe] >= time

    def check_exit(self) -> None:
        self.report_deferred()
        for flag, (_, site) in self._set_flags.items():
            number = SETS[flag].id
            summary = f"ends with {event_name(flag)} id {number} still set, which disturbs the next kernel"
            self.report("sync", summary, "Wait for every flag that is set.", site=site, severity="warning")
        if since := self.modes.counter:
            self.report("state", "ends in counter mask mode", "Call `set_mask_norm()` and `reset_mask()`.", site=since)
        if atomic := self.modes.atomic:
            self.report("state", f"ends with atomic {atomic[0]} on", "Call `set_atomic_none()`.", site=atomic[1])


current_core = cast(Callable[[], Core], running.get)
