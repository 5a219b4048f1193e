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
from tilemu.emulator.dtypes import Array
from tilemu.emulator.machine.core import Core
from tilemu.emulator.memory.footprints import Window, listed
from tilemu.emulator.memory.ub import UnifiedBuffer, Use
from tilemu.emulator.records import Instruction, Op, Operand

_REGISTER = Use.REGISTER


class Step:
    """An instruction within the UB."""

    __slots__ = ("accesses", "defined_at", "parts", "pipe", "record", "run", "scalar", "traced")

    def __init__(self, core: Core, record: Instruction, computes: bool) -> None:
        self.record = self.traced = record
        self.pipe, self.accesses = record.pipe, _accesses(record)
        self.parts = [(record.writes, record.reads)]
        if check_overlap(record) and record.op.taint is None and record.writes[0].lanes:
            # A repeat reads what an earlier one wrote, so they are carried out one by one.
            repeats = zip(*map(_repeats, record.writes + record.reads), strict=True)
            self.parts = [(operands[:1], operands[1:]) for operands in repeats]
        self.defined_at = -1  # while this is the UB's `undefined_epoch`, all operands are known to be defined
        self.scalar: Array | None = None if record.scalar is None else np.zeros((), record.scalar)
        self.run = self._arithmetic(core.ub) if computes and record.writes else _nothing

    def _arithmetic(self, ub: UnifiedBuffer) -> Callable[[], object]:
        record = self.record
        compute, dst = record.op.compute, record.writes[0]
        params = record.params if self.scalar is None else (self.scalar, *record.params)
        if type(compute) is np.ufunc and len(self.parts) == 1 and _fits_ufunc(dst, record.reads):
            memory = ub.bytes
            sources = [source.footprint.array(memory, source.address, source.dtype) for source in record.reads]
            return partial(compute, *sources, *params, dst.footprint.array(memory, dst.address, dst.dtype))
        windows = [
            ([operand.in_write_order().window(ub) for operand in writes], [operand.window(ub) for operand in reads])
            for writes, reads in self.parts
        ]
        return partial(_compute, record.op, windows, params)

    def issue(self, core: Core, offset: int) -> None:
        core.races.check(self.accesses, self.pipe, core.step())
        core.records.append(self.traced)
        if self.defined_at != core.ub.undefined_epoch:
            self.track_undefined(core)
        self.run()

    def track_undefined(self, core: Core) -> None:
        in_use = compress(core.buffers, core.buffers.values())
        if undefined.track(core.ub, self.record, self.parts, core.compute, in_use):
            self.defined_at = core.ub.undefined_epoch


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


def _compute(op: Op, parts: list[tuple[list[Window], list[Window]]], params: tuple[Any, ...]) -> None:
    for writes, reads in parts:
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
