"""One vector core: its UB, its registers, and the order of its pipes."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, cast

from greenlet import getcurrent

from tilemu.emulator.checks.hazards import Hazard
from tilemu.emulator.checks.suspects import Suspects
from tilemu.emulator.checks.ub_races import UbRaces
from tilemu.emulator.machine.clocks import Clocks
from tilemu.emulator.machine.flag_register import FlagRegister
from tilemu.emulator.machine.flags import INSERTED_ID, SETS, WAITS, first_flag
from tilemu.emulator.machine.launch import Launch
from tilemu.emulator.machine.modes import DEFAULT_MODES
from tilemu.emulator.machine.sequencer import Sequencer
from tilemu.emulator.memory.ub import Buffer, UnifiedBuffer
from tilemu.emulator.records import Barrier, Placed, S, Signal
from tilemu.emulator.reporting import running
from tilemu.emulator.sites import Site

_BARRIERS = {pipe: Barrier(pipe) for pipe in (None, *range(4))}


class Wait(NamedTuple):
    what: str
    site: Site
    is_over: Callable[[], bool]


class Core(Sequencer):
    def __init__(self, launch: Launch, index: int, ub: UnifiedBuffer) -> None:
        super().__init__(launch, index)
        self.ub = ub
        self.waiting: Wait | None = None

        self.modes = DEFAULT_MODES
        self.results: dict[str, Any] = {}  # the registers in which instructions leave counts, by instruction
        self.cross_core_modes: dict[int, int] = {}  # of each cross-core flag that it has set
        self.buffers: dict[Buffer, bool] = {}  # all that it has declared, in order, and whether each is in use
        self.stack_start = 0  # the first UB byte above all buffers of its pipe

        in_order = launch.policy.orders_vector_calls or self.chip.vector_functions
        self.clocks = Clocks(in_order, lambda pipe: self.races.times(pipe))
        self.races: UbRaces = UbRaces(self.clocks.pipes, ub.reach, self.resolve)
        self.flags = FlagRegister(self, self.clocks)
        self.suspects = Suspects(ub, self.compute, launch.settings.ignore)
        ub.power_on()

    def set_modes(self, **changes: Any) -> None:
        self.modes = self.modes.changed(changes)

    def hint(self, kind: str) -> str:
        since = self.modes.counter
        return f" Counter mode has been on since {since}, so masks count elements." if since and kind != "state" else ""

    # Order between its pipes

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

    def settle_rival_stores(self) -> None:
        """Due before the core ends, signals or waits: its later stores may be ordered against those of other cores."""
        for races in self.launch.arguments.values():
            if races.rivals:
                races.rivals.settle()

    def post(self, name: Hashable, pipe: int | None = None) -> None:
        """Tell other cores that `pipe`, or every pipe, is done."""
        self.settle_rival_stores()
        if pipe is None:
            self.barrier(None)
        time = self.step()
        done = [time] * 4 if pipe is None else self.clocks.done(pipe, time)
        self.launch.meetings[name].post(self.index, done, self.clocks.other_cores)
        self.records.append(Placed(Signal(False, name, pipe), self.site))

    def meet(self, name: Hashable, what: str, cores: int = 1) -> None:
        """Wait until `cores` cores have posted; as many will wait here."""
        self.settle_rival_stores()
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
        self.settle_rival_stores()
        self.suspects.check_exit()
        for caches in self.launch.scalar_caches.values():
            caches.end(self)
        self.report_deferred()
        self.flags.check_exit()
        if since := self.modes.counter:
            self.report("state", "ends in counter mask mode", "Call `set_mask_norm()` and `reset_mask()`.", site=since)
        if atomic := self.modes.atomic:
            self.report("state", f"ends with atomic {atomic[0]} on", "Call `set_atomic_none()`.", site=atomic[1])


current_core = cast(Callable[[], Core], running.get)
