"""One launch on the model of the chip: from its traces to the time of each core."""

from collections.abc import Sequence

from tilemu.emulator.chips import Chip
from tilemu.emulator.records import MTE2, MTE3
from tilemu.emulator.timing.constants import Constants
from tilemu.emulator.timing.contention import settle
from tilemu.emulator.timing.costs import cost_of
from tilemu.emulator.timing.pipes import Log
from tilemu.emulator.timing.programs import find_programs
from tilemu.emulator.timing.schedule import Turn, schedule
from tilemu.emulator.timing.traffic import Traffic, find_traffic
from tilemu.emulator.timing.transfers import list_transfers
from tilemu.emulator.trace import Trace


class Simulation:
    """Times are in ns, and start after the launch and the set-up."""

    def __init__(self, traces: Sequence[Trace], chip: Chip, warm: bool, k: Constants) -> None:
        assert chip.clock_mhz
        self.chip, self.constants, self.cycle = chip, k, 1e3 / chip.clock_mhz
        self.programs = find_programs(traces)
        transfers = list_transfers(traces, self.programs, chip.cores)
        self.traffic = Traffic({}) if transfers is None else find_traffic(transfers, chip, warm, k)
        self.costs = [
            cost_of(record, self.traffic.copies.get(code), self.cycle, k)
            for code, record in enumerate(self.programs.records)
        ]
        self.turns = self.play({})
        if len(traces) > 1 and transfers is not None:
            self._share_memory()

    def play(self, logs: dict[int, Log]) -> list[Turn]:
        return schedule(self.programs, self.costs, self.chip.cores, self.constants.launch_per_core_ns, logs)

    def memory_use(self) -> float:
        """The share of the time that the memory system works, until the last copy or until the last load."""
        loads, total = self.traffic.load_ns, self.traffic.total_ns
        loading = max(start + played.last_load for start, played in self.turns)
        copying = max(start + played.last_copy for start, played in self.turns)
        return max(loads and loads / loading, total and total / copying)

    def _share_memory(self) -> None:
        """The pipe that asks most of the memory system, for its time, slows fully, and the other in proportion."""
        asked = {MTE2: self.traffic.load_ns, MTE3: self.traffic.store_ns}
        pressure = {pipe: ns and ns / sum(turn.played.busy[pipe] for turn in self.turns) for pipe, ns in asked.items()}
        alone, most = {code: self.costs[code] for code in self.traffic.copies}, max(pressure.values())

        def use_at(slow: float) -> float:
            for code, cost in alone.items():
                factor = 1 + (slow - 1) * pressure[cost.pipe] / most
                self.costs[code] = cost._replace(occupies=cost.occupies * factor, lasts=cost.lasts * factor)
            self.turns = self.play({})
            return self.memory_use()

        settle(use_at, self.memory_use(), self.constants.saturation)
