"""Undefined data, followed bit by bit until it reaches GM, a scalar or an address."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tilemu.emulator.chips import BLOCK
from tilemu.emulator.dtypes import Array
from tilemu.emulator.memory.byte_sets import ONES, ZEROS
from tilemu.emulator.memory.footprints import UNSIGNED, Window
from tilemu.emulator.memory.ub import Buffer, UnifiedBuffer, Use
from tilemu.emulator.records import Instruction, Operand
from tilemu.emulator.reporting import report

Part = tuple[tuple[Operand, ...], tuple[Operand, ...]]  # the writes and the reads that happen together


def track(ub: UnifiedBuffer, record: Instruction, parts: list[Part], has_data: bool, live: Iterable[Buffer]) -> bool:
    """Carry undefined bits from an instruction's sources to its results. Call it before the instruction computes.

    `live` are the buffers whose data the kernel still needs. Says whether the instruction left nothing undefined.
    """
    for source in record.reads:
        if not is_defined(ub, source):
            _spread(ub, record, parts, source, has_data, live)
            return False
    if record.scratch:
        _spoil_scratch(ub, record, live)
    for operand in record.writes:
        footprint = operand.footprint
        if footprint.dense:
            ub.mark_memory[operand.address : operand.address + footprint.hi] = ZEROS[: footprint.hi]
        elif not _holds_only(ub, operand, ZEROS):
            window = marks_of(ub, operand)
            window.array[window.pick] = 0
    return not record.scratch


def is_defined(ub: UnifiedBuffer, operand: Operand) -> bool:
    if _holds_only(ub, operand, ZEROS):
        return True
    return not operand.footprint.dense and not np.count_nonzero(marks_of(ub, operand).load())


def _holds_only(ub: UnifiedBuffer, operand: Operand, marks: memoryview) -> bool:
    """Whether all bytes from the operand's first to its last have such marks."""
    footprint = operand.footprint
    return ub.mark_bytes.startswith(marks[: footprint.hi - footprint.lo], operand.address + footprint.lo)


def _spread(
    ub: UnifiedBuffer, record: Instruction, parts: list[Part], source: Operand, has_data: bool, live: Iterable[Buffer]
) -> None:
    origin = _origin(ub, first_undefined(ub, source))
    origin = origin or f"{record.site} read a part of {source.buffer.name} that was never written"
    for writes, reads in parts:
        marks = [marks_of(ub, operand).load().copy() for operand in reads]
        results: Any
        if record.op.taint is None:
            results = np.logical_or.reduce([mark.reshape(-1) != 0 for mark in marks])
        else:
            values = [operand.window(ub).load() for operand in reads] if has_data else None
            results = record.op.taint(marks, values, *record.params)
        _spoil_scratch(ub, record, live)
        for operand, result in zip(writes, results if type(results) is tuple else (results,), strict=True):
            mark(ub, operand, result)
    for operand in record.writes:
        blame(ub, operand, origin)


def _spoil_scratch(ub: UnifiedBuffer, record: Instruction, live: Iterable[Buffer]) -> None:
    for operand in record.scratch:
        if _holds_only(ub, operand, ONES):
            continue
        window = marks_of(ub, operand)
        if operand.footprint.dense or np.count_nonzero(~window.load()):
            if operand.buffer.use is Use.LIBRARY:
                _check_library_scratch(ub, record.op.name, live)
            window.array[window.pick] = (1 << 8 * operand.footprint.itemsize) - 1
            ub.undefined_epoch += 1
            blame(ub, operand, f"{record.site} left it undefined, as the {operand.role} of `{record.op.name}`")


def _check_library_scratch(ub: UnifiedBuffer, name: str, live: Iterable[Buffer]) -> None:
    library = ub.library
    for buffer in live:
        if (ub.marks[max(buffer.start, library.start) : min(buffer.end, library.end)] != 0xFF).any():
            report(
                "overlap",
                f"runs `{name}`, which uses the top 8 KiB of the UB (from byte {library.start}) as scratch, "
                f"but {buffer.name} holds data there",
                f"Keep buffers below byte {library.start} in a kernel that calls `{name}`.",
            )


def marks_of(ub: UnifiedBuffer, operand: Operand) -> Window:
    return operand.footprint.window(ub.marks, operand.address, UNSIGNED[operand.footprint.itemsize])


def mark(ub: UnifiedBuffer, operand: Operand, undefined: Array) -> None:
    """Store bit masks, or booleans that stand for whole elements."""
    window = marks_of(ub, operand.in_write_order())
    if undefined.dtype == bool:
        undefined = -undefined.astype(window.array.dtype)
    before = window.load().copy()
    window.store(undefined)
    if (window.load() & ~before).any():
        ub.undefined_epoch += 1


def blame(ub: UnifiedBuffer, operand: Operand, origin: str) -> None:
    """Note where undefined data in the operand's range came from."""
    first = (operand.address + operand.footprint.lo) // BLOCK
    last = -(-(operand.address + operand.footprint.hi) // BLOCK)
    ub.origins[first:last] = ub.origin_ids.setdefault(origin, len(ub.origin_ids))


def _origin(ub: UnifiedBuffer, address: int) -> str:
    return list(ub.origin_ids)[int(ub.origins[address // BLOCK])]


def first_undefined(ub: UnifiedBuffer, operand: Operand, among: Array | None = None) -> int:
    undefined = marks_of(ub, operand).load() != 0
    return operand.address + operand.footprint.offset_of(
        int((undefined if among is None else undefined & among).argmax())
    )


def report_undefined(ub: UnifiedBuffer, buffer: Buffer, address: int, action: str) -> None:
    origin = _origin(ub, address) or "it was never written"
    report(
        "uninitialized",
        f"{action} undefined data from byte {address - buffer.start} of {buffer.name}: {origin}",
        "Write that data first, as with `duplicate`, or leave it out. `data_copy_pad` can pad a row as it loads it.",
    )
