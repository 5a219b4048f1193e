"""What every high-level call does with its operands."""

import math
from dataclasses import replace

from tilemu.emulator.checks.operands import within
from tilemu.emulator.decoders.addressing import MAX_COUNT
from tilemu.emulator.records import Instruction, Operand, Overlap
from tilemu.emulator.reporting import report
from tilemu.emulator.runtime.tensors import UbView


def element_count(count: int | None, src: UbView) -> int:
    """Without a count, a call takes all of its source."""
    return within("count", src.count if count is None else count, 0, MAX_COUNT)


def forbid_in_place(api: str, dst: Operand, src: Operand, *, harmful: bool) -> None:
    """The machine allows an operand to be overwritten exactly in place; most of the library does not."""
    if dst.address == src.address and 0 < dst.footprint.hi == src.footprint.hi:
        effect = (
            f", and the library overwrites {src.role} before it has finished reading it"
            if harmful
            else "; the manual forbids it, though here it does no harm"
        )
        report(
            "overlap",
            f"runs `{api}` with {dst.role} in place of {src.role} ({src.buffer.name}){effect}",
            f"Give {dst.role} its own bytes.",
            severity="error" if harmful else "warning",
        )


def in_order(record: Instruction, lanes: int = 0) -> Instruction:
    """Let narrower results land on what has been read. The call takes `lanes` elements at a time, or else a row."""
    writes, reads = (
        tuple(replace(operand, lanes=lanes or math.prod(operand.footprint.shape[1:])) for operand in side)
        for side in (record.writes, record.reads)
    )
    return replace(record, op=replace(record.op, overlap=Overlap.FORWARD), writes=writes, reads=reads)
