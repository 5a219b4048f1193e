"""Calls that reduce pairs, blocks, repeats or whole tensors."""

import math

import numpy as np

from tilemu.emulator.checks.operands import check_types, field
from tilemu.emulator.chips import BLOCK, round_up
from tilemu.emulator.footprints import listed
from tilemu.emulator.isa.reduce import Groups
from tilemu.emulator.isa.table import OPS
from tilemu.emulator.lanes import Lanes
from tilemu.emulator.language.addressing import (
    Mask,
    Walk,
    count_lanes,
    lane_width,
    mask_lanes,
    scratch_operand,
    vector_operand,
    walks,
)
from tilemu.emulator.language.calls import Call, instruction
from tilemu.emulator.language.enums import ReduceOrder
from tilemu.emulator.language.local_tensor import LocalTensor
from tilemu.emulator.records import Instruction, Work

_OUTPUTS = {
    ReduceOrder.ORDER_VALUE_INDEX: ("value", "index"),
    ReduceOrder.ORDER_INDEX_VALUE: ("index", "value"),
    ReduceOrder.ORDER_ONLY_VALUE: ("value",),
    ReduceOrder.ORDER_ONLY_INDEX: ("index",),
}


def _reduce(
    name: str, dst: LocalTensor, src: LocalTensor, groups: Groups, walk: Walk | None, dst_stride: int = 0
) -> Instruction:
    """`dst_stride` is in units of one repeat's results."""
    op, lanes, value = OPS[name], groups.lanes, dst.dtype.dtype
    check_types(op, value, src.dtype.dtype)
    index = np.dtype(np.uint32 if groups.outputs == ("index",) else f"u{value.itemsize}")
    types = [index if output == "index" else value for output in groups.outputs]
    size = sum(dtype.itemsize for dtype in types)
    per_repeat = lanes.width // groups.size if groups.size else 1
    repeat, group = np.divmod(np.flatnonzero(groups.live()) if lanes.total else np.arange(0), per_repeat)
    offsets = (repeat * field("dst_rep_stride", dst_stride, 16) * per_repeat + group) * size
    writes = tuple(
        dst.operand(
            "dst",
            listed(offsets + position * dtype.itemsize, dtype.itemsize),
            dtype=dtype,
            lanes=max(1, int(np.count_nonzero(repeat == 0))),
            align=min(BLOCK, per_repeat * size),
        )
        for position, dtype in enumerate(types)
    )
    source = vector_operand(src, "src", lanes, walk)
    if not groups.size:
        source.lanes = lanes.total  # all is read before the one result is written
    work = (Work(op, value.itemsize, lanes.repeats),)
    return Instruction(op, writes, (source,), params=(groups,), work=work, counted=walk is None)


def _within_repeats(
    name: str,
    dst: LocalTensor,
    src: LocalTensor,
    size: int,
    mask: Mask | None,
    repeats: int,
    strides: tuple[int, int, int],
    order: ReduceOrder = ReduceOrder.ORDER_ONLY_VALUE,
) -> Instruction:
    groups = Groups(mask_lanes(mask, repeats, lane_width(src)), size, _OUTPUTS[order])
    return _reduce(name, dst, src, groups, walks(strides[1:], ["src"], repeat_bits=16)[0], strides[0])


def _block(name: str) -> Call:
    def decode(
        dst: LocalTensor,
        src: LocalTensor,
        repeat: int,
        mask: Mask,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
    ) -> Instruction:
        strides = (dst_rep_stride, src_blk_stride, src_rep_stride)
        return _within_repeats(name, dst, src, BLOCK // src.dtype.sizeof(), mask, repeat, strides)

    return instruction(decode, name=name)


def _pair_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: int,
    mask: Mask,
    dst_rep_stride: int,
    src_blk_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> Instruction:
    strides = (dst_rep_stride, src_blk_stride, src_rep_stride)
    return _within_repeats("pair_reduce_sum", dst, src, 2, mask if is_set_mask else None, repeat_time, strides)


def _whole_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask,
    repeat_time: int,
    dst_rep_stride: int,
    src_blk_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> Instruction:
    strides, given = (dst_rep_stride, src_blk_stride, src_rep_stride), mask if is_set_mask else None
    return _within_repeats("whole_reduce_sum", dst, src, lane_width(src), given, repeat_time, strides)


def _repeat_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: int,
    mask: int,
    dst_blk_stride: int,
    src_blk_stride: int,
    dst_rep_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> Instruction:
    return _whole_reduce_sum(dst, src, mask, repeat_time, dst_rep_stride, src_blk_stride, src_rep_stride, is_set_mask)


def _whole_extreme(name: str) -> Call:
    def decode(
        dst: LocalTensor,
        src: LocalTensor,
        mask: Mask,
        repeat_time: int,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
        order: ReduceOrder = ReduceOrder.ORDER_VALUE_INDEX,
        is_set_mask: bool = True,
    ) -> Instruction:
        strides, given = (dst_rep_stride, src_blk_stride, src_rep_stride), mask if is_set_mask else None
        return _within_repeats(name, dst, src, lane_width(src), given, repeat_time, strides, order)

    return instruction(decode, name=name)


def _whole_tensor(name: str) -> Call:
    sums = name == "reduce_sum"

    def decode(
        dst: LocalTensor, src: LocalTensor, tmp: LocalTensor, lanes: Lanes, walk: Walk | None, with_index: bool
    ) -> Instruction:
        if sums and with_index:
            raise TypeError("reduce_sum has no cal_index")
        in_sequence = sums and walk is None
        outputs = ("value", "index") if with_index else ("value",)
        record = _reduce(name, dst, src, Groups(lanes, 0, outputs, in_sequence), walk)
        # Each round reduces the one before, which the library keeps in the scratch.
        itemsize, repeats = src.dtype.sizeof(), lanes.repeats
        rounds: list[int] = []
        while not in_sequence and (not rounds or repeats > 1):
            results = repeats if sums else 2 * repeats
            rounds.append(round_up(results * itemsize))
            repeats = math.ceil(results / lanes.width)
            record.work += (Work(record.op, itemsize, repeats),) if lanes.repeats > 1 else ()
        needed = sum(rounds) + BLOCK * (lanes.repeats > 1) if with_index else sum(rounds[:1])
        record.scratch = (scratch_operand(tmp, needed, name),)
        return record

    def by_count(
        dst: LocalTensor, src: LocalTensor, shared_tmp_buffer: LocalTensor, count: int, cal_index: bool = False
    ) -> Instruction:
        return decode(dst, src, shared_tmp_buffer, count_lanes(count, lane_width(src)), None, cal_index)

    def by_mask(
        dst: LocalTensor,
        src: LocalTensor,
        shared_tmp_buffer: LocalTensor,
        mask: Mask,
        repeat_time: int,
        src_rep_stride: int,
        cal_index: bool = False,
    ) -> Instruction:
        lanes = mask_lanes(mask, repeat_time, lane_width(src), repeat_bits=16)
        return decode(dst, src, shared_tmp_buffer, lanes, (1, field("src_rep_stride", src_rep_stride, 16)), cal_index)

    return instruction(by_count, by_mask, name=name)


CALLS: dict[str, Call] = {
    **{name: _block(name) for name in ("block_reduce_sum", "block_reduce_max", "block_reduce_min")},
    **{name: _whole_extreme(name) for name in ("whole_reduce_max", "whole_reduce_min")},
    **{name: _whole_tensor(name) for name in ("reduce_sum", "reduce_max", "reduce_min")},
    "pair_reduce_sum": instruction(_pair_reduce_sum, name="pair_reduce_sum"),
    "whole_reduce_sum": instruction(_whole_reduce_sum, name="whole_reduce_sum"),
    "repeat_reduce_sum": instruction(_repeat_reduce_sum, name="repeat_reduce_sum"),
}
