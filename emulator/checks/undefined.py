"""Undefined data, followed bit by bit until it reaches GM, a scalar or an address."""

from collections.abc import Mapping

import numpy as np

from tilemu.emulator.dtypes import Array
from tilemu.emulator.memory.ub import Buffer, UnifiedBuffer, Use
from tilemu.emulator.records import Instruction, Operand
from tilemu.emulator.reporting import note_guess, report

Part = tuple[tuple[Operand, ...], tuple[Operand, ...]]  # the writes and the reads that happen together


def track(ub: UnifiedBuffer, record: Instruction, part: Part, has_data: bool, live: Mapping[Buffer, bool]) -> bool:
    """Carry undefined bits from an instruction's sources to its results. Call it before the instruction computes.

    `live` says which buffers the kernel still needs. Returns whether the instruction left nothing undefined.
    """
    undefined, (writes, reads) = ub.undefined, part
    for source in reads:
        if not undefined.is_clear(source):
            _spread(ub, record, part, source, has_data, live)
            return False
    if record.scratch:
        _spoil_scratch(ub, record, live)
    for operand in writes:
        undefined.clear(operand)
    return not record.scratch


def reached(record: Instruction, marks: list[Array], values: list[Array] | None) -> tuple[Array, ...]:
    """For each result, where the marked elements of the sources have a say in it."""
    if record.op.taint is None:
        return (np.logical_or.reduce([mark.reshape(-1) != 0 for mark in marks]),)
    results = record.op.taint(marks, values, *record.params)
    return results if type(results) is tuple else (results,)


def _spread(
    ub: UnifiedBuffer, record: Instruction, part: Part, source: Operand, has_data: bool, live: Mapping[Buffer, bool]
) -> None:
    undefined, (writes, reads) = ub.undefined, part
    origin = undefined.origin(undefined.first(source) or 0)
    origin = origin or f"{record.site} read a part of {source.buffer.name} that was never written"
    marks = [undefined.window(operand).load().copy() for operand in reads]
    values = [operand.window(ub).load() for operand in reads] if has_data and record.op.taint else None
    if record.op.taint and not has_data and len(reads) > 1:  # one source may choose among the lanes of another
        note_guess()
    results = reached(record, marks, values)
    _spoil_scratch(ub, record, live)
    for operand, result in zip(writes, results, strict=True):
        mark(ub, operand, result, origin)


def mark(ub: UnifiedBuffer, operand: Operand, undefined: Array, origin: str) -> None:
    ub.mark_epoch += ub.undefined.store(operand.in_write_order(), undefined)
    ub.undefined.blame(operand, origin)


def _spoil_scratch(ub: UnifiedBuffer, record: Instruction, live: Mapping[Buffer, bool]) -> None:
    for operand in record.scratch:
        if not ub.undefined.is_full(operand):
            name = record.op.name
            if operand.buffer.use is Use.LIBRARY:
                _check_library_scratch(ub, name, operand, live)
            ub.undefined.fill(operand, f"{record.site} left it undefined, as the {operand.role} of `{name}`")
            ub.mark_epoch += 1


def _check_library_scratch(ub: UnifiedBuffer, name: str, used: Operand, live: Mapping[Buffer, bool]) -> None:
    library, end = ub.library, used.address + used.footprint.hi
    for buffer in filter(live.get, live):
        if (ub.undefined.marks[max(buffer.start, library.start) : min(buffer.end, end)] != 0xFF).any():
            report(
                "overlap",
                f"runs `{name}`, which uses bytes {library.start}:{end}, in the top 8 KiB of the UB, as scratch, "
                f"but {buffer.name} holds data there",
                f"Keep buffers below byte {library.start} in a kernel that calls `{name}`.",
            )


def report_undefined(ub: UnifiedBuffer, buffer: Buffer, address: int, action: str) -> None:
    origin = ub.undefined.origin(address) or "it was never written"
    report(
        "uninitialized",
        f"{action} undefined data from byte {address - buffer.start} of {buffer.name}: {origin}",
        "Write that data first, as with `duplicate`, or leave it out. `data_copy_pad` can pad a row as it loads it.",
    )
