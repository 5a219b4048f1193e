"""The calls that take a mask with a byte, a word or a bit for each element."""

from typing import NamedTuple

import numpy as np

from tilemu.emulator.checks.operands import within
from tilemu.emulator.decoders.addressing import MAX_COUNT
from tilemu.emulator.dtypes import BYTE, Array
from tilemu.emulator.records import Instruction
from tilemu.emulator.runtime.calls import instruction
from tilemu.emulator.runtime.tensors import UbView
from tilemu.kernels.adv import sequences
from tilemu.kernels.adv.routines import MOVES, InPlace, Routine, rows_of, sizes

_BYTES_WITH_PADDING, _BYTES, _BITS, _BITS_WITH_PADDING = range(1, 5)
_MASK_BYTES = 2, 6  # a byte of the mask becomes a half, and for float data also a float


class MaskShapeInfo(NamedTuple):
    """The rows, and the elements in a row of the data and of the mask."""

    first_axis: int = 0
    src_last_axis: int = 0
    mask_last_axis: int = 0


def _select(x: Array, mask: Array, scalar: Array, keeps_where_set: bool) -> Array:
    return np.where((mask != 0) == keeps_where_set, x, scalar)


def _select_taint(marks: list[Array], values: list[Array] | None, keeps_where_set: bool) -> Array:
    kept = True if values is None else (values[1] != 0) == keeps_where_set
    return np.asarray((marks[0] != 0) & kept | (marks[1] != 0))


_SELECT = Routine(
    "select",
    _select,
    own_types={"mask": "i8 u8 i16 u16 i32 u32"},
    in_place=InPlace.ALLOWED,
    taint=_select_taint,
    runs_with=1024,
    **MOVES,
)


def _tensor_where_clear(
    dst: UbView,
    src0: UbView,
    scalar: float,
    mask: UbView,
    info: MaskShapeInfo,
    temp_buffer: UbView | None = None,
    is_reuse_mask: bool = True,
) -> tuple[Instruction, ...]:
    """dst = the first source where the mask is 0, and the second elsewhere. One of the two is a number."""
    return _select_records(dst, src0, mask, info, temp_buffer, is_reuse_mask, False)


def _tensor_where_set(
    dst: UbView,
    scalar: float,
    src1: UbView,
    mask: UbView,
    info: MaskShapeInfo,
    temp_buffer: UbView | None = None,
    is_reuse_mask: bool = True,
) -> tuple[Instruction, ...]:
    return _select_records(dst, src1, mask, info, temp_buffer, is_reuse_mask, True)


def _select_records(
    dst: UbView, src: UbView, mask: UbView, info: MaskShapeInfo, given: UbView | None, reuses: bool, where_set: bool
) -> tuple[Instruction, ...]:
    rows, columns = shape = sizes(first_axis=info.first_axis, src_last_axis=info.src_last_axis)
    pitch = within("mask_last_axis", info.mask_last_axis, columns, MAX_COUNT)
    mask = mask.retyped(BYTE) if mask.dtype == bool else mask
    if pitch > columns:
        _SELECT.check_rows(pitch, mask.dtype)
    choice = rows_of(mask, "mask", rows, columns, pitch)
    flags = {"mask_shape": (rows, pitch), "mask_dtype": mask.dtype, "reuse_mask": reuses}
    steps = ("gather_mask", columns, rows * (pitch > columns), 2), ("cast compare", rows * columns, 1, 2)
    return _SELECT.records(
        (dst.operand("dst", shape),),
        (src.operand("src", shape), choice),
        _SELECT.scratch(given, shape, src.dtype, **flags),
        (*steps, ("select", rows * columns, 1, src.dtype.itemsize)),
        where_set,
        scalar=src.dtype,
        spoils=(choice,) * (reuses and pitch > columns),
    )


def _bits(mask: Array, columns: int) -> Array:
    return np.unpackbits(mask, axis=1, count=columns, bitorder="little")


def _dropout(x: Array, mask: Array, factor: Array, by_bits: bool) -> Array:
    kept = np.where(_bits(mask, x.shape[1]), x, 0) if by_bits else x * mask.astype(x.dtype)
    return np.asarray(kept * factor.astype(x.dtype))


def _dropout_taint(marks: list[Array], values: list[Array] | None, factor: Array, by_bits: bool) -> Array:
    data, mask = marks
    if not by_bits:
        return np.asarray((data != 0) | (mask != 0))
    kept = True if values is None else _bits(values[1], data.shape[1]) != 0
    return np.asarray((data != 0) & kept | (_bits(mask, data.shape[1]) != 0))


_DROPOUT = Routine(
    "dropout", _dropout, own_types={"mask": "u8"}, in_place=InPlace.ALLOWED, taint=_dropout_taint, spreads=True
)


@instruction
def dropout(
    dst: UbView,
    src: UbView,
    mask: UbView,
    keep_prob: float,
    info: MaskShapeInfo,
    temp_buffer: UbView | None = None,
    mode: int = 0,
) -> tuple[Instruction, ...]:
    """dst = src * mask / keep_prob. The mask has bytes in `mode` 1 and 2, bits in 3 and 4, and in 0 whichever fits."""
    rows, columns, pitch = sizes(**info._asdict())
    mode = within("mode", mode, 0, _BITS_WITH_PADDING)
    by_bits = mode >= _BITS if mode else pitch < columns
    if mode in (_BYTES, _BITS) or pitch * (8 if by_bits else 1) == columns:
        rows, columns, pitch = 1, rows * columns, rows * pitch
    choice = rows_of(mask, "mask", rows, -(-columns // 8) if by_bits else columns, pitch)
    return _DROPOUT.records(
        (dst.operand("dst", (rows, columns)),),
        (src.operand("src", (rows, columns)), choice),
        scratch := _DROPOUT.scratch(temp_buffer, (rows, columns), src.dtype),
        (("select muls", rows * columns),)
        if by_bits
        else sequences.limited("cast mul muls", rows * columns, scratch, _MASK_BYTES[src.dtype.itemsize > 2]),
        np.ones((), np.float32) / np.float32(keep_prob),
        by_bits,
        spoils=(choice,) * (not by_bits and rows > 1),
    )


select = instruction(_tensor_where_clear, _tensor_where_set, name="select", scalar="scalar")
