"""The predicted time of a launch, in the terms of the vendor's profiler."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Protocol

from tilemu.emulator.chips import CHIPS, Chip
from tilemu.emulator.faults import Fault
from tilemu.emulator.memory.ub import Buffer, Use
from tilemu.emulator.records import PIPES, Instruction
from tilemu.emulator.reporting import spelt
from tilemu.emulator.sites import Line
from tilemu.emulator.timing.advice import Adviser
from tilemu.emulator.timing.banks import BankConflict, losses
from tilemu.emulator.timing.bottleneck import Bottleneck
from tilemu.emulator.timing.constants import Constants
from tilemu.emulator.timing.display import Display, shortlist
from tilemu.emulator.timing.lines import LineTime, Spent, Tally, by_line
from tilemu.emulator.timing.simulation import Simulation
from tilemu.emulator.timing.timeline import Painter, Timeline
from tilemu.emulator.trace import TRACE_LIMIT, Trace

_PROFILER_NAMES = {"V": "vec", "S": "scalar", "MTE2": "mte2", "MTE3": "mte3"}
_CONFLICTS_SHOWN, _LINES_SHOWN = 3, 6
_NOTICEABLE = 0.005  # in us, and as a share of the task


class TracedRun(Protocol):
    """What an estimate needs of a `Run`."""

    kernel: str
    chip: Chip
    cores: int
    steps: int
    traces: list[Trace] | None
    buffers: list[Buffer]
    auto_sync: bool

    @property
    def spell(self) -> Callable[[str], str]: ...

    @property
    def ub_bytes(self) -> int: ...

    @property
    def errors(self) -> list[Fault]: ...


def check_conditions(chip: Chip, l2: str) -> None:
    if l2 not in ("cold", "warm"):
        raise ValueError(f"l2 must be 'cold' or 'warm', not {l2!r}")
    if chip.clock_mhz is None:
        timed = ", ".join(other.name for other in CHIPS if other.clock_mhz)
        raise ValueError(f"{chip.name} has no timing model; these chips have one: {timed}")


class Estimate:
    """What `run.estimate()` returns. Pipe times are means over the cores."""

    task_us: float
    """From the launch to the end of the last core."""
    core_us: float
    """The mean time of a core, with its set-up and without the launch."""
    launch_us: float
    setup_us: float
    pipe_us: dict[str, float]
    memory_use: float
    """The share of the shared bandwidth that is in use, while copies last."""
    l2_hit_rate: float
    slowest_core: int

    def __init__(self, run: TracedRun, l2: str = "cold", constants: Constants | None = None) -> None:
        check_conditions(run.chip, l2)
        if run.traces is None:
            raise ValueError(
                f"{run.kernel} took {run.steps:,} steps, and a launch with data keeps only {TRACE_LIMIT:,} for "
                "timing; launch it under tilemu.capture(compute=False), which keeps them all"
            )
        if not run.traces:
            raise ValueError(f"{run.kernel} stopped before any core ran, so there is nothing to time")
        self.kernel, self.chip, self.cores, self.l2 = run.kernel, run.chip, run.cores, l2
        self._errors, self._spell = len(run.errors), run.spell
        k = constants or Constants()
        self._simulation = simulation = Simulation(run.traces, run.chip, l2 == "warm", run.auto_sync, k)
        self.memory_use, self.l2_hit_rate = simulation.memory_use(), simulation.traffic.hit_rate

        turns, resident = simulation.turns, min(run.cores, run.chip.cores)
        self.launch_us = k.launch_time_ns(resident) / 1e3
        setup = k.setup + k.setup_per_buffer * sum(buffer.use is Use.QUEUE for buffer in run.buffers)
        setup_ns = setup * simulation.cycle + k.cold_setup_ns * (l2 == "cold")
        self.setup_us = setup_ns / 1e3 if simulation.traffic.copies else 0.0
        spans = [turn.played.end for turn in turns]
        self.slowest_core = simulation.slowest_core
        self.task_us = self.launch_us + self.setup_us + simulation.end / 1e3
        mean_setup = self.setup_us * resident / run.cores  # later waves find the core warmed up
        self.core_us = mean_setup + sum(spans) / len(turns) / 1e3
        totals = map(sum, zip(*(turn.played.busy for turn in turns), strict=True))
        self.pipe_us = {pipe: total / len(turns) / 1e3 for pipe, total in zip(PIPES, totals, strict=True)}
        self.pipe_us["S"] += mean_setup
        self._spent: dict[int, list[Spent]] = {}  # by core
        self._adviser = Adviser(
            simulation=simulation,
            task_us=self.task_us,
            buffers=run.buffers,
            free_bytes=run.chip.ub_bytes - run.ub_bytes,
            find_spent=lambda: self._spent_by(self.slowest_core),
            find_conflicts=lambda: self.bank_conflicts,
        )

    @property
    def ratios(self) -> dict[str, float]:
        """Each pipe's time over `core_us`."""
        return {pipe: us and us / self.core_us for pipe, us in self.pipe_us.items()}

    @property
    def profile(self) -> dict[str, float]:
        """The same figures under the column names of the vendor's profiler."""
        columns = {"Task Duration(us)": self.task_us, "aiv_time(us)": self.core_us}
        for pipe, name in _PROFILER_NAMES.items():
            columns |= {f"aiv_{name}_time(us)": self.pipe_us[pipe], f"aiv_{name}_ratio": self.ratios[pipe]}
        return columns

    @property
    def bottleneck_name(self) -> str:
        """`bottleneck.name`, without the work of finding the reason."""
        return self._adviser.name

    @cached_property
    def bottleneck(self) -> Bottleneck:
        """What limits the launch, at which line, and what to try."""
        return Bottleneck(self.bottleneck_name, spelt(self._adviser.reason(), self._spell))

    @cached_property
    def bank_conflicts(self) -> list[BankConflict]:
        """Those of the slowest core, the most costly first."""
        simulation, programs = self._simulation, self._simulation.programs
        found: dict[tuple[Line, str, str], BankConflict] = {}
        for code, count in Counter(programs.codes_of(self.slowest_core)).items():
            record = programs.records[code]
            if isinstance(record, Instruction):
                for kind, buffers, cycles in losses(record, simulation.constants.read_write_conflict):
                    key = record.site.line, record.op.name, kind
                    so_far = found.get(key) or BankConflict(*key, (), 0)
                    us = so_far.us + count * cycles * simulation.cycle / 1e3
                    found[key] = BankConflict(*key, tuple(dict.fromkeys(so_far.buffers + buffers)), us)
        return sorted(found.values(), key=lambda conflict: -conflict.us)

    @cached_property
    def costly_conflicts(self) -> list[BankConflict]:
        """The bank conflicts that are worth a cure: none if the task would be no shorter without them."""
        conflicts = [each for each in self.bank_conflicts if each.us >= _NOTICEABLE * max(1, self.task_us)]
        gain_us = conflicts and (self._simulation.end - self._simulation.end_without_conflicts()) / 1e3
        return conflicts if gain_us and gain_us >= _NOTICEABLE * self.task_us else []

    def by_line(self, core: int | None = None) -> list[LineTime]:
        """The time and the stalls of each source line on one core, by default the slowest; the costliest first."""
        return by_line(self._spent_by(self._checked(core)))

    def timeline(self, core: int | None = None) -> Timeline:
        """The spans and stalls of one core; by default the slowest."""
        simulation, core = self._simulation, self._checked(core)
        setup_us = self.setup_us if core < self.chip.cores else 0.0
        timeline = Timeline(self.kernel, core, setup_us + simulation.turns[core].played.end / 1e3)
        simulation.play({core: Painter(timeline, setup_us, simulation.programs, simulation.costs).add})
        return timeline

    def table(self, top: int | None = _LINES_SHOWN) -> str:
        """What `print` shows: the `top` costliest lines and the longest stalls, or with None every line."""
        return self._display(top).text()

    def _checked(self, core: int | None) -> int:
        core = self.slowest_core if core is None else operator.index(core)
        if not 0 <= core < len(self._simulation.turns):
            raise ValueError(f"core must be 0 to {len(self._simulation.turns) - 1}, not {core}")
        return core

    def _spent_by(self, core: int) -> list[Spent]:
        if core not in self._spent:
            tally = Tally(self._simulation.programs, self._simulation.costs)
            self._simulation.play({core: tally.add})
            self._spent[core] = tally.spent
        return self._spent[core]

    @property
    def heading(self) -> str:
        return (
            f"{self.kernel} on {self.cores} core(s) of {self.chip.name}, {self.l2} L2: "
            f"task {self.task_us:,.2f} us (launch {self.launch_us:.2f}), core {self.core_us:,.2f} us"
        )

    def _display(self, top: int | None) -> Display:
        pipes = [(name, f"{self.pipe_us[p]:,.2f} us", f"{self.ratios[p]:.1%}") for p, name in _PROFILER_NAMES.items()]
        notes = [f"Bottleneck: {self.bottleneck}", *map(str, self.costly_conflicts[:_CONFLICTS_SHOWN])]
        if self._errors:
            notes.append(f"The run had {self._errors} error(s); this is the time of what it did.")
        lines = self.by_line() if top is None else shortlist(self.by_line(), top)
        return Display(self.heading, pipes, f"By line, on the slowest core ({self.slowest_core}):", lines, notes)

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return self._display(_LINES_SHOWN).html()
