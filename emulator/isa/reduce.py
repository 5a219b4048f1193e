"""Reductions, in the chip's order: a binary tree over neighbouring lanes."""

from typing import NamedTuple

import numpy as np

from tilemu.emulator.dtypes import Array
from tilemu.emulator.memory.lanes import Lanes, counted

_Results = Array | tuple[Array, Array]


class Winners:
    """The value and the lane that each group of the latest maximum or minimum gave. The chip keeps the best."""

    values: Array
    lanes: Array


class Groups(NamedTuple):
    """Each run of `size` lanes that has an active lane gives one result; size 0 joins all repeats."""

    lanes: Lanes
    size: int
    outputs: tuple[str, ...] = ("value",)  # of a maximum or minimum: "value", "index", or both
    in_sequence: bool = False  # whether repeats are summed one after another
    fills: bool = False  # whether a group with no active lane gives a result too: 0, or the limit that never wins
    winners: Winners | None = None

    @property
    def are_all_live(self) -> bool:
        """Whether every group gives a result."""
        lanes = self.lanes
        return self.fills or self.size in (0, lanes.width) or lanes.total == lanes.repeats * lanes.width

    def split(self, x: Array, fill: object) -> Array:
        return self.lanes.grid(x, fill).reshape(-1, self.size) if self.size else x.reshape(1, -1)

    def live(self) -> Array:
        return np.asarray(self.split(np.ones(self.lanes.total, bool), False).any(axis=1))

    def keep_live(self, results: Array) -> Array:
        return results if self.are_all_live else results[self.live()]


def _tree(x: Array, size: int) -> Array:
    """The sum of each run of `size` elements, which is a power of two."""
    x = x.reshape(-1)
    for _ in range(size.bit_length() - 1):
        x = x[0::2] + x[1::2]
    return x


def total(x: Array, groups: Groups) -> Array:
    lanes, nothing = groups.lanes, 0.0 if groups.fills else -0.0  # -0 leaves every sum as it is
    sums = _tree(lanes.grid(x, nothing), groups.size or lanes.width)
    if groups.size:
        return groups.keep_live(sums)
    if groups.in_sequence:
        return np.add.accumulate(sums, dtype=x.dtype)[-1:]
    size = 1 << (len(sums) - 1).bit_length()
    return _tree(counted(len(sums), size).grid(sums, nothing), size)


def extreme(x: Array, groups: Groups, largest: bool) -> _Results:
    """The first of equal values wins, and NaN beats all."""
    lanes = groups.lanes
    if groups.size:
        limits = (-np.inf, np.inf) if x.dtype.kind == "f" else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        rows = groups.split(x, limits[not largest])
        index = rows.argmax(axis=1) if largest else rows.argmin(axis=1)
        first_active = (lanes.mask & -lanes.mask).bit_length() - 1  # an idle lane must not win a tie
        found = {"value": rows[np.arange(len(rows)), index], "index": np.maximum(index, first_active)}
    else:
        x = x.reshape(-1)
        at = x.argmax() if largest else x.argmin()
        found = {"value": x[at : at + 1]}
        if "index" in groups.outputs:
            found["index"] = lanes.positions()[at : at + 1]
    if groups.winners:
        groups.winners.values, groups.winners.lanes = found["value"].copy(), found.get("index", np.zeros(1, int))
    results = [groups.keep_live(found[output]) for output in groups.outputs]
    return results[0] if len(results) == 1 else (results[0], results[1])


def taint(marks: list[Array], values: object, groups: Groups) -> _Results:
    undefined = groups.keep_live(np.asarray(groups.split(marks[0], 0).any(axis=1)))
    return undefined if len(groups.outputs) == 1 else (undefined, undefined)
