"""The default shapes: those at which a tiling changes, and so is likeliest to be wrong."""

import math
from collections.abc import Callable, Hashable, Iterator
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from tilemu.checker.cases import Case, Shape, Types
from tilemu.checker.trial import Trial, flat
from tilemu.emulator.chips import BLOCK, REPEAT
from tilemu.emulator.records import Instruction
from tilemu.emulator.run import Run
from tilemu.emulator.settings import using

LARGEST = 1 << 22  # elements: two tiles for each of 48 cores, even if one tile takes nearly half the UB in half
_MOST_STEPS = 100_000  # of a case, so that a slow kernel gets smaller ones
_SCOUTING: dict[str, Any] = {"budget": _MOST_STEPS, "collect": True}  # faults are for the cases to find
_LADDER = (1 << 7, 1 << 10, 1 << 13, 1 << 16, 1 << 19, LARGEST)
_ODD_SHAPES = ((1, 1), (3, 33), (37, 129))


def edge_cases(trial: Trial, types: Types) -> tuple[list[Case], list[str]]:
    """The cases, and a note on each rank that is left out."""
    objections = {rank: _objection(trial, types, rank) for rank in (1, 2)}
    ranks = [rank for rank, objection in objections.items() if objection is None]
    ranks = ranks or [next((rank for rank in (3, 4, 5) if _objection(trial, types, rank) is None), 0)]
    notes = [f"no {rank}-D shapes were tried: {why}" for rank, why in objections.items() if why and ranks != [0]]
    cases: list[Case] = []
    for rank in ranks:
        if rank == 2 and 1 in ranks and _sees_only_the_count(trial, types):
            cases += [Case(shape, types) for shape in _ODD_SHAPES]
            continue
        for shape, axis in _families(rank):
            family = _Family(trial, Case(shape, types), axis)
            cases += map(family.case, family.lengths())
    return list(dict.fromkeys(cases)), notes


def _families(rank: int) -> list[tuple[Shape, int]]:
    """Shapes, each with the axis that is to vary: the columns of a few rows, and rows that are aligned or not."""
    if rank < 2:
        return [((1,), 0)]
    between = (2,) * (rank - 2)
    return [((3, *between, 1), rank - 1), ((1, *between, 64), 0), ((1, *between, 33), 0)]


def _objection(trial: Trial, types: Types, rank: int) -> str | None:
    """Why the host or the reference takes no shape of this rank, however round."""
    error: Exception | None = None
    for rows, columns in ((8, 256), (48, 8), (96, 2048)):
        shape = (rows * columns,) if rank == 1 else (rows, *[2] * (rank - 2), columns)
        try:
            error = trial.launch(*trial.problem(Case(shape, types)), **_SCOUTING)[2]
        except Exception as refusal:
            error = refusal
        if error is None:
            return None
    return str(error).partition("\n")[0]


def _sees_only_the_count(trial: Trial, types: Types) -> bool:
    """Whether a matrix runs just as a vector of as many elements does."""

    def course(shape: Shape) -> object:
        _, runs, error = trial.launch(trial.inputs(Case(shape, types)), **_SCOUTING)
        return bool(error), [(run.kernel, run.cores, run.steps, run.ub_bytes) for run in runs]

    return all(course(shape) == course((math.prod(shape),)) for shape in ((37, 129), (64, 256)))


class _Family:
    """The cases that differ from one another along one axis."""

    def __init__(self, trial: Trial, case: Case, axis: int) -> None:
        self.trial, self.first, self.axis = trial, case, axis
        self.across = math.prod(case.shapes[0])  # elements for each step along the axis
        self.is_last = axis == len(case.shapes[0]) - 1

    def case(self, length: int) -> Case:
        return self.first.resized(self.axis, length)

    def lengths(self) -> list[int]:
        ladder, tile, cores = self._climb()
        block = max(1, BLOCK // self.first.types.main.itemsize) if self.is_last else 1
        fixed = self._fixed(block)
        whole = cores * tile
        tiled = [tile - 1, tile, tile + 1, 2 * tile, whole + tile]
        tiled += [whole - block, whole, whole + 1, whole + block, 2 * whole, 2 * whole + block + 1]
        limit = min(2 * ladder[-1], LARGEST // self.across)
        grid = sorted({*fixed, *(round(1.5**power) for power in range(40)), *ladder})
        changes = self._changes([length for length in grid if length <= limit])
        return sorted({length for length in (*fixed, *ladder, *tiled, *changes) if 1 <= length <= limit})

    def _fixed(self, block: int) -> list[int]:
        """Around a block, a repeat, a block for each core, and the limits of the 8-bit and 16-bit fields."""
        cores = self.trial.settings.chip.cores
        if not self.is_last:
            return [1, 2, 7, 8, 9, cores - 1, cores, cores + 1, 2 * cores + 1, 257, 1000, 4097]
        repeat = block * REPEAT // BLOCK
        around = [length + step for length in (block, repeat, cores * block) for step in (-1, 0, 1)]
        uneven = [3 * block, (cores - 1) * block, (cores + 1) * block, cores * repeat, 1000, 4099, 100_003]
        return [1, 2, *around, *uneven, 256 * repeat, 65_537]

    def _climb(self) -> tuple[list[int], int, int]:
        """Round lengths that grow while a run stays short; the length of a tile, and the cores, at the largest."""
        ladder: list[int] = []
        tile = cores = steps = 0
        sizes = [1, 1]  # of the outputs so far, which may grow as the square of the inputs
        for elements in _LADDER:
            length = 1 << max(0, (elements // self.across).bit_length() - 1)
            if steps > _MOST_STEPS // 2 or (len(ladder) > 1 and sizes[-1] ** 2 > 2 * LARGEST * sizes[-2]):
                break
            inputs, expected = self.trial.problem(self.case(length))
            result, runs, error = self.trial.launch(inputs, expected, **_SCOUTING)
            sizes.append(max([1, *(math.prod(np.shape(array)) for array in flat([result, expected]))]))
            steps = max((run.steps for run in runs), default=0)
            if ladder and steps >= _MOST_STEPS:
                break
            ladder.append(length)
            if runs and not error and not any(fault.kind == "ub-overflow" for run in runs for fault in run.faults):
                tile, cores = self._tile(runs[0]), runs[0].cores
        return ladder, tile, cores

    def _tile(self, run: Run) -> int:
        """The most that one copy moves along the axis."""
        records = {record for trace in run.traces or () for record in trace.records}
        copies = [record.gm for record in records if isinstance(record, Instruction) and record.gm]
        in_rows = self.is_last and self.across > 1
        sizes = [
            (gm.footprint.shape[-1] if in_rows else gm.footprint.size) // gm.argument.dtype.itemsize for gm in copies
        ]
        return max(sizes, default=0) // (1 if self.is_last else self.across)

    def _changes(self, grid: list[int]) -> Iterator[int]:
        """Both sides of the first of each change: of kernel or key, to several cores, and to all of them."""
        choice = cache(self._choice)
        most = max(choice(length)[1] for length in grid)
        aspects: list[Callable[[int], Hashable]] = [
            lambda length: choice(length)[0],
            lambda length: choice(length)[1] > 1,
            lambda length: choice(length)[1] == most,
        ]
        for aspect in aspects:
            seen = set()
            for low, high in pairwise(grid):
                while (change := (aspect(low), aspect(high))) not in seen and change[0] != change[1]:
                    seen.add(change)
                    low = _first_change(aspect, low, high)
                    yield from (low - 1, low)

    def _choice(self, length: int) -> tuple[Hashable, int]:
        inputs = self.trial.inputs(self.case(length), None)
        try:
            with using(self.trial.settings):
                return self.trial.subject.choice(inputs)
        except Exception as error:  # where the host starts to refuse or to crash is an edge too
            return type(error).__name__, 0


def _first_change(aspect: Callable[[int], Hashable], low: int, high: int) -> int:
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if aspect(middle) == aspect(low) else (low, middle)
    return high
