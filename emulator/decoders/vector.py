"""Lane-by-lane vector calls. Each family is one pair of decoders, shared by all of its rows in the table."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tilemu.emulator.checks.operands import check_types, field, require, within
from tilemu.emulator.chips import BLOCK, REPEAT
from tilemu.emulator.decoders.addressing import (
    Walk,
    count_lanes,
    first_lanes,
    lane_width,
    leave_mask,
    mask_lanes,
    split_count_lanes,
    vector_operand,
    walks,
)
from tilemu.emulator.elements import bit_width
from tilemu.emulator.isa.table import OPS
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.memory.lanes import Lanes, counted, masked
from tilemu.emulator.records import Instruction, Operand, Relay, V, Work
from tilemu.emulator.reporting import report
from tilemu.emulator.runtime.calls import Call, instruction
from tilemu.emulator.runtime.params import BinaryRepeatParams, CopyRepeatParams, UnaryRepeatParams
from tilemu.emulator.runtime.registers import Mask, mask_bits
from tilemu.emulator.runtime.scratch import library_scratch
from tilemu.emulator.runtime.tensors import UbView

UNARY, BINARY = ("dst", "src"), ("dst", "src0", "src1")
Build = Callable[[str, tuple[UbView, ...], Lanes, list[Walk] | None], Instruction]

_CONTIGUOUS = (None, None, None)


def lanewise(
    name: str,
    views: tuple[UbView, ...],
    lanes: Lanes,
    strides: list[Walk] | None,
    params: tuple[Any, ...] = (),
    takes_scalar: bool = False,
    reads_dst: bool = False,
    scratch: tuple[Operand, ...] = (),
) -> Instruction:
    """The record for `views` = (dst, *sources); `strides` is None in the count form."""
    op, roles = OPS[name], BINARY if len(views) == 3 else UNARY
    check_types(op, *[view.dtype for view in views])
    operands = tuple(map(vector_operand, views, roles, (lanes,) * 3, strides or _CONTIGUOUS))
    writes, reads = operands[:1], operands[1:]
    if not lanes.total:
        _check_idle_addresses(name, operands)
    work = (Work(op, REPEAT // lanes.width, lanes.repeats),)
    scalar = views[-1].dtype if takes_scalar else None
    return Instruction(op, writes, reads + writes if reads_dst else reads, scratch, params, work, not strides, scalar)


def _check_idle_addresses(name: str, operands: tuple[Operand, ...]) -> None:
    """The manual says that such a call does nothing, but one has been reported to crash a 910B."""
    for operand in operands:
        if not 0 <= operand.address < current_core().ub.size:
            summary = f"runs `{name}` on no lanes, with {operand.role} at byte {operand.address}, outside the UB"
            report("out-of-bounds", summary, "Skip the call when it is empty.", severity="warning")


def deq_scale(name: str) -> tuple[Any, ...]:
    """The parameters of an instruction that scales int32 to float16."""
    core = current_core()
    deq = core.modes.deq
    if (deq is None or len(deq) != 1) and not core.chip.vector_functions:  # theirs is a variable that starts at 1
        report("uninitialized", f"runs `{name}` with no scale set", "Call `set_deq_scale(scale)` first.")
    return deq if deq and len(deq) == 1 else (1.0,)


_accumulating = partial(lanewise, reads_dst=True)


def _converting(name: str, views: tuple[UbView, ...], lanes: Lanes, strides: list[Walk] | None) -> Instruction:
    return lanewise(name, views, lanes, strides, (views[0].dtype,))


def _dequantising(name: str, views: tuple[UbView, ...], lanes: Lanes, strides: list[Walk] | None) -> Instruction:
    scratch = library_scratch(name, 4 * (lanes.repeats * lanes.width if strides else lanes.total))
    record = lanewise(name, views, lanes, strides, deq_scale(name), scratch=scratch)
    # The library that stages the sum also keeps its later steps in both sources.
    return replace(record, clobbers=record.reads if scratch else ())


def _bitwise(name: str, views: tuple[UbView, ...], lanes: Lanes, strides: list[Walk] | None) -> Instruction:
    """The count form passes 32-bit integers to the 16-bit instruction as they are."""
    wide = all(view.dtype.kind in "iu" and view.dtype.itemsize == 4 for view in views)
    if wide and not strides and not current_core().chip.vector_functions:
        if require("logic on 32-bit types"):
            summary = f"runs `{name}` on {views[0].dtype}, so it counts 16-bit halves: {lanes.total // 2} elements"
            report("dtype", summary, "Say so with `reinterpret_cast` to uint16.", severity="warning")
        views = tuple(view.retyped(np.dtype(np.uint16)) for view in views)
        lanes = count_lanes(lanes.total, lane_width(views[0]))
    return lanewise(name, views, lanes, strides)


def _unary(name: str, doc: str) -> Call:
    def by_count(dst: UbView, src: UbView, count: int) -> Instruction:
        return lanewise(name, (dst, src), count_lanes(count, lane_width(dst, src)), None)

    def by_mask(
        dst: UbView,
        src: UbView,
        mask: Mask,
        repeat_times: int,
        repeat_params: UnaryRepeatParams,
        is_set_mask: bool = True,
    ) -> Instruction:
        lanes = mask_lanes(mask if is_set_mask else None, repeat_times, lane_width(dst, src))
        return lanewise(name, (dst, src), lanes, walks(repeat_params, UNARY))

    return instruction(by_count, by_mask, name=name, doc=doc)


def _binary(name: str, doc: str, build: Build = lanewise) -> Call:
    def by_count(dst: UbView, src0: UbView, src1: UbView, count: int, is_set_mask: bool = True) -> Instruction:
        return build(name, (dst, src0, src1), count_lanes(count, lane_width(dst, src0)), None)

    def by_mask(
        dst: UbView,
        src0: UbView,
        src1: UbView,
        mask: Mask,
        repeat_times: int,
        repeat_params: BinaryRepeatParams,
        is_set_mask: bool = True,
    ) -> Instruction:
        lanes = mask_lanes(mask if is_set_mask else None, repeat_times, lane_width(dst, src0))
        return build(name, (dst, src0, src1), lanes, walks(repeat_params, BINARY, block_bits=8))

    return instruction(by_count, by_mask, name=name, doc=doc)


def _with_scalar(name: str, doc: str, reads_dst: bool = False, shifts: bool = False) -> Call:
    def decode(dst: UbView, src: UbView, scalar: float, lanes: Lanes, strides: list[Walk] | None) -> Instruction:
        params = (within("the shift", int(scalar), 0, bit_width(src.dtype)),) if shifts else ()
        return lanewise(name, (dst, src), lanes, strides, params, not shifts, reads_dst)

    def by_count(dst: UbView, src: UbView, scalar: float, count: int, is_set_mask: bool = True) -> Instruction:
        width = lane_width(dst, src)
        return decode(dst, src, scalar, count_lanes(count, width) if is_set_mask else mask_lanes(None, 1, width), None)

    def by_mask(
        dst: UbView,
        src: UbView,
        scalar: float,
        mask: Mask,
        repeat_times: int,
        repeat_params: UnaryRepeatParams,
        is_set_mask: bool = True,
    ) -> Instruction:
        lanes = mask_lanes(mask if is_set_mask else None, repeat_times, lane_width(dst, src))
        return decode(dst, src, scalar, lanes, walks(repeat_params, UNARY))

    def rounding(
        dst: UbView,
        src: UbView,
        scalar: float,
        mask: Mask,
        repeat_times: int,
        repeat_params: UnaryRepeatParams,
        is_set_mask: bool = True,
        round_en: bool = False,
    ) -> Instruction:
        """With `round_en`, a signed result takes the last bit that was shifted out."""
        record = by_mask(dst, src, scalar, mask, repeat_times, repeat_params, is_set_mask)
        return replace(record, params=(*record.params, round_en))

    forms = (by_count, by_mask, rounding)[: 3 if name == "shift_right" else 2]
    return instruction(*forms, name=name, scalar="" if shifts else "scalar", doc=doc)


def _duplicate_by_count(dst: UbView, scalar: float, count: int, is_set_mask: bool = True) -> Instruction:
    """dst = scalar."""
    return lanewise("duplicate", (dst,), count_lanes(count, lane_width(dst)), None, takes_scalar=True)


def _duplicate_by_mask(
    dst: UbView,
    scalar: float,
    mask: Mask,
    repeat_times: int,
    dst_block_stride: int,
    dst_repeat_stride: int,
    is_set_mask: bool = True,
) -> Instruction:
    lanes = mask_lanes(mask if is_set_mask else None, repeat_times, lane_width(dst))
    return lanewise("duplicate", (dst,), lanes, walks((dst_block_stride, dst_repeat_stride), UNARY), takes_scalar=True)


def _vector_index(
    dst: UbView, lanes: Lanes, strides: list[Walk] | None, by_scalar: Lanes, last_mask: int
) -> Instruction:
    """The scalar pipe writes the lanes `by_scalar`, and the vector pipe adds to those for the rest."""
    record = lanewise("create_vec_index", (dst,), lanes, strides, (lanes,), takes_scalar=True)
    if current_core().chip.vector_functions or not lanes.total:
        return record
    if last_mask:
        leave_mask(last_mask)
    walk = strides[0] if strides else None
    first = record.writes[0] if by_scalar == lanes else vector_operand(dst, "dst", by_scalar, walk)
    return replace(record, relay=Relay((first,), (V,), leads=True))


def _last_piece(count: int, size: int) -> int:
    """The mask for the last piece of `count` lanes, or 0 if there is only one piece."""
    return first_lanes(count % size or size) if count > size else 0


def _index_by_count(dst: UbView, first_value: float, count: int) -> Instruction:
    """dst = first_value, first_value + 1, and so on."""
    width, block = lane_width(dst), BLOCK // dst.dtype.itemsize
    lanes = split_count_lanes("create_vec_index", count, width) if count > block else counted(max(count, 0), width)
    last_mask = _last_piece(lanes.total, width) or _last_piece(lanes.total, block)
    return _vector_index(dst, lanes, None, counted(min(lanes.total, block), width), last_mask)


def _index_by_mask(
    dst: UbView, first_value: float, mask: Mask, repeat_times: int, dst_blk_stride: int, dst_rep_stride: int
) -> Instruction:
    width, block = lane_width(dst), BLOCK // dst.dtype.itemsize
    lanes = masked(mask_bits(mask, width), field("repeat_times", repeat_times, 8), width)
    by_scalar, last_mask = lanes.mask, lanes.mask if lanes.repeats > 1 else 0
    if isinstance(mask, int):
        by_scalar, last_mask = by_scalar & first_lanes(block), last_mask or _last_piece(lanes.active, block)
        if 0 < mask < block and not current_core().chip.vector_functions:
            summary = f"runs `create_vec_index` on {mask} lanes, which the real library fills from the block before dst"
            report("vendor-defect", summary, "Use a count, or a mask of bits.")
    strides = walks((dst_blk_stride, dst_rep_stride), UNARY)
    return _vector_index(dst, lanes, strides, masked(by_scalar, 1, width), last_mask)


def copy(
    dst: UbView, src: UbView, mask: Mask, repeat_time: int, repeat_params: CopyRepeatParams, is_set_mask: bool = True
) -> Instruction:
    """dst = src, within the UB."""
    lanes = mask_lanes(mask if is_set_mask else None, repeat_time, lane_width(dst))
    if current_core().modes.counter:  # here the counter is the length of each repeat, which may be any
        repeats = within("repeat_time", repeat_time, 0, 255)
        width = within("the counter mask", lanes.total, 1, 2**16)
        lanes = Lanes(width, repeats, (1 << width) - 1, repeats * lanes.total)
    record = lanewise("copy", (dst, src), lanes, walks(repeat_params, UNARY, repeat_bits=12))
    per_repeat = -(-lanes.width // lane_width(dst))
    return replace(record, work=(Work(record.op, dst.dtype.itemsize, lanes.repeats * per_repeat),))


CALLS = (
    _unary("abs", "dst = |src|."),
    _unary("relu", "dst = max(src, 0)."),
    _unary("exp", "dst = e ** src."),
    _unary("ln", "dst = the natural logarithm of src."),
    _unary("sqrt", "dst = the square root of src."),
    _unary("rsqrt", "dst = 1 / sqrt(src), to about 8 bits."),
    _unary("reciprocal", "dst = 1 / src, to about 8 bits."),
    _unary("bitwise_not", "dst = ~src."),
    _binary("add", "dst = src0 + src1."),
    _binary("sub", "dst = src0 - src1."),
    _binary("mul", "dst = src0 * src1."),
    _binary("div", "dst = src0 / src1."),
    _binary("max", "dst = max(src0, src1)."),
    _binary("min", "dst = min(src0, src1)."),
    _binary("add_relu", "dst = max(src0 + src1, 0)."),
    _binary("sub_relu", "dst = max(src0 - src1, 0)."),
    _binary("bitwise_and", "dst = src0 & src1.", _bitwise),
    _binary("bitwise_or", "dst = src0 | src1.", _bitwise),
    _binary("mul_add_dst", "dst = src0 * src1 + dst.", _accumulating),
    _binary("fused_mul_add", "dst = src0 * dst + src1.", _accumulating),
    _binary("fused_mul_add_relu", "dst = max(src0 * dst + src1, 0).", _accumulating),
    _binary("add_relu_cast", "dst = max(src0 + src1, 0), in dst's narrower type.", _converting),
    _binary("sub_relu_cast", "dst = max(src0 - src1, 0), in dst's narrower type.", _converting),
    _binary("mul_cast", "dst = src0 * src1, in dst's narrower type.", _converting),
    _with_scalar("adds", "dst = src + scalar."),
    _with_scalar("muls", "dst = src * scalar."),
    _with_scalar("maxs", "dst = max(src, scalar)."),
    _with_scalar("mins", "dst = min(src, scalar)."),
    _with_scalar("leaky_relu", "dst = src, times scalar where it is negative."),
    _with_scalar("shift_left", "dst = src << scalar. A sign bit stays.", shifts=True),
    _with_scalar("shift_right", "dst = src >> scalar.", shifts=True),
    _binary("add_deq_relu", "dst = max((src0 + src1) * scale, 0), with the scale of `set_deq_scale`.", _dequantising),
    _with_scalar("axpy", "dst = src * scalar + dst.", reads_dst=True),
    instruction(copy),
    instruction(_duplicate_by_count, _duplicate_by_mask, name="duplicate", scalar="scalar"),
    instruction(_index_by_count, _index_by_mask, name="create_vec_index", scalar="first_value"),
)
