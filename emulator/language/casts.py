"""Calls that convert between element types."""

from typing import Any

import numpy as np

from tilemu.emulator.checks.operands import check_types, within
from tilemu.emulator.chips import BLOCK
from tilemu.emulator.core import current_core, report
from tilemu.emulator.footprints import listed
from tilemu.emulator.isa import convert
from tilemu.emulator.isa.table import OPS
from tilemu.emulator.isa.types import pairs
from tilemu.emulator.lanes import Lanes, lane_footprint
from tilemu.emulator.language.addressing import BYTE, Mask, Walk, count_lanes, lane_width, mask_lanes, walks
from tilemu.emulator.language.calls import instruction
from tilemu.emulator.language.datatypes import DataType, KnownTypes
from tilemu.emulator.language.enums import RoundMode
from tilemu.emulator.language.local_tensor import LocalTensor
from tilemu.emulator.language.params import UnaryRepeatParams, VdeqInfo
from tilemu.emulator.language.scalars import Scalar, Unknown, from_memory, number
from tilemu.emulator.language.vector import UNARY, dequantises, lanewise
from tilemu.emulator.records import Instruction

_EXACT = pairs("i4>f16 i8>f16 u8>f16 i16>f32 f16>f32 bf16>f32 i32>i16 i32>i64 i64>i32")  # CAST_NONE only
_NEED_A_MODE = pairs("f16>i16 f16>i32 bf16>i32 f32>i16 f32>bf16 f32>i32 f32>f32 f32>i64 i64>f32")
_SCALED = pairs("i32>f16")


def _check_mode(dst: DataType, src: DataType, mode: RoundMode) -> None:
    pair = (dst.dtype, src.dtype)
    modes = [RoundMode.CAST_NONE] if pair in _EXACT else list(RoundMode)[pair in _NEED_A_MODE :]
    if pair not in pairs("f32>f16") and pair not in _EXACT:
        modes.remove(RoundMode.CAST_ODD)
    if mode not in modes:
        report("dtype", f"casts {src} to {dst} with {mode.name}", f"Use {', '.join(mode.name for mode in modes)}.")


def _cast(dst: LocalTensor, src: LocalTensor, mode: RoundMode, lanes: Lanes, strides: list[Walk] | None) -> Instruction:
    if (dst.dtype.dtype, src.dtype.dtype) in _SCALED:
        return lanewise("dequantise", (dst, src), lanes, strides, dequantises)
    _check_mode(dst.dtype, src.dtype, mode)
    record = lanewise("cast", (dst, src), lanes, strides)
    record.params = (dst.dtype.dtype, mode.name.removeprefix("CAST_"))
    for index, operand in enumerate(record.writes + record.reads):
        if operand.dtype == KnownTypes.int4.dtype:
            _pack_int4(record, operand, lanes, strides[index] if strides else (1, lanes.width // 2 // BLOCK))
    return record


def _pack_int4(record: Instruction, operand: Any, lanes: Lanes, walk: Walk) -> None:
    if lanes.total % 2 or any(lanes.mask >> lane & 3 in (1, 2) for lane in range(0, lanes.width, 2)):
        current_core().halt("range", "casts half a byte of int4", "Give an even count, or mask lanes in pairs.")
    mask = sum(1 << lane // 2 for lane in range(0, lanes.width, 2) if lanes.mask >> lane & 1)
    in_bytes = Lanes(lanes.width // 2, lanes.repeats, mask, lanes.total // 2)
    operand.dtype, operand.footprint, operand.lanes = (BYTE, lane_footprint(in_bytes, 1, *walk), in_bytes.active)
    record.op = OPS["cast_int4"]


def _cast_by_count(dst: LocalTensor, src: LocalTensor, round_mode: RoundMode, count: int) -> Instruction:
    return _cast(dst, src, round_mode, count_lanes(count, lane_width(dst, src)), None)


def _cast_by_mask(
    dst: LocalTensor,
    src: LocalTensor,
    round_mode: RoundMode,
    mask: Mask,
    repeat_times: int,
    repeat_params: UnaryRepeatParams,
    is_set_mask: bool = True,
) -> Instruction:
    lanes = mask_lanes(mask if is_set_mask else None, repeat_times, lane_width(dst, src))
    return _cast(dst, src, round_mode, lanes, walks(repeat_params, UNARY))


def _cast_deq(
    dst: LocalTensor, src: LocalTensor, lanes: Lanes, strides: list[Walk] | None, vector: bool, high_half: bool
) -> Instruction:
    if src.dtype is KnownTypes.int32:
        return lanewise("dequantise", (dst, src), lanes, strides, dequantises)
    deq = current_core().modes.deq or ()
    if len(deq) != 3 or len(deq[0]) != (16 if vector else 1):
        wanted = "set_deq_scale(vdeq, vdeq_info)" if vector else "set_deq_scale(scale, offset, sign_mode)"
        report(
            "uninitialized", f"runs cast_deq with is_vec_deq={bool(vector)} and no such scale set", f"Call {wanted}."
        )
        deq = ((1.0,), (0,), (dst.dtype.is_signed(),))
    if any(signed != dst.dtype.is_signed() for signed in deq[2]):
        report("dtype", f"runs cast_deq into {dst.dtype} with the other sign_mode", "sign_mode=True means int8.")
    record = lanewise("cast_deq", (dst, src), lanes, strides)
    # Each block of 16 inputs fills one half of a block of the result.
    wide = lane_footprint(lanes, 2, *(strides[0] if strides else (1, 8))).offsets().reshape(-1)
    lane = wide % BLOCK // 2
    record.writes[0].footprint = listed(wide - wide % BLOCK + lane + 16 * high_half, 1)
    record.params = (dst.dtype.dtype, *(np.take(values, lane, mode="wrap") for values in deq[:2]))
    return record


def _deq_by_count(
    dst: LocalTensor, src: LocalTensor, count: int, is_vec_deq: bool = True, half_block: bool = True
) -> Instruction:
    return _cast_deq(dst, src, count_lanes(count, lane_width(dst, src)), None, is_vec_deq, bool(half_block))


def _deq_by_mask(
    dst: LocalTensor,
    src: LocalTensor,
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
    current_core().set_modes(deq=(scale,))
    return []


def _set_scales(info: VdeqInfo) -> None:
    offsets = tuple(within("offset", offset, -256, 255) for offset in info.offset)
    current_core().set_modes(deq=(tuple(info.scale), offsets, tuple(map(bool, info.sign_mode))))


def _set_scale_and_offset(scale: float, offset: int, sign_mode: bool) -> list[Instruction]:
    _set_scales(VdeqInfo([scale], [offset], [sign_mode]))
    return []


def _set_vector_scale(vdeq: LocalTensor, vdeq_info: VdeqInfo) -> Instruction:
    if any(len(values) != 16 for values in vdeq_info):
        raise ValueError("a VdeqInfo holds 16 scales, 16 offsets and 16 sign modes")
    _set_scales(vdeq_info)
    scales = np.array(vdeq_info.scale, np.float32).view(np.uint32).astype(np.int64)
    words = scales | (np.array(vdeq_info.offset) & 511) << 37 | np.array(vdeq_info.sign_mode, np.int64) << 46
    return Instruction(OPS["duplicate"], (vdeq.operand("vdeq", (16,), dtype=words.dtype),), params=(words,))


def scalar_cast(value_in: Any, dtype: DataType, round_mode: RoundMode) -> Scalar:
    dtype, value = DataType(dtype), number(value_in, KnownTypes.float32)
    check_types(OPS["cast"], dtype.dtype, KnownTypes.float32.dtype)
    if isinstance(value, Unknown):
        return from_memory(None, dtype)
    mode = RoundMode(round_mode).name.removeprefix("CAST_")
    return from_memory(convert.cast(np.array([value.key]), dtype.dtype, mode)[0], dtype)


cast = instruction(_cast_by_count, _cast_by_mask, name="cast")
cast_deq = instruction(_deq_by_count, _deq_by_mask, name="cast_deq")
set_deq_scale = instruction(_set_scale, _set_scale_and_offset, _set_vector_scale, name="set_deq_scale")
