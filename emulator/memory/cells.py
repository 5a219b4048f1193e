"""One value for each byte of a GM argument, kept in cells as large as the accesses so far allow."""

import math

import numpy as np

from tilemu.emulator.dtypes import Array, DType
from tilemu.emulator.memory.footprints import Footprint, Window, strided


class Cells:
    """They start as zeros. A kernel that moves whole tiles needs one cell a tile, however large the argument."""

    def __init__(self, size: int, dtype: DType) -> None:
        self.size = size
        self.values: Array = np.zeros(1, dtype)
        self.grain = max(size, 1)  # bytes in each cell
        self._edges = 0  # the greatest common divisor of all offsets and lengths so far

    def window(self, footprint: Footprint, offset: int) -> Window:
        """The cells of an access, after making them fine enough for it. Bytes outside the argument have none."""
        size, end = self.size, offset + footprint.hi
        if footprint.dense:
            lo, hi = min(max(offset, 0), size), max(end, 0)
            self._refine(lo if lo < size else 0, hi if hi < size else 0)
            cells = self.values[lo // self.grain : -(-hi // self.grain) if lo < size else 0]
            return Window(cells, ..., cells.shape)
        (*outer, burst), strides = footprint.shape, footprint.strides[:-1]
        self._refine(offset, burst, *strides)
        grain, cell = self.grain, self.values.itemsize
        if offset >= 0 and end <= size:
            in_cells = strided((*outer, burst // grain), (*(stride // grain * cell for stride in strides), cell), cell)
            return in_cells.window(self.values, offset // grain * cell, self.values.dtype)
        offsets = footprint.offsets()[..., ::grain] + offset
        inside = offsets[(offsets >= 0) & (offsets < size)] // grain
        return Window(self.values, inside, inside.shape)

    def at(self, offsets: Array) -> Array:
        """The values of single bytes."""
        return np.asarray(self.values[offsets // self.grain])

    def clear(self) -> None:
        self.values = np.zeros(len(self.values), self.values.dtype)

    def _refine(self, *edges: int) -> None:
        grain = math.gcd(self._edges, *edges)
        if grain != self._edges:
            coarse, count = self.values, -(-self.size // grain)
            ratio = self.grain // grain if self._edges else count
            fine, used = np.zeros((len(coarse), ratio), coarse.dtype), np.flatnonzero(coarse)
            fine[used] = coarse[used, None]  # the untouched rest stays unallocated
            self.values, self.grain, self._edges = fine.reshape(-1)[:count], grain, grain
