"""The scratch of the library's calls to and from integers, in bytes."""

import math
from collections.abc import Callable

from tilemu.emulator.chips import BLOCK, REPEAT, Chip, round_up
from tilemu.emulator.dtypes import as_dtype
from tilemu.tiling.costs import LANES, WORD
from tilemu.tiling.sizes import Shape, dimensions, element_bytes, rows_and_columns


def _quant(shape: Shape, dtype: object, chip: Chip, reuse_source: bool = False) -> tuple[int, int]:
    element_bytes(dtype)
    return 2 * REPEAT, round_up(2 * max(math.prod(dimensions(shape, 1)), REPEAT))  # half and float both work in half


def _dequant(shape: Shape, dtype: object, chip: Chip) -> tuple[int, int]:
    rows, columns = rows_and_columns(shape)
    scales = REPEAT + BLOCK + columns * WORD
    return scales + columns * WORD, scales + rows * columns * WORD


def _antiquant(
    shape: Shape, dtype: object, chip: Chip, scale_shape: Shape = (), transposed: bool = False
) -> tuple[int, int]:
    """`dtype` is that of the result. Only bfloat16 needs scratch, to work in float32."""
    (rows, columns), scales = rows_and_columns(shape), math.prod(dimensions(scale_shape, 1))
    if as_dtype(dtype).name == "float16":
        return 0, 0
    if scales == 1:
        return 4 * REPEAT, rows * columns * WORD
    size = scales * (2 * BLOCK + REPEAT) if transposed else WORD * (2 * scales + LANES * rows)
    return size, size


SCRATCH_RULES: dict[str, Callable[..., tuple[int, int]]] = {
    "quant": _quant,
    "dequant": _dequant,
    "antiquant": _antiquant,
}
