"""Calls that sort and merge 8-byte (score, index) records."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilemu.emulator.checks.operands import check_types, within
from tilemu.emulator.core import current_core, report
from tilemu.emulator.isa.rearrange import merge_order
from tilemu.emulator.isa.table import OPS
from tilemu.emulator.language.addressing import scratch_operand
from tilemu.emulator.language.calls import instruction
from tilemu.emulator.language.datatypes import DataType, KnownTypes
from tilemu.emulator.language.local_tensor import LocalTensor
from tilemu.emulator.language.params import MrgSort4Info
from tilemu.emulator.language.scalars import Scalar, number
from tilemu.emulator.records import Instruction, Operand, Work
from tilemu.emulator.steps import peek

RECORD = 8  # bytes
_WORD = KnownTypes.uint32.dtype


def MrgSortSrcList(
    dtype: DataType,
    src1: LocalTensor,
    src2: LocalTensor,
    src3: LocalTensor | None = None,
    src4: LocalTensor | None = None,
) -> list[LocalTensor]:
    return [src for src in (src1, src2, src3, src4) if src is not None]


def _sort(
    name: str, dst: LocalTensor, scores: LocalTensor, indices: LocalTensor, rows: int, length: int
) -> Instruction:
    op = OPS[name]
    check_types(op, dst.dtype.dtype, scores.dtype.dtype)
    if indices.dtype not in (KnownTypes.uint32, KnownTypes.int32):
        report("dtype", f"sorts with {indices.dtype} indices", "Indices are uint32.")
    reads = (
        scores.operand("scores", (rows, length), lanes=length),
        indices.operand("indices", (rows, length), dtype=_WORD, lanes=length),
    )
    writes = dst.operand("dst", (rows, length, 2), dtype=_WORD, lanes=2 * length)
    return Instruction(op, (writes,), reads, work=(Work(op, 4, rows * length // 32),))


@instruction
def sort32(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, repeat_time: int) -> Instruction:
    return _sort("sort32", dst, src0, src1, within("repeat_time", repeat_time, 0, 255), 32)


@instruction
def sort(
    dst: LocalTensor,
    concat: LocalTensor,
    index: LocalTensor,
    tmp: LocalTensor,
    repeat_time: int,
    is_full_sort: bool = False,
) -> Instruction:
    repeats = within("repeat_time", repeat_time, 0, 255)
    if not is_full_sort or repeats <= 1:
        return _sort("sort32", dst, concat, index, repeats, 32)
    record = _sort("sort", dst, concat, index, 1, 32 * repeats)
    record.scratch = (scratch_operand(tmp, 32 * repeats * RECORD, "sort"),)
    record.work += (Work(OPS["mrg_sort"], 4, repeats, calls=math.ceil(math.log(repeats, 4))),)
    return record


def _merge_by_info(dst: LocalTensor, sort_list: list[LocalTensor], params: MrgSort4Info) -> Instruction:
    core, op, itemsize = current_core(), OPS["mrg_sort"], dst.dtype.sizeof()
    if params.valid_bit not in (3, 7, 15):
        core.halt("range", f"gives valid_bit = {params.valid_bit}", "It is 3, 7 or 15, for 2, 3 or 4 lists.")
    count = params.valid_bit.bit_count()
    if min(len(sort_list), len(params.element_lengths)) < count:
        raise ValueError(f"valid_bit = {params.valid_bit} needs {count} lists and lengths")
    check_types(op, dst.dtype.dtype, *(src.dtype.dtype for src in sort_list[:count]))
    lengths = [within("a list's length", length, 0, 4095) for length in params.element_lengths[:count]]
    repeats = within("repeat_times", params.repeat_times, 0, 255)
    if count < 4 or params.if_exhausted_suspension:
        repeats = min(repeats, 1)

    def records(tensor: LocalTensor, role: str, length: int, **details: Any) -> Operand:
        strides = (sum(lengths) * RECORD, RECORD, itemsize)
        return tensor.operand(role, (repeats, length, RECORD // itemsize), strides, **details)

    def sources() -> tuple[Operand, ...]:
        return tuple(records(sort_list[i], f"src{i + 1}", length, align=RECORD) for i, length in enumerate(lengths))

    if params.if_exhausted_suspension and repeats:
        lengths = _taken_until_one_ends([peek(core, source, "the length of a merge") for source in sources()])
    core.set_modes(merged=(*lengths, 0, 0)[:4])
    work = (Work(op, 4, -(-repeats * sum(lengths) // 32)),)
    return Instruction(op, (records(dst, "dst", sum(lengths)),), sources(), work=work)


def _taken_until_one_ends(lists: Sequence[np.ndarray[Any, Any]]) -> list[int]:
    lengths = [records.shape[1] for records in lists]
    owners = np.repeat(np.arange(len(lists)), lengths)[merge_order(list(lists))[0]]
    stop = min((np.flatnonzero(owners == owner)[-1] + 1 for owner in set(owners.tolist())), default=0)
    return [int(np.count_nonzero(owners[:stop] == owner)) for owner in range(len(lists))]


def _merge_by_lengths(
    dst: LocalTensor,
    sort_list: list[LocalTensor],
    element_count_list: list[int],
    sorted_num: list[int],
    valid_bit: int,
    repeat_time: int,
    is_exhausted_suspension: bool = False,
) -> Instruction:
    """pyasc passes `sorted_num` by value, so read the counts with get_mrg_sort_result."""
    return _merge_by_info(
        dst, sort_list, MrgSort4Info(element_count_list, is_exhausted_suspension, valid_bit, repeat_time)
    )


mrg_sort = instruction(_merge_by_info, _merge_by_lengths, name="mrg_sort")


def get_mrg_sort_result() -> tuple[Scalar, ...]:
    return tuple(number(count, KnownTypes.uint16) for count in current_core().modes.merged)


def get_sort_len(elem_count: Any, dtype: DataType = KnownTypes.float32) -> Any:
    """The elements of `dtype` that `elem_count` records take."""
    return number(elem_count * (RECORD // dtype.sizeof()), KnownTypes.uint32)


def get_sort_offset(elem_offset: Any, dtype: DataType = KnownTypes.float32) -> Any:
    return get_sort_len(elem_offset, dtype)
