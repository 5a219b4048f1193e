"""A step is an instruction with its UB views. Alignment, bounds and overlap are checked once, when it is made."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from tilemu.emulator.checks import undefined
from tilemu.emulator.checks.overlap import check_overlap
from tilemu.emulator.checks.ub_races import Access
from tilemu.emulator.checks.undefined import Part
from tilemu.emulator.dtypes import Array
from tilemu.emulator.machine.core import Core
from tilemu.emulator.memory.footprints import Window, listed
from tilemu.emulator.memory.ub import UnifiedBuffer, Use
from tilemu.emulator.records import Instruction, Op, Operand

_REGISTER = Use.REGISTER


class Step:
    """An instruction within the UB."""

    __slots__ = ("accesses", "clean_at", "overwritten", "params", "parts", "pipe", "record", "runs", "scalar", "traced")

    def __init__(self, core: Core, record: Instruction, computes: bool) -> None:
        self.record = self.traced = record
        self.pipe, self.accesses = record.pipe, _accesses(record)
        self.clean_at = -1  # while this is the UB's `mark_epoch`, no operand has a mark in any shadow
        self.scalar: Array | None = None if record.scalar is None else np.zeros((), record.scalar)
        self.params = record.params if self.scalar is None else (self.scalar, *record.params)
        self.parts: list[Part] = [(record.writes, record.reads)]
        shared, chained = check_overlap(record)
        if chained and record.op.taint is None and record.writes[0].lanes:
            # A repeat reads what an earlier one wrote, so they are carried out one by one.
            repeats = zip(*map(_repeats, record.writes + record.reads), strict=True)
            self.parts = [(operands[:1], operands[1:]) for operands in repeats]
        self.runs = [self._arithmetic(core.ub, *part) if computes and part[0] else _nothing for part in self.parts]
        # To tell an inf that it makes from one that it was given, it needs the sources that it overwrites.
        self.overwritten = None
        if shared and computes and record.op.overflows and shared.dtype.kind not in "iu":
            self.overwritten = core.ub.memory[
                shared.address + shared.footprint.lo : shared.address + shared.footprint.hi
            ]

    def _arithmetic(
        self, ub: UnifiedBuffer, writes: tuple[Operand, ...], reads: tuple[Operand, ...]
    ) -> Callable[[], object]:
        op, dst = self.record.op, writes[0]
        if type(op.compute) is np.ufunc and _fits_ufunc(dst, reads):
            memory = ub.bytes
            sources = [source.footprint.array(memory, source.address, source.dtype) for source in reads]
            return partial(op.compute, *sources, *self.params, dst.footprint.array(memory, dst.address, dst.dtype))
        results = [operand.in_write_order().window(ub) for operand in writes]
        return partial(_compute, op, results, [operand.window(ub) for operand in reads], self.params)

    def issue(self, core: Core, offset: int) -> None:
        core.races.check(self.accesses, self.pipe, core.step())
        core.records.append(self.traced)
        suspects = core.suspects
        if suspects.unfilled:
            suspects.note_use(self.record.writes, self.record.reads)
        before = None if self.overwritten is None else self.overwritten.tobytes()
        if self.clean_at == core.ub.mark_epoch:
            for run in self.runs:
                run()
        else:
            self.run_with_marks(core)
        if suspects.saw_overflow and core.compute:
            suspects.note_overflow(self.record, self.scalar, partial(self._sources, core.ub, before))

    def run_with_marks(self, core: Core) -> None:
        ub, record, suspects, clean = core.ub, self.record, core.suspects, True
        for part, run in zip(self.parts, self.runs, strict=True):
            in_use = compress(core.buffers, core.buffers.values()) if record.scratch else ()
            clean &= undefined.track(ub, record, part, core.compute, in_use)
            if suspects.shadows:
                clean &= suspects.follow(record, part, self.params, run)
            else:
                run()
        if clean:
            self.clean_at = ub.mark_epoch

    def _sources(self, ub: UnifiedBuffer, before: bytes | None) -> list[Array]:
        """The sources as they were, given what the overwritten bytes held."""
        if self.overwritten is None or before is None:
            return [operand.window(ub).load() for operand in self.record.reads]
        after, self.overwritten[:] = self.overwritten.tobytes(), before
        sources = [operand.window(ub).load().copy() for operand in self.record.reads]
        self.overwritten[:] = after
        return sources


def _accesses(record: Instruction) -> tuple[Access, ...]:
    """A source that is overwritten in place counts as the write alone."""
    site, accesses = record.site, {}
    for writes, operands in ((False, record.reads), (True, record.writes + record.scratch)):
        for operand in operands:
            buffer, address, footprint = where = operand.buffer, operand.address, operand.footprint
            if buffer.use is not _REGISTER:
                accesses[where] = Access(buffer, address, footprint, writes, site)
    return tuple(accesses.values())


def _repeats(operand: Operand) -> list[Operand]:
    offsets, itemsize = operand.footprint.offsets().reshape(-1), operand.footprint.itemsize
    starts = range(0, len(offsets), operand.lanes)
    return [replace(operand, footprint=listed(offsets[i : i + operand.lanes], itemsize)) for i in starts]


def _fits_ufunc(dst: Operand, sources: tuple[Operand, ...]) -> bool:
    """Whether NumPy can write the results straight into the UB."""
    shape = dst.footprint.shape
    for source in sources:
        if source.footprint.listed is not None or source.footprint.shape != shape:
            return False
    return dst.footprint.listed is None and not dst.footprint.repeats_bytes


def _compute(op: Op, writes: list[Window], reads: list[Window], params: tuple[Any, ...]) -> None:
    sources = [window.load() for window in reads]
    if op.taint is None and len(sources) > 1:
        sources = [source.reshape(sources[0].shape) for source in sources]
    results = op.compute(*sources, *params)
    if type(results) is not tuple:
        writes[0].store(results)
    else:
        # A result may be a view of a source that another result overwrites.
        for window, result in zip(writes, [result.copy() for result in results], strict=True):
            window.store(result)


def _nothing() -> None:
    pass
