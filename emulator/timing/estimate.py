"""The predicted time of a launch, in the terms of the vendor's profiler."""

from __future__ import annotations

import html
import operator
from collections import Counter
from functools import cached_property
from typing import Protocol

from tilemu.emulator.chips import CHIPS, Chip
from tilemu.emulator.faults import Fault
from tilemu.emulator.records import PIPES, Instruction
from tilemu.emulator.sites import Line
from tilemu.emulator.timing.banks import BankConflict, losses
from tilemu.emulator.timing.bottleneck import Bottleneck, find_bottleneck
from tilemu.emulator.timing.constants import Constants
from tilemu.emulator.timing.pipes import Log
from tilemu.emulator.timing.simulation import Simulation
from tilemu.emulator.timing.timeline import Painter, Timeline
from tilemu.emulator.trace import TRACE_LIMIT, Trace

_PROFILER_NAMES = {"V": "vec", "S": "scalar", "MTE2": "mte2", "MTE3": "mte3"}
_CONFLICTS_SHOWN = 3


class TracedRun(Protocol):
    """What an estimate needs of a `Run`."""

    kernel: str
    chip: Chip
    cores: int
    steps: int
    traces: list[Trace] | None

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
        self._errors = len(run.errors)
        k = constants or Constants()
        self._simulation = simulation = Simulation(run.traces, run.chip, l2 == "warm", k)
        self.memory_use, self.l2_hit_rate = simulation.memory_use(), simulation.traffic.hit_rate

        turns, resident = simulation.turns, min(run.cores, run.chip.cores)
        self.launch_us = max(k.launch_floor_ns, k.launch_ns + k.launch_per_core_ns * resident) / 1e3
        self.setup_us = k.setup * simulation.cycle / 1e3 if simulation.traffic.copies else 0.0
        spans = [turn.played.end for turn in turns]
        self.slowest_core = spans.index(max(spans))
        self.task_us = self.launch_us + self.setup_us + max(turn.end for turn in turns) / 1e3
        mean_setup = self.setup_us * resident / run.cores  # later waves find the core warmed up
        self.core_us = mean_setup + sum(spans) / len(turns) / 1e3
        totals = map(sum, zip(*(turn.played.busy for turn in turns), strict=True))
        self.pipe_us = {pipe: total / len(turns) / 1e3 for pipe, total in zip(PIPES, totals, strict=True)}
        self.pipe_us["S"] += mean_setup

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

    @cached_property
    def bottleneck(self) -> Bottleneck:
        played, traffic = self._simulation.turns[self.slowest_core].played, self._simulation.traffic
        busy_us = {pipe: ns / 1e3 for pipe, ns in zip(PIPES, played.busy, strict=True)}
        return find_bottleneck(self, busy_us, played.end / 1e3, in_gm=2 * traffic.gm_ns > traffic.total_ns)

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

    def timeline(self, core: int | None = None) -> Timeline:
        """The spans and stalls of one core; by default the slowest."""
        simulation, programs = self._simulation, self._simulation.programs
        core = self.slowest_core if core is None else operator.index(core)
        if not 0 <= core < len(simulation.turns):
            raise ValueError(f"core must be 0 to {len(simulation.turns) - 1}, not {core}")
        log: Log = []
        end_ns = simulation.play({core: log})[core].played.end
        setup_us = self.setup_us if core < self.chip.cores else 0.0
        painter = Painter(Timeline(self.kernel, core, setup_us + end_ns / 1e3), setup_us)
        for code, times in zip(programs.codes_of(core), log, strict=True):
            painter.add(programs.records[code], simulation.costs[code], *times)
        return painter.timeline

    def _parts(self) -> tuple[str, list[tuple[str, str, str]], list[str]]:
        """A heading, a row for each pipe, and notes."""
        heading = (
            f"{self.kernel} on {self.cores} core(s) of {self.chip.name}, {self.l2} L2: "
            f"task {self.task_us:,.2f} us (launch {self.launch_us:.2f}), core {self.core_us:,.2f} us"
        )
        rows = [(name, f"{self.pipe_us[p]:,.2f} us", f"{self.ratios[p]:.1%}") for p, name in _PROFILER_NAMES.items()]
        notes = [f"Bottleneck: {self.bottleneck}", *map(str, self.bank_conflicts[:_CONFLICTS_SHOWN])]
        if self._errors:
            notes.append(f"The run had {self._errors} error(s); this is the time of what it did.")
        return heading, rows, notes

    def __repr__(self) -> str:
        heading, rows, notes = self._parts()
        return "\n".join([heading, *(f"  {name:<7}{us:>16}{ratio:>8}" for name, us, ratio in rows), *notes])

    def _repr_html_(self) -> str:
        heading, rows, notes = self._parts()
        body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
        table = f"<table><tr><th>pipe</th><th>time</th><th>ratio</th></tr>{body}</table>"
        return f"<p><b>{html.escape(heading)}</b></p>{table}" + "".join(f"<p>{html.escape(n)}</p>" for n in notes)
