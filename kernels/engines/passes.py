"""Mapping a tile function over tiles that lie side by side, in one pass or in several."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tilemu.emulator.dtypes import BFLOAT16
from tilemu.kernels.definitions import FLOAT32, Operator, Port, Statistics, as_tuple
from tilemu.kernels.engines.bits import as_bits, as_values
from tilemu.kernels.engines.dealing import from_pieces, into_pieces
from tilemu.kernels.engines.xla_math import EXACT, SHORT_SOFTMAX, SOFTMAX, SOFTMAX_STATISTICS, keep_subnormals
from tilemu.kernels.plan import Plan
from tilemu.kernels.tile_functions import Namespace, Tile
from tilemu.tiling import round_up

Load = Callable[[int], Sequence[Tile]]  # from the number of a pass over the tiles to the tiles of each input

_SHORT_ROW, _VECTOR = 128, 16  # elements


def compute(plan: Plan, load: Load) -> list[Tile]:
    """The results of tiles that lie side by side."""
    op = plan.op

    def values(number: int) -> list[Tile]:
        return [x if port.shared else as_values(port, x) for port, x in zip(plan.inputs, load(number), strict=True)]

    if op.statistics:
        results: Sequence[Tile] = [_in_passes(plan, lambda number: values(number)[0])]
    else:
        axes = [None if port.shared else 0 for port in plan.inputs]
        results = jax.vmap(partial(on_tile, op, EXACT, plan.outputs), axes)(*values(0))
    return [as_bits(op, y) for y in results]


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
