"""Mapping a tile function over tiles that lie side by side, in one pass or in several."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tilemu.emulator.dtypes import BFLOAT16
from tilemu.kernels.definitions import FLOAT32, Operator, Port, as_tuple
from tilemu.kernels.engines.bits import as_bits, as_values
from tilemu.kernels.engines.dealing import by_pieces, pieces_to_reduce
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
    found, filler = list[Tile](), statistics.filler
    for number, statistic in enumerate(statistics.passes):
        x, function = xp.astype(load(number), FLOAT32), partial(statistic, summing)
        if plan.splits_rows:
            found.append(jax.vmap(function)(pieces_to_reduce(x, plan.piece, filler, number), *found))
        elif is_short and number and plan.columns > _VECTOR and plan.columns % _VECTOR:
            # Padded to whole vectors, a short row leaves no elements to a slow scalar loop. A max is quicker without.
            found.append(by_pieces(function, x, round_up(plan.columns, _VECTOR), filler, *found))
        else:
            found.append(jax.vmap(function)(x, *found))
    x, finish = load(len(found)), partial(op.on_tile, xp, plan.out_dtype)
    if not plan.splits_rows:
        return jax.vmap(finish)(x, *found)
    own = tuple(value.astype(np.float64).reshape(len(x), -1, *value.shape[1:]) for value in found)
    running = lax.reduce(own, tuple(map(np.float64, statistics.initial)), partial(statistics.merge, jnp), [1])
    of_rows = (value.astype(FLOAT32) for value in running)
    y = by_pieces(lambda *tiles: as_bits(op, finish(*tiles)), xp.astype(x, FLOAT32), plan.piece, 1, *of_rows)
    return y[..., : plan.columns]


def on_tile(op: Operator, xp: Namespace, outputs: Sequence[Port], *tiles: Tile) -> Sequence[Tile]:
    results = as_tuple(op.on_tile(xp, outputs[0].dtype, *tiles))
    if op.identity_near_zero and tiles[0].dtype in (FLOAT32, BFLOAT16):
        return [keep_subnormals(tiles[0], results[0])]
    return results
