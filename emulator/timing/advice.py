"""Which line a bottleneck is at, and which changes are open to this launch."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from tilemu.emulator.memory.ub import Buffer, Use
from tilemu.emulator.records import MTE2, MTE3, Barrier, Flag, Instruction, S, ScalarOp, Signal, V
from tilemu.emulator.sites import Line
from tilemu.emulator.timing.banks import repeat_cycles
from tilemu.emulator.timing.bottleneck import PIPE_NAMES, Diagnosis
from tilemu.emulator.timing.constants import UNIT
from tilemu.emulator.timing.lines import Spent
from tilemu.emulator.timing.traffic import Copy

_FULL = 0.9  # of a pipe's time: more overlap would gain little
_NOTABLE = 0.1  # of a core's time: less is not worth a sentence
_SHORT_COPY = 8 * 1024  # bytes; a shorter copy takes less time to move than to start


@dataclass(frozen=True, kw_only=True)
class Adviser(Diagnosis):
    """Each method gives the sentences that hold for the slowest core, or none."""

    buffers: list[Buffer]
    free_bytes: int
    find_spent: Callable[[], list[Spent]]

    @cached_property
    def spent(self) -> list[Spent]:
        return self.find_spent()

    def reason(self) -> str:
        """Calls are named in backticks, for the front end to spell."""
        if self.name == "launch":
            return " ".join(self._launch())
        if self.name.endswith("bandwidth"):
            return " ".join(self._bandwidth())
        pipe, share = self.busiest, self.busy_us[self.busiest] / self.span_us
        sentences = [f"The busiest pipe, {PIPE_NAMES[pipe]}, works {share:.0%} of the time after set-up."]
        if self.name == "bank conflicts":
            sentences += self._conflicts()
        elif self.name != "synchronisation":
            sentences += self._scalar() if pipe == S else self._vector() if pipe == V else self._copies(pipe)
        if share < _FULL:
            sentences += self._overlap()
        return " ".join([*sentences, *self._cores()])

    def _costliest(self, weight: Callable[[Spent], float]) -> tuple[Line, float, list[Spent]] | None:
        """The line with the most weight, that weight, and its records that have any."""
        lines: dict[Line, list[Spent]] = defaultdict(list)
        for item in filter(weight, self.spent):
            lines[item.line].append(item)
        found = ((line, sum(map(weight, items)), items) for line, items in lines.items())
        return max(found, key=lambda entry: entry[1], default=None)

    @property
    def _best_cores(self) -> float:
        """Each core shortens the work and lengthens the launch; this many make their sum least."""
        work = sum(turn.played.end for turn in self.simulation.turns)
        return math.sqrt(work / self.simulation.constants.launch_per_core_ns)

    def _launch(self) -> Iterator[str]:
        yield f"Launch and set-up take {self.fixed_share:.0%} of the time."
        cores, k = len(self.simulation.turns), self.simulation.constants
        fewer = max(1, round(self._best_cores))
        if fewer < 0.7 * cores and k.launch_time_ns(fewer) < k.launch_time_ns(cores):
            yield f"Fewer cores start sooner: try {fewer}."
        else:
            yield "Only more work in each launch, as from fusing it with a neighbour, makes that share smaller."

    def _bandwidth(self) -> Iterator[str]:
        traffic = self.simulation.traffic
        yield f"The cores use {self.simulation.memory_use():.0%} of the bandwidth that they share."
        found = self._costliest(lambda item: item.count * _bytes(item))
        if found:
            yield f"{found[0]} moves the most bytes."
        cures = list(self._wasted_units(self.spent))
        if traffic.reloaded > _NOTABLE:
            cures.append(
                f"{traffic.reloaded:.0%} of the bytes are loaded again: keep them in the UB, or reuse them sooner."
            )
        elif traffic.overflows_l2:
            cures.append(
                "Loads push written data out of L2: let inputs that are read once bypass it, with `set_l2_cache_hint`."
            )
        yield from cures or ["No tiling can do much better; only fewer bytes can, as from a narrower type or fusion."]

    def _conflicts(self) -> Iterator[str]:
        conflicts = self.find_conflicts()
        share, worst = sum(each.us for each in conflicts) / self.busy_us[V], conflicts[0]
        yield f"Bank conflicts take {share:.0%} of that, most at {worst.line}."
        if worst.kind == "read-write":
            yield "Work in place there, or put the result in another 64 KiB of the UB."
        else:
            yield "Move one operand by 256 bytes, or give it an odd block stride."

    def _vector(self) -> Iterator[str]:
        found = self._costliest(lambda item: item.work * (item.cost.pipe == V))
        assert found
        line, us, items = found
        yield f"{line} takes {us / self.busy_us[V]:.0%} of that."
        steps = [(item.count, work) for item in items for work in _instruction(item).work]
        calls = sum(count * work.calls for count, work in steps)
        repeats = sum(count * work.calls * work.repeats for count, work in steps)
        moving = sum(count * work.calls * work.repeats * repeat_cycles(work) for count, work in steps)
        first = _instruction(items[0]).op.name
        # A library call's instructions only get longer with its tile, and that takes room.
        can_grow = len(steps) == len(items) or 2 * self.free_bytes > self.chip.ub_bytes
        if first.startswith(("reduce_", "whole_reduce_")) and repeats >= 8 * calls:
            fold = "add" if first.endswith("sum") else first[-3:]
            yield f"A reduction takes 7 cycles a repeat, and `{fold}` takes 1: fold the data with that first."
        elif can_grow and calls > 1 and moving < sum(count * work.calls * work.op.latency for count, work in steps):
            yield (
                f"Its instructions average {repeats / calls:.1f} repeats, so starting them is most of it: "
                "give each more data, as with larger tiles."
            )

    def _scalar(self) -> Iterator[str]:
        found = self._costliest(lambda item: item.issue)
        assert found
        line, us, items = found
        yield f"{line} takes {us / self.busy_us[S]:.0%} of that."
        if any(item.record in (ScalarOp.GM_LOAD, ScalarOp.GM_STORE, ScalarOp.GM_MISS) for item in items):
            yield "It reaches GM an element at a time: copy the data through the UB, and use vector calls."
        elif any(isinstance(item.record, ScalarOp) for item in items):
            yield "It works an element at a time: use vector calls in place of the loop."
        else:
            yield "Calls take longer to issue than to run: use larger tiles, so that there are fewer."

    def _copies(self, pipe: int) -> Iterator[str]:
        found = self._costliest(lambda item: item.work * (item.cost.pipe == pipe))
        assert found
        line, us, items = found
        yield f"{line} takes {us / self.busy_us[pipe]:.0%} of that."
        yield from self._shared_units(items)
        yield from list(self._wasted_units(items)) or self._short_copies(items)

    def _copy_of(self, item: Spent) -> Copy:
        return self.simulation.traffic.copies[_instruction(item)]

    def _shared_units(self, items: Iterable[Spent]) -> Iterator[str]:
        for item in items:
            if _bytes(item) and self._copy_of(item).in_line_ns >= item.cost.lasts:
                yield (
                    f"At {item.line} the cores keep coming back to the same {UNIT} bytes of GM, and take turns: "
                    "copy them once, outside the loop."
                )
                return

    def _wasted_units(self, items: Iterable[Spent]) -> Iterator[str]:
        copies = [item for item in items if _bytes(item)]
        worst = max(copies, key=lambda item: item.count * self._copy_of(item).unused, default=None)
        moved = sum(item.count * _bytes(item) for item in copies)
        unused = sum(item.count * self._copy_of(item).unused for item in copies)
        if worst and unused > 2 * _NOTABLE * moved and _bytes(worst) >= UNIT:
            yield (
                f"{worst.line} uses only part of the {UNIT}-byte units that it touches: "
                "make its bursts longer, or align them."
            )

    def _short_copies(self, items: list[Spent]) -> Iterator[str]:
        count = sum(item.count for item in items)
        size = sum(item.count * _bytes(item) for item in items) / count
        if count > 1 and size < _SHORT_COPY and self.free_bytes >= 2 * size:
            yield f"The copies at {items[0].line} move {size:,.0f} bytes each, and mostly wait: use larger tiles."

    def _overlap(self) -> Iterator[str]:
        """Why the pipes take turns."""
        copy = self._costliest(lambda item: item.work * (item.cost.pipe in (MTE2, MTE3)))
        yield from self._scalar_stall()
        if copy and self.busy_us[MTE2] + self.busy_us[MTE3] > _NOTABLE * self.span_us:
            yield from self._single_buffers()
            if self.name == "synchronisation":
                yield from self._shared_units(copy[2])
                yield from self._short_copies(copy[2])
            if sum(item.count for item in copy[2]) == 1 and _bytes(copy[2][0]) >= 2 * _SHORT_COPY:
                yield f"{copy[0]} runs once on a core, so nothing can overlap it: cut that tile into several."
        barrier = self._costliest(lambda item: item.stall * (item.record == Barrier(V)))
        lost = sum(item.stall for item in self.spent if item.record == Barrier(V))
        if barrier and lost > _NOTABLE * self.span_us:
            yield (
                f"Vector barriers take {lost:,.2f} us, most at {barrier[0]}: "
                "give each call more data, so that there are fewer."
            )

    def _scalar_stall(self) -> Iterator[str]:
        """While the scalar unit waits, it issues nothing to any pipe."""
        turns: Counter[Line] = Counter()
        for item in self.spent:
            turns[item.line] += item.count * (item.stall > 0)

        def stall(item: Spent) -> float:
            """A wait outside any loop only lets the pipes catch up with the scalar unit."""
            return item.stall * (item.cost.pipe == S and (turns[item.line] > 1 or isinstance(item.record, Signal)))

        found = self._costliest(stall)
        if not found or sum(map(stall, self.spent)) < _NOTABLE * self.span_us:
            return
        line, us, items = found
        record = max(items, key=lambda item: item.stall).record
        loads = sum(item.count for item in self.spent if _bytes(item) and item.cost.pipe == MTE2)
        late = sum(item.stall for item in self.spent if isinstance(item.record, Flag) and item.record.source == MTE2)
        if isinstance(record, Signal):
            yield f"{line} waits {us:,.2f} us for other cores: even out the work before it, or meet less often."
        elif isinstance(record, Barrier):
            yield (
                f"The barrier at {line} stops every pipe for {us:,.2f} us: "
                "order only the two that share data, with a flag."
            )
        elif loads > 1 and late > _NOTABLE / 2 * self.span_us:
            yield (
                f"Scalar reads keep the loads from overlapping: at {line} the scalar unit waits {us:,.2f} us, and "
                "issues nothing meanwhile. Start the next load before that line, or keep the value in the vector pipe."
            )
        else:
            yield (
                f"At {line} the scalar unit waits {us:,.2f} us for a value, and issues nothing meanwhile: keep it in "
                "the vector pipe, as `whole_reduce_sum` and `brcb` do, or read many values after one wait."
            )

    def _single_buffers(self) -> Iterator[str]:
        """Lines that copy again and again through one buffer."""
        in_queue = Counter(_queue(buffer) for buffer in self.buffers if buffer.use is Use.QUEUE)
        lines: dict[object, list[Spent]] = defaultdict(list)
        for item in self.spent:
            if isinstance(item.record, Instruction) and item.record.gm:
                lines[item.record.site, item.record.gm.argument].append(item)
        single: dict[Buffer, Line] = {}
        for items in lines.values():
            operands = [(_instruction(item).writes or _instruction(item).reads)[0] for item in items]
            buffer = operands[0].buffer
            reused = len({operand.address for operand in operands}) == 1 and sum(item.count for item in items) > 1
            if reused and in_queue[_queue(buffer)] < 2:
                single.setdefault(buffer, items[0].line)
        if single:
            names = " and ".join(f"{buffer.name} ({line})" for buffer, line in single.items())
            fits = sum(buffer.size for buffer in single) <= self.free_bytes
            cure = "use two buffers" if fits else "make the tile smaller, so that two buffers fit"
            yield f"Copies wait for their one buffer in {names}: {cure}."

    def _cores(self) -> Iterator[str]:
        spans, places = [turn.played.end / 1e3 for turn in self.simulation.turns], self.chip.cores
        mean = sum(spans) / len(spans)
        if len(spans) > places and len(spans) / places / math.ceil(len(spans) / places) < 1 - _NOTABLE:
            yield f"{len(spans)} cores run in waves of {places}, and the last is not full: launch {places}."
        elif len(spans) <= places and mean < (1 - 2 * _NOTABLE) * self.span_us:
            yield (
                f"Core {self.simulation.slowest_core} takes {self.span_us / mean:.1f} times the mean: "
                "split the work evenly."
            )
        elif min(places, self._best_cores) > (1 + _NOTABLE) * len(spans):
            yield f"The launch has {len(spans)} of {places} cores: if the work divides, use more cores."


def _instruction(item: Spent) -> Instruction:
    assert isinstance(item.record, Instruction)
    return item.record


def _bytes(item: Spent) -> int:
    """That each issue moves to or from GM."""
    return item.record.gm.footprint.size if isinstance(item.record, Instruction) and item.record.gm else 0


def _queue(buffer: Buffer) -> tuple[Line | None, str | None, str]:
    return buffer.line, buffer.variable, buffer.label
