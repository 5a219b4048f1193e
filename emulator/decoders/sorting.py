"""Calls that sort and merge 8-byte (score, index) records."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from tilemu.emulator.checks.operands import check_types, within
from tilemu.emulator.dtypes import DType
from tilemu.emulator.isa.rearrange import merge_order
from tilemu.emulator.isa.table import OPS
from tilemu.emulator.machine.call_cache import leave_result, peek
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.records import Instruction, Operand, Work
from tilemu.emulator.reporting import report
from tilemu.emulator.runtime.calls import UInt32, action, instruction
from tilemu.emulator.runtime.params import MrgSort4Info
from tilemu.emulator.runtime.scratch import required_scratch
from tilemu.emulator.runtime.tensors import UbView

RECORD = 8  # bytes
_WORD, _FLOAT32 = np.dtype(np.uint32), np.dtype(np.float32)


def _sort(name: str, dst: UbView, scores: UbView, indices: UbView, rows: int, length: int) -> Instruction:
    op = OPS[name]
    check_types(op, dst.dtype, scores.dtype)
    if indices.dtype not in (np.uint32, np.int32):
        report("dtype", f"sorts with {indices.dtype} indices", "Indices are uint32.")
    reads = (
        scores.operand("scores", (rows, length), lanes=length),
        indices.operand("indices", (rows, length), dtype=_WORD, lanes=length),
    )
    writes = dst.operand("dst", (rows, length, 2), dtype=_WORD, lanes=2 * length)
    return Instruction(op, (writes,), reads, work=(Work(op, 4, rows * length // 32),))


@instruction
def sort32(dst: UbView, src0: UbView, src1: UbView, repeat_time: int) -> Instruction:
    """Sort each 32 scores of src0, highest first, with their indices from src1, into 8-byte records."""
    return _sort("sort32", dst, src0, src1, within("repeat_time", repeat_time, 0, 255), 32)


@instruction
def sort(
    dst: UbView,
    concat: UbView,
    index: UbView,
    tmp: UbView,
    repeat_time: int,
    is_full_sort: bool = False,
) -> Instruction:
    """Sort scores, highest first, into 8-byte records: 32 a repeat, or with `is_full_sort` all together."""
    repeats = within("repeat_time", repeat_time, 0, 255)
    if not is_full_sort or repeats <= 1:
        return _sort("sort32", dst, concat, index, repeats, 32)
    record = _sort("sort", dst, concat, index, 1, 32 * repeats)
    merges = Work(OPS["mrg_sort"], 4, repeats, calls=math.ceil(math.log(repeats, 4)))
    return replace(record, scratch=required_scratch("sort", tmp, 32 * repeats * RECORD), work=(*record.work, merges))


def _merge_by_info(dst: UbView, sort_list: tuple[UbView, ...], params: MrgSort4Info) -> Instruction:
    """Merge two to four sorted lists of 8-byte records. Lengths count records."""
    core, op, itemsize = current_core(), OPS["mrg_sort"], dst.dtype.itemsize
    if params.valid_bit not in (3, 7, 15):
        core.halt("range", f"gives `valid_bit` = {params.valid_bit}", "It is 3, 7 or 15, for 2, 3 or 4 lists.")
    count = params.valid_bit.bit_count()
    if min(len(sort_list), len(params.element_lengths)) < count:
        raise ValueError(f"valid_bit = {params.valid_bit} needs {count} lists and lengths")
    check_types(op, dst.dtype, *(src.dtype for src in sort_list[:count]))
    lengths = [within("a list's length", length, 0, 4095) for length in params.element_lengths[:count]]
    repeats = within("repeat_times", params.repeat_times, 0, 255)
    if count < 4 or params.if_exhausted_suspension:
        repeats = min(repeats, 1)

    def records(tensor: UbView, role: str, length: int, **details: Any) -> Operand:
        strides = (sum(lengths) * RECORD, RECORD, itemsize)
        return tensor.operand(role, (repeats, length, RECORD // itemsize), strides, **details)

    def sources() -> tuple[Operand, ...]:
        return tuple(records(sort_list[i], f"src{i + 1}", length, align=RECORD) for i, length in enumerate(lengths))

    if params.if_exhausted_suspension and repeats:
        lengths = _taken_until_one_ends([peek(source, "the length of a merge") for source in sources()])
    leave_result("mrg_sort", (*lengths, 0, 0)[:4])
    work = (Work(op, 4, -(-repeats * sum(lengths) // 32)),)
    return Instruction(op, (records(dst, "dst", sum(lengths)),), sources(), work=work)


def _taken_until_one_ends(lists: Sequence[np.ndarray[Any, Any]]) -> list[int]:
    lengths = [records.shape[1] for records in lists]
    owners = np.repeat(np.arange(len(lists)), lengths)[merge_order(list(lists))[0]]
    stop = min((np.flatnonzero(owners == owner)[-1] + 1 for owner in set(owners.tolist())), default=0)
    return [int(np.count_nonzero(owners[:stop] == owner)) for owner in range(len(lists))]


def _merge_by_lengths(
    dst: UbView,
    sort_list: tuple[UbView, ...],
    element_count_list: tuple[int, ...],
    sorted_num: tuple[int, ...],
    valid_bit: int,
    repeat_time: int,
    is_exhausted_suspension: bool = False,
) -> Instruction:
    """`sorted_num` is not written: the counts are those of get_mrg_sort_result."""
    return _merge_by_info(
        dst, sort_list, MrgSort4Info(element_count_list, is_exhausted_suspension, valid_bit, repeat_time)
    )


mrg_sort = instruction(_merge_by_info, _merge_by_lengths, name="mrg_sort")


@action
def get_mrg_sort_result() -> Annotated[tuple[int, ...], np.dtype(np.uint16)]:
    """How many records the last `mrg_sort` took from each of its four lists."""
    return tuple(current_core().results.get("mrg_sort", (0, 0, 0, 0)))


@action
def get_sort_len(elem_count: int, dtype: DType = _FLOAT32) -> UInt32:
    """The elements of `dtype` that `elem_count` sorted records take."""
    return elem_count * (RECORD // dtype.itemsize)


@action
def get_sort_offset(elem_offset: int, dtype: DType = _FLOAT32) -> UInt32:
    """The element of `dtype` at which sorted record number `elem_offset` starts."""
    return elem_offset * (RECORD // dtype.itemsize)
