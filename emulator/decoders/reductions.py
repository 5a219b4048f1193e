"""Calls that reduce pairs, blocks, repeats or whole tensors."""

from typing import Annotated

import numpy as np

from tilemu.emulator.checks.operands import check_types, field, require
from tilemu.emulator.chips import BLOCK, round_up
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
from tilemu.emulator.isa.reduce import Groups, Winners
from tilemu.emulator.isa.table import OPS
from tilemu.emulator.machine.call_cache import leave_result
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.memory.footprints import UNSIGNED, contiguous, listed, strided
from tilemu.emulator.memory.lanes import Lanes, lane_footprint
from tilemu.emulator.records import MTE3, Instruction, Operand, Relay, V, Work
from tilemu.emulator.reporting import needs_data, report
from tilemu.emulator.runtime.calls import Call, UInt64, action, instruction
from tilemu.emulator.runtime.enums import ReduceOrder
from tilemu.emulator.runtime.registers import Mask
from tilemu.emulator.runtime.scratch import required_scratch
from tilemu.emulator.runtime.tensors import UbView

_OUTPUTS = {
    ReduceOrder.ORDER_VALUE_INDEX: ("value", "index"),
    ReduceOrder.ORDER_INDEX_VALUE: ("index", "value"),
    ReduceOrder.ORDER_ONLY_VALUE: ("value",),
    ReduceOrder.ORDER_ONLY_INDEX: ("index",),
}


def _results(dst: UbView, groups: Groups, dst_stride: int = 0) -> tuple[Operand, ...]:
    """Where each kind of result goes. `dst_stride` is in units of one repeat's results."""
    lanes, value = groups.lanes, dst.dtype
    index = UNSIGNED[4 if groups.outputs == ("index",) else value.itemsize]
    types = [index if output == "index" else value for output in groups.outputs]
    size, itemsize = len(types) * types[0].itemsize, types[0].itemsize
    per_repeat = in_first_repeat = lanes.width // groups.size if groups.size else 1
    step = field("dst_rep_stride", dst_stride, 16) * per_repeat * size
    if not groups.size or not lanes.total:
        footprint = contiguous((min(lanes.total, 1),), itemsize)
    elif groups.are_all_live:
        footprint = strided((lanes.repeats, per_repeat), (step, size), itemsize)
    else:
        repeat, group = np.divmod(np.flatnonzero(groups.live()), per_repeat)
        footprint, in_first_repeat = listed(repeat * step + group * size, itemsize), int(np.count_nonzero(repeat == 0))
    align = min(BLOCK, per_repeat * size)
    return tuple(
        [
            dst.operand("dst", footprint, dtype=dtype, lanes=in_first_repeat, align=align, lead=position * itemsize)
            for position, dtype in enumerate(types)
        ]
    )


def _winners(name: str, src: UbView) -> Winners | None:
    """For `get_reduce_max_min_count`."""
    if name.endswith("sum") or name.startswith("block"):
        return None
    leave_result("extreme", (winners := Winners(), name.endswith("max"), lane_width(src)))
    return winners


def _within_repeats(
    name: str,
    dst: UbView,
    src: UbView,
    size: int,
    mask: Mask | None,
    repeats: int,
    strides: tuple[int, int, int],
    order: ReduceOrder = ReduceOrder.ORDER_ONLY_VALUE,
) -> Instruction:
    op, lanes = OPS[name], mask_lanes(mask, repeats, lane_width(src))
    fills = current_core().chip.vector_functions and lanes.active < lanes.width and size < lanes.width
    groups, walk = (
        Groups(lanes, size, _OUTPUTS[order], False, fills, _winners(name, src)),
        walks(strides[1:], ["src"], repeat_bits=16)[0],
    )
    check_types(op, dst.dtype, src.dtype)
    writes, reads = _results(dst, groups, strides[0]), (vector_operand(src, "src", lanes, walk),)
    return Instruction(op, writes, reads, params=(groups,), work=(Work(op, dst.dtype.itemsize, lanes.repeats),))


def _block(name: str) -> Call:
    def decode(
        dst: UbView,
        src: UbView,
        repeat: int,
        mask: Mask,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
        is_set_mask: bool = True,
    ) -> Instruction:
        strides, given = (dst_rep_stride, src_blk_stride, src_rep_stride), mask if is_set_mask else None
        return _within_repeats(name, dst, src, BLOCK // src.dtype.itemsize, given, repeat, strides)

    return instruction(decode, name=name, doc=f"The {name[-3:]} of each 32-byte block.")


def _pair_reduce_sum(
    dst: UbView,
    src: UbView,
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
    dst: UbView,
    src: UbView,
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
    dst: UbView,
    src: UbView,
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
        dst: UbView,
        src: UbView,
        mask: Mask,
        repeat_time: int,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
        order: ReduceOrder = ReduceOrder.ORDER_VALUE_INDEX,
        is_set_mask: bool = True,
    ) -> Instruction:
        strides, given = (dst_rep_stride, src_blk_stride, src_rep_stride), mask if is_set_mask else None
        require(ReduceOrder(order).name)
        return _within_repeats(name, dst, src, lane_width(src), given, repeat_time, strides, order)

    return instruction(decode, name=name, doc=f"The {name[-3:]} of each repeat, and its lane, as `order` says.")


def _every_other_lane(count: int) -> int:
    return first_lanes(2 * count) // 3


def _last_round(sums: bool, with_index: bool, lanes: Lanes) -> tuple[int, bool]:
    """The mask that the library's rounds of reductions leave, and whether the scalar pipe then stores the result."""
    width, repeats = lanes.width, lanes.repeats
    if repeats == 1:
        return first_lanes(lanes.total) if lanes.active == width else lanes.mask, not with_index
    if lanes.total < repeats * lanes.active:  # a tail is reduced on its own, and then with the rest's result
        return first_lanes(2), True
    if sums:  # the second round counts its lanes, and that count stays in the register
        return (repeats, True) if repeats <= width else (first_lanes(-(-repeats // width)), False)
    pairs = -(-2 * repeats // width)  # of value and index, after the second round
    if with_index:
        return _every_other_lane(min(repeats if pairs == 1 else pairs, width // 2)), True
    return _every_other_lane(pairs if 2 * pairs <= width else -(-2 * pairs // width)), True


def _whole_tensor(
    name: str, dst: UbView, src: UbView, tmp: UbView, lanes: Lanes, walk: Walk | None, with_index: bool = False
) -> Instruction:
    sums, vector_functions = name == "reduce_sum", current_core().chip.vector_functions
    in_sequence = sums and walk is None and _has_accumulator()
    outputs = ("value", "index") if with_index else ("value",)
    op, groups, itemsize = (
        OPS[name],
        Groups(lanes, 0, outputs, in_sequence, False, _winners(name, src)),
        src.dtype.itemsize,
    )
    check_types(op, dst.dtype, src.dtype)
    if with_index and itemsize == 2 and lanes.repeats * lanes.width > 2**16:
        summary = f"asks `{name}` for an index among {lanes.repeats * lanes.width} lanes, but it has only 16 bits"
        report("range", summary, "Reduce at most 65,536 elements at a time.", severity="warning")
    strides = walk or (1, 8)
    # All lanes are read before the one result is written, as if they were one repeat.
    source = src.operand("src", lane_footprint(lanes, itemsize, *strides), lanes=lanes.total, walk=strides)
    # Each round reduces the one before, which the library keeps in the scratch.
    repeats, rounds, work = lanes.repeats, list[int](), [Work(op, dst.dtype.itemsize, lanes.repeats)]
    while not in_sequence and (not rounds or repeats > 1):
        results = repeats if sums else 2 * repeats
        rounds.append(round_up(results * itemsize))
        repeats = -(-results // lanes.width)
        work += [Work(op, itemsize, repeats)] if lanes.repeats > 1 else []
    needed = sum(rounds) + BLOCK * (lanes.repeats > 1) if with_index else sum(rounds[:1])
    scratch = required_scratch(name, tmp, 0 if vector_functions and not sums else needed)
    writes, relayed = _results(dst, groups), in_sequence
    if lanes.total and not in_sequence and not vector_functions:
        mask, relayed = _last_round(sums, with_index, lanes)
        leave_mask(mask)
    relay = (Relay((), ()) if vector_functions else Relay(writes, (V, MTE3))) if relayed else None
    return Instruction(op, writes, (source,), scratch, (groups,), tuple(work), counted=not walk, relay=relay)


def _has_accumulator() -> bool:
    return "get_acc_val" not in current_core().chip.lacks


def _strided_lanes(src: UbView, mask: Mask, repeat_time: int, src_rep_stride: int) -> tuple[Lanes, Walk]:
    lanes = mask_lanes(mask, repeat_time, lane_width(src), repeat_bits=16)
    return lanes, (1, field("src_rep_stride", src_rep_stride, 16))


def _sum_by_count(
    dst: UbView, src: UbView, shared_tmp_buffer: UbView, count: int, is_set_mask: bool = True
) -> Instruction:
    """dst[0] = the sum of src."""
    if not _has_accumulator():
        lanes = split_count_lanes("reduce_sum", count, lane_width(src))
    elif is_set_mask or current_core().chip.vector_functions:
        lanes = count_lanes(count, lane_width(src))
    else:
        lanes = mask_lanes(None, 1, lane_width(src))
    return _whole_tensor("reduce_sum", dst, src, shared_tmp_buffer, lanes, None)


def _sum_by_mask(
    dst: UbView, src: UbView, shared_tmp_buffer: UbView, mask: Mask, repeat_time: int, src_rep_stride: int
) -> Instruction:
    lanes, walk = _strided_lanes(src, mask, repeat_time, src_rep_stride)
    return _whole_tensor("reduce_sum", dst, src, shared_tmp_buffer, lanes, walk)


@action
def get_acc_val() -> UInt64:
    """The bits of the sum that the count form of `reduce_sum` last made."""
    core = current_core()
    bits, dst = core.results.get("reduce_sum") or (b"", None)
    if dst is None:
        summary = "reads the result of `reduce_sum`, but there was none by count, or it summed undefined data"
        report("uninitialized", summary, "Call `reduce_sum` with a count first.")
    if not core.compute:
        needs_data("the sum", core.site)
    if dst and core.suspects.shadows and (total := dst.window(core.ub).load()).tobytes() == bits:
        core.suspects.load_scalar(dst, total[0], core.site)  # the register has the marks of its copy in dst
    return int.from_bytes(bits, "little")


@action
def get_reduce_max_min_count() -> Annotated[tuple[int, ...], np.dtype(np.uint32)]:
    """The bits of the best value in all repeats of the last whole maximum or minimum, and its index."""
    core = current_core()
    if not core.compute:
        needs_data("the maximum or minimum", core.site)
    winners, largest, width = core.results.get("extreme", (None, True, 0))
    if not hasattr(winners, "values"):
        report(
            "uninitialized", "reads the last maximum or minimum, but there was none", "Call `whole_reduce_max` first."
        )
        return 0, 0
    best = int(winners.values.argmax() if largest else winners.values.argmin())
    return int.from_bytes(winners.values[best].tobytes(), "little"), best * width + int(winners.lanes[best])


def _tensor_extreme(name: str) -> Call:
    def by_count(
        dst: UbView, src: UbView, shared_tmp_buffer: UbView, count: int, cal_index: bool = False
    ) -> Instruction:
        lanes = split_count_lanes(name, count, lane_width(src))
        return _whole_tensor(name, dst, src, shared_tmp_buffer, lanes, None, cal_index)

    def by_mask(
        dst: UbView,
        src: UbView,
        shared_tmp_buffer: UbView,
        mask: Mask,
        repeat_time: int,
        src_rep_stride: int,
        cal_index: bool = False,
    ) -> Instruction:
        lanes, walk = _strided_lanes(src, mask, repeat_time, src_rep_stride)
        return _whole_tensor(name, dst, src, shared_tmp_buffer, lanes, walk, cal_index)

    doc = f"dst[0] = the {name[-3:]} of src. With `cal_index`, dst[1] holds the bits of its index."
    return instruction(by_count, by_mask, name=name, doc=doc)


CALLS = (
    *map(_block, ("block_reduce_sum", "block_reduce_max", "block_reduce_min")),
    *map(_whole_extreme, ("whole_reduce_max", "whole_reduce_min")),
    *map(_tensor_extreme, ("reduce_max", "reduce_min")),
    instruction(_sum_by_count, _sum_by_mask, name="reduce_sum"),
    instruction(_pair_reduce_sum, name="pair_reduce_sum", doc="The sum of each two neighbouring lanes."),
    instruction(_whole_reduce_sum, name="whole_reduce_sum", doc="The sum of each repeat."),
    instruction(_repeat_reduce_sum, name="repeat_reduce_sum", doc="The sum of each repeat."),
)
