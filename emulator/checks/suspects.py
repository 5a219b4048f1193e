"""Data that is defined but probably wrong: stale, changed by padding, or made non-finite.

Each kind has a shadow of the UB, which exists only once something is marked in it. Marks follow the data, and are
reported when they reach GM, a scalar or an address.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tilemu.emulator.checks.suspect_flow import (
    FILLER,
    FILLERS,
    NON_FINITE,
    PADDED_MAX,
    PADDING,
    STALE,
    Outcome,
    carry,
    is_non_finite,
)
from tilemu.emulator.checks.undefined import Part, reached
from tilemu.emulator.dtypes import BYTE, Array
from tilemu.emulator.memory.footprints import UNSIGNED, Footprint
from tilemu.emulator.memory.shadow import Shadow
from tilemu.emulator.memory.ub import Buffer, UnifiedBuffer
from tilemu.emulator.records import Instruction, Operand
from tilemu.emulator.reporting import report
from tilemu.emulator.sites import Site

CLOBBERED = "vendor-defect"  # a source that the real library uses as scratch, against its manual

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
        self.made_scalars: dict[str, str] = {}  # of "inf", "-inf" and "nan": where the kernel last made that scalar
        self._softmax_shifts: set[str] = set()  # the origins of each PADDED_MAX that has gone into an exponential
        self._scalar_maxima: dict[str, tuple[str, Site]] = {}  # by origin: where one was read that has not, so far

    # Where marks begin

    def allocate(self, buffer: Buffer, site: Site) -> None:
        self.unfilled[buffer], self._allocated_at[buffer] = buffer.start, site

    def note_use(self, writes: tuple[Operand, ...], reads: tuple[Operand, ...]) -> None:
        """Call it before each access, while any buffer is `unfilled`."""
        unfilled = self.unfilled
        if self._ub.queues_have_aliases:
            self._note_aliases(writes + reads)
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

    def _note_aliases(self, operands: tuple[Operand, ...]) -> None:
        for operand in operands:
            start, end = operand.address + operand.footprint.lo, operand.address + operand.footprint.hi
            for buffer, old in list(self.unfilled.items()):
                if buffer is not operand.buffer and old < end and start < buffer.end:
                    self._mark_stale(buffer)

    def _mark_stale(self, buffer: Buffer) -> None:
        start, end = self.unfilled.pop(buffer), min(buffer.end, self._ub.reach)
        rest = Operand("rest", buffer, start, BYTE, Footprint((max(0, end - start),), 1))
        if STALE in self._followed and not self._ub.undefined.is_full(rest):
            origin = f"it is what {buffer.name} held before the `alloc_tensor` of {self._allocated_at[buffer]}"
            self._shadow(STALE).fill(rest, origin)
            self._ub.mark_epoch += 1

    def note_stale_load(self, operand: Operand, marks: Array, name: str) -> None:
        self._add(STALE, operand, marks, _stale_in(name))

    def note_scalar(self, value: Any, origin: str) -> None:
        """The scalar unit has got an inf or NaN. Without an origin, it is one that came in."""
        self.made_scalars[str(float(value))] = origin

    def scalar_origin(self, value: Any) -> str:
        """A scalar's value is all that an instruction gets, so an equal inf or NaN is taken for the same one."""
        return self.made_scalars.get(str(float(value)), "") if self.made_scalars and value is not None else ""

    def note_filler(self, record: Instruction) -> None:
        """A load has written its padding."""
        if PADDING in self._followed:
            shadow = self._shadow(FILLER)
            for operand in record.writes[1:]:
                # In a loop the marks are mostly still there, and the steps that keep clear of them stay quick.
                self._ub.mark_epoch += not shadow.is_full(operand)
                shadow.fill(operand, str(record.site))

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
        if NON_FINITE not in self._followed or not (record.op.overflows or self.scalar_origin(scalar)):
            return
        results = [is_non_finite(operand.window(self._ub).load()) for operand in record.writes]
        if extent := record.op.extent:
            for matrix in (result.reshape(len(result), -1) for result in results):
                matrix[extent[0] :] = matrix[:, extent[1] :] = False
        if not any(map(np.any, results)):
            return
        origin = f"the {_name(record)} made it from finite operands" * record.op.overflows
        if scalar is not None and not math.isfinite(scalar):
            origin = self.scalar_origin(scalar)
        if not origin:
            return
        values = sources()
        marks = [-is_non_finite(value).astype(UNSIGNED[value.itemsize]) for value in values]
        came_in = reached(record, marks, values) if values else (np.zeros(1, bool),) * len(results)
        for operand, result, old in zip(record.writes, results, came_in, strict=True):
            given = old.reshape(-1) != 0
            if operand.footprint.repeats_bytes:  # an accumulator keeps what any repeat was given
                offsets = operand.footprint.offsets().reshape(-1)
                given = np.isin(offsets, offsets[given])
            self._add(NON_FINITE, operand, result.reshape(-1) & ~given, origin)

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
            keeps_marks = kind == FILLER and record.op.name == "data_copy_pad"  # those of its padding, for note_filler
            for operand in writes[:1] if keeps_marks else writes + record.scratch:
                shadow.clear(operand)
        values = [operand.window(self._ub).load().copy() for operand in reads] if found and self._has_data else None
        compute()
        if (found or self._scalar_maxima) and _takes_exponentials(record):
            self._softmax_shifts.update(
                self._scalar_maxima, (origin for kind, _, origin in found if kind == PADDED_MAX)
            )
            self._scalar_maxima.clear()
        overflowed = self.saw_overflow
        for kind, marks, origin in found:
            if kind in (STALE, CLOBBERED) or values is None:
                carried = [(kind, reached(record, marks, values))]
            elif not writes or (kind == PADDED_MAX and origin in self._softmax_shifts and record.op.overflows):
                continue  # the shift cancels out, unless the max itself is kept
            else:
                results = [operand.window(self._ub).load().reshape(-1) for operand in writes]
                carried = list(carry(kind, Outcome(record, reads, params, values, results), marks))
            for new_kind, new_marks in carried:
                is_new = kind in FILLERS and new_kind not in FILLERS
                cause = f"the filler of {origin} changed the {_name(record)}" if is_new else origin
                for operand, marked in zip(writes, new_marks, strict=False):
                    self._add(new_kind, operand, marked, cause)
        self.saw_overflow = overflowed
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
            if kind not in (*FILLERS, spared) and (address := shadow.first(operand, among)) is not None:
                where = f"byte {address - operand.buffer.start} of {operand.buffer.name}"
                _report(kind, f"{action} {{}} from {where}", shadow.origin(address))
                clean = False
        return clean

    def check_addresses(self, operand: Operand, action: str) -> None:
        if self.unfilled:
            self.note_use((), (operand,))
        self.check(operand, action, spared=NON_FINITE)

    def load_scalar(self, operand: Operand, value: Any, site: Site) -> None:
        """Scalar arithmetic may yet remove an inf or NaN, and a max may yet go into a softmax, so those two wait."""
        self.note_use((), (operand,))
        for kind, shadow in self.shadows.items():
            origin = "" if shadow.is_clear(operand) else shadow.origin(operand.address)
            if kind == NON_FINITE:
                if not math.isfinite(value):
                    self.note_scalar(value, origin)
            elif origin and kind not in FILLERS and origin not in self._softmax_shifts:
                summary = f"reads as a scalar {{}} from byte {operand.address - operand.buffer.start} of "
                if kind == PADDED_MAX:
                    self._scalar_maxima[origin] = summary + operand.buffer.name, site
                    self._ub.mark_epoch += 1  # so that `follow` sees the next instructions
                else:
                    _report(kind, summary + operand.buffer.name, origin)

    def store_scalar(self, operand: Operand, value: Any) -> None:
        self.note_use((operand,), ())
        for shadow in self.shadows.values():
            shadow.clear(operand)
        if origin := self.scalar_origin(value):
            self._add(NON_FINITE, operand, np.ones(operand.footprint.size, bool), origin)

    def store_scalar_to_gm(self, name: str, value: Any) -> None:
        if origin := self.scalar_origin(value):
            _report(NON_FINITE, f"stores to {name} {{}}", origin)

    def check_atomic(self, name: str, old: Array, added: Array, result: Array) -> None:
        """Call it if NumPy has raised a flag."""
        self.saw_overflow = False
        if np.any(is_non_finite(result) & ~is_non_finite(old) & ~is_non_finite(added)):
            _report(NON_FINITE, f"leaves in {name} {{}}", "the atomic add made it from finite operands")

    def check_exit(self) -> None:
        for origin, (summary, site) in self._scalar_maxima.items():
            _report(PADDED_MAX, summary, origin, site)


def report_stale_gm(name: str) -> None:
    _report(STALE, "reads as a scalar {}", _stale_in(name))


def _stale_in(name: str) -> str:
    return f"it was stored to {name} from a part of a queue's buffer that was not written after `alloc_tensor`"


def _name(record: Instruction) -> str:
    return f"`{record.op.name}` of {record.site}"


def _takes_exponentials(record: Instruction) -> bool:
    return record.op.name.endswith("exp") or "softmax" in record.op.name


def _report(kind: str, summary: str, origin: str, site: Site | None = None) -> None:
    kind = PADDING if kind == PADDED_MAX else kind
    what, cure = _REPORTS[kind]
    report(kind, f"{summary.replace('{}', what, 1)}: {origin}", cure, about=origin, site=site)
