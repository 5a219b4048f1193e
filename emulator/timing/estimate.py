"""The predicted time of a launch, in the terms of the vendor's profiler."""

from __future__ import annotations

import html
import operator
from collections import Counter, defaultdict
from functools import cached_property
from typing import Any

from tilemu.emulator.chips import CHIPS
from tilemu.emulator.records import MTE2, MTE3, PIPES, Instruction
from tilemu.emulator.run import TRACE_LIMIT, Run
from tilemu.emulator.timing.banks import BankConflict
from tilemu.emulator.timing.bottleneck import Bottleneck, find_bottleneck
from tilemu.emulator.timing.constants import Constants
from tilemu.emulator.timing.contention import settle
from tilemu.emulator.timing.costs import bank_losses, cost_of
from tilemu.emulator.timing.pipes import Log
from tilemu.emulator.timing.programs import find_programs
from tilemu.emulator.timing.schedule import Turn, schedule
from tilemu.emulator.timing.timeline import Timeline, fill
from tilemu.emulator.timing.traffic import find_traffic

_PROFILER_NAMES = {"V": "vec", "S": "scalar", "MTE2": "mte2", "MTE3": "mte3"}
_CONFLICTS_SHOWN = 3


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
    gm_bytes: float
    """What passes between L2, or the cores, and GM."""
    l2_hit_rate: float
    slowest_core: int

    def __init__(self, run: Run, l2: str = "cold", constants: Constants | None = None) -> None:
        if l2 not in ("cold", "warm"):
            raise ValueError(f"l2 must be 'cold' or 'warm', not {l2!r}")
        if run.chip.clock_mhz is None:
            timed = ", ".join(chip.name for chip in CHIPS if chip.clock_mhz)
            raise ValueError(f"{run.chip.name} has no timing model; these chips have one: {timed}")
        if run.traces is None:
            raise ValueError(
                f"{run.kernel} took {run.steps:,} steps, and only launches of up to {TRACE_LIMIT:,} are kept for "
                "timing; estimate a shorter loop and scale the result"
            )
        if not run.traces:
            raise ValueError(f"{run.kernel} stopped before any core ran, so there is nothing to time")
        self.kernel, self.chip, self.cores, self.l2 = run.kernel, run.chip, run.cores, l2
        self._errors = len(run.errors)
        self._k = k = constants or Constants()
        self._cycle_ns = 1e3 / run.chip.clock_mhz
        self._programs = find_programs(run.traces)
        self._traffic = traffic = find_traffic(run.traces, self._programs, run.chip, l2 == "warm", k)
        self._costs = self._alone = [
            cost_of(record, traffic.copies.get(code), self._cycle_ns, k)
            for code, record in enumerate(self._programs.records)
        ]
        self._turns = self._schedule({})
        self.memory_use = self._use()
        if len(run.traces) > 1 and traffic.copies:
            self._share_memory()

        turns, resident = self._turns, min(run.cores, run.chip.cores)
        self.gm_bytes, self.l2_hit_rate = traffic.gm_bytes, traffic.hit_rate
        self.launch_us = max(k.launch_floor_ns, k.launch_ns + k.launch_per_core_ns * resident) / 1e3
        self.setup_us = k.setup * self._cycle_ns / 1e3 if traffic.copies else 0.0
        ends = [turn.end for turn in turns]
        self.slowest_core = ends.index(max(ends))
        self.task_us = self.launch_us + self.setup_us + max(ends) / 1e3
        mean_setup = self.setup_us * resident / run.cores  # later waves find the core warmed up
        self.core_us = mean_setup + sum(turn.played.end for turn in turns) / len(turns) / 1e3
        totals = map(sum, zip(*(turn.played.busy for turn in turns), strict=True))
        self.pipe_us = {pipe: total / len(turns) / 1e3 for pipe, total in zip(PIPES, totals, strict=True)}
        self.pipe_us["S"] += mean_setup

    def _schedule(self, logs: dict[int, Log]) -> list[Turn]:
        return schedule(self._programs, self._costs, self.chip.cores, self._k.launch_per_core_ns, logs)

    def _use(self) -> float:
        traffic = self._traffic
        loading = max(turn.start + turn.played.last_load for turn in self._turns)
        copying = max(turn.start + turn.played.last_copy for turn in self._turns)
        return max(traffic.load_ns and traffic.load_ns / loading, traffic.total_ns and traffic.total_ns / copying)

    def _share_memory(self) -> None:
        """The pipe that asks most of the memory system, for its time, slows fully, and the other in proportion."""
        asked = {MTE2: self._traffic.load_ns, MTE3: self._traffic.store_ns}
        pressure = {pipe: ns and ns / sum(turn.played.busy[pipe] for turn in self._turns) for pipe, ns in asked.items()}
        most = max(pressure.values())

        def use_at(slow: float) -> float:
            self._costs = list(self._alone)
            for code in self._traffic.copies:
                action, pipe, issue, occupies, lasts, key = cost = self._alone[code]
                factor = 1 + (slow - 1) * pressure[pipe] / most
                self._costs[code] = type(cost)(action, pipe, issue, occupies * factor, lasts * factor, key)
            self._turns = self._schedule({})
            self.memory_use = self._use()
            return self.memory_use

        settle(use_at, self.memory_use, self._k.saturation)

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
        played = self._turns[self.slowest_core].played
        busy_us = {pipe: ns / 1e3 for pipe, ns in zip(PIPES, played.busy, strict=True)}
        return find_bottleneck(self, busy_us, played.end / 1e3, 2 * self._traffic.gm_ns > self._traffic.total_ns)

    @cached_property
    def bank_conflicts(self) -> list[BankConflict]:
        """Those of the slowest core, the most costly first."""
        lost: dict[tuple[Any, ...], float] = defaultdict(float)
        for code, count in Counter(self._codes(self.slowest_core)).items():
            record = self._programs.records[code]
            for kind, buffers, cycles in bank_losses(record, self._k):
                assert isinstance(record, Instruction)
                lost[record.line, record.op.name, kind, buffers] += count * cycles * self._cycle_ns / 1e3
        return sorted((BankConflict._make((*key, us)) for key, us in lost.items()), key=lambda conflict: -conflict.us)

    def _codes(self, core: int) -> list[int]:
        return self._programs.codes[self._programs.of_core[core]]

    def timeline(self, core: int | None = None) -> Timeline:
        """The spans and stalls of one core; by default the slowest."""
        core = self.slowest_core if core is None else operator.index(core)
        if not 0 <= core < len(self._turns):
            raise ValueError(f"core must be 0 to {len(self._turns) - 1}, not {core}")
        log: Log = []
        end_ns = self._schedule({core: log})[core].played.end
        setup_us = self.setup_us if core < self.chip.cores else 0.0
        timeline = Timeline(self.kernel, core, setup_us + end_ns / 1e3)
        steps = ((self._programs.records[code], self._costs[code]) for code in self._codes(core))
        fill(timeline, steps, log, setup_us * 1e3)
        return timeline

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
