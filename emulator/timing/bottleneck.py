"""What limits a launch."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tilemu.emulator.chips import Chip
from tilemu.emulator.records import MTE2, MTE3, S, V
from tilemu.emulator.timing.banks import BankConflict
from tilemu.emulator.timing.simulation import Simulation

_SATURATED = 0.8  # of the memory system's time
_BUSY = 0.7  # of a pipe's
_CONFLICTED = 0.25  # of the vector pipe's time
PIPE_NAMES = {V: "vector", S: "scalar", MTE2: "MTE2", MTE3: "MTE3"}


class Bottleneck(NamedTuple):
    name: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """It takes only totals, so a sweep can ask for it cheaply."""

    simulation: Simulation
    task_us: float
    find_conflicts: Callable[[], list[BankConflict]]

    @property
    def chip(self) -> Chip:
        return self.simulation.chip

    @cached_property
    def span_us(self) -> float:
        return self.simulation.turns[self.simulation.slowest_core].played.end / 1e3

    @cached_property
    def busy_us(self) -> list[float]:
        return [ns / 1e3 for ns in self.simulation.turns[self.simulation.slowest_core].played.busy]

    @property
    def busiest(self) -> int:
        return self.busy_us.index(max(self.busy_us))

    @cached_property
    def fixed_share(self) -> float:
        turns = self.simulation.turns
        working = sum(turn.played.end for turn in turns) / 1e3 / len(turns) * math.ceil(len(turns) / self.chip.cores)
        return 1 - max(self.span_us, working) / self.task_us

    @cached_property
    def name(self) -> str:
        traffic = self.simulation.traffic
        if self.fixed_share > 0.5:
            return "launch"
        if self.simulation.memory_use() > _SATURATED:
            return "GM bandwidth" if 2 * traffic.gm_ns > traffic.total_ns else "L2 bandwidth"
        if self.busy_us[self.busiest] < _BUSY * self.span_us:
            return "synchronisation"
        if self.busiest == V and sum(each.us for each in self.find_conflicts()) > _CONFLICTED * self.busy_us[V]:
            return "bank conflicts"
        return PIPE_NAMES[self.busiest]
