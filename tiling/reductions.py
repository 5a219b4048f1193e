"""The scratch of the library's reductions and of its running sum, in bytes."""

from collections.abc import Callable
from enum import IntEnum

from tilemu.emulator.chips import BLOCK, REPEAT, Chip, round_up
from tilemu.emulator.dtypes import as_dtype
from tilemu.tiling.costs import LANES, WORD
from tilemu.tiling.layout import FRACTAL
from tilemu.tiling.sizes import Shape, rows_and_columns


class ReducePattern(IntEnum):
    """Which axis of a matrix is reduced (R), and which stays (A)."""

    AR = 0
    RA = 1
    R = 2  # some hosts ask for its scratch, and get that of RA; no call takes it


def folded(length: int) -> int:
    """What is left after one round of pairwise folding: the largest power of two below `length`, or 1."""
    return 1 << max(0, (length - 1).bit_length() - 1)


def _folded_row(rows: int, columns: int) -> int:
    """The vendor's rules leave a single row unfolded if its length is a power of two."""
    return folded(columns + (rows == 1))


def _extreme_of_rows(rows: int, columns: int, itemsize: int, reuses: bool) -> int:
    size = columns * itemsize
    return 0 if reuses or size <= BLOCK else rows * (BLOCK if size < REPEAT else REPEAT)


def _sum_of_rows(rows: int, columns: int, itemsize: int, reuses: bool) -> int:
    return 0 if reuses or columns <= LANES else rows * _folded_row(rows, columns) * WORD


def _product_of_rows(rows: int, columns: int, itemsize: int, reuses: bool) -> int:
    return REPEAT + (0 if reuses else max(BLOCK, _folded_row(rows, columns) * WORD) + rows * BLOCK)


def _truth_of_rows(rows: int, columns: int, itemsize: int, reuses: bool) -> int:
    if itemsize == 1:  # bytes go through half
        return 2 * round_up(columns) + rows * BLOCK
    return _extreme_of_rows(rows, columns, itemsize, reuses)


def _by_pattern(of_rows: Callable[[int, int, int, bool], int]) -> Callable[..., tuple[int, int]]:
    def rule(
        shape: Shape, dtype: object, chip: Chip, pattern: int = ReducePattern.AR, reuse_source: bool = False
    ) -> tuple[int, int]:
        (rows, columns), itemsize = rows_and_columns(shape), as_dtype(dtype).itemsize
        if ReducePattern(pattern) is ReducePattern.AR:
            size = of_rows(rows, columns, itemsize, reuse_source)
        else:
            size = 0 if reuse_source else folded(rows) * round_up(columns * itemsize)
        return size, size

    return rule


def _sum(shape: Shape, dtype: object, chip: Chip, reuse_source: bool = False) -> tuple[int, int]:
    itemsize = as_dtype(dtype).itemsize
    size = round_up(-(-rows_and_columns(shape)[1] * itemsize // REPEAT) * itemsize)
    return size, size


def _mean(
    shape: Shape, dtype: object, chip: Chip, accumulator: object = None, reuse_source: bool = False
) -> tuple[int, int]:
    length, itemsize = rows_and_columns(shape)[1], as_dtype(dtype).itemsize
    wide = itemsize if accumulator is None else as_dtype(accumulator).itemsize
    size = round_up(-(-length * wide // REPEAT)) + (wide > itemsize) * round_up(length, BLOCK // itemsize) * WORD
    return size, size


def _cumsum(
    shape: Shape, dtype: object, chip: Chip, last_axis: bool = True, reuse_source: bool = False
) -> tuple[int, int]:
    (rows, columns), itemsize = rows_and_columns(shape), as_dtype(dtype).itemsize
    if not last_axis:
        size = rows * columns * WORD * (itemsize < WORD)
        return size, size
    row = columns * (itemsize + WORD)  # the rows are transposed 16 at a time, and summed in float32
    return FRACTAL * row, round_up(rows, FRACTAL) * row


SCRATCH_RULES: dict[str, Callable[..., tuple[int, int]]] = {
    "sum": _sum,
    "mean": _mean,
    "cumsum": _cumsum,
    "reduce_prod": _by_pattern(_product_of_rows),
    **dict.fromkeys(("reduce_sum", "reduce_mean"), _by_pattern(_sum_of_rows)),
    **dict.fromkeys(("reduce_max", "reduce_min"), _by_pattern(_extreme_of_rows)),
    **dict.fromkeys(("reduce_any", "reduce_all"), _by_pattern(_truth_of_rows)),
}
