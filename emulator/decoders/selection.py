"""Compare and select, which speak in one bit for each lane."""

from dataclasses import replace
from typing import Any

import numpy as np

from tilemu.emulator.checks.operands import check_types, field, require, within
from tilemu.emulator.chips import BLOCK, REPEAT
from tilemu.emulator.decoders.addressing import (
    MAX_COUNT,
    Walk,
    count_lanes,
    lane_width,
    mask_lanes,
    vector_operand,
    walks,
)
from tilemu.emulator.decoders.vector import BINARY, UNARY
from tilemu.emulator.dtypes import BYTE
from tilemu.emulator.elements import integer_range
from tilemu.emulator.isa.table import OPS
from tilemu.emulator.machine.call_cache import peek
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.memory.footprints import contiguous
from tilemu.emulator.memory.lanes import Lanes, counted
from tilemu.emulator.records import Instruction, Operand, Work
from tilemu.emulator.reporting import report
from tilemu.emulator.runtime.calls import instruction
from tilemu.emulator.runtime.enums import CMPMODE, SelMode
from tilemu.emulator.runtime.params import BinaryRepeatParams, UnaryRepeatParams
from tilemu.emulator.runtime.registers import Mask
from tilemu.emulator.runtime.scratch import library_scratch
from tilemu.emulator.runtime.tensors import UbView, ub_view, view_at

_REGISTER_BYTES = 16
_ADDRESS = np.dtype(np.uint32)


def _register() -> UbView:
    buffer = current_core().ub.compare_mask
    return ub_view(buffer, buffer.start, BYTE, buffer.size, None)


def _compare(dst: UbView, sources: list[UbView], mode: CMPMODE, lanes: Lanes, strides: Any) -> Instruction:
    op, dtype = OPS["compare"], sources[0].dtype
    check_types(op, dst.dtype, *(source.dtype for source in sources))
    if integer_range(dtype) and mode != CMPMODE.EQ and not current_core().chip.orders_integers:
        report("dtype", f"compares {dtype} with {mode.name}", "Integers take only EQ; cast them to float32.")
    reads = tuple(
        vector_operand(source, f"src{index}", lanes, strides[index + 1] if strides else None)
        for index, source in enumerate(sources)
    )
    size = -(-lanes.total // 8) if lanes.active == lanes.width else lanes.repeats * lanes.width // 8
    return Instruction(
        op,
        (dst.operand("dst", (size,), dtype=BYTE, lanes=lanes.width // 8),),
        reads,
        params=(mode.name, lanes),
        work=(Work(op, dtype.itemsize, lanes.repeats),),
        counted=not strides,
        scalar=dtype if len(sources) == 1 else None,
    )


def _whole_repeats(count: int, src: UbView) -> Lanes:
    width = lane_width(src)
    if count % width and not current_core().chip.vector_functions:
        report(
            "vendor-defect",
            f"compares {count} elements, but the real library drops the last {count % width} without a word",
            f"Round count up to a multiple of {width} ({REPEAT} bytes).",
        )
    return counted(within("count", count, 0, MAX_COUNT), width)  # the mask register has no part in it


def _every_lane(repeat_times: int, src: UbView) -> Lanes:
    """The mask argument of these forms has no effect on the chip."""
    return counted(field("repeat_times", repeat_times, 8) * lane_width(src), lane_width(src))


def _compare_by_count(dst: UbView, src0: UbView, src1: UbView, cmp_mode: CMPMODE, count: int) -> Instruction:
    """One bit for each lane: whether src0 compares with src1 as `cmp_mode` says. Without dst, into the compare mask."""
    return _compare(dst, [src0, src1], cmp_mode, _whole_repeats(count, src0), None)


def _compare_by_mask(
    dst: UbView,
    src0: UbView,
    src1: UbView,
    cmp_mode: CMPMODE,
    mask: Mask,
    repeat_times: int,
    repeat_params: BinaryRepeatParams,
    is_set_mask: bool = True,
) -> Instruction:
    return _compare(dst, [src0, src1], cmp_mode, _every_lane(repeat_times, src0), walks(repeat_params, BINARY, 8))


def _compare_to_register(
    src0: UbView,
    src1: UbView,
    cmp_mode: CMPMODE,
    mask: Mask,
    repeat_params: BinaryRepeatParams,
    is_set_mask: bool = True,
) -> list[Instruction]:
    if require("compare without dst") and integer_range(src0.dtype):
        report("dtype", f"compares {src0.dtype} into the compare mask", "That form takes float16 and float32.")
    lanes = mask_lanes(mask if is_set_mask else None, 1, lane_width(src0))
    lanes = lanes._replace(repeats=min(lanes.repeats, 1), total=min(lanes.total, lanes.width))
    clear = Instruction(
        OPS["duplicate"], (_register().operand("the compare mask", (_REGISTER_BYTES,)),), params=(np.uint8(0),)
    )
    return [clear, _compare(_register(), [src0, src1], cmp_mode, lanes, walks(repeat_params, BINARY, 8))]


def _scalar_by_count(dst: UbView, src0: UbView, src1_scalar: float, cmp_mode: CMPMODE, count: int) -> Instruction:
    """One bit for each lane: whether src0 compares with a number as `cmp_mode` says."""
    return _compare(dst, [src0], cmp_mode, _whole_repeats(count, src0), None)


def _scalar_by_mask(
    dst: UbView,
    src0: UbView,
    src1_scalar: float,
    cmp_mode: CMPMODE,
    mask: Mask,
    repeat_times: int,
    repeat_params: UnaryRepeatParams,
    is_set_mask: bool = True,
) -> Instruction:
    return _compare(dst, [src0], cmp_mode, _every_lane(repeat_times, src0), walks(repeat_params, UNARY))


def _move_mask(dst: UbView, src: UbView) -> Instruction:
    op, footprint = OPS["data_copy"], contiguous((_REGISTER_BYTES,), 1)
    writes, reads = dst.operand("dst", footprint, dtype=BYTE), src.operand("src", footprint, dtype=BYTE)
    return Instruction(op, (writes,), (reads,), work=(Work(op, 1, 1),))


@instruction
def get_cmp_mask(dst: UbView) -> Instruction:
    """Store the 16 bytes of the compare mask."""
    return _move_mask(dst, _register())


@instruction
def set_cmp_mask(src: UbView) -> Instruction:
    """Load the 16 bytes of the compare mask."""
    return _move_mask(_register(), src)


def _select(
    dst: UbView,
    choice: UbView,
    src0: UbView,
    src1: UbView | float,
    mode: SelMode,
    lanes: Lanes,
    strides: list[Walk] | None,
    scratch: tuple[Operand, ...] = (),
) -> Instruction:
    op, sources = OPS["select"], [src0, src1] if isinstance(src1, UbView) else [src0]
    if (mode == SelMode.VSEL_TENSOR_SCALAR_MODE) != (len(sources) == 1):
        raise TypeError("select takes a scalar src1 with VSEL_TENSOR_SCALAR_MODE, and a tensor with the other modes")
    check_types(op, dst.dtype, *(source.dtype for source in sources))
    writes, *reads = (
        vector_operand(tensor, BINARY[index], lanes, strides[index] if strides else None)
        for index, tensor in enumerate([dst, *sources])
    )
    one_mask = mode == SelMode.VSEL_CMPMASK_SPR
    bits = lanes.total if lanes.active == lanes.width else (lanes.repeats - 1) * lanes.width + lanes.mask.bit_length()
    size = max(0, -(-(min(bits, lanes.width) if one_mask else bits) // 8))
    return Instruction(
        op,
        (writes,),
        (choice.operand("sel_mask", (size,), dtype=BYTE, lanes=lanes.width // 8), *reads),
        scratch,
        params=(lanes,),
        work=(Work(op, dst.dtype.itemsize, lanes.repeats),),
        counted=not strides,
        scalar=None if isinstance(src1, UbView) else dst.dtype,
    )


def _select_through_register(
    dst: UbView,
    choice: UbView,
    src0: UbView,
    src1: UbView | float,
    mode: SelMode,
    lanes: Lanes,
    strides: list[Walk] | None,
) -> list[Instruction]:
    """The library passes the choice, its address or the scalar in the compare mask, and the last two by its scratch."""
    if current_core().chip.vector_functions:
        return [_select(dst, choice, src0, src1, mode, lanes, strides)]
    if mode == SelMode.VSEL_CMPMASK_SPR:
        record = _select(dst, choice, src0, src1, mode, lanes, strides)
        bits = replace(record.reads[0], align=1, lanes=0)
        register = _register().operand("the compare mask", bits.footprint)
        return [Instruction(OPS["data_copy"], (register,), (bits,)), record]
    dtype = dst.dtype if mode == SelMode.VSEL_TENSOR_SCALAR_MODE else _ADDRESS
    record = _select(dst, choice, src0, src1, mode, lanes, strides, library_scratch("select", BLOCK * dtype.itemsize))
    register = _register().operand("the compare mask", (_REGISTER_BYTES // dtype.itemsize,), dtype=dtype)
    address = () if record.scalar is not None else (np.uint32(choice.address % 2**32),)
    return [Instruction(OPS["duplicate"], (register,), params=address, scalar=record.scalar), record]


def _select_by_count(
    dst: UbView, sel_mask: UbView, src0: UbView, src1: UbView | float, sel_mode: SelMode, count: int
) -> list[Instruction]:
    """dst = src0 where the lane's bit in sel_mask is set, and src1 elsewhere."""
    return _select_through_register(dst, sel_mask, src0, src1, sel_mode, count_lanes(count, lane_width(dst)), None)


def _select_by_mask(
    dst: UbView,
    sel_mask: UbView,
    src0: UbView,
    src1: UbView | float,
    sel_mode: SelMode,
    mask: Mask,
    repeat_times: int,
    repeat_params: BinaryRepeatParams,
    is_set_mask: bool = True,
) -> list[Instruction]:
    lanes = mask_lanes(mask, repeat_times, lane_width(dst))
    return _select_through_register(dst, sel_mask, src0, src1, sel_mode, lanes, walks(repeat_params, BINARY, 8))


def _select_register_scalar(
    dst: UbView, sel_mask: UbView, src0: UbView, repeat_times: int, repeat_params: BinaryRepeatParams
) -> Instruction:
    """The scalar is the first element of the compare mask."""
    lanes, strides = mask_lanes(None, repeat_times, lane_width(dst)), walks(repeat_params, BINARY, 8)
    record = _select(dst, sel_mask, src0, 0.0, SelMode.VSEL_TENSOR_SCALAR_MODE, lanes, strides)
    scalar = _register().operand("the compare mask", (1,), dtype=dst.dtype)
    return replace(record, reads=(*record.reads, scalar), scalar=None)


def _select_by_register(
    dst: UbView,
    src0: UbView,
    src1: UbView,
    repeat_times: int,
    repeat_params: BinaryRepeatParams,
    sel_mode: SelMode,
) -> Instruction:
    """The compare mask holds the choice, or in tensor-tensor mode its address."""
    choice = _register()
    if sel_mode == SelMode.VSEL_TENSOR_TENSOR_MODE:
        address = choice.operand("the compare mask", (1,), dtype=_ADDRESS)
        choice = view_at(int(peek(address, "the address of sel_mask")[0]), BYTE)
    lanes = mask_lanes(None, repeat_times, lane_width(dst))
    return _select(dst, choice, src0, src1, sel_mode, lanes, walks(repeat_params, BINARY, 8))


compare = instruction(_compare_by_count, _compare_by_mask, _compare_to_register, name="compare")
compare_scalar = instruction(_scalar_by_count, _scalar_by_mask, name="compare_scalar", scalar="src1_scalar")
select = instruction(
    _select_by_count, _select_by_mask, _select_register_scalar, _select_by_register, name="select", scalar="src1"
)
