"""A step is an instruction with its UB views. Alignment, bounds and overlap are checked once, when it is made."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tilemu.emulator.checks import undefined
from tilemu.emulator.checks.overlap import ChainCheck, check_overlap
from tilemu.emulator.checks.ub_races import Access
from tilemu.emulator.checks.undefined import Part
from tilemu.emulator.dtypes import Array
from tilemu.emulator.machine.core import Core
from tilemu.emulator.memory.footprints import Window, listed
from tilemu.emulator.memory.ub import UnifiedBuffer, Use
from tilemu.emulator.records import Instruction, Op, Operand
from tilemu.emulator.reporting import note_guess

Arithmetic = Callable[[], object]
_REGISTER = Use.REGISTER
_MAY_CANCEL = ("sub", "muls")


class Step:
    """An instruction within the UB."""

    __slots__ = (
        "accesses",
        "clean_at",
        "overwritten",
        "params",
        "pipe",
        "record",
        "repeats",
        "run",
        "scalar",
        "traced",
    )

    def __init__(self, core: Core, record: Instruction, computes: bool) -> None:
        self.record = self.traced = record
        self.pipe, self.accesses = record.pipe, _accesses(record)
        self.clean_at = -1  # while this is the UB's `mark_epoch`, no operand has a mark in any shadow
        self.scalar: Array | None = None if record.scalar is None else np.zeros((), record.scalar)
        self.params = record.params if self.scalar is None else (self.scalar, *record.params)
        self.repeats: list[tuple[Part, Arithmetic]] | None = None
        self.overwritten: memoryview | None = None
        ub, op, writes = core.ub, record.op, record.writes
        shared, chained, doubtful = check_overlap(record)
        if chained and op.taint is None and writes[0].lanes:
            # A repeat reads what an earlier one wrote, so they are carried out one by one.
            parts = [(each[:1], each[1:]) for each in zip(*map(_repeats, writes + record.reads), strict=True)]
            self.repeats = [(part, self._arithmetic(ub, *part) if computes else _nothing) for part in parts]
            if doubtful:
                self.repeats[0] = parts[0], ChainCheck(record, doubtful, parts, self.params, self.repeats[0][1])
            self.run: Arithmetic = partial(_run_each, self.repeats)
        else:
            self.run = self._arithmetic(ub, writes, record.reads) if computes and writes else _nothing
        if shared and computes and op.overflows and shared.dtype.kind not in "iu":
            # To tell an inf that it makes from one that it was given, it needs the sources that it overwrites.
            self.overwritten = ub.memory[shared.address + shared.footprint.lo : shared.address + shared.footprint.hi]

    def _arithmetic(self, ub: UnifiedBuffer, writes: tuple[Operand, ...], reads: tuple[Operand, ...]) -> Arithmetic:
        op, dst = self.record.op, writes[0]
        footprint, memory = dst.footprint, ub.bytes
        if type(op.compute) is np.ufunc and (footprint.dense or footprint.is_one_to_one):
            result, sources = footprint.array(memory, dst.address, dst.dtype), []
            for source in reads:
                if source.footprint is footprint and source.address == dst.address and source.dtype is dst.dtype:
                    sources.append(result)
                elif source.footprint.listed is None and source.footprint.shape == footprint.shape:
                    sources.append(source.footprint.array(memory, source.address, source.dtype))
            if len(sources) == len(reads):  # NumPy can write the results straight into the UB
                return partial(op.compute, *sources, *self.params, result)
        results = [operand.in_write_order().window(ub) for operand in writes]
        return partial(_compute, op, results, [operand.window(ub) for operand in reads], self.params)

    def issue(self, core: Core, offset: int) -> None:
        core.time = time = core.time + 1  # core.step(), spelt out for speed
        if time > core.alarm:
            core.enforce_limits()
        core.races.check(self.accesses, self.pipe, time)
        core.records.append(self.traced)
        suspects = core.suspects
        if suspects.unfilled:
            suspects.note_use(self.record.writes, self.record.reads)
        before = self.overwritten and self.overwritten.tobytes()
        if self.clean_at == core.ub.mark_epoch:
            self.run()
        else:
            self.run_with_marks(core)
        if suspects.saw_overflow and core.compute:
            suspects.note_overflow(self.record, self.scalar, partial(self._sources, core.ub, before or b""))

    def run_with_marks(self, core: Core) -> None:
        ub, record, suspects, clean = core.ub, self.record, core.suspects, True
        for part, run in self.repeats or (((record.writes, record.reads), self.run),):
            if record.op.name in _MAY_CANCEL and self._gives_zeros():
                part, clean = (part[0], ()), False
                if self.scalar is not None and not core.compute:  # an unknown scalar looks like 0
                    note_guess()
            clean &= undefined.track(ub, record, part, core.compute, core.buffers)
            if suspects.shadows:
                clean &= suspects.follow(record, part, self.params, run)
            else:
                run()
        if clean:
            self.clean_at = ub.mark_epoch

    def _gives_zeros(self) -> bool:
        """Whatever integers a buffer holds, x - x and x * 0 clear it. Floats may hold NaN."""
        first, *others = self.record.reads
        if first.dtype.kind not in "iu":
            return False
        return (others[0].address, others[0].walk) == (first.address, first.walk) if others else not self.scalar

    def _sources(self, ub: UnifiedBuffer, before: bytes) -> list[Array]:
        """The sources as they were, given what the overwritten bytes held."""
        if self.overwritten is None:
            return [operand.window(ub).load() for operand in self.record.reads]
        after, self.overwritten[:] = self.overwritten.tobytes(), before
        sources = [operand.window(ub).load().copy() for operand in self.record.reads]
        self.overwritten[:] = after
        return sources


def _accesses(record: Instruction) -> tuple[Access, ...]:
    """A source that is overwritten in place counts as the write alone."""
    site, writes, accesses = record.site, record.writes, []
    for operand in record.reads:
        in_place = writes and operand.address == writes[0].address and operand.footprint is writes[0].footprint
        if operand.buffer.use is not _REGISTER and not (in_place and operand.buffer is writes[0].buffer):
            accesses.append(Access(operand.buffer, operand.address, operand.footprint, False, site))
    for operand in writes + record.scratch:
        if operand.buffer.use is not _REGISTER:
            accesses.append(Access(operand.buffer, operand.address, operand.footprint, True, site))
    return tuple(accesses)


def _repeats(operand: Operand) -> list[Operand]:
    offsets, itemsize = operand.footprint.offsets().reshape(-1), operand.footprint.itemsize
    starts = range(0, len(offsets), operand.lanes)
    return [replace(operand, footprint=listed(offsets[i : i + operand.lanes], itemsize)) for i in starts]


def _run_each(repeats: list[tuple[Part, Arithmetic]]) -> None:
    for _, run in repeats:
        run()


def _compute(op: Op, writes: list[Window], reads: list[Window], params: tuple[Any, ...]) -> None:
    sources = [window.load() for window in reads]
    if len(sources) > 1 and (op.taint is None or isinstance(op.compute, np.ufunc)):  # it works lane by lane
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
