"""Addressing of vector instructions: the one routine behind the count, mask and bit-mask forms."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tilemu.emulator.chips import BLOCK
from tilemu.emulator.dtypes import Array
from tilemu.emulator.memory.footprints import Footprint, listed, strided


class Lanes(NamedTuple):
    """The lanes that take part: those of `mask` in each repeat, up to `total` in all."""

    width: int
    repeats: int
    mask: int
    total: int

    @property
    def active(self) -> int:
        return self.mask.bit_count()

    def positions(self) -> Array:
        """Each lane that takes part, as an index into a [repeats, width] grid."""
        if self.active == self.width:
            return np.arange(self.total)
        mask = np.frombuffer(self.mask.to_bytes(-(-self.width // 8), "little"), np.uint8)
        in_repeat = np.unpackbits(mask, bitorder="little").nonzero()[0]
        return (np.arange(0, self.repeats * self.width, self.width)[:, None] + in_repeat).reshape(-1)[: self.total]

    def grid(self, values: Array, fill: object) -> Array:
        """The lanes' values as [repeats, width], with `fill` in the idle lanes."""
        width, repeats, _, total = self
        if total == repeats * width:
            return values.reshape(repeats, width)
        grid = np.empty(repeats * width, values.dtype)
        if self.active == width:
            grid[:total], grid[total:] = values.reshape(-1), fill
        else:
            grid[...], grid[_positions(self)] = fill, values.reshape(-1)
        return grid.reshape(repeats, width)

    def pick(self, grid: Array) -> Array:
        """The inverse of `grid`."""
        flat = grid.reshape(-1)
        return flat[: self.total] if self.active == self.width else flat[_positions(self)]


_positions = lru_cache(maxsize=64)(Lanes.positions)


def counted(total: int, width: int) -> Lanes:
    return tuple.__new__(Lanes, (width, -(-total // width), (1 << width) - 1, total))


def masked(mask: int, repeats: int, width: int) -> Lanes:
    mask &= (1 << width) - 1
    return Lanes(width, repeats if mask else 0, mask, repeats * mask.bit_count())


@lru_cache(maxsize=256)
def lane_footprint(lanes: Lanes, itemsize: int, block_stride: int, repeat_stride: int) -> Footprint:
    """Where an operand's lanes lie. Strides are in blocks."""
    _, repeats, mask, total = lanes
    active, step, prefix = mask.bit_count(), repeat_stride * BLOCK, not mask & mask + 1  # the first lanes, with no gap
    if block_stride == 1 and prefix and (repeats <= 1 or step == active * itemsize):
        return Footprint((total,), itemsize)
    per_block = BLOCK // itemsize
    if prefix and lanes.total == lanes.repeats * active:
        if active % per_block == 0:
            shape = (lanes.repeats, active // per_block, per_block)
            return strided(shape, (step, block_stride * BLOCK, itemsize), itemsize)
        if block_stride == 1 or active < per_block:
            return strided((lanes.repeats, active), (step, itemsize), itemsize)
    repeat, lane = np.divmod(_positions(lanes), lanes.width)
    block, element = np.divmod(lane, per_block)
    return listed(repeat * step + block * block_stride * BLOCK + element * itemsize, itemsize)
