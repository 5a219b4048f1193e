"""Calls that take their addresses from data or from a pattern."""

import numpy as np

from tilemu.emulator.checks.operands import check_types, field, within
from tilemu.emulator.chips import BLOCK
from tilemu.emulator.core import current_core, report
from tilemu.emulator.dtypes import Array
from tilemu.emulator.footprints import listed
from tilemu.emulator.isa.table import OPS
from tilemu.emulator.lanes import Lanes, counted, masked
from tilemu.emulator.language.addressing import (
    BYTE,
    Mask,
    Walk,
    count_lanes,
    lane_width,
    mask_lanes,
    scratch_operand,
    vector_operand,
    walks,
)
from tilemu.emulator.language.calls import instruction
from tilemu.emulator.language.datatypes import KnownTypes
from tilemu.emulator.language.enums import GatherMaskMode
from tilemu.emulator.language.local_tensor import LocalTensor
from tilemu.emulator.language.params import BrcbRepeatParams, GatherMaskParams, GatherRepeatParams
from tilemu.emulator.language.registers import mask_bits
from tilemu.emulator.language.scalars import Scalar, number
from tilemu.emulator.records import Instruction, Operand, Work
from tilemu.emulator.steps import peek

# The built-in patterns of gather_mask, as (first lane, step).
_PATTERNS = {1: (0, 2), 2: (1, 2), 3: (0, 4), 4: (1, 4), 5: (2, 4), 6: (3, 4), 7: (0, 1)}


def _offsets(table: Operand, align: int, base: int = 0) -> Array:
    if table.dtype not in (np.uint32, np.int32):
        current_core().halt("dtype", f"gives {table.role} as {table.dtype}", "Offsets are uint32, in bytes.")
    offsets: Array = peek(current_core(), table, "an offset").view(np.uint32).reshape(-1).astype(np.int64) + base
    if (bad := offsets[offsets % align != 0]).size:
        report("misaligned", f"gathers from byte offset {bad[0]}", f"Offsets count bytes, in multiples of {align}.")
    return offsets


def _blocks(src: LocalTensor, role: str, table: Operand, shape: tuple[int, ...]) -> Operand:
    itemsize = src.dtype.sizeof()
    offsets = _offsets(table, BLOCK).reshape(*shape, 1) + np.arange(0, BLOCK, itemsize)
    return src.operand(role, listed(offsets, itemsize), lanes=lane_width(src))


def _gather(
    dst: LocalTensor, src: LocalTensor, src_offset: LocalTensor, base: int, lanes: Lanes, walk: Walk | None
) -> Instruction:
    op, itemsize = OPS["gather"], src.dtype.sizeof()
    check_types(op, dst.dtype.dtype, src.dtype.dtype)
    table = vector_operand(src_offset, "src_offset", lanes)
    source = src.operand("src", listed(_offsets(table, itemsize, base), itemsize), lanes=lanes.active)
    work = (Work(op, itemsize, lanes.repeats),)
    return Instruction(op, (vector_operand(dst, "dst", lanes, walk),), (source, table), work=work, counted=not walk)


def _gather_by_count(
    dst: LocalTensor, src: LocalTensor, src_offset: LocalTensor, src_base: int, count: int
) -> Instruction:
    return _gather(dst, src, src_offset, src_base, count_lanes(count, lane_width(dst)), None)


def _gather_by_mask(
    dst: LocalTensor,
    src: LocalTensor,
    src_offset: LocalTensor,
    src_base: int,
    mask: Mask,
    repeat_times: int,
    dst_rep_stride: int,
) -> Instruction:
    lanes = mask_lanes(mask, repeat_times, lane_width(dst))
    return _gather(dst, src, src_offset, src_base, lanes, (1, field("dst_rep_stride", dst_rep_stride, 16)))


gather = instruction(_gather_by_count, _gather_by_mask, name="gather")


def _to_blocks(name: str, dst: LocalTensor, reads: tuple[Operand, ...], repeats: int, walk: Walk) -> Instruction:
    op, width = OPS[name], lane_width(dst)
    check_types(op, dst.dtype.dtype, reads[0].dtype)
    writes = vector_operand(dst, "dst", counted(repeats * width, width), walk)
    return Instruction(op, (writes,), reads, work=(Work(op, dst.dtype.sizeof(), repeats),))


@instruction
def gatherb(
    dst: LocalTensor, src0: LocalTensor, offset: LocalTensor, repeat_times: int, repeat_params: GatherRepeatParams
) -> Instruction:
    repeats = field("repeat_times", repeat_times, 8)
    table = offset.operand("offset", (8 * repeats,), lanes=8)
    block_stride, repeat_stride = walks(repeat_params, ["dst"], 8)[0]
    reads = (_blocks(src0, "src0", table, (8 * repeats,)), table)
    return _to_blocks("gatherb", dst, reads, repeats, (block_stride or 1, repeat_stride))


@instruction
def brcb(dst: LocalTensor, src0: LocalTensor, repeat_times: int, repeat_params: BrcbRepeatParams) -> Instruction:
    repeats = field("repeat_times", repeat_times, 8)
    within("dst block stride", repeat_params.dst_blk_stride, 1, 2**16 - 1)
    source = src0.operand("src0", (8 * repeats,), lanes=8)
    return _to_blocks("brcb", dst, (source,), repeats, walks(repeat_params, ["dst"], repeat_bits=16)[0])


@instruction
def gather_mask(
    dst: LocalTensor,
    src0: LocalTensor,
    src1_pattern: LocalTensor | int,
    reduce_mode: bool,
    mask: int,
    params: GatherMaskParams,
    gather_mask_mode: GatherMaskMode = GatherMaskMode.DEFAULT,
) -> Instruction:
    core, op, itemsize = current_core(), OPS["gather_mask"], src0.dtype.sizeof()
    check_types(op, dst.dtype.dtype, src0.dtype.dtype)
    repeats = within("repeat_times", params.repeat_times, 0, 2**13)
    width = within("mask", mask, 1, 2**20 // max(repeats, 1)) if reduce_mode else lane_width(src0)
    walk = walks((params.src0_block_stride, params.src0_repeat_stride), ["src0"], 8, 16)[0]
    every = vector_operand(src0, "src0", masked((1 << width) - 1, repeats, width), walk)
    tables: tuple[Operand, ...] = ()
    if isinstance(src1_pattern, LocalTensor):
        step = field("src1_repeat_stride", params.src1_repeat_stride, 8) * BLOCK
        tables = (src1_pattern.operand("src1_pattern", (repeats, -(-width // 8)), (step, 1), dtype=BYTE),)
        kept = np.unpackbits(peek(core, tables[0], "the pattern"), axis=1, count=width, bitorder="little")
    else:
        start, step = _PATTERNS[within("src1_pattern", src1_pattern, 1, 7)]
        kept = np.tile(np.arange(width) % step == start, repeats)
    offsets = every.footprint.offsets().reshape(-1)[kept.reshape(-1) != 0]
    core.set_modes(counter=None, gathered=len(offsets))
    # Results are packed towards the front, so in place a lane is always read before it is overwritten.
    source = src0.operand("src0", listed(offsets, itemsize), lanes=max(1, len(offsets) // max(repeats, 1)), walk=walk)
    writes = dst.operand("dst", (len(offsets),), lanes=source.lanes)
    work = (Work(op, itemsize, repeats * -(-width // lane_width(src0))),)
    return Instruction(op, (writes,), (source, *tables), work=work)


def get_gather_mask_remain_count() -> Scalar:
    return number(current_core().modes.gathered, KnownTypes.uint64)


@instruction
def bilinear_interpolation(
    dst: LocalTensor,
    src0: LocalTensor,
    src0_offset: LocalTensor,
    src1: LocalTensor,
    mask: Mask,
    h_repeat: int,
    repeat_mode: bool,
    dst_blk_stride: int,
    v_r_offset: int,
    v_repeat: int,
    shared_tmp_buffer: LocalTensor,
) -> Instruction:
    op = OPS["bilinear_interpolation"]
    if not check_types(op, dst.dtype.dtype, src0.dtype.dtype, src1.dtype.dtype):
        return Instruction(op)
    rows, columns = within("v_repeat", v_repeat, 1, 255), within("h_repeat", h_repeat, 1, 255)
    if within("v_r_offset", v_r_offset, 128, 65534) % 16:
        report("misaligned", f"gives v_r_offset = {v_r_offset}", "Make it a multiple of 16 elements.")
    table = src0_offset.operand("src0_offset", (rows * columns * 8,))
    weights = src1.operand("src1", (rows, columns, 8 if repeat_mode else 1))
    lanes = masked(mask_bits(mask, 128), rows, 128)
    repeats, weight_repeats = rows * columns, -(-int(src1.get_size()) // 8)
    steps = {"gatherb": repeats, "brcb": weight_repeats, "mul": repeats, "add": repeats}
    return Instruction(
        op,
        (vector_operand(dst, "dst", lanes, (field("dst_blk_stride", dst_blk_stride, 16), v_r_offset // 16)),),
        (_blocks(src0, "src0", table, (rows, columns, 8)), weights, table),
        # The library writes the gathered blocks, then one block for each element of src1.
        (scratch_operand(shared_tmp_buffer, (repeats + weight_repeats) * 256, op.name),),
        params=(lanes._replace(repeats=1).positions(),),
        work=tuple(Work(OPS[name], 2, count) for name, count in steps.items()),
    )
