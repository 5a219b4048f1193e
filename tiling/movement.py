"""The tilings and scratch of the library's calls that only move elements.

Of the vendor's fields, the tilings keep those that give the shape. The rest are its routines' own loop counts.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, SupportsIndex

from tilemu.emulator.chips import BLOCK, REPEAT, Chip, round_up
from tilemu.emulator.dtypes import as_dtype
from tilemu.tiling.layout import FRACTAL
from tilemu.tiling.sizes import Shape, TilingError, dimensions, rows_and_columns, whole

_SELECT_PIECE = 4096  # elements


class PadTiling(NamedTuple):
    """The rows, and their length with and without padding."""

    src_height: int = 0
    src_width: int = 0
    src_ori_width: int = 0


class UnPadTiling(NamedTuple):
    """The rows, and their length with padding."""

    src_height: int = 0
    src_width: int = 0


class TransposeTiling(NamedTuple):
    """For swapping the middle axes of [batch, first, second, last]. The last two are padded to whole fractals."""

    batch: int = 0
    first: int = 0
    second: int = 0
    last: int = 0


def pad_tiling(shape: Shape, ori_width: SupportsIndex | None = None) -> PadTiling:
    """For rows of `shape` that hold `ori_width` elements of data."""
    rows, width = rows_and_columns(shape)
    return PadTiling(rows, width, width if ori_width is None else whole("ori_width", ori_width, 1))


def unpad_tiling(shape: Shape) -> UnPadTiling:
    return UnPadTiling(*rows_and_columns(shape))


def transpose_tiling(shape: Shape) -> TransposeTiling:
    if len(sizes := dimensions(shape, 1)) != len(TransposeTiling._fields):
        raise TilingError(f"a transpose of the middle axes needs a shape of 4 axes, not {sizes}")
    return TransposeTiling(*sizes[:2], *(round_up(size, FRACTAL) for size in sizes[2:]))


def _broadcast(
    shape: Shape, dtype: object, chip: Chip, src_shape: Shape = 1, reuse_source: bool = False
) -> tuple[int, int]:
    """`shape` is that of the result."""
    (rows, columns), (src_rows, src_columns) = rows_and_columns(shape), rows_and_columns(src_shape)
    itemsize, count, src_count = as_dtype(dtype).itemsize, rows * columns, src_rows * src_columns
    if src_rows not in (1, rows) or src_columns not in (1, columns):
        raise TilingError(f"{src_rows} x {src_columns} cannot be broadcast to {rows} x {columns}")
    as_half = round_up(2 * src_count) + round_up(2 * count) if itemsize == 1 else 0
    if src_count in (1, count) or src_columns > 1:
        size = as_half + BLOCK * bool(as_half or src_count not in (1, count))
        return size, size
    padded_row = round_up(columns * itemsize) if columns * itemsize % BLOCK else 0
    return as_half + BLOCK // itemsize * (BLOCK + padded_row), as_half + round_up(rows, 8) * BLOCK + rows * padded_row


def _select(
    shape: Shape,
    dtype: object,
    chip: Chip,
    mask_shape: Shape | None = None,
    mask_dtype: object = "uint8",
    reuse_mask: bool = True,
) -> tuple[int, int]:
    rows, columns = rows_and_columns(shape)
    is_wider = mask_shape is not None and rows_and_columns(mask_shape)[1] not in (1, columns)
    copy = round_up(rows * columns * as_dtype(mask_dtype).itemsize) if is_wider and not reuse_mask else 0
    least, most = (2 * max(REPEAT, round_up(count)) for count in (min(rows * columns, _SELECT_PIECE), rows * columns))
    return copy + 2 * REPEAT + least, copy + 2 * REPEAT + most


def _pad(shape: Shape, dtype: object, chip: Chip) -> tuple[int, int]:
    """Two buffers with a block for each element."""
    return 2 * FRACTAL * BLOCK, 2 * round_up(math.prod(rows_and_columns(shape)), FRACTAL) * BLOCK


def _unpad(shape: Shape, dtype: object, chip: Chip) -> tuple[int, int]:
    return _pad(shape, dtype, chip) if chip.arch < 2201 else (0, 0)


def _transpose(shape: Shape, dtype: object, chip: Chip) -> tuple[int, int]:
    strip = FRACTAL * as_dtype(dtype).itemsize
    return FRACTAL * strip, transpose_tiling(shape).second * strip


def _trans_data(
    shape: Shape, dtype: object, chip: Chip, to_blocks: bool = True, fractal_z: bool = False
) -> tuple[int, int]:
    """`shape` is (n, c, d, h, w), and the other format is NDC1HWC0 or, with `fractal_z`, FRACTAL_Z_3D."""
    n, c, d, *plane = dimensions(shape, 1)
    rows, channels, pitch = (round_up(size, FRACTAL) for size in (n, c, math.prod(plane)))
    count = channels * d * pitch * (rows if fractal_z else 1)
    if to_blocks:
        count += d * (max(c * pitch, rows * math.prod(plane)) if fractal_z else pitch)
    else:
        count += count * ((n, c) != (rows, channels)) if fractal_z else REPEAT
    return 2 * count, 2 * count


SCRATCH_RULES: dict[str, Callable[..., tuple[int, int]]] = {
    "arange": lambda shape, dtype, chip: (0, 0),
    "broadcast": _broadcast,
    "select": _select,
    "trans_data": _trans_data,
    "pad": _pad,
    "unpad": _unpad,
    "transpose": _transpose,
}
