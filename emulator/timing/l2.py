"""Which bytes the L2 cache holds when a copy asks for them."""

from typing import NamedTuple

import numpy as np

from tilemu.emulator.dtypes import Array
from tilemu.emulator.timing.constants import Constants
from tilemu.emulator.timing.transfers import ARGUMENT_BITS, Transfers


class Misses(NamedTuple):
    bytes: Array  # for each copy, what L2 does not have or must not keep
    written_back: float = 0
    reloaded: float = 0  # bytes that loads ask for again


def find_misses(copies: Transfers, capacity: int, warm: bool, k: Constants) -> Misses:
    """Copies are compared with their neighbours in the order of addresses, so the work does not grow with bursts.

    Bytes that were there before hit if the traffic since then fits in L2, or if all that the kernel touches does.
    """
    bursts, unused = copies.size // copies.burst, copies.touched - copies.burst
    missing = copies.size + k.gm_waste * unused * bursts
    cached = np.flatnonzero(copies.cached)
    if not len(cached):
        return Misses(missing)
    order = cached[np.argsort(copies.address[cached], kind="stable")]
    address, size, stores = copies.address[order], copies.size[order], copies.stores[order]
    again = np.append(False, (address[1:] == address[:-1]) & (size[1:] <= size[:-1]))

    # The unused part of a unit is not wasted if the next copy takes it.
    room = np.maximum(np.diff(address, append=address[-1] << 1) - copies.burst[order], 0)
    wanted = size + k.gm_waste * np.minimum(unused[order], room) * bursts[order]
    # Copies that overlap in other ways than `again` share what their argument's ranges cover.
    reach = np.maximum.accumulate(address + copies.span[order])
    argument = address >> ARGUMENT_BITS
    covered = np.bincount(argument, reach - np.maximum(address, np.append(0, reach[:-1])))
    share = np.minimum(covered / np.maximum(np.bincount(argument, wanted * ~again), 1), 1)
    first_touch = wanted * ~again * share[argument]
    footprint = first_touch.sum()

    evicted = np.zeros(len(order), bool)
    if footprint > capacity:
        evicted[1:] = np.abs(np.diff(np.cumsum(copies.size * copies.cached)[order])) > capacity
    allocated = np.where(evicted, wanted, first_touch)
    missing[order] = allocated - first_touch * (min(1, capacity / footprint) if warm else 0)
    still_dirty = again & ~evicted & np.append(False, stores[:-1])
    dirty = size.sum(where=stores & ~still_dirty)
    written_back = np.clip(allocated.sum() - k.write_back_from * capacity, 0, dirty)
    return Misses(missing, float(written_back), float((size * (1 - first_touch / wanted)).sum(where=~stores)))
