"""Operands of one instruction that share bytes."""

from collections.abc import Callable
from contextlib import suppress
from itertools import combinations, product
from typing import Any

import numpy as np

from tilemu.emulator.checks.undefined import Part
from tilemu.emulator.dtypes import Array
from tilemu.emulator.memory.footprints import Window, first_shared_byte
from tilemu.emulator.records import Instruction, Operand, Overlap
from tilemu.emulator.reporting import report

_NEVER_WRITTEN = np.iinfo(np.int32).max
_COPIES = ("copy", "data_copy")
_ACCUMULATORS = ("float16", "float32", "int32")


def check_overlap(record: Instruction) -> tuple[Operand | None, bool, tuple[Operand, Operand] | None]:
    """Report forbidden overlap.

    Gives the first result that lands on a source, whether a later repeat reads it, and the result and source whose
    chain `ChainCheck` is left to judge.
    """
    name, rule, writes = record.op.name, record.op.overlap, record.writes
    if record.scratch or len(writes) > 1:
        for one, other in (*combinations(writes, 2), *product(record.scratch, writes + record.reads)):
            if _meet(one, other) and not (rule is Overlap.FORWARD and one in record.scratch):
                cure = f"Keep {other.role} clear of {one.role}, which `{name}` overwrites."
                report("overlap", _describe(name, one, other), cure)
    shared, chained, doubtful = None, False, None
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
        forbidden = feeds and not _accumulates(record, dst, src)
        if forbidden and rule is not Overlap.NEVER and record.op.taint is None and dst.lanes and src.lanes:
            doubtful = dst, src
        elif rule is Overlap.NEVER or forbidden:
            # A copy of each element onto itself changes nothing, in any order.
            _report(name, dst, src, harmful=rule is Overlap.NEVER or not (identical and name in _COPIES))
        elif rule is Overlap.DISCOURAGED or (partial and rule is not Overlap.FORWARD):
            _report(name, dst, src, harmful=False)
    return shared, chained, doubtful


class ChainCheck:
    """Judges repeats that read earlier results, ahead of the first one's `run`.

    That can change no value at all, as in a multiplication by 1. So it tries the instruction on random data with the
    scalar of this issue, repeat by repeat and as if all were read first. The kernel's own data has no say.
    """

    def __init__(
        self,
        record: Instruction,
        pair: tuple[Operand, Operand],
        parts: list[Part],
        params: tuple[Any, ...],
        run: Callable[[], object],
    ) -> None:
        self._record, self._pair, self._parts, self._params, self._run = record, pair, parts, params, run
        self._verdicts: dict[bytes, bool] = {}  # by the scalar

    def __call__(self) -> None:
        scalar = b"" if self._record.scalar is None else self._params[0].tobytes()
        if scalar not in self._verdicts:
            self._verdicts[scalar] = self._changes_values()
        _report(self._record.op.name, *self._pair, harmful=self._verdicts[scalar])
        self._run()

    def _changes_values(self) -> bool:
        record, random = self._record, np.random.default_rng(0)
        before = np.zeros(max(each.address + each.footprint.hi for each in record.writes + record.reads), np.uint8)

        def window(operand: Operand, memory: Array) -> Window:
            return operand.footprint.window(memory, operand.address, operand.dtype)

        with np.errstate(all="ignore"), suppress(TypeError):  # the op may not take these types
            for source in record.reads:
                largest = 1000 if source.dtype.kind in "iu" else 2
                window(source, before).store(random.uniform(-largest, largest, source.footprint.shape))
            read_first, in_turn = before.copy(), before.copy()
            for (dst,), sources in self._parts:
                for target, origin in ((read_first, before), (in_turn, in_turn)):
                    values = [window(source, origin).load() for source in sources]
                    window(dst, target).store(record.op.compute(*values, *self._params))
            return not np.array_equal(read_first, in_turn)
        return True


def _report(name: str, dst: Operand, src: Operand, harmful: bool) -> None:
    effect = (
        ", so results overwrite data that is still to be read"
        if harmful
        else "; the manual forbids it, though here it does no harm"
    )
    cure = f"Give {dst.role} its own bytes."
    report("overlap", _describe(name, dst, src) + effect, cure, severity="error" if harmful else "warning")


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
