"""The calls before and after a sort, whose records hold a score and an index in 8 bytes."""

import numpy as np

from tilemu.emulator.checks.operands import check_types, within
from tilemu.emulator.decoders.sorting import RECORD
from tilemu.emulator.isa.types import pairs
from tilemu.emulator.records import Instruction, Op
from tilemu.emulator.reporting import report
from tilemu.emulator.runtime.calls import action, instruction
from tilemu.emulator.runtime.tensors import LocalTensor, UbView
from tilemu.kernels.adv import sequences

_PER_REPEAT = 32  # records
_FLOATS = pairs("f16 f32")
_CONCAT = Op("adv.concat", lambda scores: scores, _FLOATS)
_EXTRACT = Op("adv.extract", lambda *parts: parts, _FLOATS, taint=lambda marks, values: tuple(marks))


@action
def concat(dst: LocalTensor, src: LocalTensor, tmp: LocalTensor, repeat_time: int) -> None:
    """The sort takes plain scores, so nothing moves: as on the chip, `dst` becomes another name for `src`."""
    check_types(_CONCAT, dst.view.dtype, src.view.dtype)
    within("repeat_time", repeat_time, 0, 255)
    dst.view, dst.lease = src.view.retyped(dst.view.dtype), src.lease


@instruction
def extract(dst_value: UbView, dst_index: UbView, src: UbView, repeat_time: int) -> Instruction:
    """Split 32 sorted records a repeat into scores and indices."""
    check_types(_EXTRACT, dst_value.dtype, src.dtype)
    if dst_index.dtype not in (np.uint32, np.int32):
        report("dtype", f"extracts {dst_index.dtype} indices", "Indices are uint32.")
    count, index = _PER_REPEAT * within("repeat_time", repeat_time, 0, 255), np.dtype(np.uint32)
    writes = dst_value.operand("dst_value", (count,)), dst_index.operand("dst_index", (count,), dtype=index)
    reads = (
        src.operand("src", (count,), (RECORD,)),
        src.operand("src", (count,), (RECORD,), dtype=index, lead=RECORD - index.itemsize),
    )
    return Instruction(_EXTRACT, writes, reads, work=tuple(sequences.over("gather_mask", 2 * count, calls=2)))
