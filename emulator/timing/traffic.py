"""What a launch's copies ask of the memory system that all cores share."""

from typing import NamedTuple, cast

import numpy as np

from tilemu.emulator.chips import Chip
from tilemu.emulator.dtypes import Array
from tilemu.emulator.records import Instruction
from tilemu.emulator.timing.constants import REFERENCE_CORES, REFERENCE_L2_MIB, UNIT, Constants
from tilemu.emulator.timing.l2 import find_misses
from tilemu.emulator.timing.programs import Programs
from tilemu.emulator.timing.transfers import Transfers, round_up


class Copy(NamedTuple):
    """A copy's record, averaged over all its issues."""

    unused: float  # bytes of the units that it touches but does not move
    missed: float  # the share of its bytes that L2 does not have
    in_line_ns: float  # until its turn comes, among the cores that ask for the same unit


class Traffic(NamedTuple):
    copies: dict[Instruction, Copy]
    hit_rate: float = 0  # of the bytes loaded
    reloaded: float = 0  # the share of them that an earlier copy has moved
    overflows_l2: bool = False  # whether cached loads make it write back
    # How long the memory system is at work:
    total_ns: float = 0
    gm_ns: float = 0  # its GM side
    load_ns: float = 0  # for the loads alone
    store_ns: float = 0


def find_traffic(copies: Transfers, programs: Programs, chip: Chip, warm: bool, k: Constants) -> Traffic:
    assert chip.l2_mib
    size, stores, cached = copies.size, copies.stores, copies.cached
    missing, written_back, reloaded = find_misses(copies, chip.l2_mib << 20, warm, k)
    missed, bursts = np.minimum(missing / size, 1), size // copies.burst
    # A plain store into L2 fetches nothing.
    gm_bytes = missing * (~stores | ~cached | copies.atomic)
    # A burst that straddles one unit more than it needs asks L2 for that unit again, and a skewed one GM too.
    straddled = (copies.touched - round_up(copies.burst, UNIT)) * bursts
    gm_bytes += straddled * copies.skewed * missed * ~stores
    l2_bytes = cached * (straddled + size * np.where(stores, np.where(copies.atomic, k.atomic, 1), 1 - missed))

    gm_gbps, l2_gbps = k.gm_gbps * chip.l2_mib / REFERENCE_L2_MIB, k.l2_gbps * chip.cores / REFERENCE_CORES
    gm_loads, gm_stores = _by_direction(copies, gm_bytes / gm_gbps)
    l2_loads, l2_stores = _by_direction(copies, l2_bytes / l2_gbps)
    gm_stores += k.write_back * written_back / gm_gbps

    issues = np.bincount(copies.code)
    codes = np.flatnonzero(issues)
    columns = (
        copies.touched * bursts - size,
        missed,
        copies.cores_in_line() * np.where(stores, k.store_turn_ns, k.load_turn_ns),
    )
    means = ((np.bincount(copies.code, column)[codes] / issues[codes]).tolist() for column in columns)
    records = [cast(Instruction, programs.records[code]) for code in codes]
    loaded = max(1, _by_direction(copies, size)[0])
    return Traffic(
        dict(zip(records, map(Copy, *means), strict=True)),
        hit_rate=_by_direction(copies, size * (1 - missed))[0] / loaded,
        reloaded=reloaded / loaded,
        overflows_l2=written_back > 0 and bool((cached & ~stores).any()),
        # L2 takes stores while GM is at work, but hits and misses wait in one line.
        total_ns=l2_loads + max(gm_loads + gm_stores, l2_stores),
        gm_ns=gm_loads + gm_stores,
        load_ns=gm_loads + l2_loads,
        store_ns=max(gm_stores, l2_stores),
    )


def _by_direction(copies: Transfers, values: Array) -> list[float]:
    """The sum over the loads, and over the stores."""
    return list(map(float, np.bincount(copies.stores, values, minlength=2)))
