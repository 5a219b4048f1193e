"""Every copy between a UB and global memory (GM) in a launch, as columns of numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilemu.emulator.chips import BLOCK
from tilemu.emulator.dtypes import Array
from tilemu.emulator.memory.gm import MAX_ARGUMENT_BYTES, Argument
from tilemu.emulator.records import MTE3, Instruction
from tilemu.emulator.timing.constants import UNIT
from tilemu.emulator.timing.programs import Programs
from tilemu.emulator.trace import Trace

ARGUMENT_BITS = 40  # each argument has its own range of addresses, and starts on a unit


class Transfers(NamedTuple):
    """In the order of time, taking the cores of a wave to advance in step, copy by copy."""

    code: Array  # of the record
    turn: Array  # copies with the same turn happen together
    address: Array
    size: Array
    span: Array  # from the first byte to the last
    burst: Array  # bytes in each
    touched: Array  # the bytes of the units that a burst touches, on average
    skewed: Array  # the share of its bursts that lie apart from each other and start off the 32-byte grid
    stores: Array
    cached: Array
    atomic: Array

    def cores_in_line(self) -> Array:
        """For each copy, how many cores take turns at its first unit.

        Cores that pass a unit once fall into step behind each other, and lose nothing more. So only returns count.
        """
        _, unit, visits = np.unique(self.address // UNIT, return_inverse=True, return_counts=True)
        _, which, crowds = np.unique(self.turn * len(visits) + unit, return_inverse=True, return_counts=True)
        crowd = crowds[which]
        return np.asarray(np.where(crowd > 1, crowd * (1 - crowd / visits[unit]), 0))


def list_transfers(traces: Sequence[Trace], programs: Programs, wave: int) -> Transfers | None:
    """`wave` cores run at a time."""
    arguments: dict[Argument, int] = {}
    rows = {
        code: _describe(record, arguments)
        for code, record in enumerate(programs.records)
        if isinstance(record, Instruction) and record.gm
    }
    if not rows:
        return None
    of_program = [np.fromiter(filter(rows.__contains__, codes), np.int64) for codes in programs.codes]
    code = np.concatenate([of_program[program] for program in programs.of_core])
    offset = np.concatenate([trace.offsets for trace in traces]).clip(0, MAX_ARGUMENT_BYTES).astype(np.int64)
    counts = np.array([len(trace.offsets) for trace in traces])
    first_turn = np.arange(len(traces)) // wave * counts.max()
    turn = np.arange(len(code)) + np.repeat(first_turn - (counts.cumsum() - counts), counts)
    order = np.argsort(turn, kind="stable")
    code, turn, offset = code[order], turn[order], offset[order]

    columns = np.array(list(rows.values())).T.take(np.searchsorted(list(rows), code), axis=1)
    base, size, span, burst, grid, stores, cached, atomic = columns
    # The bursts start on a grid that divides the unit, and take each place on it equally often.
    touched = round_up((offset & grid - 1) + burst, grid) + UNIT - grid
    on_blocks = np.minimum(grid, BLOCK)
    skewed = (span > size) * np.where(offset & on_blocks - 1, 1, 1 - on_blocks / BLOCK)
    return Transfers(code, turn, base + offset, size, span, burst, touched, skewed, stores > 0, cached > 0, atomic > 0)


def round_up(values: Array, power_of_two: Array | int) -> Array:
    return np.asarray(np.bitwise_and(values + power_of_two - 1, -power_of_two))


def _describe(record: Instruction, arguments: dict[Argument, int]) -> tuple[int, ...]:
    assert record.gm
    argument, footprint, _, cached, atomic = record.gm
    base = arguments.setdefault(argument, len(arguments) << ARGUMENT_BITS)
    burst, grid = footprint.size, UNIT  # bursts with no gap on either side are one
    if not (footprint.dense and (record.writes or record.reads)[0].footprint.dense):
        *counts, burst = footprint.shape
        grid = math.gcd(UNIT, *(stride for n, stride in zip(counts, footprint.strides, strict=False) if n > 1))
    return base, footprint.size, footprint.hi, burst, grid, record.pipe == MTE3, cached, atomic is not None
