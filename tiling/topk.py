"""The tiling and scratch of TopK, and the scratch of Sort."""

import math
from enum import IntEnum
from typing import NamedTuple, SupportsIndex

from tilemu.emulator.chips import BLOCK, REPEAT, Chip, round_up
from tilemu.emulator.dtypes import as_dtype
from tilemu.tiling.costs import WORD
from tilemu.tiling.sizes import Shape, TilingError, element_bytes, rows_and_columns, whole

SORTED_AT_ONCE = 32  # elements
LONGEST_ROW = 4096
_RECORD = 8  # bytes of a score with its index


class TopKMode(IntEnum):
    """TOPK_NSMALL takes rows of 32, sorts them all at once, and leaves no padding between their results."""

    TOPK_NORMAL = 0
    TOPK_NSMALL = 1


class TopkTiling(NamedTuple):
    """The vendor's fields that give sizes, in elements of the data. The rest steer its merges."""

    tmp_size: int = 0
    all_data_size: int = 0
    inner_data_size: int = 0  # the records of one sort
    k_align_four_bytes: int = 0
    k_align_two_bytes: int = 0
    mask_offset: int = 0  # all results, with their padding


def topk_tiling(
    shape: Shape,
    dtype: object,
    k: SupportsIndex,
    init_index: bool = False,
    mode: TopKMode = TopKMode.TOPK_NORMAL,
    largest: bool = True,
) -> TopkTiling:
    """For the `k` best of each padded row of `shape`. With `init_index`, the kernel brings its own indices."""
    (rows, inner), itemsize, k = rows_and_columns(shape), element_bytes(dtype), whole("k", k, 1)
    small = mode == TopKMode.TOPK_NSMALL
    longest = SORTED_AT_ONCE if small else LONGEST_ROW
    if inner % SORTED_AT_ONCE or not k <= inner <= longest:
        raise TilingError(
            f"TopK cannot take {k} from rows of {inner}. Pad the rows to a multiple of {SORTED_AT_ONCE}, "
            f"of at least k and at most {longest}."
        )
    sorted_count = inner * (rows if small else 1)
    size = _scratch_bytes(sorted_count, itemsize, init_index, small, largest)
    return TopkTiling(
        *(size // itemsize, rows * inner, sorted_count * _RECORD // itemsize),
        *(round_up(k, BLOCK // 4), round_up(k, BLOCK // 2), rows * (k if small else round_up(k, BLOCK // itemsize))),
    )


def _scratch_bytes(count: int, itemsize: int, init_index: bool, small: bool, largest: bool) -> int:
    indices = 0 if init_index else count * WORD
    if not small:
        return indices + 2 * count * _RECORD  # a merge reads one list and writes another
    return indices + count * _RECORD + 2 * BLOCK + (0 if largest else count * itemsize)


def scratch(
    shape: Shape,
    dtype: object,
    chip: Chip,
    init_index: bool = False,
    mode: TopKMode = TopKMode.TOPK_NORMAL,
    largest: bool = True,
    reuse_source: bool = False,
) -> tuple[int, int]:
    (rows, inner), small = rows_and_columns(shape), mode == TopKMode.TOPK_NSMALL
    size = _scratch_bytes(inner * (rows if small else 1), WORD, init_index, small, largest)
    return size, size


def sort_scratch(
    shape: Shape,
    dtype: object,
    chip: Chip,
    radix: bool = False,
    index_bytes: int = 0,
    makes_indices: bool = False,
    reuse_source: bool = False,
) -> tuple[int, int]:
    """A merge sort keeps a record for each element. The 950's radix sort keeps buckets, and copies of what it sorts."""
    count, itemsize = math.prod(rows_and_columns(shape)), as_dtype(dtype).itemsize
    if not radix:
        return count * _RECORD, count * _RECORD
    copies = WORD * makes_indices if reuse_source else itemsize + index_bytes
    size = 2 * REPEAT + round_up(count) * (7 + (copies if itemsize > 1 else -2 * makes_indices))
    return size, size
