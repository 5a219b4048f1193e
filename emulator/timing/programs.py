"""A run's traces with everything that repeats named once: cores that do the same, and records in a loop."""

from collections.abc import Sequence
from typing import NamedTuple

from tilemu.emulator.records import Record
from tilemu.emulator.trace import Trace


class Programs(NamedTuple):
    records: list[Record]  # each distinct record
    codes: list[list[int]]  # each distinct trace, as indices into `records`
    of_core: list[int]  # indices into `codes`

    def codes_of(self, core: int) -> list[int]:
        return self.codes[self.of_core[core]]


def find_programs(traces: Sequence[Trace]) -> Programs:
    """Loops and later cores reuse their record objects, so identity is enough, and much the fastest."""
    records: dict[int, Record] = {}
    programs: dict[tuple[int, ...], int] = {}
    of_core: list[int] = []
    previous = None
    program = 0
    for trace in traces:
        if trace.records is not previous and trace.records != previous:
            previous, ids = trace.records, tuple(map(id, trace.records))
            program = programs.setdefault(ids, len(programs))
            records.update(zip(ids, previous, strict=True))
        of_core.append(program)
    code = {identity: index for index, identity in enumerate(records)}.__getitem__
    return Programs(list(records.values()), [list(map(code, ids)) for ids in programs], of_core)
