"""`each_tile`: an operator's call, taken apart into the tiles of its plan."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tilemu.emulator.arrays import as_numpy
from tilemu.emulator.dtypes import Array
from tilemu.kernels import operators
from tilemu.kernels.definitions import FLOAT32, built_in
from tilemu.kernels.invocation import watching
from tilemu.kernels.plan import Plan
from tilemu.kernels.problem import Problem
from tilemu.tiling import FRACTAL


@dataclass(frozen=True, kw_only=True, eq=False)
class TileView:
    """One tile, or one piece of it where rows are too long for the UB. Its arrays are NumPy's."""

    core: int
    index: tuple[Any, ...]
    """`x[index]` is the tile's part of the input, and likewise of the result."""
    input: Any
    """For a function of several arrays and numbers, a tuple of all that the tile gets."""
    output: Any
    """For several results, a tuple."""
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
    with watching() as calls:
        function(*inputs, **options)
    if len(calls) != 1:
        raise TypeError(f"each_tile takes one of tilemu's operators, or a function from tiled, not {operator!r}")
    job, arrays, results = calls[0]
    problem = job.problem
    if job.plan is not None:
        return _tiles(problem, job.plan, list(map(as_numpy, arrays)), list(map(as_numpy, results)))
    if all(problem.flat_shape):
        raise ValueError(f"{problem.op.name} of {problem.inputs[0].dtype} runs on the AI CPU, which has no tiles")
    return iter(())


def _tiles(problem: Problem, plan: Plan, inputs: list[Array], results: list[Array]) -> Iterator[TileView]:
    if plan.op.user:
        inputs = list(map(partial(problem.line_up, np), plan.inputs, inputs))
    for core in range(plan.cores):
        for start, length in plan.split.tiles(core):
            views = []
            for column, width in plan.pieces():
                index = _index(problem, plan, slice(start, start + length), slice(column, column + width))
                parts = [x if port.shared else x[index] for port, x in zip(plan.inputs, inputs, strict=True)]
                outputs = [y[index] for y in results]
                views.append(TileView(core=core, index=index, input=_one_or_all(parts), output=_one_or_all(outputs)))
            yield from _with_statistics(plan, views) if plan.op.is_softmax else views


def _one_or_all(arrays: list[Array]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def _with_statistics(plan: Plan, pieces: list[TileView]) -> list[TileView]:
    assert plan.op.statistics
    running: tuple[Array, ...] = ()
    views = []
    for view, (_, width) in zip(pieces, plan.pieces(), strict=True):
        rows = view.input if plan.layout == "ND" else np.hstack(view.input)[:, :width]
        with np.errstate(all="ignore"):
            running = top, total = plan.op.statistics.after(np, rows, running)
        views.append(replace(view, running_max=top, running_sum=total.astype(FLOAT32)))
    return [replace(view, max=views[-1].running_max, sum=views[-1].running_sum) for view in views]


def _index(problem: Problem, plan: Plan, items: slice, columns: slice) -> tuple[Any, ...]:
    """Slices where they can name the tile, and otherwise the coordinates of its elements."""
    batch = problem.batch
    if plan.layout == "NZ":
        return slice(columns.start // FRACTAL, -(-columns.stop // FRACTAL)), items, slice(0, FRACTAL)
    if problem.scalar:
        return None, None
    rows = (None,) if not batch else (items,) if len(batch) == 1 else np.unravel_index(np.r_[items], batch)
    if not plan.op.rows or plan.op.user:
        return rows
    if problem.axis is None and not problem.nz:
        return (*rows, columns)
    index = list(np.unravel_index(np.r_[items][:, None], batch))
    index.insert(len(batch) if problem.axis is None else problem.axis, np.r_[columns])
    *matrix, row, column = index
    return (*matrix, column // FRACTAL, row, column % FRACTAL) if problem.nz else tuple(index)
