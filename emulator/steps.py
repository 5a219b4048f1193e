"""Steps: instruction records bound to a UB. Binding gives the verdicts that cannot change; a loop reuses both."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tilemu.emulator.checks import undefined
from tilemu.emulator.checks.gm_races import ATOMIC, READ, WRITE, Site
from tilemu.emulator.checks.operands import check_operand, check_operands, report_gm_bounds
from tilemu.emulator.checks.overlap import check_overlap
from tilemu.emulator.checks.ub_races import ReusedAccess
from tilemu.emulator.core import Core, needs_data
from tilemu.emulator.dtypes import Array
from tilemu.emulator.footprints import Window, listed
from tilemu.emulator.records import MTE2, Instruction, Operand
from tilemu.emulator.ub import POISON, UnifiedBuffer, Use

_BYTE = np.dtype(np.uint8)


class Part(NamedTuple):
    """The operands of a whole instruction, or of one repeat where repeats feed one another."""

    dst: list[Window]
    src: list[Window]
    dst_marks: list[Window]
    src_marks: list[Window]


def bind(core: Core, record: Instruction) -> Step | None:
    """The step for a record, or None if it does nothing or reaches past the UB."""
    if not any(operand.footprint.size for operand in record.writes or record.reads):
        return None
    record.scratch = tuple(operand for operand in record.scratch if operand.footprint.size)
    if not check_operands(record):
        return None
    for dst in record.writes:
        footprint = dst.footprint
        if (
            record.remote is None
            and not footprint.dense
            and footprint.bits.bit_count() < footprint.size * footprint.itemsize
        ):
            dst.footprint = listed(footprint.offsets(), footprint.itemsize)  # so that the last write to a byte wins
    kind = Step if record.remote is None else Load if record.pipe == MTE2 else Store
    return kind(core, record)


def peek(core: Core, operand: Operand, what: str) -> Array:
    """The data that decides an instruction's addresses or length."""
    if not core.compute:
        needs_data(what)
    core.peeked = True
    if not check_operand(operand, "reads"):
        return np.zeros(operand.footprint.shape, operand.dtype)
    values, marks = _data(core.ub, operand).load(), undefined.marks_of(core.ub, operand).load()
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
        self.run = self._runner(whole) if core.compute else _nothing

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


class Transfer(Step):
    """A copy between GM and the first UB operand. Both sides are bytes, in bursts of the same shape."""

    def __init__(self, core: Core, record: Instruction) -> None:
        super().__init__(core, record)
        assert record.remote is not None
        self.argument, self.footprint, self.shift, _, self.atomic = record.remote
        kind = READ if record.pipe == MTE2 else ATOMIC if self.atomic else WRITE
        self.site = Site(kind, record.pipe, self.footprint, record.line)
        self.gm_races = core.launch.arguments[self.argument]
        self.last_offset = self.argument.size - self.footprint.hi
        self.local = (self.parts[0].dst or self.parts[0].src)[0].array

    def _runner(self, whole: Part) -> Callable[[], object]:
        return _nothing

    def _begin(self, core: Core, offset: int, values: Array | None) -> Array | None:
        """Check the copy. If it leaves its argument, return which of its bytes do not."""
        inside = None
        if not 0 <= offset <= self.last_offset:
            report_gm_bounds(self.argument, offset, offset + self.footprint.hi, "writes" if self.site.kind else "reads")
            offsets = self.footprint.offsets() + offset
            inside = (offsets >= 0) & (offsets < self.argument.size)
        core.races.check(self.accesses, self.pipe, core.step())
        self.gm_races.check(core, self.site, offset, values)
        core.records.append(self.record)
        core.offsets.append(offset)
        return inside

    def _remote(self, offset: int) -> Array:
        return np.ndarray(self.footprint.shape, _BYTE, self.argument.bytes, offset, self.footprint.strides)


class Load(Transfer):
    """Further destinations are padding, which the op computes from the loaded bursts."""

    def issue(self, core: Core, offset: int) -> None:
        offset += self.shift
        inside = self._begin(core, offset, None)
        if self.clean_at != core.ub.losses:
            undefined.track(core, self)
        if inside is not None:
            undefined.mark(core.ub, self.dst_marks[0], ~inside)
            undefined.blame(core.ub, self.record.writes[0], f"{self.record.line} read outside {self.argument.name}")
        if not core.compute:
            return
        if inside is None:
            self.local[...] = self._remote(offset)
        else:
            self.local[...] = POISON
            self.local[inside] = self.argument.bytes[self.footprint.offsets()[inside] + offset]
        if len(self.dst_marks) > 1:
            paddings = self.record.op.compute(self.local, *self.params)
            for window, padding in zip(self.parts[0].dst[1:], paddings, strict=True):
                window.array[...] = padding


class Store(Transfer):
    def issue(self, core: Core, offset: int) -> None:
        offset += self.shift
        inside = self._begin(core, offset, self.local if core.compute else None)
        if self.clean_at != core.ub.losses:
            self._check_defined(core, inside)
        if not core.compute:
            return
        argument, values = self.argument, self.local
        if argument.backup is None:
            argument.begin_writing()
        pick: Any
        if inside is None:
            target, pick = self._remote(offset), ...
        else:
            target, pick, values = argument.bytes, self.footprint.offsets()[inside] + offset, values[inside]
        if self.atomic:
            combine, dtype = self.atomic
            values = combine(target[pick].view(dtype), values.view(dtype)).view(_BYTE)
        target[pick] = values

    def _check_defined(self, core: Core, inside: Array | None) -> None:
        operand, window = self.src_marks[0]
        if np.count_nonzero(window.array if inside is None else window.array[inside]):
            address = undefined.first_undefined(core.ub, operand, inside)
            undefined.report_undefined(core, operand.buffer, address, f"stores to {self.argument.name}")
        elif inside is None:
            self.clean_at = core.ub.losses


def _nothing() -> None:
    pass
