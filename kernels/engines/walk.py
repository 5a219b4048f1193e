"""The JAX program of a plan: deal the items into tiles, map the tile function over them, and collect the results.

All tiles run side by side, which lets XLA fuse the dealing into its loops and spread those over the CPUs. Where
that would need much memory, the tiles go in waves.
"""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tilemu.kernels.definitions import Port
from tilemu.kernels.engines.bits import as_bits, as_values, bits_dtype, movable
from tilemu.kernels.engines.dealing import Deal, padded, put, take
from tilemu.kernels.engines.passes import compute
from tilemu.kernels.plan import Plan
from tilemu.kernels.problem import Problem
from tilemu.kernels.tile_functions import Tile

_AT_ONCE = 24 << 20  # bytes of temporaries; from 32 MiB, malloc maps fresh pages for every buffer of XLA's
_WAVE = 2 << 20  # bytes of temporaries
_ROW_BYTES = 24  # of temporaries for the statistics of a piece


def walk(problem: Problem, plan: Plan, *inputs: Tile) -> list[Tile]:
    """The results, tile by tile."""
    deal, op = Deal(plan.split), plan.op
    with jax.enable_x64(True) if op.attributes or plan.splits_rows else nullcontext():  # both work in float64
        if problem.axis is not None:
            way = _rearranged
        elif op.rows and _temporary_bytes(problem, plan) * problem.items > _AT_ONCE:
            way = _in_waves
        elif deal.is_regular and not op.closes_over_tracers and not (op.rows and (deal.is_padded or problem.nz)):
            way = _by_reshaping
        else:
            way = _by_gathering
        return list(map(as_values, plan.outputs, way(problem, plan, deal, inputs)))


def _temporary_bytes(problem: Problem, plan: Plan) -> int:
    """For each row. The passes of a softmax read ND rows where they lie; otherwise XLA keeps whole tiles."""
    if plan.op.is_softmax and not problem.nz:
        return _ROW_BYTES * -(-plan.columns // plan.piece)
    return _ROW_BYTES + 4 * sum(port.width for port in (plan.inputs if plan.op.is_softmax else plan.queued))


def _rearranged(problem: Problem, plan: Plan, deal: Deal, arrays: Sequence[Tile]) -> list[Tile]:
    """Rows along another axis are turned to lie along the last, as for the emulator; if large, a block at a time."""
    (x,), (port,), size = arrays, plan.outputs, math.prod(plan.shape)

    def whole(part: Problem, bits: Tile) -> Tile:
        flat, own = replace(part, batch=(part.items,), axis=None, nz=False), replace(plan, shape=part.flat_shape)

        def run(rows: Tile) -> Tile:
            return as_bits(plan.op, walk(flat, own, as_values(plan.inputs[0], rows))[0])

        # Only a conditional keeps XLA from fusing the two transposes into the passes, which would then leap about.
        never = partial(jnp.zeros_like, dtype=bits_dtype(plan.op, port.dtype))
        return part.restore(jnp, port, lax.cond(lax.optimization_barrier(True), run, never, *part.flatten(jnp, [bits])))

    if problem.nz or 4 * size <= _AT_ONCE:
        return [whole(problem, as_bits(plan.op, x))]
    block, axis = problem.block(_WAVE // 4)
    length = block.shape(port)[axis]

    def turn(number: Tile, y: Tile) -> Tile:
        # JAX moves the last block back until it fits.
        bits = lax.dynamic_slice_in_dim(as_bits(plan.op, _each_turn(x, number)), number * length, length, axis)
        return lax.dynamic_update_slice_in_dim(y, whole(block, bits), number * length, axis)

    return [lax.fori_loop(0, -(-x.shape[axis] // length), turn, jnp.zeros_like(x, bits_dtype(plan.op, port.dtype)))]


def _each_turn(arrays: Any, number: Tile) -> Any:
    """Tied to a loop's counter, or XLA would make a whole copy of their bits before the loop."""
    return lax.optimization_barrier((arrays, number))[0]


def _by_reshaping(problem: Problem, plan: Plan, deal: Deal, arrays: Sequence[Tile]) -> list[Tile]:
    pairs = zip(plan.inputs, problem.flatten(jnp, movable(plan, arrays)), strict=True)
    tiles = [x if port.shared else deal.cut(x) for port, x in pairs]
    results = compute(plan, lambda _: tiles)
    return [problem.restore(jnp, port, deal.join(y)) for port, y in zip(plan.outputs, results, strict=True)]


def _by_gathering(problem: Problem, plan: Plan, deal: Deal, arrays: Sequence[Tile]) -> list[Tile]:
    items = deal.items()
    flat = None if problem.nz else problem.flatten(jnp, movable(plan, arrays))

    def load(number: int) -> list[Tile]:
        # Each pass pads the last tail differently, or XLA would merge their loads into one copy of the whole array.
        # For the statistics of NZ such a copy is welcome, since it brings each row's strips together.
        if flat is None:
            is_last = not plan.op.statistics or number == len(plan.op.statistics.passes)
            return _load(problem, movable(plan, arrays), lax.min(items, np.uint32(problem.items + is_last)))
        own = lax.min(items, np.uint32(problem.items + number))
        return [x if port.shared else take(x, {0: own}) for port, x in zip(plan.inputs, flat, strict=True)]

    results = compute(plan, load)
    return [problem.restore(jnp, port, deal.collect(y)) for port, y in zip(plan.outputs, results, strict=True)]


def _in_waves(problem: Problem, plan: Plan, deal: Deal, arrays: Sequence[Tile]) -> list[Tile]:
    row_bytes = max(_temporary_bytes(problem, plan), 4 * plan.columns)
    waves = -(-deal.count // max(1, _WAVE // (row_bytes * deal.tile)))
    count = -(-deal.count // waves)

    def wave(number: Tile, results: list[Tile]) -> list[Tile]:
        # Padding repeats real rows, so storing it too does no harm.
        items = lax.min(deal.some_items(number * count, count), np.uint32(problem.items - 1))
        tiles = _load(problem, movable(plan, _each_turn(arrays, number)), items)
        return list(map(partial(_store, problem, items), plan.outputs, results, compute(plan, lambda _: tiles)))

    like = next(x for port, x in zip(plan.inputs, arrays, strict=True) if not port.shared)
    blank = [jnp.zeros_like(like, bits_dtype(plan.op, port.dtype), problem.shape(port)) for port in plan.outputs]
    return list(lax.fori_loop(0, waves, wave, blank))


def _rows_in_strips(problem: Problem, items: Tile) -> dict[int, Tile]:
    inner = np.uint32(problem.matrix_rows)
    return {0: lax.div(items, inner), 2: lax.rem(items, inner)}


def _load(problem: Problem, arrays: Sequence[Tile], items: Tile) -> list[Tile]:
    def rows(port: Port, x: Tile) -> Tile:
        strips = take(problem.as_strips(jnp, port, x), _rows_in_strips(problem, items))
        return strips.reshape(*items.shape, -1)[..., : port.width].reshape(*items.shape, *port.shape)

    return [problem.line_up(jnp, p, x) if p.shared else rows(p, x) for p, x in zip(problem.inputs, arrays, strict=True)]


def _store(problem: Problem, items: Tile, port: Port, y: Tile, tiles: Tile) -> Tile:
    _, strips, _, width = problem.strips_shape(port)
    rows = padded(tiles.reshape(*items.shape, -1), 2, strips * width).reshape(*items.shape, strips, width)
    return put(problem.as_strips(jnp, port, y), _rows_in_strips(problem, items), rows).reshape(y.shape)
