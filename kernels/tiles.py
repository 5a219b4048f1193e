"""`each_tile`: an operator's call, taken apart into the tiles of its plan."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tilemu.emulator.arrays import as_numpy
from tilemu.emulator.dtypes import Array
from tilemu.kernels import operators
from tilemu.kernels.definitions import FLOAT32, built_in
from tilemu.kernels.jobs import Job, watching
from tilemu.kernels.tile_functions import LOWEST, running_exponentials
from tilemu.tiling import FRACTAL


@dataclass(frozen=True, kw_only=True, eq=False)
class TileView:
    """One tile, or one piece of it where rows are too long for the UB. Its arrays are NumPy's."""

    core: int
    index: tuple[Any, ...]
    """`x[index]` is the tile's part of the input, and likewise of the result."""
    input: Any
    output: Any
    max: Array | None = None
    """For the softmaxes, each whole row's max, as a column."""
    sum: Array | None = None
    """For the softmaxes, each whole row's sum of exp(x - max)."""
    running_max: Array | None = None
    """The same two, over the pieces up to and including this one."""
    running_sum: Array | None = None


def each_tile(operator: Callable[..., Any] | str, *inputs: Any, **options: Any) -> Iterator[TileView]:
    """Call an operator with these arguments, and yield its tiles: core by core, and on each core in order.

    >>> for tile in tilemu.each_tile(tilemu.log_softmax, x, tile=8):
    ...     print(tile.core, tile.index, tile.input.shape, tile.max)
    """
    function = getattr(operators, built_in(operator).name) if isinstance(operator, str) else operator
    with watching() as jobs:
        result = function(*inputs, **options)
    job, arrays = jobs[-1]
    if job.plan is None and job.problem.size:
        raise ValueError(f"{job.problem.op.name} of {arrays[0].dtype} runs on the AI CPU, which has no tiles")
    return _tiles(job, as_numpy(arrays[0]), as_numpy(result))


def _tiles(job: Job, x: Array, y: Array) -> Iterator[TileView]:
    if (plan := job.plan) is None:
        return
    for core in range(plan.cores):
        for start, length in plan.split.tiles(core):
            views, top, total = [], np.array(LOWEST, FLOAT32), np.zeros(())
            for column, width in plan.pieces():
                index = _index(job, slice(start, start + length), slice(column, column + width))
                views.append(TileView(core=core, index=index, input=x[index], output=y[index]))
                if plan.op.rows:
                    rows = x[index].swapaxes(0, 1).reshape(length, -1)[:, :width] if x[index].ndim == 3 else x[index]
                    with np.errstate(all="ignore"):
                        _, top, total, _ = running_exponentials(np, rows.astype(FLOAT32), top, total)
                    views[-1] = replace(views[-1], running_max=top, running_sum=total.astype(FLOAT32))
            yield from (replace(view, max=views[-1].running_max, sum=views[-1].running_sum) for view in views)


def _index(job: Job, items: slice, columns: slice) -> tuple[Any, ...]:
    """Slices where they can name the tile, and otherwise the coordinates of its elements."""
    problem, shape = job.problem, job.problem.nd_shape or job.problem.shape
    assert job.plan is not None
    if job.plan.layout == "NZ":
        return slice(columns.start // FRACTAL, -(-columns.stop // FRACTAL)), items, slice(0, FRACTAL)
    if not shape:
        return (None,) * len(job.plan.shape)
    if problem.axis is None:
        return (items,) if len(shape) == 1 else np.unravel_index(np.r_[items], shape)
    if len(shape) == 1:
        return None, columns
    if len(shape) == 2 and problem.axis == 1 and problem.nd_shape is None:
        return items, columns
    index = list(np.unravel_index(np.r_[items][:, None], shape[: problem.axis] + shape[problem.axis + 1 :]))
    index.insert(problem.axis, np.r_[columns])
    *batch, row, column = index
    return tuple(index) if problem.nd_shape is None else (*batch, column // FRACTAL, row, column % FRACTAL)
