"""The trace of an operator's whole launch, from a few tiles on a few cores.

Cores with equally many items issue the same records. Once every buffer has been used, a core repeats its records
each time that it has gone round the buffers. GM offsets are linear in where a tile starts. So nothing is approximated.
"""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from tilemu.emulator.machine.core import current_core
from tilemu.emulator.records import Record
from tilemu.emulator.run import Run
from tilemu.emulator.trace import TRACE_LIMIT, Trace
from tilemu.kernels import generic
from tilemu.kernels.plan import Plan


@dataclass
class _Sample:
    """A core's tiles, less the rounds of the buffers that would only repeat its second round."""

    plan: Plan
    span: range
    marks: list[int] = field(default_factory=list)  # how many records come before each tile

    @property
    def skipped_rounds(self) -> int:
        return max(0, len(self.span) // self.plan.tile // self.plan.buffers - 2)

    @property
    def starts(self) -> tuple[int, ...]:
        every, buffers = self.span[:: self.plan.tile], self.plan.buffers
        return (*every[: 2 * buffers], *every[(2 + self.skipped_rounds) * buffers :])

    def __iter__(self) -> Iterator[tuple[int, int]]:
        for start in self.starts:
            self.marks.append(len(current_core().records))
            yield start, min(self.plan.tile, self.span.stop - start)
        self.marks.append(len(current_core().records))

    def unrolled(self, records: list[Record]) -> list[Record]:
        if not self.skipped_rounds:
            return records
        begin, end = self.marks[self.plan.buffers], self.marks[2 * self.plan.buffers]
        if (end - begin) * self.skipped_rounds * self.plan.cores > 2 * TRACE_LIMIT:
            raise ValueError(f"{self.plan.split.tile_count:,} tiles are too many to time; use larger tiles")
        return records[:end] + records[begin:end] * self.skipped_rounds + records[end:]


def unrolled_run(plan: Plan) -> Run:
    """Stands for `generic.launch(plan)` in an estimate, and raises the same errors."""
    spans = list(map(plan.split.span, range(plan.cores)))
    # The first core and the last, and one of each length that they do not cover.
    ends = {len(spans[0]), len(spans[-1])}
    others = {len(span): span for span in spans if len(span) not in ends}
    samples = [_Sample(plan, span) for span in dict.fromkeys([spans[0], *others.values(), spans[-1]])]
    run = generic.launch_tiles(plan, samples)
    if run.traces is None:
        return run
    records = {len(s.span): s.unrolled(list(trace.records)) for s, trace in zip(samples, run.traces, strict=True)}

    shared = sum(port.shared and not port.is_scalar for port in plan.inputs)  # copies before the first tile
    once, repeated = run.traces[0].offsets[:shared], run.traces[0].offsets[shared:]
    copies = len(repeated) // len(samples[0].starts)  # of any tile
    first, last = np.array(repeated[:copies]), np.array(run.traces[-1].offsets[-copies:])
    per_item = (last - first) // max(1, samples[-1].starts[-1])

    def trace(span: range) -> Trace:
        offsets = first + np.arange(span.start, span.stop, plan.tile)[:, None] * per_item
        return Trace(records[len(span)], array("q", bytes(once) + offsets.tobytes()))

    return replace(run, cores=plan.cores, traces=list(map(trace, spans)))
