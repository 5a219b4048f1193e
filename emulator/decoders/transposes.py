"""Calls that transpose."""

from dataclasses import replace

import numpy as np

from tilemu.emulator.checks.operands import check_types, field, require, within
from tilemu.emulator.chips import BLOCK, REPEAT
from tilemu.emulator.dtypes import BYTE, DType
from tilemu.emulator.isa.table import OPS
from tilemu.emulator.machine.call_cache import peek
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.records import Instruction, Operand, Relay, V, Work
from tilemu.emulator.reporting import report
from tilemu.emulator.runtime.calls import instruction
from tilemu.emulator.runtime.enums import TransposeType
from tilemu.emulator.runtime.params import TransDataTo5HDParams, TransposeParamsExt
from tilemu.emulator.runtime.scratch import required_scratch
from tilemu.emulator.runtime.tensors import UbView, view_at

_HALF = np.dtype(np.float16)


def _square(dst: UbView, src: UbView) -> Instruction:
    """Transpose 16 x 16 elements of 16 bits, or with parameters between NCHW and NHWC."""
    op = OPS["transpose"]
    check_types(op, dst.dtype, src.dtype)
    return Instruction(op, (dst.operand("dst", (16, 16)),), (src.operand("src", (16, 16)),), work=(Work(op, 2, 2),))


def _extended(dst: UbView, src: UbView, shared_tmp_buffer: UbView, params: TransposeParamsExt) -> list[Instruction]:
    kind, op, itemsize = params.transpose_type, OPS["transpose_channels"], src.dtype.itemsize
    if kind == TransposeType.TRANSPOSE_TYPE_NONE:
        return []
    if kind == TransposeType.TRANSPOSE_ND2ND_B16:
        return [_square(dst, src)]
    if kind not in (TransposeType.TRANSPOSE_NCHW2NHWC, TransposeType.TRANSPOSE_NHWC2NCHW):
        raise ValueError(f"the vendor's transpose does not support {kind.name}")
    require("transpose between NCHW and NHWC")
    check_types(op, dst.dtype, src.dtype)
    n, c = field("n_size", params.n_size, 16), field("c_size", params.c_size, 12)
    plane = field("h_size * w_size", params.h_size * params.w_size, 12)
    if plane * itemsize % BLOCK:
        report(
            "misaligned", f"transposes planes of {plane * itemsize} bytes", "Make h_size * w_size fill whole blocks."
        )
    channels_first = kind == TransposeType.TRANSPOSE_NCHW2NHWC
    before, after = ((n, c, plane), (n, plane, c))[:: 1 if channels_first else -1]
    needed = (c + 2 if channels_first else 2 * c + 1) * (32 if itemsize == 1 else 16) * BLOCK
    return [
        Instruction(
            op,
            (dst.operand("dst", after),),
            (src.operand("src", before),),
            required_scratch("transpose", shared_tmp_buffer, 0 if 1 in (c, plane) else needed),
            work=(Work(op, itemsize, -(-n * c * plane * itemsize // REPEAT)),),
        )
    ]


transpose = instruction(_square, _extended, name="transpose")


def _to_5hd(dsts: list[UbView], srcs: list[UbView], params: TransDataTo5HDParams) -> Instruction:
    if len(dsts) != 16 or len(srcs) != 16:
        raise ValueError(f"trans_data_to_5hd takes two lists of 16, not of {len(dsts)} and {len(srcs)}")
    op, itemsize = OPS["trans_data_to_5hd"], srcs[0].dtype.itemsize
    check_types(op, dsts[0].dtype, *(src.dtype for src in srcs))
    repeats, lanes = within("repeat_times", params.repeat_times, 0, 255), min(16, BLOCK // itemsize)

    def blocks(role: str, tensors: list[UbView], stride: int, high_half: bool) -> tuple[Operand, ...]:
        step = field(f"{role}_rep_stride", stride, 16) * BLOCK
        first = step if repeats == 1 else 0  # a lone repeat starts one stride in
        skipped = 16 if high_half and itemsize == 1 else 0
        return tuple(
            tensor.operand(role, (repeats, lanes), (step, itemsize), offset=first, lead=skipped, lanes=lanes)
            for tensor in tensors
        )

    writes = blocks("dst", dsts, params.dst_rep_stride, params.dst_high_half)
    reads = blocks("src", srcs, params.src_rep_stride, params.src_high_half)
    return Instruction(op, writes, reads, work=(Work(op, itemsize, 2 * repeats),))


def _from_lists(
    dst_list: tuple[UbView | int, ...],
    src_list: tuple[UbView | int, ...],
    params: TransDataTo5HDParams,
    dtype: DType = _HALF,
) -> Instruction:
    """Transpose 16 blocks a repeat, each named by a tensor or an address. A bare address holds data of `dtype`."""
    dsts, srcs = (
        [item if isinstance(item, UbView) else view_at(item % 2**32, dtype) for item in items]
        for items in (dst_list, src_list)
    )
    return _to_5hd(dsts, srcs, params)


def _from_tables(dst: UbView, src: UbView, params: TransDataTo5HDParams, dtype: DType = _HALF) -> Instruction:
    tables = tuple(
        tensor.operand(role, (16,), dtype=np.dtype(np.uint64)) for role, tensor in (("dst", dst), ("src", src))
    )
    dst_list, src_list = (tuple(peek(table, "an address").tolist()) for table in tables)
    record = _from_lists(dst_list, src_list, params, dtype)
    if current_core().chip.vector_functions:
        return replace(record, reads=record.reads + tables)
    # The scalar pipe packs each table into its own first four entries.
    packed = tuple(tensor.operand("table", (BLOCK,), dtype=BYTE) for tensor in (dst, src))
    return replace(record, clobbers=packed, relay=Relay(tables, (V,), leads=True))


trans_data_to_5hd = instruction(_from_lists, _from_tables, name="trans_data_to_5hd")
