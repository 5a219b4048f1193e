"""Which bytes of some global memory have been written."""

import numpy as np

from tilemu.emulator.dtypes import Array
from tilemu.emulator.memory.cells import Cells
from tilemu.emulator.memory.footprints import Footprint

_PENDING_LIMIT = 1 << 16


class Coverage:
    """Stores are only listed until somebody asks, and those that follow on one another count as one."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._cells = Cells(size, np.dtype(bool))
        self._start = self._end = 0  # of the latest run of stores
        self._pending: list[tuple[Footprint, int]] = []

    def add(self, footprint: Footprint, offset: int) -> None:
        if not footprint.dense:
            self._pending.append((footprint, offset))
        elif offset == self._end:
            self._end += footprint.hi
            return
        else:
            self._begin_run(offset, offset + footprint.hi)
        if len(self._pending) > _PENDING_LIMIT:
            self._settle()

    def add_range(self, start: int, end: int) -> None:
        self.add(Footprint((end - start,), 1), start)

    def include(self, other: "Coverage") -> None:
        edges = [0, *other.gaps().reshape(-1).tolist(), other.size]
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            self.add_range(start, end)

    def remove(self, offsets: Array) -> None:
        """Take single bytes back."""
        self._settle()
        for run in np.split(offsets, np.flatnonzero(np.diff(offsets) != 1) + 1):
            self._cells.window(Footprint(run.shape, 1), int(run[0])).array[...] = False

    def missing(self, footprint: Footprint, offset: int) -> Array | None:
        """Which bytes of an access were never written, or None if there are none. Those outside do not count."""
        self._settle()
        if self._cells.window(footprint, offset).load().all():
            return None
        offsets = footprint.offsets() + offset
        inside = (offsets >= 0) & (offsets < self.size)
        return np.asarray(inside & ~self._cells.at(offsets * inside))

    def gaps(self) -> Array:
        """The byte ranges that were never written, as rows of (start, end)."""
        self._settle()
        edges = np.flatnonzero(np.diff(self._cells.values, prepend=True, append=True))
        ranges = np.minimum(edges * self._cells.grain, self.size).reshape(-1, 2)
        return ranges[ranges[:, 0] < ranges[:, 1]]

    def _begin_run(self, start: int, end: int) -> None:
        if self._end > self._start:
            self._pending.append((Footprint((self._end - self._start,), 1), self._start))
        self._start, self._end = start, end

    def _settle(self) -> None:
        self._begin_run(self._end, self._end)
        for footprint, offset in self._pending:
            window = self._cells.window(footprint, offset)
            window.array[window.pick] = True
        self._pending.clear()
