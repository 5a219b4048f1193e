"""Calls that convert between element types."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from tilemu.emulator.checks.operands import check_types, within
from tilemu.emulator.chips import BLOCK
from tilemu.emulator.decoders.addressing import (
    Walk,
    count_lanes,
    lane_width,
    mask_lanes,
    walks,
)
from tilemu.emulator.decoders.vector import UNARY, deq_scale, lanewise
from tilemu.emulator.dtypes import BYTE, INT4, DType
from tilemu.emulator.isa import convert
from tilemu.emulator.isa.table import OPS
from tilemu.emulator.isa.types import pairs
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.memory.footprints import listed
from tilemu.emulator.memory.lanes import Lanes, lane_footprint
from tilemu.emulator.records import Instruction, Operand
from tilemu.emulator.reporting import report
from tilemu.emulator.runtime.calls import instruction
from tilemu.emulator.runtime.enums import RoundMode
from tilemu.emulator.runtime.params import UnaryRepeatParams, VdeqInfo
from tilemu.emulator.runtime.registers import Mask
from tilemu.emulator.runtime.tensors import UbView

_EXACT = pairs("i4>f16 i8>f16 u8>f16 i16>f32 f16>f32 bf16>f32 i32>i16 i32>i64 i64>i32")  # CAST_NONE only
_NEED_A_MODE = pairs("f16>i16 f16>i32 bf16>i32 f32>i16 f32>bf16 f32>i32 f32>f32 f32>i64 i64>f32")
_SCALED = pairs("i32>f16")


@cache
def _modes(dst: DType, src: DType) -> list[RoundMode]:
    pair = (dst, src)
    modes = [RoundMode.CAST_NONE] if pair in _EXACT else list(RoundMode)[pair in _NEED_A_MODE :]
    if pair not in pairs("f32>f16") and pair not in _EXACT:
        modes.remove(RoundMode.CAST_ODD)
    return modes


def _check_mode(dst: DType, src: DType, mode: RoundMode) -> None:
    modes = _modes(dst, src)
    if mode not in modes:
        report("dtype", f"casts {src} to {dst} with {mode.name}", f"Use {', '.join(mode.name for mode in modes)}.")


def _cast(dst: UbView, src: UbView, mode: RoundMode, lanes: Lanes, strides: list[Walk] | None) -> Instruction:
    if (dst.dtype, src.dtype) in _SCALED:
        return lanewise("dequantise", (dst, src), lanes, strides, deq_scale("dequantise"))
    _check_mode(dst.dtype, src.dtype, mode)
    record = lanewise("cast", (dst, src), lanes, strides, (dst.dtype, mode.name.removeprefix("CAST_")))
    if INT4 not in (dst.dtype, src.dtype):
        return record
    if lanes.total % 2 or any(lanes.mask >> lane & 3 in (1, 2) for lane in range(0, lanes.width, 2)):
        current_core().halt("range", "casts half a byte of int4", "Give an even count, or mask lanes in pairs.")
    both = zip(record.writes + record.reads, strides or [(1, lanes.width // 2 // BLOCK)] * 2, strict=True)
    packed = tuple(_in_bytes(operand, lanes, walk) if operand.dtype == INT4 else operand for operand, walk in both)
    return replace(record, op=OPS["cast_int4"], writes=packed[:1], reads=packed[1:])


def _in_bytes(operand: Operand, lanes: Lanes, walk: Walk) -> Operand:
    """Two lanes of int4 share a byte."""
    mask = sum(1 << lane // 2 for lane in range(0, lanes.width, 2) if lanes.mask >> lane & 1)
    pairs = Lanes(lanes.width // 2, lanes.repeats, mask, lanes.total // 2)
    return replace(operand, dtype=BYTE, footprint=lane_footprint(pairs, 1, *walk), lanes=pairs.active)


def _cast_by_count(dst: UbView, src: UbView, round_mode: RoundMode, count: int) -> Instruction:
    """dst = src, in dst's type. To an integer type it saturates."""
    return _cast(dst, src, round_mode, count_lanes(count, lane_width(dst, src)), None)


def _cast_by_mask(
    dst: UbView,
    src: UbView,
    round_mode: RoundMode,
    mask: Mask,
    repeat_times: int,
    repeat_params: UnaryRepeatParams,
    is_set_mask: bool = True,
) -> Instruction:
    lanes = mask_lanes(mask if is_set_mask else None, repeat_times, lane_width(dst, src))
    return _cast(dst, src, round_mode, lanes, walks(repeat_params, UNARY))


def _cast_deq(
    dst: UbView, src: UbView, lanes: Lanes, strides: list[Walk] | None, vector: bool, high_half: bool
) -> Instruction:
    if src.dtype == np.int32:
        return lanewise("dequantise", (dst, src), lanes, strides, deq_scale("dequantise"))
    deq = current_core().modes.deq or ()
    if len(deq) != 3 or len(deq[0]) != (16 if vector else 1):
        wanted = "set_deq_scale(vdeq, vdeq_info)" if vector else "set_deq_scale(scale, offset, sign_mode)"
        report(
            "uninitialized",
            f"runs `cast_deq` with is_vec_deq={bool(vector)} and no such scale set",
            f"Call `{wanted}`.",
        )
        deq = ((1.0,), (0,), (dst.dtype.kind == "i",))
    if any(signed != (dst.dtype.kind == "i") for signed in deq[2]):
        report("dtype", f"runs `cast_deq` into {dst.dtype} with the other `sign_mode`", "`True` means int8.")
    # Each block of 16 inputs fills one half of a block of the result.
    wide = lane_footprint(lanes, 2, *(strides[0] if strides else (1, 8))).offsets().reshape(-1)
    lane = wide % BLOCK // 2
    params = (dst.dtype, *(np.take(values, lane, mode="wrap") for values in deq[:2]))
    record = lanewise("cast_deq", (dst, src), lanes, strides, params)
    halves = listed(wide - wide % BLOCK + lane + 16 * high_half, 1)
    return replace(record, writes=(replace(record.writes[0], footprint=halves),))


def _deq_by_count(
    dst: UbView, src: UbView, count: int, is_vec_deq: bool = True, half_block: bool = True
) -> Instruction:
    """Quantise int16 to 8 bits, or int32 to float16, with the scale and offset of `set_deq_scale`."""
    return _cast_deq(dst, src, count_lanes(count, lane_width(dst, src)), None, is_vec_deq, bool(half_block))


def _deq_by_mask(
    dst: UbView,
    src: UbView,
    mask: Mask,
    repeat_times: int,
    repeat_params: UnaryRepeatParams,
    is_set_mask: bool = True,
    is_vec_deq: bool = True,
    half_block: bool = True,
) -> Instruction:
    lanes = mask_lanes(mask if is_set_mask else None, repeat_times, lane_width(dst, src))
    return _cast_deq(dst, src, lanes, walks(repeat_params, UNARY), is_vec_deq, bool(half_block))


def _set_scale(scale: float) -> list[Instruction]:
    """Set the scale of `cast_deq`, `add_deq_relu` and casts from int32 to float16: one, or one for each of 16 lanes."""
    current_core().set_modes(deq=(scale,))
    return []


def _set_scales(info: VdeqInfo) -> None:
    offsets = tuple(within("offset", offset, -256, 255) for offset in info.offset)
    current_core().set_modes(deq=(tuple(info.scale), offsets, tuple(map(bool, info.sign_mode))))


def _set_scale_and_offset(scale: float, offset: int, sign_mode: bool) -> list[Instruction]:
    _set_scales(VdeqInfo([scale], [offset], [sign_mode]))
    return []


def _set_vector_scale(vdeq: UbView, vdeq_info: VdeqInfo) -> Instruction:
    if any(len(values) != 16 for values in vdeq_info):
        raise ValueError("a VdeqInfo holds 16 scales, 16 offsets and 16 sign modes")
    _set_scales(vdeq_info)
    scales = np.array(vdeq_info.scale, np.float32).view(np.uint32).astype(np.int64)
    words = scales | (np.array(vdeq_info.offset) & 511) << 37 | np.array(vdeq_info.sign_mode, np.int64) << 46
    return Instruction(OPS["duplicate"], (vdeq.operand("vdeq", (16,), dtype=words.dtype),), params=(words,))


def scalar_cast(value: float, dtype: DType, round_mode: RoundMode) -> Any:
    """Convert a float32 on the scalar unit."""
    check_types(OPS["cast"], dtype, np.dtype(np.float32))
    return convert.cast(np.array([value], np.float32), dtype, round_mode.name.removeprefix("CAST_"))[0]


cast = instruction(_cast_by_count, _cast_by_mask, name="cast")
cast_deq = instruction(_deq_by_count, _deq_by_mask, name="cast_deq")
set_deq_scale = instruction(_set_scale, _set_scale_and_offset, _set_vector_scale, name="set_deq_scale")
