"""What every high-level call does with its operands."""

import math
from dataclasses import replace

from tilemu.emulator.checks.operands import within
from tilemu.emulator.decoders.addressing import MAX_COUNT
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.records import Instruction, Op, Operand, Overlap
from tilemu.emulator.reporting import report
from tilemu.emulator.runtime.scratch import Scratch
from tilemu.emulator.runtime.tensors import UbView

_SPOIL = Op("the call, which reuses its source", lambda *results: (), taint=lambda marks, values: ())


def has_usual_library() -> bool:
    """Whether the library is that of the Atlas A2, whose habits we know. The 950 has routines of its own."""
    return current_core().chip.softmax_in_chunks


def element_count(count: int | None, src: UbView) -> int:
    """Without a count, a call takes all of its source."""
    return within("count", src.count if count is None else count, 0, MAX_COUNT)


def require_scratch(scratch: Scratch, needed: int, documented: int) -> bool:
    """Less than the library needs is an error, and less than the vendor's stated minimum a warning."""
    if scratch.size < needed:
        return scratch.require(needed, f"The vendor's documented minimum is {documented}." * (documented > needed))
    if scratch.size < documented:
        report(
            "tmp-too-small",
            f"gives `{scratch.call}` {scratch.size} bytes of scratch ({scratch.view.buffer.name}), which is enough "
            f"here, but below the vendor's documented minimum of {documented}",
            f"Make the scratch at least {documented} bytes.",
            severity="warning",
        )
    return True


def forbid_in_place(api: str, dst: Operand, src: Operand, *, harmful: bool) -> None:
    """The machine allows an operand to be overwritten exactly in place; most of the library does not."""
    if dst.address == src.address and 0 < dst.footprint.hi == src.footprint.hi:
        report_in_place(api, dst, src, harmful=harmful)


def report_in_place(api: str, dst: Operand, src: Operand, *, harmful: bool) -> None:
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


def spoiling(record: Instruction, sources: tuple[Operand, ...]) -> tuple[Instruction, ...]:
    """The record that leaves these sources undefined, unless a result has taken their place."""
    lost = tuple([src for src in sources if all(dst.address != src.address for dst in record.writes)])
    return (Instruction(_SPOIL, reads=record.writes, scratch=lost),) if lost else ()


def report_defect(api: str, defect: str, cure: str) -> None:
    summary = f"runs `{api}`, but on {current_core().chip.name} the real library {defect}"
    report("vendor-defect", summary, cure, about=cure)
