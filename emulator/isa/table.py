"""The instruction table: one row for each instruction, with its arithmetic, types and cost.

Costs are cycles per repeat (16-bit lanes, 32-bit lanes) and cycles per call. A fused instruction with no
published cost has that of its slowest part.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tilemu.emulator.isa import arithmetic as math
from tilemu.emulator.isa import convert, rearrange, reduce
from tilemu.emulator.isa.arithmetic import multiply_add, relu
from tilemu.emulator.isa.convert import cast, relu_cast, widened
from tilemu.emulator.isa.types import pairs
from tilemu.emulator.records import Op, Overlap

OPS: dict[str, Op] = {}


def _row(
    name: str, compute: Callable[..., Any], types: str, latency: int, cycles: tuple[float, float] = (1, 1), **rules: Any
) -> None:
    OPS[name] = Op(name, compute, pairs(types), cycles, latency, **rules)


def _move(name: str, move: Callable[..., Any], types: str, latency: int, *cycles: Any, **rules: Any) -> None:
    _row(name, move, types, latency, *cycles, taint=rearrange.moved_by(move), moves=True, overflows=False, **rules)


FLOATS = "f16 f32"
NUMBERS = "f16 f32 i16 i32"
WORDS = "i16 u16 f16 bf16 i32 u32 f32"
SHIFTABLE = "i16 u16 i32 u32"
SLOW = (4, 2)
ACCUMULATE, FORWARD, DISCOURAGED, NEVER = (Overlap.ACCUMULATE, Overlap.FORWARD, Overlap.DISCOURAGED, Overlap.NEVER)

_row("abs", np.absolute, FLOATS, 20, overflows=False)
_row("relu", relu, "f16 f32 i32", 20, overflows=False)
_row("exp", np.exp, FLOATS, 28, SLOW)
_row("ln", np.log, FLOATS, 30, SLOW)
_row("sqrt", np.sqrt, FLOATS, 29, SLOW)
_row("rsqrt", math.rsqrt, FLOATS, 21)
_row("reciprocal", math.reciprocal, FLOATS, 21)
_row("bitwise_not", np.invert, "i16 u16", 20, taint=lambda marks, values: marks[0])

_row("add", np.add, NUMBERS, 22, overlap=ACCUMULATE)
_row("sub", np.subtract, NUMBERS, 22, overlap=ACCUMULATE)
_row("mul", np.multiply, NUMBERS, 23, overlap=ACCUMULATE)
_row("div", math.divide, FLOATS, 29, SLOW)
_row("max", math.maximum, NUMBERS, 20, overlap=ACCUMULATE, overflows=False)
_row("min", math.minimum, NUMBERS, 20, overlap=ACCUMULATE, overflows=False)
_row("bitwise_and", np.bitwise_and, "i16 u16", 20, taint=math.masking_taint(0))
_row("bitwise_or", np.bitwise_or, "i16 u16", 20, taint=math.masking_taint(1))

_row("adds", np.add, NUMBERS, 22)
_row("muls", np.multiply, NUMBERS, 23)
_row("maxs", math.maximum, NUMBERS, 20, overflows=False)
_row("mins", math.minimum, NUMBERS, 20, overflows=False)
_row("leaky_relu", math.leaky_relu, FLOATS, 23)
_row("shift_left", math.shift_left, SHIFTABLE, 20)
_row("shift_right", math.shift_right, SHIFTABLE, 20)

_row("add_relu", lambda a, b: relu(a + b), "f16 f32 i16", 22, overlap=ACCUMULATE)
_row("sub_relu", lambda a, b: relu(a - b), "f16 f32 i16", 22, overlap=ACCUMULATE)
_row("axpy", lambda x, dst, scalar: multiply_add(x, scalar, dst), "f16 f32 f16>f32", 23)
_row("mul_add_dst", multiply_add, "f16 f32 f16>f32", 23, (2, 2))
_row("fused_mul_add", lambda a, b, dst: multiply_add(a, dst, b), FLOATS, 23)
_row("fused_mul_add_relu", lambda a, b, dst: relu(multiply_add(a, dst, b)), FLOATS, 23)

_CASTS = (
    "i4>f16 i8>f16 u8>f16 i16>f16 i16>f32 f16>i4 f16>i8 f16>u8 f16>i16 f16>i32 f16>f32 bf16>i32 bf16>f32 i32>i16 "
    "i32>f16 i32>f32 i32>i64 f32>i16 f32>f16 f32>bf16 f32>i32 f32>f32 f32>i64 i64>i32 i64>f32"
)
_RELU_CASTS = "f16>i8 i16>i8 f32>f16"
_row("cast", cast, _CASTS, 20, overlap=FORWARD)
_row("cast_int4", convert.cast_int4, "", 20, taint=convert.cast_int4_taint, overlap=FORWARD)
_row("add_relu_cast", lambda a, b, to: relu_cast(widened(a) + b, to), _RELU_CASTS, 22, overlap=FORWARD)
_row("sub_relu_cast", lambda a, b, to: relu_cast(widened(a) - b, to), _RELU_CASTS, 22, overlap=FORWARD)
_row("mul_cast", lambda a, b, to: cast(a * b, to), "f16>i8 f16>u8", 23, overlap=FORWARD)
_row("add_deq_relu", lambda a, b, scale: relu(convert.dequantise(a + b, scale)), "i32>f16", 66, (3, 3), overlap=FORWARD)
_row("dequantise", convert.dequantise, "i32>f16", 20, overlap=FORWARD)
_row("cast_deq", convert.quantise, "i16>i8 i16>u8", 20, taint=lambda marks, *_: marks[0] != 0, overlap=FORWARD)

_COMPARABLE = "f16>u8 f32>u8 i32>u8 f16>i8 f32>i8 i32>i8"
_row("compare", math.compare, _COMPARABLE, 20, taint=math.compare_taint, overlap=FORWARD)
_row("select", math.select, FLOATS, 45, taint=math.select_taint, moves=True, overflows=False)

_reduction = partial(_row, types=FLOATS, taint=reduce.taint, overlap=FORWARD)
_largest, _smallest = partial(reduce.extreme, largest=True), partial(reduce.extreme, largest=False)
_reduction("pair_reduce_sum", reduce.total, latency=22, neutral=0)
_reduction("block_reduce_sum", reduce.total, latency=24, cycles=(7, 1), neutral=0)
_reduction("block_reduce_max", _largest, latency=18, cycles=(7, 1), neutral=-np.inf, overflows=False)
_reduction("block_reduce_min", _smallest, latency=18, cycles=(7, 1), neutral=np.inf, overflows=False)
for _scope in ("whole_reduce", "reduce"):
    _reduction(f"{_scope}_sum", reduce.total, latency=32, cycles=(7, 7), neutral=0)
    _reduction(f"{_scope}_max", _largest, latency=21, cycles=(7, 7), neutral=-np.inf, overflows=False)
    _reduction(f"{_scope}_min", _smallest, latency=21, cycles=(7, 7), neutral=np.inf, overflows=False)

_row("duplicate", np.asarray, WORDS, 17)
_row("create_vec_index", math.vector_index, NUMBERS, 22)
_move("copy", rearrange.first, WORDS, 13)
_move("data_copy", rearrange.first, "", 13)
_row("data_copy_pad", rearrange.pad, "", 13)
_move("brcb", rearrange.broadcast_blocks, WORDS, 13, overlap=DISCOURAGED)
_move("gather", rearrange.first, WORDS, 20, (128 / 5, 64 / 5), overlap=DISCOURAGED)
_move("gatherb", rearrange.first, "u16 u32", 20, overlap=DISCOURAGED)
_move("gather_mask", rearrange.first, WORDS, 20, (2, 2), overlap=FORWARD)
_move("transpose", rearrange.transpose, "i16 u16 f16", 20)
_move("transpose_channels", rearrange.transpose, "i8 u8 i16 u16 f16 i32 u32 f32", 20, (3, 3), overlap=NEVER)
_move("trans_data_to_5hd", rearrange.transpose_blocks, "i8 u8 i16 u16 f16 i32 u32 f32", 20, overlap=FORWARD)

# A repeat of a sort is 32 elements, at 2 a cycle.
_row("sort32", rearrange.sort, FLOATS, 20, (16, 16), taint=rearrange.sort_taint, overlap=DISCOURAGED)
_row("sort", rearrange.sort, FLOATS, 20, (16, 16), taint=rearrange.sort_taint, overlap=DISCOURAGED)
_row("mrg_sort", rearrange.merge, FLOATS, 20, (16, 16), taint=rearrange.merge_taint, overlap=NEVER)
_row("bilinear_interpolation", rearrange.interpolate, "f16", 20, taint=rearrange.interpolate_taint)
