"""The calls before and after a sort, whose records hold a score and an index in 8 bytes."""

from tilemu.emulator.checks.operands import check_types, within
from tilemu.emulator.core import report
from tilemu.emulator.isa.types import pairs
from tilemu.emulator.language.calls import instruction
from tilemu.emulator.language.datatypes import KnownTypes
from tilemu.emulator.language.local_tensor import LocalTensor
from tilemu.emulator.language.sorting import RECORD
from tilemu.emulator.records import Instruction, Op
from tilemu.kernels.adv import sequences

_PER_REPEAT = 32  # records
_FLOATS = pairs("f16 f32")
_CONCAT = Op("adv.concat", lambda scores: scores, _FLOATS)
_EXTRACT = Op("adv.extract", lambda *parts: parts, _FLOATS, taint=lambda marks, values: tuple(marks))


def concat(dst: LocalTensor, src: LocalTensor, tmp: LocalTensor, repeat_time: int) -> None:
    """The sort takes plain scores, so nothing moves: as on the chip, `dst` becomes another name for `src`."""
    check_types(_CONCAT, dst.dtype.dtype, src.dtype.dtype)
    within("repeat_time", int(repeat_time), 0, 255)
    dst.set_addr_with_offset(src, 0)


@instruction
def extract(dst_value: LocalTensor, dst_index: LocalTensor, src: LocalTensor, repeat_time: int) -> Instruction:
    """Split 32 sorted records a repeat into scores and indices."""
    check_types(_EXTRACT, dst_value.dtype.dtype, src.dtype.dtype)
    if dst_index.dtype not in (KnownTypes.uint32, KnownTypes.int32):
        report("dtype", f"extracts {dst_index.dtype} indices", "Indices are uint32.")
    count, index = _PER_REPEAT * within("repeat_time", repeat_time, 0, 255), KnownTypes.uint32.dtype
    writes = dst_value.operand("dst_value", (count,)), dst_index.operand("dst_index", (count,), dtype=index)
    reads = (
        src.operand("src", (count,), (RECORD,)),
        src.operand("src", (count,), (RECORD,), dtype=index, lead=RECORD - index.itemsize),
    )
    return Instruction(_EXTRACT, writes, reads, work=tuple(sequences.over("gather_mask", 2 * count, calls=2)))
