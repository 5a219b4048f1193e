"""Calls that take their addresses from data or from a pattern."""

import numpy as np

from tilemu.emulator.checks.operands import check_types, field, within
from tilemu.emulator.chips import BLOCK, LIBRARY_SCRATCH
from tilemu.emulator.decoders.addressing import (
    Walk,
    first_lanes,
    lane_width,
    leave_mask,
    mask_lanes,
    restore_mask,
    split_count_lanes,
    vector_operand,
    walks,
)
from tilemu.emulator.dtypes import BYTE, Array, DType
from tilemu.emulator.isa.table import OPS
from tilemu.emulator.machine.call_cache import leave_result, peek
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.machine.modes import FULL_MASK
from tilemu.emulator.memory.footprints import UNSIGNED, listed
from tilemu.emulator.memory.lanes import Lanes, counted, masked
from tilemu.emulator.records import Instruction, Operand, Work
from tilemu.emulator.reporting import report
from tilemu.emulator.runtime.calls import UInt64, action, instruction
from tilemu.emulator.runtime.enums import GatherMaskMode
from tilemu.emulator.runtime.params import BrcbRepeatParams, GatherMaskParams, GatherRepeatParams
from tilemu.emulator.runtime.registers import Mask, mask_bits
from tilemu.emulator.runtime.scratch import library_scratch, required_scratch
from tilemu.emulator.runtime.tensors import UbView

# The built-in patterns of gather_mask, as (first lane, step).
_PATTERNS = {1: (0, 2), 2: (1, 2), 3: (0, 4), 4: (1, 4), 5: (2, 4), 6: (3, 4), 7: (0, 1)}


def _offsets(table: Operand, align: int, base: int = 0) -> Array:
    if table.dtype not in (np.uint32, np.int32):
        current_core().halt("dtype", f"gives {table.role} as {table.dtype}", "Offsets are uint32, in bytes.")
    offsets: Array = peek(table, "an offset").view(np.uint32).reshape(-1).astype(np.int64) + base
    if np.bitwise_or.reduce(offsets) % align:
        summary = f"gathers from byte offset {offsets[offsets % align != 0][0]}"
        report("misaligned", summary, f"Offsets count bytes, in multiples of {align}.")
    return offsets


def _blocks(src: UbView, role: str, table: Operand, shape: tuple[int, ...]) -> Operand:
    itemsize = src.dtype.itemsize
    offsets = _offsets(table, BLOCK).reshape(*shape, 1) + np.arange(0, BLOCK, itemsize)
    return src.operand(role, listed(offsets, itemsize), lanes=lane_width(src))


def _gather(dst: UbView, src: UbView, src_offset: UbView, base: int, lanes: Lanes, walk: Walk | None) -> Instruction:
    op, itemsize = OPS["gather"], src.dtype.itemsize
    check_types(op, dst.dtype, src.dtype)
    table = vector_operand(src_offset, "src_offset", lanes)
    source = src.operand("src", listed(_offsets(table, itemsize, base), itemsize), lanes=lanes.active)
    work = (Work(op, itemsize, lanes.repeats),)
    return Instruction(op, (vector_operand(dst, "dst", lanes, walk),), (source, table), work=work, counted=not walk)


def _gather_by_count(dst: UbView, src: UbView, src_offset: UbView, src_base: int, count: int) -> Instruction:
    """dst[i] = the element of src at byte `src_base + src_offset[i]`."""
    lanes = split_count_lanes("gather", count, lane_width(dst))
    _check_repeats("gather", lanes.total // lanes.width, f"Gather fewer than {256 * lanes.width} elements at a time.")
    if lanes.total:
        leave_mask(first_lanes(lanes.total % lanes.width or lanes.width))
    return _gather(dst, src, src_offset, src_base, lanes, None)


def _check_repeats(name: str, repeats: int, cure: str) -> None:
    if repeats > 255 and not current_core().chip.vector_functions:
        summary = f"runs `{name}` for {repeats} repeats, but the real library counts them in 8 bits: {repeats % 256}"
        report("vendor-defect", summary, cure)


def _gather_by_mask(
    dst: UbView,
    src: UbView,
    src_offset: UbView,
    src_base: int,
    mask: Mask,
    repeat_times: int,
    dst_rep_stride: int,
) -> Instruction:
    lanes = mask_lanes(mask, repeat_times, lane_width(dst))
    return _gather(dst, src, src_offset, src_base, lanes, (1, field("dst_rep_stride", dst_rep_stride, 16)))


gather = instruction(_gather_by_count, _gather_by_mask, name="gather")


def _to_blocks(name: str, dst: UbView, reads: tuple[Operand, ...], repeats: int, walk: Walk) -> Instruction:
    op, width = OPS[name], lane_width(dst)
    check_types(op, dst.dtype, reads[0].dtype)
    writes = vector_operand(dst, "dst", counted(repeats * width, width), walk)
    leave_mask(FULL_MASK)
    scratch = library_scratch(name, LIBRARY_SCRATCH)
    return Instruction(op, (writes,), reads, scratch, work=(Work(op, dst.dtype.itemsize, repeats),))


@instruction
def gatherb(
    dst: UbView, src0: UbView, offset: UbView, repeat_times: int, repeat_params: GatherRepeatParams
) -> Instruction:
    """Gather 32-byte blocks of src0 from the byte offsets in `offset`, eight a repeat."""
    repeats = field("repeat_times", repeat_times, 8)
    table = offset.operand("offset", (8 * repeats,), lanes=8)
    block_stride, repeat_stride = walks(repeat_params, ["dst"], 8)[0]
    reads = (_blocks(src0, "src0", table, (8 * repeats,)), table)
    return _to_blocks("gatherb", dst, reads, repeats, (block_stride or 1, repeat_stride))


@instruction
def brcb(dst: UbView, src0: UbView, repeat_times: int, repeat_params: BrcbRepeatParams) -> Instruction:
    """Fill one 32-byte block of dst with each element of src0, eight a repeat."""
    repeats = field("repeat_times", repeat_times, 8)
    within("dst block stride", repeat_params.dst_blk_stride, 1, 2**16 - 1)
    source = src0.operand("src0", (8 * repeats,), lanes=8)
    return _to_blocks("brcb", dst, (source,), repeats, walks(repeat_params, ["dst"], repeat_bits=16)[0])


def _lane_type(data: DType, pattern: DType) -> DType:
    """The library takes the width of a lane from the pattern's type."""
    if pattern == UNSIGNED[data.itemsize]:
        return data
    cure = f"Give it a {UNSIGNED[data.itemsize]} pattern, with `reinterpret_cast`."
    if pattern in (np.uint16, np.uint32) and not current_core().chip.vector_functions:
        summary = f"gives `gather_mask` a {pattern} pattern, so it takes the {data} data as {pattern} lanes"
        report("dtype", summary, cure, severity="warning")
        return pattern
    report("dtype", f"gives `gather_mask` a {pattern} pattern for {data} data", cure)
    return data


@instruction
def gather_mask(
    dst: UbView,
    src0: UbView,
    src1_pattern: UbView | int,
    reduce_mode: bool,
    mask: int,
    params: GatherMaskParams,
    gather_mask_mode: GatherMaskMode = GatherMaskMode.DEFAULT,
) -> Instruction:
    """Pack into dst the elements of src0 that a tensor of bits, or built-in pattern 1 to 7, picks."""
    core, op = current_core(), OPS["gather_mask"]
    if check_types(op, dst.dtype, src0.dtype) and isinstance(src1_pattern, UbView):
        lane_type = _lane_type(src0.dtype, src1_pattern.dtype)
        dst, src0 = dst.retyped(lane_type), src0.retyped(lane_type)
    itemsize = src0.dtype.itemsize
    repeats = within("repeat_times", params.repeat_times, 0, 2**13)
    width = within("mask", mask, 1, 2**20 // max(repeats, 1)) if reduce_mode else lane_width(src0)
    walk = walks((params.src0_block_stride, params.src0_repeat_stride), ["src0"], 8, 16)[0]
    every = vector_operand(src0, "src0", masked((1 << width) - 1, repeats, width), walk)
    tables: tuple[Operand, ...] = ()
    if isinstance(src1_pattern, UbView):
        step = field("src1_repeat_stride", params.src1_repeat_stride, 8) * BLOCK
        tables = (src1_pattern.operand("src1_pattern", (repeats, -(-width // 8)), (step, 1), dtype=BYTE),)
        kept = np.unpackbits(peek(tables[0], "the pattern"), axis=1, count=width, bitorder="little")
    else:
        start, step = _PATTERNS[within("src1_pattern", src1_pattern, 1, 7)]
        kept = np.tile(np.arange(width) % step == start, repeats)
    offsets = every.footprint.offsets().reshape(-1)[kept.reshape(-1) != 0]
    core.set_modes(counter=None)
    leave_mask(mask % 2**32)
    leave_result("gather_mask", len(offsets))
    # Results are packed towards the front, so in place a lane is always read before it is overwritten.
    source = src0.operand("src0", listed(offsets, itemsize), lanes=max(1, len(offsets) // max(repeats, 1)), walk=walk)
    writes = dst.operand("dst", (len(offsets),), lanes=source.lanes)
    work = (Work(op, itemsize, repeats * -(-width // lane_width(src0))),)
    return Instruction(op, (writes,), (source, *tables), work=work)


@action
def get_gather_mask_remain_count() -> UInt64:
    """How many elements the last `gather_mask` kept."""
    return int(current_core().results.get("gather_mask", 0))


@instruction
def bilinear_interpolation(
    dst: UbView,
    src0: UbView,
    src0_offset: UbView,
    src1: UbView,
    mask: Mask,
    h_repeat: int,
    repeat_mode: bool,
    dst_blk_stride: int,
    v_r_offset: int,
    v_repeat: int,
    shared_tmp_buffer: UbView,
) -> Instruction:
    """Gather blocks of src0, weight them by src1, and sum each run of `h_repeat` repeats."""
    op = OPS["bilinear_interpolation"]
    if not check_types(op, dst.dtype, src0.dtype, src1.dtype):
        return Instruction(op)
    rows, columns = within("v_repeat", v_repeat, 1, 255), within("h_repeat", h_repeat, 1, 255)
    if within("v_r_offset", v_r_offset, 128, 65534) % 16:
        report("misaligned", f"gives `v_r_offset` = {v_r_offset}", "Make it a multiple of 16 elements.")
    table = src0_offset.operand("src0_offset", (rows * columns * 8,))
    weights = src1.operand("src1", (rows, columns, 8 if repeat_mode else 1))
    lanes = masked(mask_bits(mask, 128), rows, 128)
    repeats, weight_repeats = rows * columns, -(-src1.count // 8)
    _check_repeats(op.name, max(repeats, weight_repeats), "Keep h_repeat * v_repeat, and src1's size / 8, below 256.")
    restore_mask()
    leave_mask(lanes.mask)
    steps = {"gatherb": repeats, "brcb": weight_repeats, "mul": repeats, "add": repeats}
    return Instruction(
        op,
        (vector_operand(dst, "dst", lanes, (field("dst_blk_stride", dst_blk_stride, 16), v_r_offset // 16)),),
        (_blocks(src0, "src0", table, (rows, columns, 8)), weights, table),
        # The library writes the gathered blocks, then one block for each element of src1.
        required_scratch(op.name, shared_tmp_buffer, (repeats + weight_repeats) * 256),
        params=(masked(lanes.mask, 1, 128).positions(),),
        work=tuple(Work(OPS[name], 2, count) for name, count in steps.items()),
    )
