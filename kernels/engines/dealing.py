"""Dealing an array's items into the tiles of a plan, and collecting them again, as JAX operations.

Tiles come side by side along a first axis, in launch order. A tail is padded to a whole tile, as it is in the UB.
"""

from collections.abc import Callable

import jax
import numpy as np
from jax import lax

from tilemu.kernels.tile_functions import Tile
from tilemu.tiling import Split, round_up

_INDEX = np.uint32


class Deal:
    def __init__(self, split: Split) -> None:
        self.split = split
        self.share = len(split.span(0))  # the most items that a core has
        self.tile = min(split.tile, self.share)
        self.turns = -(-self.share // self.tile)  # the tiles of each core
        self.count = split.cores * self.turns
        self.is_regular = split.span(split.cores - 1).start == (split.cores - 1) * self.share
        self.is_padded = self.count * self.tile > split.total

    def cut(self, x: Tile) -> Tile:
        """The tiles of a regular deal, in which only the last core's share may be shorter."""
        cores, item = self.split.cores, x.shape[1:]
        shares = padded(x, 0, cores * self.share).reshape(cores, self.share, *item)
        tiles = padded(shares, 1, self.turns * self.tile).reshape(self.count, self.tile, *item)
        return _kept_fused(tiles) if self.is_padded else tiles

    def join(self, tiles: Tile) -> Tile:
        """The inverse of `cut`."""
        item = tiles.shape[2:]
        by_core = (_kept_fused(tiles) if self.is_padded else tiles).reshape(self.split.cores, -1, *item)
        shares = lax.slice_in_dim(by_core, 0, self.share, axis=1)
        return lax.slice_in_dim(shares.reshape(-1, *item), 0, self.split.total)

    def items(self) -> Tile:
        """The item in each place of each tile. A tail's padding runs on into the items after it."""
        core, place = (lax.broadcasted_iota(_INDEX, (self.split.cores, self.turns * self.tile), at) for at in (0, 1))
        return lax.add(self._start(core), place).reshape(self.count, self.tile)

    def some_items(self, first: Tile, count: int) -> Tile:
        """The same for `count` tiles."""
        tile, place = (lax.broadcasted_iota(_INDEX, (count, self.tile), axis) for axis in (0, 1))
        core, turn = divmod(tile + first.astype(_INDEX), self.turns)
        return self._start(core) + turn * self.tile + place

    def collect(self, tiles: Tile) -> Tile:
        """All items in order, from all tiles."""
        each, longer = (_INDEX(units * self.split.unit) for units in divmod(self.split.units, self.split.cores))
        item = lax.iota(_INDEX, self.split.total)
        core = lax.div(item, each + self.split.unit if longer else each)
        if longer:  # that many items are extra, one unit on each of the first cores
            core = lax.max(core, lax.div(lax.sub(lax.max(item, longer), longer), each))
        place = lax.add(lax.mul(core, _INDEX(self.turns * self.tile)), lax.sub(item, self._start(core)))
        return take(tiles.reshape(-1, *tiles.shape[2:]), {0: place})

    def _start(self, core: Tile) -> Tile:
        each, longer = map(_INDEX, divmod(self.split.units, self.split.cores))
        return lax.mul(lax.add(lax.mul(core, each), lax.min(core, longer)), _INDEX(self.split.unit))


def by_pieces(function: Callable[..., Tile], tiles: Tile, piece: int, filler: float, *of_rows: Tile) -> Tile:
    """`function` of each piece of each tile, side by side as the pieces were. It also gets the values `of_rows`."""
    count, rows, columns = tiles.shape
    pieces = padded(tiles, 2, round_up(columns, piece), filler).reshape(count, rows, -1, piece).swapaxes(1, 2)
    repeated = [lax.broadcast_in_dim(value, (*pieces.shape[:3], 1), (0, 2, 3)) for value in of_rows]
    results = jax.vmap(function)(*(_kept_fused(x.reshape(-1, *x.shape[2:])) for x in (pieces, *repeated)))
    return _kept_fused(results).reshape(*pieces.shape[:3], -1).swapaxes(1, 2).reshape(count, rows, -1)


def pieces_to_reduce(tiles: Tile, piece: int, filler: float, variant: int) -> Tile:
    """Tiles of long rows as more tiles of short ones. Those of one tile follow one another.

    The last piece is moved back until it fits, and has filler where it overlaps the one before: XLA reads that far
    quicker than padding. Each `variant` gives the same, but in a form that XLA cannot merge with another.
    """
    count, rows, columns = tiles.shape
    starts = np.arange(0, columns, piece, dtype=_INDEX)
    overlap = -columns % piece
    starts[-1] += variant
    numbers = lax.GatherDimensionNumbers((0, 2, 3), (), (2,))
    pieces = lax.gather(tiles, starts[:, None], numbers, (count, rows, piece), mode="clip")
    index, column = (lax.broadcasted_iota(np.int32, pieces.shape, axis) for axis in (1, 3))
    is_new = column >= (index == len(starts) - 1).astype(np.int32) * overlap
    return lax.select(is_new, pieces, lax.full_like(pieces, filler)).reshape(-1, rows, piece)


def take(x: Tile, indices: dict[int, Tile]) -> Tile:
    """What lies at these indices of these axes, after the shape of the indices. One past the end reads the last."""
    axes, stacked = tuple(indices), _stacked(indices)
    kept = tuple(range(stacked.ndim - 1, stacked.ndim - 1 + x.ndim - len(axes)))
    sizes = [1 if axis in axes else length for axis, length in enumerate(x.shape)]
    return lax.gather(x, stacked, lax.GatherDimensionNumbers(kept, axes, axes), sizes, mode="clip")


def put(y: Tile, indices: dict[int, Tile], values: Tile) -> Tile:
    """`y` with `values` where `take` would find them."""
    axes, stacked = tuple(indices), _stacked(indices)
    numbers = lax.ScatterDimensionNumbers(tuple(range(stacked.ndim - 1, values.ndim)), axes, axes)
    return lax.scatter(y, stacked, values, numbers, mode="clip")


def padded(x: Tile, axis: int, length: int, filler: float = 0) -> Tile:
    widths = [(0, length - n if index == axis else 0, 0) for index, n in enumerate(x.shape)]
    return x if x.shape[axis] == length else lax.pad(x, np.array(filler, x.dtype), widths)


def _kept_fused(x: Tile) -> Tile:
    """Reversed, and so to be undone by a second call. XLA stores a padded array whole if it has several readers.

    A reversal is one reader, and costs nothing once the two have met in one loop.
    """
    return lax.rev(x, [0])


def _stacked(indices: dict[int, Tile]) -> Tile:
    columns = [lax.expand_dims(index, [index.ndim]) for index in indices.values()]
    return lax.concatenate(columns, columns[0].ndim - 1)
