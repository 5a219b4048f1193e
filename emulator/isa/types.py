"""Which element types an instruction takes, and how the other architectures differ from 2201."""

from functools import cache

import numpy as np

from tilemu.emulator.chips import Chip
from tilemu.emulator.dtypes import BFLOAT16, INT4, DType

Pairs = frozenset[tuple[DType, DType]]

_SHORT: dict[str, DType] = {
    "i4": INT4,
    "bf16": BFLOAT16,
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
}


def pairs(spec: str) -> Pairs:
    """The (destination, source) pairs of "f16 f32 f16>f32", where > leads from source to destination."""
    split = (word.split(">") for word in spec.split())
    return frozenset((_SHORT[names[-1]], _SHORT[names[0]]) for names in split)


_EVERY = "i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32"
_ADDED = {
    3510: {
        "add sub max min duplicate select copy brcb gather gatherb gather_mask": _EVERY,
        "adds maxs mins": "i8 u8 bf16 i64 u64",
        "mul": "u16 u32 bf16 i64 u64",
        "muls fused_mul_add": "bf16 i64 u64",
        "div": "i16 u16 i32 u32 i64 u64",
        "abs": "i8 i16 i32 i64",
        "relu": "i64",
        "add_relu sub_relu fused_mul_add_relu mul_add_dst axpy": "i64 u64",
        "bitwise_and bitwise_or bitwise_not shift_left shift_right": "i8 u8 i32 u32 i64 u64",
        "compare": " ".join(f"{name}>{bits}" for name in _EVERY.split() for bits in ("u8", "i8")),
        "create_vec_index": "i8 i64",
        "trans_data_to_5hd": "bf16",
        "whole_reduce_sum whole_reduce_max whole_reduce_min": "i16 u16 i32 u32",
        "reduce_max reduce_min": "i16 u16 i32 u32 i64 u64",
        "reduce_sum": "i32 u32 i64 u64",
        "cast": "i8>i16 i8>i32 u8>u16 u8>u32 i16>u8 i16>i32 i16>u32 u16>u8 u16>u32 f16>bf16 bf16>f16 i32>u8 "
        "i32>u16 u32>u8 u32>i16 u32>u16 i4>i16 i4>bf16 i16>i4",
    }
}
_NOT_BEFORE_2201 = {
    "shift_left shift_right copy gatherb sort32 sort mrg_sort": _EVERY,
    "cast": "i4>f16 i16>f32 i32>i64 f32>i16 f32>f32 i64>i32 i64>f32",
}
_REMOVED = {
    2002: _NOT_BEFORE_2201,
    1001: {
        **_NOT_BEFORE_2201,
        "maxs mins leaky_relu add_relu sub_relu fused_mul_add fused_mul_add_relu mul_add_dst brcb gather "
        "gather_mask create_vec_index bilinear_interpolation": _EVERY,
        "add sub mul max min": "i16",
        "adds muls": "i16 i32",
        "relu block_reduce_sum block_reduce_max block_reduce_min pair_reduce_sum whole_reduce_sum "
        "whole_reduce_max whole_reduce_min reduce_sum reduce_max reduce_min": "i32 f32",
        "trans_data_to_5hd": "i32 u32 f32",
    },
}


@cache
def types_on(name: str, on_2201: Pairs, chip: Chip) -> Pairs:
    def listed_in(changes: dict[int, dict[str, str]]) -> Pairs:
        return pairs(" ".join(spec for names, spec in changes.get(chip.arch, {}).items() if name in names.split()))

    types = (on_2201 | listed_in(_ADDED)) - listed_in(_REMOVED)
    return types if chip.bfloat16 else frozenset(pair for pair in types if BFLOAT16 not in pair)
