"""A routine is a high-level call's arithmetic with its rules. It turns operands into checked records."""

import math
from collections.abc import Callable, Mapping
from enum import Enum, auto
from itertools import product
from typing import Any

import numpy as np

from tilemu.emulator.checks.operands import check_types, within
from tilemu.emulator.chips import BLOCK, round_up
from tilemu.emulator.decoders.addressing import MAX_COUNT, restore_mask
from tilemu.emulator.dtypes import Array, DType
from tilemu.emulator.isa.types import pairs
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.records import Instruction, Op, Operand
from tilemu.emulator.reporting import report
from tilemu.emulator.runtime.scratch import Scratch
from tilemu.emulator.runtime.tensors import UbView
from tilemu.kernels.adv import sequences
from tilemu.kernels.adv.operands import has_usual_library, in_order, report_in_place, require_scratch, spoiling
from tilemu.tiling import tmp_size

MOVES: dict[str, Any] = {"moves": True, "overflows": False}  # the traits of a call that computes nothing


class InPlace(Enum):
    """What happens if a result starts where a source does."""

    ALLOWED = auto()
    HARMLESS = auto()  # though the manual forbids it
    HARMFUL = auto()


class Routine:
    def __init__(
        self,
        name: str,
        compute: Callable[..., Any],
        types: str = "f16 f32",
        *,
        own_types: Mapping[str, str] | None = None,
        in_place: InPlace = InPlace.HARMLESS,
        taint: Callable[..., Any] | None = None,
        spreads: bool = False,
        runs_with: int | None = None,
        **traits: Any,
    ) -> None:
        """`types` pairs the first source with the first result. Other operands have the first source's type,
        unless `own_types` lists their role. Without `taint`, a result is undefined where a NaN would reach it.
        One that `spreads` its buffers overwrites scratch anywhere. `runs_with` is the scratch in bytes that is
        always enough, though the vendor may state more. `traits` are further fields of its `Op`.
        """
        self.name, self._in_place, self._spreads = name, in_place, spreads
        self._runs_with = runs_with
        self._own_types = {role: {dtype for dtype, _ in pairs(spec)} for role, spec in (own_types or {}).items()}
        self.op = Op(f"adv.{name}", compute, pairs(types), taint=taint or _by_nan(compute), **traits)

    def scratch(
        self, given: UbView | None, shape: tuple[int, ...], dtype: DType, used: int | None = None, /, **flags: Any
    ) -> tuple[Operand, ...]:
        """What the call overwrites: as much as `tmp_size` says it can use, or else the `used` bytes."""
        if used == 0 or not 0 < math.prod(shape) <= MAX_COUNT or not any(dtype in pair for pair in self.op.types):
            return ()
        least, most = tmp_size(self.name, shape, dtype, current_core().chip, **flags)
        if not (used or most):
            return ()
        scratch = Scratch(self.op.name, given)
        needed = used or min(least, self._runs_with or least)
        require_scratch(scratch, needed * has_usual_library(), least)
        return scratch.operands(scratch.size if self._spreads else used or most)

    def tiled_scratch(self, given: UbView | None, used: int) -> tuple[Operand, ...]:
        """For a call whose tiling says how much it overwrites."""
        scratch = Scratch(self.op.name, given)
        scratch.require(used, "Or make the tiling for the scratch that there is.")
        return scratch.operands(used)

    def check_rows(self, length: int, dtype: DType) -> None:
        if length * dtype.itemsize % BLOCK:
            summary = f"runs `{self.op.name}` on rows of {length * dtype.itemsize} bytes, not a multiple of {BLOCK}"
            report("misaligned", summary, f"Pad the rows to {padded(length, dtype)} elements.")

    def records(
        self,
        writes: tuple[Operand, ...],
        reads: tuple[Operand, ...],
        scratch: tuple[Operand, ...],
        steps: tuple[sequences.Steps, ...],
        *params: Any,
        scalar: DType | None = None,
        spoils: tuple[Operand, ...] = (),
    ) -> tuple[Instruction, ...]:
        """`spoils` are the sources that the library goes on to use as scratch."""
        restore_mask()
        self._check_types(writes[0], writes[1:] + reads, (reads or writes)[0].dtype)
        if not all(operand.footprint.size for operand in reads):
            return ()
        work = sequences.Deferred(sequences.listed, *steps)
        record = Instruction(self.op, writes, reads, scratch, params, work, scalar=scalar)
        for dst, src in product(writes, reads):
            if dst.address != src.address:
                continue
            if dst.footprint is not src.footprint:
                if dst is not writes[0] or src is not reads[0]:
                    continue  # the machine reports it
                record = in_order(record, MAX_COUNT)
            if self._in_place is not InPlace.ALLOWED:
                report_in_place(self.op.name, dst, src, harmful=self._in_place is InPlace.HARMFUL)
        return record, *spoiling(record, spoils)

    def _check_types(self, dst: Operand, others: tuple[Operand, ...], source: DType) -> None:
        check_types(self.op, dst.dtype, source, *[each.dtype for each in others if each.role not in self._own_types])
        for operand in others:
            if operand.dtype not in (allowed := self._own_types.get(operand.role, (operand.dtype,))):
                summary = f"runs `{self.op.name}` with {operand.role} in {operand.dtype.name}"
                report("dtype", summary, f"Make it {' or '.join(sorted(dtype.name for dtype in allowed))}.")


def _by_nan(compute: Callable[..., Any]) -> Callable[..., Any]:
    """Compute on harmless numbers, with NaN for those that are undefined."""

    def probe(marks: Array) -> Array:
        unequal = np.arange(marks.size, dtype=np.float32).reshape(marks.shape) % 7 / 8 + 1
        return np.where(marks != 0, np.float32(np.nan), unequal)

    def taint(marks: list[Array], values: object, *params: Any) -> Any:
        results = compute(*map(probe, marks), *params)
        return tuple(map(np.isnan, results)) if type(results) is tuple else np.isnan(results)

    return taint


def padded(length: int, dtype: DType) -> int:
    """The length of a row that fills whole blocks."""
    return round_up(length, BLOCK // dtype.itemsize)


def sizes(**named: int) -> tuple[int, ...]:
    """Lengths and counts, held to what any UB could take."""
    return tuple([within(name, size, 0, MAX_COUNT) for name, size in named.items()])


def rows_of(view: UbView, role: str, rows: int, columns: int, pitch: int) -> Operand:
    """The first `columns` elements of rows that lie `pitch` elements apart."""
    itemsize = view.dtype.itemsize
    return view.operand(role, (rows, columns), None if pitch == columns else (pitch * itemsize, itemsize))


def leave_mask(lanes: int) -> None:
    """Some routines end without making the mask full again."""
    if has_usual_library():
        current_core().set_modes(mask=lanes)
