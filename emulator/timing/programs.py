"""A run's traces with everything that repeats named once: cores that do the same, and records in a loop."""

from array import array
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tilemu.emulator.records import Control, Instruction, Placed, Record, ScalarOp
from tilemu.emulator.sites import Line
from tilemu.emulator.trace import Trace

# A C++ kernel's arithmetic is not traced, so each call and access is priced with some. This many float operations
# in a row are therefore free in Python too, and twins in the two languages take the same time.
FREE_FLOAT_OPERATIONS = 8


class Programs(NamedTuple):
    records: list[Instruction | Control]  # each distinct record
    lines: list[Line | None]  # of each record, if it knows
    codes: list[list[int]]  # each distinct trace, as indices into `records`
    of_core: list[int]  # indices into `codes`

    def codes_of(self, core: int) -> list[int]:
        return self.codes[self.of_core[core]]


def find_programs(traces: Sequence[Trace]) -> Programs:
    """Loops and later cores reuse their record objects, so identity is enough, and much the fastest."""
    distinct: dict[int, Record] = {}
    programs: dict[bytes, int] = {}
    of_core: list[int] = []
    previous = None
    program = 0
    for trace in traces:
        if trace.records is not previous and trace.records != previous:
            previous = trace.records
            program = programs.setdefault(array("Q", map(id, previous)).tobytes(), len(programs))
            distinct.update(zip(map(id, previous), previous, strict=True))
        of_core.append(program)
    records = [record.control if isinstance(record, Placed) else record for record in distinct.values()]
    lines = [record.site.line if isinstance(record, Placed | Instruction) else None for record in distinct.values()]
    code = {identity: index for index, identity in enumerate(distinct)}.__getitem__
    codes = [list(map(code, memoryview(ids).cast("Q"))) for ids in programs]
    if floats := {index for index, record in enumerate(records) if record is ScalarOp.FLOAT}:
        codes = [list(_without_free_arithmetic(each, floats)) for each in codes]
    return Programs(records, lines, codes, of_core)


def _without_free_arithmetic(codes: list[int], floats: set[int]) -> Iterator[int]:
    in_a_row = 0
    for code in codes:
        in_a_row = in_a_row + 1 if code in floats else 0
        if not 0 < in_a_row <= FREE_FLOAT_OPERATIONS:
            yield code
