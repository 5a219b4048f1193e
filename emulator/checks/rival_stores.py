"""Stores of two cores to the same bytes, with no order between them.

Only the last store of each core can remain in GM. So a store that changes what another core left is judged when its own
core ends or meets other cores: by then it may have put the other's values back.
"""

from collections.abc import Callable

import numpy as np

from tilemu.emulator.dtypes import Array

Verdict = Callable[[bool], None]  # reports a race, given whether both cores leave equal values


class RivalStores:
    """Those of the running core in one argument."""

    def __init__(self, memory: Array) -> None:
        self._memory = memory
        self._theirs, self._is_saved = np.zeros(len(memory), np.uint8), np.zeros(len(memory), bool)
        self._open: list[tuple[Array | slice, Verdict]] = []

    def add(self, offsets: Array, values: Array, verdict: Verdict) -> None:
        """Call it before the store is carried out."""
        theirs = np.where(self._is_saved[offsets], self._theirs[offsets], self._memory[offsets])
        if np.array_equal(theirs, values):
            verdict(True)
            return
        self._theirs[offsets], self._is_saved[offsets] = theirs, True
        is_range = offsets[-1] - offsets[0] + 1 == len(offsets)  # a slice takes no memory
        self._open.append((slice(offsets[0], offsets[-1] + 1) if is_range else offsets, verdict))

    def settle(self) -> None:
        stores, self._open = self._open, []
        for where, verdict in stores:
            self._is_saved[where] = False
            verdict(np.array_equal(self._memory[where], self._theirs[where]))
