"""Data that is defined but probably wrong: stale, changed by padding, or made non-finite.

Each kind has a shadow of the UB, which exists only once something is marked in it. Marks follow the data, and are
reported when they reach GM, a scalar or an address.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tilemu.emulator.checks.undefined import Part, reached
from tilemu.emulator.dtypes import BYTE, Array
from tilemu.emulator.elements import integer_range, to_element
from tilemu.emulator.memory.footprints import UNSIGNED, Footprint
from tilemu.emulator.memory.shadow import Shadow
from tilemu.emulator.memory.ub import Buffer, UnifiedBuffer
from tilemu.emulator.records import Instruction, Operand
from tilemu.emulator.reporting import report
from tilemu.emulator.sites import Site

STALE, PADDING, NON_FINITE = "stale", "padding", "non-finite"
CLOBBERED = "vendor-defect"  # a source that the real library uses as scratch, against its manual
_FILLER = "filler"  # of a padded copy. It does no harm until it changes a reduction, whose result is then PADDING

_REPORTS = {
    STALE: ("stale data", "Use only as many elements as were loaded or computed, or fill the rest first."),
    PADDING: (
        "a result that depends on padding",
        "Reduce only the real elements, or pad with 0 for a sum and with -inf for a max or a softmax.",
    ),
    CLOBBERED: ("data that is lost on the chip", "Give the call a copy, or write the data again."),
    NON_FINITE: ("an inf or NaN", "Clamp or mask the operands first, or compute in float32."),
}


class Suspects:
    """Those of one core."""

    def __init__(self, ub: UnifiedBuffer, has_data: bool, ignored: frozenset[str]) -> None:
        self._ub, self._has_data = ub, has_data
        self._followed = {STALE, PADDING, NON_FINITE} - ignored if has_data else {STALE} - ignored
        self.shadows: dict[str, Shadow] = {}
        # A buffer is nearly always filled from its start, so one address says where its old data begins. Only an
        # access that skips ahead of that address makes marks.
        self.unfilled: dict[Buffer, int] = {}
        self._allocated_at: dict[Buffer, Site] = {}
        self.saw_overflow = False  # NumPy has raised a floating-point flag since the last instruction
        self.scalar_origin = ""  # of the inf or NaN that the scalar unit last got, if the kernel made it

    # Where marks begin

    def allocate(self, buffer: Buffer, site: Site) -> None:
        self.unfilled[buffer], self._allocated_at[buffer] = buffer.start, site

    def note_use(self, writes: tuple[Operand, ...], reads: tuple[Operand, ...]) -> None:
        """Call it before each access, while any buffer is `unfilled`."""
        unfilled = self.unfilled
        for operand in reads:
            if operand.buffer in unfilled and operand.address + operand.footprint.hi > unfilled[operand.buffer]:
                self._mark_stale(operand.buffer)
        for operand in writes:
            buffer, end = operand.buffer, operand.address + operand.footprint.hi
            if buffer in unfilled and end > unfilled[buffer]:
                if not operand.footprint.dense or operand.address > unfilled[buffer]:
                    self._mark_stale(buffer)
                elif end < buffer.start + buffer.size:
                    unfilled[buffer] = end
                else:
                    del unfilled[buffer]

    def _mark_stale(self, buffer: Buffer) -> None:
        start, end = self.unfilled.pop(buffer), min(buffer.end, self._ub.reach)
        rest = Operand("rest", buffer, start, BYTE, Footprint((max(0, end - start),), 1))
        if STALE in self._followed and not self._ub.undefined.is_full(rest):
            origin = f"it is what {buffer.name} held before the `alloc_tensor` of {self._allocated_at[buffer]}"
            self._shadow(STALE).fill(rest, origin)
            self._ub.mark_epoch += 1

    def note_filler(self, record: Instruction) -> None:
        """A load has written its padding."""
        if PADDING in self._followed:
            for operand in record.writes[1:]:
                self._shadow(_FILLER).fill(operand, str(record.site))
            self._ub.mark_epoch += 1

    def note_clobbered(self, record: Instruction) -> None:
        shadow = self._shadow(CLOBBERED)
        for operand in record.clobbers:
            shadow.fill(
                operand, f"the real library's `{record.op.name}` overwrites its {operand.role} at {record.site}"
            )
        for operand in record.writes:
            shadow.clear(operand)
        self._ub.mark_epoch += 1

    def note_overflow(self, record: Instruction, scalar: Array | None, sources: Callable[[], list[Array]]) -> None:
        """Mark each inf and NaN that the instruction has just made. `sources` gives them as they were before."""
        self.saw_overflow = False
        if NON_FINITE not in self._followed or not (record.op.overflows or self.scalar_origin):
            return
        results = [_non_finite(operand.window(self._ub).load()) for operand in record.writes]
        if extent := record.op.extent:
            for matrix in (result.reshape(len(result), -1) for result in results):
                matrix[extent[0] :] = matrix[:, extent[1] :] = False
        if not any(map(np.any, results)):
            return
        origin = f"the `{record.op.name}` of {record.site} made it from finite operands" * record.op.overflows
        if scalar is not None and not math.isfinite(scalar):
            origin = self.scalar_origin
        if not origin:
            return
        values = sources()
        marks = [-_non_finite(value).astype(UNSIGNED[value.itemsize]) for value in values]
        came_in = reached(record, marks, values) if values else (np.zeros(1, bool),) * len(results)
        for operand, result, old in zip(record.writes, results, came_in, strict=True):
            self._add(NON_FINITE, operand, result.reshape(-1) & (old.reshape(-1) == 0), origin)

    # How they travel

    def follow(self, record: Instruction, part: Part, params: tuple[Any, ...], compute: Callable[[], object]) -> bool:
        """Call `compute`, and carry the marks along. Says whether the sources had none."""
        (writes, reads), found = part, []
        for kind, shadow in self.shadows.items():
            for source in reads:
                if not shadow.is_clear(source):
                    marks = [shadow.window(operand).load().copy() for operand in reads]
                    found.append((kind, marks, shadow.origin(shadow.first(source) or 0)))
                    break
            for operand in writes + record.scratch:
                shadow.clear(operand)
        values = [operand.window(self._ub).load().copy() for operand in reads] if found and self._has_data else None
        compute()
        for kind, marks, origin in found:
            if kind in (STALE, CLOBBERED):
                carried = reached(record, marks, values)
            else:
                assert values is not None
                results = [operand.window(self._ub).load().reshape(-1) for operand in writes]
                carried = tuple(_carried_by_value(kind, record, params, marks, values, results))
            if kind == _FILLER and record.op.neutral is not None:
                kind, origin = PADDING, f"the filler of {origin} changed the `{record.op.name}` of {record.site}"
            for operand, marked in zip(writes, carried, strict=False):
                self._add(kind, operand, marked, origin)
        return not found

    def _add(self, kind: str, operand: Operand, marks: Array, origin: str) -> None:
        if np.count_nonzero(marks):
            shadow = self._shadow(kind)
            if marks.dtype == bool and not shadow.is_clear(operand):
                marks = marks.reshape(-1) | (shadow.window(operand).load().reshape(-1) != 0)
            self._ub.mark_epoch += shadow.store(operand.in_write_order(), marks)
            shadow.blame(operand, origin)

    def _shadow(self, kind: str) -> Shadow:
        if kind not in self.shadows:
            self.shadows[kind] = Shadow(len(self._ub.bytes))
        return self.shadows[kind]

    # Where they end

    def check(self, operand: Operand, action: str, among: Array | None = None, spared: str = "") -> bool:
        """Report the marks of data that is leaving the UB, and say whether there were none."""
        clean = True
        for kind, shadow in self.shadows.items():
            if kind not in (_FILLER, spared) and (address := shadow.first(operand, among)) is not None:
                where = f"byte {address - operand.buffer.start} of {operand.buffer.name}"
                _report(kind, f"{action} {{}} from {where}", shadow.origin(address))
                clean = False
        return clean

    def load_scalar(self, operand: Operand, value: Any) -> None:
        """An inf or NaN may yet be removed by scalar arithmetic, so it is only reported once it is stored."""
        self.note_use((), (operand,))
        for kind, shadow in self.shadows.items():
            origin = "" if shadow.is_clear(operand) else shadow.origin(operand.address)
            if kind == NON_FINITE and not math.isfinite(value):
                self.scalar_origin = origin
            elif origin and kind in (STALE, PADDING, CLOBBERED):
                where = f"byte {operand.address - operand.buffer.start} of {operand.buffer.name}"
                _report(kind, f"reads as a scalar {{}} from {where}", origin)

    def store_scalar(self, operand: Operand, value: Any) -> None:
        self.note_use((operand,), ())
        for shadow in self.shadows.values():
            shadow.clear(operand)
        if self._was_made(value):
            self._add(NON_FINITE, operand, np.ones(operand.footprint.size, bool), self.scalar_origin)

    def store_scalar_to_gm(self, name: str, value: Any) -> None:
        if self._was_made(value):
            _report(NON_FINITE, f"stores to {name} {{}}", self.scalar_origin)

    def _was_made(self, value: Any) -> bool:
        return bool(self.scalar_origin) and value is not None and not math.isfinite(value)


def _report(kind: str, summary: str, origin: str) -> None:
    what, cure = _REPORTS[kind]
    report(kind, f"{summary.replace('{}', what, 1)}: {origin}", cure, about=origin)


def _non_finite(values: Array) -> Array:
    return np.zeros(values.shape, bool) if integer_range(values.dtype) else np.ascontiguousarray(~np.isfinite(values))


def _carried_by_value(
    kind: str,
    record: Instruction,
    params: tuple[Any, ...],
    marks: list[Array],
    values: list[Array],
    results: list[Array],
) -> Iterator[Array]:
    """The marks of each result. They go where the marked values have made a difference."""
    op = record.op
    if kind == NON_FINITE:
        for marked, result in zip(reached(record, marks, values), results, strict=True):
            holds_floats_as_bits = integer_range(result.dtype) and op.moves
            yield (marked.reshape(-1) != 0) & (True if holds_floats_as_bits else _non_finite(result))
    elif op.neutral is not None:
        own, source = marks[0] != 0, values[0]
        neutral = np.array(to_element(op.neutral, source.dtype), source.dtype)
        without = op.compute(np.where(own, neutral, source), *values[1:], *params)
        for result, other in zip(results, without if type(without) is tuple else (without,), strict=True):
            other = other.reshape(-1).astype(result.dtype)
            changed = (result != other) & ((result == result) | (other == other))
            yield changed & ~own.reshape(-1) if result.size == own.size else changed
    elif op.taint is None and results:
        (marked,), (result,) = reached(record, marks, values), results
        for mark, value in zip(marks, values, strict=True):  # as in x + 0, a clean source may come through unchanged
            if value.dtype == result.dtype:
                marked &= (mark.reshape(-1) != 0) | (value.reshape(-1) != result)
        yield marked
    elif op.moves or kind == PADDING:  # filler that a sort or a library call has mixed in is no longer filler
        yield from reached(record, marks, values)
