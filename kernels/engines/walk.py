"""The JAX program of a plan: deal the items into tiles, map the tile function over them, and collect the results.

All tiles run side by side, which lets XLA fuse the dealing into its loops and spread those over the CPUs. Where
that would need much memory, the tiles go in waves.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tilemu.emulator.dtypes import BFLOAT16
from tilemu.kernels.definitions import FLOAT32, Operator, Port, Statistics, as_tuple
from tilemu.kernels.engines.dealing import Deal, from_pieces, into_pieces, padded, put, take
from tilemu.kernels.engines.xla_math import EXACT, PLAIN, SHORT_SOFTMAX, SOFTMAX, SOFTMAX_STATISTICS, keep_subnormals
from tilemu.kernels.plan import Plan
from tilemu.kernels.problem import Problem
from tilemu.kernels.tile_functions import Namespace, Tile
from tilemu.tiling import round_up

Load = Callable[[int], Sequence[Tile]]  # from the number of a pass over the tiles to the tiles of each input

_AT_ONCE = 24 << 20  # bytes of temporaries; from 32 MiB, malloc maps fresh pages for every buffer of XLA's
_WAVE = 2 << 20  # bytes of temporaries
_SHORT_ROW, _VECTOR = 128, 16  # elements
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
        return list(map(_as_values, plan.outputs, way(problem, plan, deal, inputs)))


def _temporary_bytes(problem: Problem, plan: Plan) -> int:
    """For each row. The passes of a softmax read ND rows where they lie; otherwise XLA keeps whole tiles."""
    if plan.op.is_softmax and not problem.nz:
        return _ROW_BYTES * -(-plan.columns // plan.piece)
    return _ROW_BYTES + 4 * sum(port.width for port in (plan.inputs if plan.op.is_softmax else plan.queued))


def _rearranged(problem: Problem, plan: Plan, _: Deal, arrays: Sequence[Tile]) -> list[Tile]:
    """Rows along another axis are turned to lie along the last, as for the emulator; if large, a block at a time."""
    (x,), (port,), size = arrays, plan.outputs, math.prod(plan.shape)

    def whole(part: Problem, bits: Tile) -> Tile:
        flat, own = replace(part, batch=(part.items,), axis=None, nz=False), replace(plan, shape=part.flat_shape)

        def run(rows: Tile) -> Tile:
            return _as_bits(plan.op, walk(flat, own, _as_values(plan.inputs[0], rows))[0])

        # Only a conditional keeps XLA from fusing the two transposes into the passes, which would then leap about.
        never = partial(jnp.zeros_like, dtype=_bits_dtype(plan.op, port.dtype))
        return part.restore(jnp, port, lax.cond(lax.optimization_barrier(True), run, never, *part.flatten(jnp, [bits])))

    if problem.nz or 4 * size <= _AT_ONCE:
        return [whole(problem, _as_bits(plan.op, x))]
    block, axis = problem.block(_WAVE // 4)
    length = block.shape(port)[axis]

    def turn(number: Tile, y: Tile) -> Tile:
        # JAX moves the last block back until it fits.
        bits = lax.dynamic_slice_in_dim(_as_bits(plan.op, _each_turn(x, number)), number * length, length, axis)
        return lax.dynamic_update_slice_in_dim(y, whole(block, bits), number * length, axis)

    return [lax.fori_loop(0, -(-x.shape[axis] // length), turn, jnp.zeros_like(x, _bits_dtype(plan.op, port.dtype)))]


def _each_turn(arrays: Any, number: Tile) -> Any:
    """Tied to a loop's counter, or XLA would make a whole copy of their bits before the loop."""
    return lax.optimization_barrier((arrays, number))[0]


def _by_reshaping(problem: Problem, plan: Plan, deal: Deal, arrays: Sequence[Tile]) -> list[Tile]:
    pairs = zip(plan.inputs, problem.flatten(jnp, _movable(plan, arrays)), strict=True)
    tiles = [x if port.shared else deal.cut(x) for port, x in pairs]
    results = _compute(plan, lambda _: tiles)
    return [problem.restore(jnp, port, deal.join(y)) for port, y in zip(plan.outputs, results, strict=True)]


def _by_gathering(problem: Problem, plan: Plan, deal: Deal, arrays: Sequence[Tile]) -> list[Tile]:
    items = deal.items()
    flat = None if problem.nz else problem.flatten(jnp, _movable(plan, arrays))

    def load(number: int) -> list[Tile]:
        # Each pass pads the last tail differently, or XLA would merge their loads into one copy of the whole array.
        # For the statistics of NZ such a copy is welcome, since it brings each row's strips together.
        if flat is None:
            is_last = not plan.op.statistics or number == len(plan.op.statistics.passes)
            return _load(problem, _movable(plan, arrays), lax.min(items, np.uint32(problem.items + is_last)))
        own = lax.min(items, np.uint32(problem.items + number))
        return [x if port.shared else take(x, {0: own}) for port, x in zip(plan.inputs, flat, strict=True)]

    results = _compute(plan, load)
    return [problem.restore(jnp, port, deal.collect(y)) for port, y in zip(plan.outputs, results, strict=True)]


def _in_waves(problem: Problem, plan: Plan, deal: Deal, arrays: Sequence[Tile]) -> list[Tile]:
    row_bytes = max(_temporary_bytes(problem, plan), 4 * plan.columns)
    waves = -(-deal.count // max(1, _WAVE // (row_bytes * deal.tile)))
    count = -(-deal.count // waves)

    def wave(number: Tile, results: list[Tile]) -> list[Tile]:
        # Padding repeats real rows, so storing it too does no harm.
        items = lax.min(deal.some_items(number * count, count), np.uint32(problem.items - 1))
        tiles = _load(problem, _movable(plan, _each_turn(arrays, number)), items)
        return list(map(partial(_store, problem, items), plan.outputs, results, _compute(plan, lambda _: tiles)))

    like = next(x for port, x in zip(plan.inputs, arrays, strict=True) if not port.shared)
    blank = [jnp.zeros_like(like, _bits_dtype(plan.op, port.dtype), problem.shape(port)) for port in plan.outputs]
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


def _compute(plan: Plan, load: Load) -> list[Tile]:
    """The results of tiles that lie side by side."""
    op = plan.op

    def values(number: int) -> list[Tile]:
        return [x if port.shared else _as_values(port, x) for port, x in zip(plan.inputs, load(number), strict=True)]

    if op.statistics:
        results: Sequence[Tile] = [_in_passes(plan, lambda number: values(number)[0])]
    else:
        axes = [None if port.shared else 0 for port in plan.inputs]
        results = jax.vmap(partial(on_tile, op, EXACT, plan.outputs), axes)(*values(0))
    return [_as_bits(op, y) for y in results]


def _in_passes(plan: Plan, load: Callable[[int], Tile]) -> Tile:
    """One pass over the tiles for each statistic of their rows, and a last one for the result."""
    op, statistics = plan.op, plan.op.statistics
    assert statistics
    is_short = plan.piece == plan.columns < _SHORT_ROW
    softmax = SHORT_SOFTMAX if is_short or plan.layout == "NZ" else SOFTMAX
    xp, summing = (softmax, SOFTMAX_STATISTICS) if op.is_softmax else (EXACT, EXACT)

    def pieces(number: int, width: int) -> Tile:
        x = xp.astype(load(number), FLOAT32)
        return x if width == plan.columns else into_pieces(x, width, (*statistics.fillers, 1)[number])

    # Padded to whole vectors, a short row leaves no elements to a slow scalar loop.
    width, found = round_up(plan.piece, _VECTOR) if is_short and plan.piece > _VECTOR else plan.piece, list[Tile]()
    for number, statistic in enumerate(statistics.passes):
        found.append(jax.vmap(partial(statistic, summing))(pieces(number, width), *found))
    if plan.splits_rows:
        found = _of_whole_rows(statistics, found, -(-plan.columns // plan.piece))
    elif width != plan.columns:
        found = [from_pieces(value, 1) for value in found]
    y = jax.vmap(partial(op.on_tile, xp, plan.out_dtype))(pieces(len(found), plan.piece), *found)
    return from_pieces(y, plan.columns) if plan.splits_rows else y


def _of_whole_rows(statistics: Statistics, found: Sequence[Tile], pieces: int) -> list[Tile]:
    """Run the statistics on from piece to piece, and hand every piece the outcome."""
    shape = found[0].shape
    own = tuple(value.astype(np.float64).reshape(-1, pieces, *shape[1:]) for value in found)
    running = lax.reduce(own, tuple(map(np.float64, statistics.initial)), partial(statistics.merge, jnp), [1])
    return [lax.broadcast_in_dim(value.astype(FLOAT32), own[0].shape, (0, 2, 3)).reshape(shape) for value in running]


def on_tile(op: Operator, xp: Namespace, outputs: Sequence[Port], *tiles: Tile) -> Sequence[Tile]:
    results = as_tuple(op.on_tile(xp, outputs[0].dtype, *tiles))
    if op.identity_near_zero and tiles[0].dtype in (FLOAT32, BFLOAT16):
        return [keep_subnormals(tiles[0], results[0])]
    return results


def _bits_dtype(op: Operator, dtype: np.dtype[np.generic]) -> np.dtype[np.generic]:
    """XLA would move bfloat16 values by way of float32, so their bits are moved. Those have no derivative."""
    return np.dtype(np.uint16) if dtype == BFLOAT16 and not op.closes_over_tracers else dtype


def _as_bits(op: Operator, x: Tile) -> Tile:
    dtype = _bits_dtype(op, x.dtype)
    return x if dtype == x.dtype else lax.bitcast_convert_type(x, dtype)


def _movable(plan: Plan, arrays: Sequence[Tile]) -> list[Tile]:
    return [x if port.shared else _as_bits(plan.op, x) for port, x in zip(plan.inputs, arrays, strict=True)]


def _as_values(port: Port, x: Tile) -> Tile:
    return lax.bitcast_convert_type(x, BFLOAT16) if port.dtype == BFLOAT16 != x.dtype else x


def item_by_item(problem: Problem, function: Callable[..., Sequence[Tile]], *inputs: Tile) -> list[Tile]:
    """`function` on tiles of one item. They need no padding and no reshape, so gradients and shardings pass through."""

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
        return [op.by_formula(PLAIN, tiles[0].astype(FLOAT32) if dtype.itemsize <= 4 else tiles[0]).astype(dtype)]

    if not whole:
        return item_by_item(problem, function, *inputs)
    tiles = problem.flatten(jnp, inputs) if op.user else [problem.line_up(jnp, problem.inputs[0], inputs[0])]
    return list(map(partial(problem.restore, jnp), problem.outputs, function(*tiles)))
