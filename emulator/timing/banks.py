"""UB bank conflicts: the cycles that a vector instruction's addresses add to its repeats."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tilemu.emulator.chips import BLOCK, REPEAT
from tilemu.emulator.dtypes import Array
from tilemu.emulator.memory.ub import Buffer, Use
from tilemu.emulator.records import Instruction, Operand, Work
from tilemu.emulator.sites import Line

GROUPS = 16
BANK_BLOCKS = 2048  # each 64 KiB of the UB has its own bank in every group


class BankConflict(NamedTuple):
    """The time that one source line loses on the slowest core."""

    line: Line
    op: str
    kind: str  # "read-read", "write-write" or "read-write"
    buffers: tuple[Buffer, ...]
    us: float

    def __str__(self) -> str:
        # The buffers of a queue go by one name.
        names = ", ".join(dict.fromkeys(replace(buffer, slot=None).name for buffer in self.buffers))
        return f"{self.line}: {self.op} loses {self.us:,.2f} us to {self.kind} bank conflicts in {names}"


class Loss(NamedTuple):
    """What one call loses to one kind of conflict."""

    kind: str
    buffers: tuple[Buffer, ...]
    cycles: float


class _Walk(NamedTuple):
    """An operand's addresses, in bytes."""

    address: int
    blocks: int  # per repeat
    block_step: int
    repeat_step: int

    def grid(self, repeats: int) -> Array:
        """The number of each block of each repeat."""
        starts = self.address + np.arange(repeats)[:, None] * self.repeat_step
        return (starts + np.arange(self.blocks) * self.block_step) // BLOCK


def repeat_cycles(work: Work) -> float:
    """Without conflicts."""
    return work.op.cycles[work.itemsize > 2]


def losses(record: Instruction, read_write: float) -> list[Loss]:
    """`read_write` is the cost of that conflict in each repeat."""
    work, *more = (*record.work,) or (None,)
    if more or not work:  # the operands of a library sequence do not say what its steps read
        return []
    reads, writes = (
        [operand for operand in side if operand.lanes and operand.buffer.use is not Use.REGISTER]
        for side in (record.reads, record.writes)
    )
    walks = tuple(map(_walk, reads)), tuple(map(_walk, writes))
    read_read, write_write, *by_source = _lost_cycles(*walks, work.repeats, repeat_cycles(work), read_write)
    found = [("read-read", reads, read_read), ("write-write", writes, write_write)]
    found += [("read-write", [source, *writes], lost) for source, lost in zip(reads, by_source, strict=True)]
    return [Loss(kind, tuple(o.buffer for o in operands), lost) for kind, operands, lost in found if lost]


def _walk(operand: Operand) -> _Walk:
    footprint, (block_stride, repeat_stride) = operand.footprint, operand.walk
    size = min(min(operand.lanes, footprint.size) * footprint.itemsize, REPEAT)
    # The results of a reduction or a comparison follow one another, in less than a repeat's 256 bytes each.
    packed = block_stride == 1 and footprint.size * footprint.itemsize == footprint.hi
    return _Walk(operand.address, -(-size // BLOCK), block_stride * BLOCK, size if packed else repeat_stride * BLOCK)


@lru_cache(maxsize=4096)
def _lost_cycles(
    reads: tuple[_Walk, ...], writes: tuple[_Walk, ...], repeats: int, cycles: float, read_write: float
) -> tuple[float, ...]:
    """Cycles lost among the reads, among the writes, and between each source and the writes."""
    sources, targets = ([walk.grid(repeats) for walk in side] for side in (reads, writes))
    reading, writing = _busiest_group(sources, repeats), _busiest_group(targets, repeats)
    ports = np.maximum(reading, writing)
    # Each cause is charged what it adds to those before it; a slow instruction hides the first cycles.
    stages = [np.zeros(repeats), reading, ports]
    meeting = np.zeros(repeats, bool)
    for source in sources:
        for target in targets:
            meeting |= _share_a_bank(source, target)
        stages.append(ports + read_write * meeting)
    return tuple(np.diff(np.maximum(stages, cycles).sum(axis=1)).tolist())


def _busiest_group(grids: list[Array], repeats: int) -> Array:
    """For each repeat, the most distinct blocks in any one group."""
    if not grids:
        return np.zeros(repeats)
    blocks = np.sort(np.hstack(grids), axis=1)
    distinct = np.ones(blocks.shape, bool)
    distinct[:, 1:] = blocks[:, 1:] != blocks[:, :-1]
    cells = blocks % GROUPS + np.arange(repeats)[:, None] * GROUPS
    counts = np.bincount(cells[distinct], minlength=repeats * GROUPS)
    return np.asarray(counts.reshape(repeats, GROUPS).max(axis=1))


def _share_a_bank(source: Array, target: Array) -> Array:
    """For each repeat. Operands that match bank for bank, as in-place ones do, take turns for free."""
    read, written = (blocks // BANK_BLOCKS * GROUPS + blocks % GROUPS for blocks in (source, target))
    shared = np.bitwise_or.reduce(1 << read, axis=1) & np.bitwise_or.reduce(1 << written, axis=1) != 0
    return np.asarray(shared & (read != written).any(axis=1) if read.shape == written.shape else shared)
