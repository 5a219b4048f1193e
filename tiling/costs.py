"""The scratch that one row needs, in float32 elements. `t1` is the size of src, `t2` of sum and max."""

from tilemu.emulator.chips import BLOCK
from tilemu.tiling.layout import FRACTAL
from tilemu.tiling.sizes import element_bytes

WORD = 4  # bytes; the library sees its scratch as float32
LANES = 64  # float32 elements in one repeat
BASIC_ROWS = 8  # a basic block is a multiple of this many rows and of LANES columns
BASIC_LIMIT = 256 * LANES  # and has fewer elements than this, since a repeat count has 8 bits
BASIC_ROW_LIMIT = BASIC_LIMIT // BASIC_ROWS  # so its rows are shorter than this


def type_sizes(dtype: object, stat_dtype: object) -> tuple[int, int]:
    t1 = element_bytes(dtype)
    t2 = t1 if stat_dtype is None else element_bytes(stat_dtype, "stat_dtype")
    if t2 < t1:
        raise ValueError("float data needs float sum and max; leave stat_dtype out")
    return t1, t2


def softmax_row(k: int, t1: int) -> int:
    return k + BLOCK // t1 + LANES


def kernel_row(k: int, t1: int, t2: int, nz: bool = False) -> int:
    if nz:
        return k + FRACTAL
    return (k if t1 == 2 else 0) + BLOCK // t2 + LANES  # float rows are worked on in dst, and need no copy


def grad_row(k: int, t1: int, front: bool, nz: bool = False) -> int:
    if t1 == 2:
        return 3 * k + 2 * (BLOCK // t1) + LANES
    return k + (1 if front and not nz else 2) * (BLOCK // t1) + LANES


def flash_row(k: int, t1: int, t2: int, nz: bool = False) -> int:
    if nz:
        return k + 3 * FRACTAL
    return kernel_row(k, t1, t2) + (BLOCK // t2 if t1 == 2 else 0)


def flash_basic_row(k: int, t1: int, t2: int) -> int:
    return kernel_row(k, t1, t2) + (LANES if k == 1024 else 0)


def flash_v1_row(k: int, t1: int) -> int:
    """With an update. Without one, the first FlashSoftMax is SoftMax."""
    return 2 * k + 4 * BLOCK // t1


def flash_v3_row(k: int) -> int:
    return 2 * k + LANES + 5 * BLOCK // WORD
