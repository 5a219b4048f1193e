"""The trace of a plan's whole launch, from a few tiles on a few cores.

Cores with equally many items issue the same records. Once every buffer has been used, a core repeats its records
each time that it has gone round the buffers. GM offsets are linear in where a tile starts. So nothing is approximated.
"""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tilemu.emulator.records import Instruction, Record
from tilemu.emulator.run import Run
from tilemu.emulator.trace import Trace
from tilemu.kernels.plan import Plan

Launcher = Callable[[Sequence[range]], Run]  # with a core for each range of items
_MOST_RECORDS = 50_000_000  # of all cores


def unrolled_run(plan: Plan, launch: Launcher) -> Run:
    """Stands for the launch of all the plan's cores in an estimate, and raises the same errors."""
    spans = list(map(plan.split.span, range(plan.cores)))
    # The first core and the last, and one of each length that they do not cover.
    ends = {len(spans[0]), len(spans[-1])}
    others = {len(span): span for span in spans if len(span) not in ends}
    sampled = list(dict.fromkeys([spans[0], *others.values(), spans[-1]]))
    shortened = [span[: len(span) - _skipped_rounds(plan, span) * plan.buffers * plan.tile] for span in sampled]
    run = launch(shortened)
    assert run.traces

    shared = sum(port.shared and not port.is_scalar for port in plan.inputs)  # copies before the first tile
    once, repeated = run.traces[0].offsets[:shared], run.traces[0].offsets[shared:]
    copies = len(repeated) // len(shortened[0][:: plan.tile])  # of any tile
    first, last = np.array(repeated[:copies]), np.array(run.traces[-1].offsets[-copies:])
    per_item = (last - first) // max(1, shortened[-1][:: plan.tile][-1])

    def unrolled(span: range, records: list[Record]) -> list[Record]:
        if not (rounds := _skipped_rounds(plan, span)):
            return records
        places = [at for at, record in enumerate(records) if isinstance(record, Instruction) and record.gm]
        begin, end = (places[shared + turn * plan.buffers * copies] for turn in (1, 2))
        if (end - begin) * rounds * plan.cores > _MOST_RECORDS:
            raise ValueError(f"{plan.split.tile_count:,} tiles are too many to time; use larger tiles")
        return records[:end] + records[begin:end] * rounds + records[end:]

    records = {len(span): unrolled(span, list(trace.records)) for span, trace in zip(sampled, run.traces, strict=True)}

    def trace(span: range) -> Trace:
        offsets = first + np.arange(span.start, span.stop, plan.tile)[:, None] * per_item
        return Trace(records[len(span)], array("q", bytes(once) + offsets.tobytes()))

    return replace(run, cores=plan.cores, traces=list(map(trace, spans)))


def _skipped_rounds(plan: Plan, span: range) -> int:
    """The rounds of the buffers that would only repeat a core's second round, and are not its last."""
    return max(0, (len(span[:: plan.tile]) - 1) // plan.buffers - 2)
