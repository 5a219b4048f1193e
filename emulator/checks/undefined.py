"""Undefined data, followed bit by bit until it reaches GM, a scalar or an address."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tilemu.emulator.chips import BLOCK
from tilemu.emulator.dtypes import Array
from tilemu.emulator.footprints import Window
from tilemu.emulator.records import Operand
from tilemu.emulator.ub import Buffer, UnifiedBuffer, Use

if TYPE_CHECKING:
    from tilemu.emulator.core import Core
    from tilemu.emulator.steps import Step


def track(core: Core, step: Step) -> None:
    """Carry undefined bits from a step's sources to its results. Call it before the step computes."""
    ub, record = core.ub, step.record
    tainted = next((src for src, marks in step.src_marks if np.count_nonzero(marks.load())), None)
    if tainted is None:
        spoil_scratch(core, step)
        for window in step.dst_marks:
            window.array[window.pick] = 0
        if not record.scratch:
            step.clean_at = ub.losses
        return
    address = first_undefined(ub, tainted)
    origin = _origin(ub, address) or f"{record.line} read a part of {tainted.buffer.name} that was never written"
    for part in step.parts:
        marks = [window.load().copy() for window in part.src_marks]
        results: Any
        if record.op.taint is None:
            results = np.logical_or.reduce([mark.reshape(-1) != 0 for mark in marks])
        else:
            values = [window.load() for window in part.src] if core.compute else None
            results = record.op.taint(marks, values, *record.params)
        spoil_scratch(core, step)
        for window, result in zip(part.dst_marks, results if type(results) is tuple else (results,), strict=True):
            mark(ub, window, result)
    for operand in record.writes:
        blame(ub, operand, origin)


def spoil_scratch(core: Core, step: Step) -> None:
    record = step.record
    for operand, window in step.scratch_marks:
        if np.count_nonzero(~window.load()):
            if operand.buffer.use is Use.LIBRARY:
                _check_library_scratch(core, record.op.name)
            mark(core.ub, window, np.array([True]))
            blame(
                core.ub,
                operand,
                f"{record.line} left it undefined, as the {operand.role} of {record.op.name}",
            )


def _check_library_scratch(core: Core, name: str) -> None:
    library = core.ub.library
    for buffer in core.buffers:
        held = core.ub.marks[max(buffer.start, library.start) : min(buffer.end, library.end)]
        if not buffer.idle and (held != 0xFF).any():
            core.report(
                "overlap",
                f"runs {name}, which uses the top 8 KiB of the UB (from byte {library.start}) as scratch, "
                f"but {buffer.name} holds data there",
                f"Keep buffers below byte {library.start} in a kernel that calls {name}.",
            )


def marks_of(ub: UnifiedBuffer, operand: Operand) -> Window:
    return operand.footprint.window(ub.marks, operand.address, np.dtype(f"u{operand.footprint.itemsize}"))


def mark(ub: UnifiedBuffer, window: Window, undefined: Array) -> None:
    """Store bit masks, or booleans that stand for whole elements."""
    if undefined.dtype == bool:
        undefined = -undefined.astype(window.array.dtype)
    before = window.load().copy()
    window.store(undefined)
    if (window.load() & ~before).any():
        ub.losses += 1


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


def report_undefined(core: Core, buffer: Buffer, address: int, action: str) -> None:
    origin = _origin(core.ub, address) or "it was never written"
    core.report(
        "uninitialized",
        f"{action} undefined data from byte {address - buffer.start} of {buffer.name}: {origin}",
        "Write that data first (data_copy_pad can pad, duplicate can fill), or leave it out.",
    )
