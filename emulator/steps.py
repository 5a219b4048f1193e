"""Steps: instruction records bound to a UB. Binding gives the verdicts that cannot change; a loop reuses both."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tilemu.emulator.checks import undefined
from tilemu.emulator.checks.operands import check_operand
from tilemu.emulator.checks.overlap import check_overlap
from tilemu.emulator.checks.ub_races import ReusedAccess
from tilemu.emulator.core import Core, needs_data
from tilemu.emulator.dtypes import Array
from tilemu.emulator.footprints import Window, listed
from tilemu.emulator.records import Instruction, Operand
from tilemu.emulator.ub import UnifiedBuffer, Use


class Part(NamedTuple):
    """The operands of a whole instruction, or of one repeat where repeats feed one another."""

    dst: list[Window]
    src: list[Window]
    dst_marks: list[Window]
    src_marks: list[Window]


def peek(core: Core, operand: Operand, what: str) -> Array:
    """The data that decides an instruction's addresses or length."""
    if not core.compute:
        needs_data(what)
    if not check_operand(operand, "reads"):
        return np.zeros(operand.footprint.shape, operand.dtype)
    windows = _data(core.ub, operand), undefined.marks_of(core.ub, operand)
    core.peeked += [(window, window.load().tobytes()) for window in windows]
    values, marks = (window.load() for window in windows)
    if marks.any():
        undefined.report_undefined(
            core, operand.buffer, undefined.first_undefined(core.ub, operand), f"takes as {what}"
        )
    return np.where(marks, operand.dtype.type(0), values)


def _data(ub: UnifiedBuffer, operand: Operand) -> Window:
    return operand.footprint.window(ub.bytes, operand.address, operand.dtype)


def _part(ub: UnifiedBuffer, writes: tuple[Operand, ...], reads: tuple[Operand, ...]) -> Part:
    return Part(
        *([window(ub, o) for o in operands] for window in (_data, undefined.marks_of) for operands in (writes, reads))
    )


def _repeats(operand: Operand) -> list[Operand]:
    offsets, itemsize = operand.footprint.offsets().reshape(-1), operand.footprint.itemsize
    starts = range(0, len(offsets), operand.lanes)
    return [replace(operand, footprint=listed(offsets[i : i + operand.lanes], itemsize)) for i in starts]


class Step:
    """An instruction within the UB."""

    def __init__(self, core: Core, record: Instruction) -> None:
        ub = core.ub
        self.record, self.pipe = record, record.pipe
        touched = {
            (operand.buffer, operand.address, operand.footprint): writes
            for writes, operands in ((False, record.reads), (True, record.writes + record.scratch))
            for operand in operands
            if operand.buffer.use is not Use.REGISTER
        }
        self.accesses = tuple(ReusedAccess(*where, writes, record.line) for where, writes in touched.items())
        core.races.prune(self.accesses, self.pipe)
        for dst in () if record.remote else record.writes:
            if dst.footprint.repeats_bytes:  # written in order, so that the last write to a byte wins
                dst.footprint = listed(dst.footprint.offsets(), dst.footprint.itemsize)
        whole = _part(ub, record.writes, record.reads)
        self.parts = [whole]
        if check_overlap(record) and record.op.taint is None and record.writes[0].lanes:
            repeats = zip(*map(_repeats, record.writes + record.reads), strict=True)
            self.parts = [_part(ub, operands[:1], operands[1:]) for operands in repeats]
        self.dst_marks = whole.dst_marks
        self.src_marks = list(zip(record.reads, whole.src_marks, strict=True))
        self.scratch_marks = [(operand, undefined.marks_of(ub, operand)) for operand in record.scratch]
        self.clean_at = -1  # while this equals the UB's `losses`, all operands are known to be defined
        self.scalar: Array | None = None if record.scalar is None else np.zeros((), record.scalar)
        self.params = record.params if self.scalar is None else (self.scalar, *record.params)
        self.run = self._runner(whole) if core.compute and not record.remote else _nothing

    def _runner(self, whole: Part) -> Callable[[], object]:
        compute, windows = self.record.op.compute, whole.dst + whole.src
        alike = all(window.pick is ... and window.shape == windows[0].shape for window in windows)
        if isinstance(compute, np.ufunc) and alike and self.parts[0] is whole:
            return partial(compute, *(window.array for window in whole.src), *self.params, whole.dst[0].array)
        return self._compute

    def _compute(self) -> None:
        op = self.record.op
        for dst, src, _, _ in self.parts:
            sources = [window.load() for window in src]
            if op.taint is None:
                sources = [source.reshape(sources[0].shape) for source in sources]
            results = op.compute(*sources, *self.params)
            if type(results) is not tuple:
                dst[0].store(results)
            else:
                # A result may be a view of a source that another result overwrites.
                for window, result in zip(dst, [result.copy() for result in results], strict=True):
                    window.store(result)

    def issue(self, core: Core, offset: int) -> None:
        core.races.check(self.accesses, self.pipe, core.step())
        core.records.append(self.record)
        if self.clean_at != core.ub.losses:
            undefined.track(core, self)
        self.run()


def _nothing() -> None:
    pass
