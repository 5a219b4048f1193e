"""Reductions, in the chip's order: a binary tree over neighbouring lanes."""

from typing import NamedTuple

import numpy as np

from tilemu.emulator.dtypes import Array
from tilemu.emulator.lanes import Lanes

_Results = Array | tuple[Array, Array]


class Groups(NamedTuple):
    """Each run of `size` lanes that has an active lane gives one result; size 0 joins all repeats."""

    lanes: Lanes
    size: int
    outputs: tuple[str, ...] = ("value",)  # of a maximum or minimum: "value", "index", or both
    in_sequence: bool = False  # whether repeats are summed one after another

    def split(self, x: Array, fill: object) -> Array:
        grid = self.lanes.grid(x, fill)
        return grid.reshape(-1, self.size or grid.size)

    def live(self) -> Array:
        return np.asarray(self.split(np.ones(self.lanes.total, bool), False).any(axis=1))

    def keep_live(self, results: Array) -> Array:
        every_group_is_live = self.size in (0, self.lanes.width) or self.lanes.total == len(results) * self.size
        return results if every_group_is_live else results[self.live()]


def _tree(rows: Array) -> Array:
    while rows.shape[1] > 1:
        if rows.shape[1] % 2:
            rows = np.concatenate([rows, -np.zeros_like(rows[:, :1])], axis=1)
        rows = rows[:, 0::2] + rows[:, 1::2]
    return rows[:, 0]


def total(x: Array, groups: Groups) -> Array:
    nothing = -np.zeros((), x.dtype)  # -0 leaves every sum as it is
    if groups.size:
        return groups.keep_live(_tree(groups.split(x, nothing)))
    repeats = _tree(groups.lanes.grid(x, nothing))
    return np.add.accumulate(repeats, dtype=x.dtype)[-1:] if groups.in_sequence else _tree(repeats[None])


def extreme(x: Array, groups: Groups, largest: bool) -> _Results:
    """The first of equal values wins, and NaN beats all."""
    limits = (-np.inf, np.inf) if x.dtype.kind == "f" else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    rows = groups.split(x, limits[not largest])
    index = rows.argmax(axis=1) if largest else rows.argmin(axis=1)
    value = rows[np.arange(len(rows)), index]
    first_active = (groups.lanes.mask & -groups.lanes.mask).bit_length() - 1  # an idle lane must not win a tie
    found = {"value": value, "index": np.maximum(index, first_active)}
    results = [groups.keep_live(found[output]) for output in groups.outputs]
    return results[0] if len(results) == 1 else (results[0], results[1])


def taint(marks: list[Array], values: object, groups: Groups) -> _Results:
    undefined = groups.keep_live(np.asarray(groups.split(marks[0], 0).any(axis=1)))
    return undefined if len(groups.outputs) == 1 else (undefined, undefined)
