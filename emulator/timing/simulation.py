"""One launch on the model of the chip: from its traces to the time of each core."""

from collections.abc import Sequence
from functools import cached_property

from tilemu.emulator.chips import Chip
from tilemu.emulator.records import MTE2, MTE3, Instruction, V
from tilemu.emulator.timing.constants import Constants
from tilemu.emulator.timing.contention import settle
from tilemu.emulator.timing.costs import Cost, control_cost, copy_cost, vector_cost
from tilemu.emulator.timing.pipes import Listener
from tilemu.emulator.timing.programs import find_programs
from tilemu.emulator.timing.schedule import Turn, schedule
from tilemu.emulator.timing.traffic import Traffic, find_traffic
from tilemu.emulator.timing.transfers import list_transfers
from tilemu.emulator.trace import Trace


class Simulation:
    """Times are in ns, and start after the launch and the set-up."""

    def __init__(self, traces: Sequence[Trace], chip: Chip, warm: bool, auto_sync: bool, k: Constants) -> None:
        assert chip.clock_mhz
        self.chip, self.constants, self.cycle = chip, k, 1e3 / chip.clock_mhz
        self.programs = find_programs(traces)
        transfers = list_transfers(traces, self.programs, chip.cores)
        self.traffic = Traffic({}) if transfers is None else find_traffic(transfers, self.programs, chip, warm, k)
        self.costs = [
            control_cost(record, warm, auto_sync, self.cycle, k)
            if not isinstance(record, Instruction)
            else copy_cost(record, self.traffic.copies[record], self.cycle, k)
            if record.gm
            else vector_cost(record, self.cycle, k)
            for record in self.programs.records
        ]
        self.turns = self.play({})
        if len(traces) > 1 and transfers is not None:
            self._share_memory()

    @cached_property
    def slowest_core(self) -> int:
        spans = [turn.played.end for turn in self.turns]
        return spans.index(max(spans))

    @property
    def end(self) -> float:
        return max(turn.end for turn in self.turns)

    def play(self, listeners: dict[int, Listener], costs: Sequence[Cost] = ()) -> list[Turn]:
        dispatch_ns = self.constants.launch_per_core_ns
        return schedule(self.programs, costs or self.costs, self.chip.cores, dispatch_ns, listeners)

    def end_without_conflicts(self) -> float:
        costs = [
            vector_cost(record, self.cycle, self.constants, with_conflicts=False)
            if isinstance(record, Instruction) and record.pipe == V
            else cost
            for record, cost in zip(self.programs.records, self.costs, strict=True)
        ]
        return max(turn.end for turn in self.play({}, costs))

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
        records, most = enumerate(self.programs.records), max(pressure.values())
        copies = {code: record for code, record in records if isinstance(record, Instruction) and record.gm}

        def use_at(slow: float) -> float:
            for code, record in copies.items():
                factor = 1 + (slow - 1) * pressure[record.pipe] / most
                self.costs[code] = copy_cost(record, self.traffic.copies[record], self.cycle, self.constants, factor)
            self.turns = self.play({})
            return self.memory_use()

        settle(use_at, self.memory_use(), self.constants.saturation)
