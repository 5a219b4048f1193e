"""What a launch's copies ask of the memory system that all cores share."""

from typing import NamedTuple

import numpy as np

from tilemu.emulator.chips import Chip
from tilemu.emulator.dtypes import Array
from tilemu.emulator.timing.constants import REFERENCE_CORES, REFERENCE_L2_MIB, UNIT, Constants
from tilemu.emulator.timing.l2 import find_misses
from tilemu.emulator.timing.transfers import Transfers, round_up


class Copy(NamedTuple):
    """A copy's record, averaged over all its issues."""

    unused: float  # bytes of the units that it touches but does not move
    missed: float  # the share of its bytes that L2 does not have


class Traffic(NamedTuple):
    copies: dict[int, Copy]  # by the code of the record
    hit_rate: float = 0  # of the bytes loaded
    # How long the memory system is at work:
    total_ns: float = 0
    gm_ns: float = 0  # its GM side
    load_ns: float = 0  # for the loads alone
    store_ns: float = 0


def find_traffic(copies: Transfers, chip: Chip, warm: bool, k: Constants) -> Traffic:
    assert chip.l2_mib
    size, stores, cached = copies.size, copies.stores, copies.cached
    missing, written_back = find_misses(copies, chip.l2_mib << 20, warm, k)
    missed, bursts = np.minimum(missing / size, 1), size // copies.burst
    # A plain store into L2 fetches nothing.
    gm_bytes = missing * (~stores | ~cached | copies.atomic)
    # A burst that straddles one unit more than it needs asks L2 for that unit again.
    straddled = (copies.touched - round_up(copies.burst, UNIT)) * bursts
    l2_bytes = cached * (straddled + size * np.where(stores, np.where(copies.atomic, k.atomic, 1), 1 - missed))

    crowd = 1 + k.crowding * copies.others_at_once()
    gm_gbps, l2_gbps = k.gm_gbps * chip.l2_mib / REFERENCE_L2_MIB, k.l2_gbps * chip.cores / REFERENCE_CORES
    gm_loads, gm_stores = _by_direction(copies, gm_bytes * crowd / gm_gbps)
    l2_loads, l2_stores = _by_direction(copies, l2_bytes * crowd / l2_gbps)
    gm_stores += k.write_back * written_back / gm_gbps

    issues = np.bincount(copies.code)
    codes = np.flatnonzero(issues)
    columns = copies.touched * bursts - size, missed
    means = ((np.bincount(copies.code, column)[codes] / issues[codes]).tolist() for column in columns)
    return Traffic(
        dict(zip(codes.tolist(), map(Copy, *means), strict=True)),
        hit_rate=_by_direction(copies, size * (1 - missed))[0] / max(1, _by_direction(copies, size)[0]),
        # L2 takes stores while GM is at work, but hits and misses wait in one line.
        total_ns=l2_loads + max(gm_loads + gm_stores, l2_stores),
        gm_ns=gm_loads + gm_stores,
        load_ns=gm_loads + l2_loads,
        store_ns=max(gm_stores, l2_stores),
    )


def _by_direction(copies: Transfers, values: Array) -> list[float]:
    """The sum over the loads, and over the stores."""
    return list(map(float, np.bincount(copies.stores, values, minlength=2)))
