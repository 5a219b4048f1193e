"""An operator with no plan: for derivatives, and within a tile function."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp

from tilemu.kernels.definitions import FLOAT32, as_tuple
from tilemu.kernels.engines.xla_math import (
    PLAIN,
    PLAIN_SOFTMAX,
)
from tilemu.kernels.problem import Problem
from tilemu.kernels.tile_functions import Tile


def item_by_item(problem: Problem, function: Callable[..., Sequence[Tile]], *inputs: Tile) -> list[Tile]:
    """`function` on one item at a time. That needs no padding and no reshape, so gradients and shardings pass through.

    A user's function gets the item as a tile of length 1.
    """

    def on_item(*items: Tile) -> Sequence[Tile]:
        if not problem.op.user:
            return function(*items)
        tiles = [x if port.shared else x[None] for port, x in zip(problem.inputs, items, strict=True)]
        return [y.squeeze(0) for y in function(*tiles)]

    for _ in problem.batch:
        on_item = jax.vmap(on_item, [None if port.shared else 0 for port in problem.inputs])
    results = on_item(*map(partial(problem.line_up, jnp), problem.inputs, inputs))
    return list(map(partial(problem.restore, jnp), problem.outputs, results))


def formula(problem: Problem, *inputs: Tile, whole: bool = False) -> list[Tile]:
    """The operator in a form that JAX differentiates well. With `whole`, the inputs are one tile already."""
    op, dtype = problem.op, problem.outputs[0].dtype

    def function(*tiles: Tile) -> Sequence[Tile]:
        if op.user:
            return as_tuple(op.by_formula(jnp, *tiles))
        x = tiles[0].astype(FLOAT32) if dtype.itemsize <= 4 else tiles[0]
        return [op.by_formula(PLAIN_SOFTMAX if op.is_softmax else PLAIN, x).astype(dtype)]

    if not whole:
        return item_by_item(problem, function, *inputs)
    tiles = problem.flatten(jnp, inputs) if op.user else [problem.line_up(jnp, problem.inputs[0], inputs[0])]
    return list(map(partial(problem.restore, jnp), problem.outputs, function(*tiles)))
