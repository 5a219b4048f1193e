"""Operands of one instruction that share bytes."""

from itertools import combinations, product

import numpy as np

from tilemu.emulator.dtypes import Array
from tilemu.emulator.memory.footprints import first_shared_byte
from tilemu.emulator.records import Instruction, Operand, Overlap
from tilemu.emulator.reporting import report

_NEVER_WRITTEN = np.iinfo(np.int32).max
_ACCUMULATORS = ("float16", "float32", "int32")


def check_overlap(record: Instruction) -> tuple[Operand | None, bool]:
    """Report forbidden overlap. Gives the first result that lands on a source, and whether a later repeat reads it."""
    name, rule, writes = record.op.name, record.op.overlap, record.writes
    if record.scratch or len(writes) > 1:
        for one, other in (*combinations(writes, 2), *product(record.scratch, writes + record.reads)):
            if _meet(one, other) and not (rule is Overlap.FORWARD and one in record.scratch):
                cure = f"Keep {other.role} clear of {one.role}, which `{name}` overwrites."
                report("overlap", _describe(name, one, other), cure)
    shared, chained = None, False
    for dst, src in product(writes, record.reads):
        if first_shared_byte(dst.footprint, dst.address, src.footprint, src.address) is None:
            continue
        shared, identical = shared or dst, _identical(dst, src)
        if identical and (dst.footprint.dense or not dst.lanes):
            feeds, partial = False, False
        elif dst.lanes and src.lanes:
            feeds, partial = _compare_repeats(dst, src)
        else:
            feeds, partial = True, True  # the library's order of work is not documented
        chained |= feeds
        if rule is Overlap.NEVER or (feeds and not _accumulates(record, dst, src)):
            summary = f"{_describe(name, dst, src)}, so results overwrite data that is still to be read"
            report("overlap", summary, f"Give {dst.role} its own bytes.")
        elif rule is Overlap.DISCOURAGED or (partial and rule is not Overlap.FORWARD):
            summary = f"{_describe(name, dst, src)}; the manual forbids it, though here it does no harm"
            report("overlap", summary, f"Give {dst.role} its own bytes.", severity="warning")
    return shared, chained


def _meet(a: Operand, b: Operand) -> bool:
    return first_shared_byte(a.footprint, a.address, b.footprint, b.address) is not None


def _describe(name: str, a: Operand, b: Operand) -> str:
    byte = first_shared_byte(a.footprint, a.address, b.footprint, b.address)
    return f"runs `{name}` with {a.role} ({a.buffer.name}) overlapping {b.role} ({b.buffer.name}) at UB byte {byte}"


def _identical(a: Operand, b: Operand) -> bool:
    if a.address != b.address or a.footprint.itemsize != b.footprint.itemsize:
        return False
    if a.footprint.dense and b.footprint.dense:
        return a.footprint.size == b.footprint.size
    return a.footprint is b.footprint or np.array_equal(_addresses(a), _addresses(b))


def _addresses(operand: Operand) -> Array:
    return operand.footprint.offsets().reshape(-1) + operand.address


def _compare_repeats(dst: Operand, src: Operand) -> tuple[bool, bool]:
    """Whether a repeat reads an earlier one's result, and whether one overlaps itself out of lane."""
    unit = int(np.gcd.reduce([dst.footprint.itemsize, src.footprint.itemsize, dst.address, src.address]))

    def cells(operand: Operand) -> tuple[Array, Array]:
        within_element = np.arange(operand.footprint.itemsize // unit)
        touched = (_addresses(operand)[:, None] // unit + within_element).reshape(-1)
        return touched, np.arange(len(touched), dtype=np.int32) // (operand.lanes * len(within_element))

    written, written_in = cells(dst)
    read, read_in = cells(src)
    span = max(written.max(), read.max()) + 1
    first_write = np.full(span, _NEVER_WRITTEN, np.int32)
    np.minimum.at(first_write, written, written_in)
    overlapping = read_in[np.isin(read_in * span + read, written_in * span + written)]
    out_of_lane = read_in[read != written] if len(read) == len(written) else read_in
    return bool((first_write[read] < read_in).any()), bool(np.isin(overlapping, out_of_lane).any())


def _accumulates(record: Instruction, dst: Operand, src: Operand) -> bool:
    """The one case in which the manual lets a repeat read the previous result."""
    return (
        record.op.overlap is Overlap.ACCUMULATE
        and src is record.reads[1]
        and dst.dtype.name in _ACCUMULATORS
        and 0 in (dst.walk[1], src.walk[1])
    )
