"""What a launch's copies ask of L2 and of global memory (GM), all cores together."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilemu.emulator.chips import Chip
from tilemu.emulator.dtypes import Array
from tilemu.emulator.gm import Argument
from tilemu.emulator.records import MTE3, Instruction
from tilemu.emulator.run import Trace
from tilemu.emulator.timing.constants import REFERENCE_CORES, REFERENCE_L2_MIB, UNIT, Constants
from tilemu.emulator.timing.programs import Programs

_ARGUMENT_BITS = 40  # each argument gets its own range of addresses, and starts on a unit


class Copy(NamedTuple):
    """A copy's record, averaged over all its issues."""

    unused: float  # bytes of the units that it touches but does not move
    missed: float  # the share of its bytes that L2 does not have


class Traffic(NamedTuple):
    copies: dict[int, Copy]  # by index of the record
    gm_bytes: float = 0
    hit_rate: float = 0  # of the bytes loaded
    # The time that the shared memory system needs, in ns:
    gm_ns: float = 0  # its GM part
    load_ns: float = 0
    store_ns: float = 0
    total_ns: float = 0


class _Issues(NamedTuple):
    """Every copy of the launch, in the order of time; one column for each property."""

    code: Array
    turn: Array  # copies of different cores with the same turn happen together
    address: Array
    size: Array
    span: Array
    burst: Array
    grid: Array  # all bursts start at `address` plus a multiple of this, which divides a unit
    stores: Array
    cached: Array
    atomic: Array


def find_traffic(traces: Sequence[Trace], programs: Programs, chip: Chip, warm: bool, k: Constants) -> Traffic:
    issues = _list_issues(traces, programs, chip)
    if issues is None:
        return Traffic({})
    assert chip.l2_mib
    capacity, size, stores, cached = chip.l2_mib << 20, issues.size, issues.stores, issues.cached
    touched = _touched_per_burst(issues)
    bursts = size // issues.burst
    unused = touched * bursts - size
    fetched, resident = _through_l2(issues, size + k.gm_waste * unused, capacity, warm)
    missed = np.minimum(fetched * (1 - resident) / size, 1)

    reads = np.where(stores, issues.atomic & cached, True)
    gm_read = fetched * (1 - resident) * reads
    evicted = min(fetched @ (stores & cached), max(0, fetched @ cached - k.write_back_from * capacity))
    gm_written = k.write_back * evicted + fetched @ (stores & ~cached)
    # A burst that straddles one unit more than it needs asks L2 for that unit again.
    straddled = (touched - _round_up(issues.burst, UNIT)) * bursts
    l2_bytes = cached * (straddled + size * np.where(stores, 1 + (k.atomic - 1) * issues.atomic, 1 - missed))

    crowd = 1 + k.crowding * _others_at_once(issues)
    gm_gbps, l2_gbps = k.gm_gbps * chip.l2_mib / REFERENCE_L2_MIB, k.l2_gbps * chip.cores / REFERENCE_CORES
    gm_ns, l2_ns = gm_read * crowd / gm_gbps, l2_bytes * crowd / l2_gbps
    gm_loads, gm_stores = gm_ns @ ~stores, gm_ns @ stores + gm_written / gm_gbps
    l2_loads, l2_stores = l2_ns @ ~stores, l2_ns @ stores

    count = np.bincount(issues.code)
    codes = np.flatnonzero(count)
    means = ((np.bincount(issues.code, column)[codes] / count[codes]).tolist() for column in (unused, missed))
    return Traffic(
        dict(zip(codes.tolist(), map(Copy, *means), strict=True)),
        gm_bytes=float(gm_read.sum() + evicted + size @ (stores & ~cached)),
        hit_rate=float((size * (1 - missed)) @ ~stores / max(1, size @ ~stores)),
        gm_ns=float(gm_loads + gm_stores),
        load_ns=float(gm_loads + l2_loads),
        store_ns=float(max(gm_stores, l2_stores)),
        # L2 takes stores while GM is at work, but hits and misses wait in one line.
        total_ns=float(l2_loads + max(gm_loads + gm_stores, l2_stores)),
    )


def _list_issues(traces: Sequence[Trace], programs: Programs, chip: Chip) -> _Issues | None:
    arguments: dict[Argument, int] = {}
    rows = {
        code: _describe(record, arguments)
        for code, record in enumerate(programs.records)
        if isinstance(record, Instruction) and record.remote
    }
    if not rows:
        return None
    table = np.zeros((len(_Issues._fields) - 2, len(programs.records)), np.int64)
    table[:, list(rows)] = np.array(list(rows.values())).T
    of_program = [np.fromiter(filter(rows.__contains__, codes), np.int64) for codes in programs.codes]
    code = np.concatenate([of_program[program] for program in programs.of_core])
    offset = np.concatenate([trace.offsets for trace in traces]).astype(np.int64)
    # The cores of a wave are taken to advance in step, copy by copy.
    counts = np.array([len(trace.offsets) for trace in traces])
    waves = np.arange(len(traces)) // chip.cores
    turn = np.arange(len(code)) + np.repeat(waves * counts.max() - (counts.cumsum() - counts), counts)
    order = np.argsort(turn, kind="stable")
    code = code[order]
    base, size, span, burst, grid, stores, cached, atomic = table.take(code, axis=1)
    return _Issues(code, turn[order], base + offset[order], size, span, burst, grid, stores > 0, cached > 0, atomic > 0)


def _describe(record: Instruction, arguments: dict[Argument, int]) -> tuple[int, ...]:
    assert record.remote
    argument, footprint, _, cached, atomic = record.remote
    base = arguments.setdefault(argument, len(arguments) << _ARGUMENT_BITS)
    burst, grid = footprint.size, UNIT
    if not (footprint.dense and (record.writes or record.reads)[0].footprint.dense):
        *counts, burst = footprint.shape
        grid = math.gcd(UNIT, *(stride for n, stride in zip(counts, footprint.strides, strict=False) if n > 1))
    return base, footprint.size, footprint.hi, burst, grid, record.pipe == MTE3, cached, atomic is not None


def _round_up(values: Array, step: Array | int) -> Array:
    """To a power of two."""
    return np.asarray(values + step - 1 & -step)


def _touched_per_burst(issues: _Issues) -> Array:
    """The bytes of the units that a burst touches, on average over the places on its grid."""
    grid = issues.grid
    return np.asarray(_round_up((issues.address & grid - 1) + issues.burst, grid) + UNIT - grid)


def _through_l2(issues: _Issues, cost: Array, capacity: int, warm: bool) -> tuple[Array, Array]:
    """The bytes that each copy brings into an empty L2, or takes past it, and the share that a warm L2 has.

    A copy from the same address as an earlier one hits if the traffic since then fits. Other overlaps count
    only in total.
    """
    fetched, resident = cost.copy(), np.zeros(len(cost))
    cached = np.flatnonzero(issues.cached)
    if not len(cached):
        return fetched, resident
    by_address = cached[np.argsort(issues.address[cached], kind="stable")]
    address, size = issues.address[by_address], issues.size[by_address]
    again = np.append(False, (address[1:] == address[:-1]) & (size[1:] <= size[:-1]))

    new = by_address[~again]
    start, argument = issues.address[new], np.maximum(issues.address[new], 0) >> _ARGUMENT_BITS
    reach = np.maximum.accumulate(start + issues.span[new])
    covered = reach - np.maximum(start, np.append(start[0], reach[:-1]))
    asked = np.bincount(argument, cost[new])
    distinct = np.minimum(np.bincount(argument, covered), asked)
    footprint = distinct.sum()
    share = (distinct / np.maximum(asked, 1))[argument]
    fetched[by_address] *= 0 if footprint <= capacity else 1
    fetched[new] = cost[new] * share
    if footprint > capacity:
        passed = np.cumsum(issues.size * issues.cached)[by_address]
        recent = np.append(False, np.diff(passed) <= capacity)
        scale = fetched[new] / cost[new]
        fetched[by_address[again]] *= (~recent * scale[np.cumsum(~again) - 1])[again]
    if warm:
        resident[new] = min(1, capacity / footprint)
    return fetched, resident


def _others_at_once(issues: _Issues) -> Array:
    """For each copy, how many other cores start one in the same unit in the same turn."""
    unit = issues.address // UNIT
    _, which, counts = np.unique(issues.turn * (unit.max() + 1) + unit, return_inverse=True, return_counts=True)
    return np.asarray(counts[which] - 1)
