"""An operator as a JAX function of whole arrays.

A tile function takes tiles of any size and never looks across them, so one call on the whole array is the
batch of all its tiles. That needs no padding for tails, keeps a sharding, and serves every plan.
"""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tilemu.emulator.dtypes import BFLOAT16
from tilemu.kernels.definitions import FLOAT32
from tilemu.kernels.engines.xla_math import EXACT, PLAIN, keep_subnormals, select
from tilemu.kernels.problem import Problem
from tilemu.kernels.tile_functions import LOWEST, Tile, exponentials, row_max, row_sum, running_exponentials
from tilemu.tiling import FRACTAL

_BLOCK = 1 << 20  # elements that a loop takes at a time
_FUSED_ROWS = 4096  # with fewer rows, XLA's CPU library does not take a whole log_softmax
_SHORT_ROW = 256
_opaque: Callable[[Tile], Tile] = lax.optimization_barrier


def forward(problem: Problem, *inputs: Tile, one_cpu: bool = False) -> Tile:
    """The tile function over all tiles. `one_cpu` allows forms that only pay on a single CPU device."""
    x = inputs[0]
    if problem.op.user:
        return formula(problem, *inputs)
    if not problem.op.rows:
        many_short_rows = x.size > _BLOCK // 16 and x.shape[-1] < _SHORT_ROW
        return _flat(problem, x) if one_cpu and many_short_rows else _elementwise(problem, x)
    if problem.row_axes is None:
        flat = problem.rows_last(jnp, x)
        return problem.restore(jnp, _rows(problem, flat, (flat.ndim - 1,), one_cpu))
    return (_in_nz if problem.nz_rows else _rows)(problem, x, problem.row_axes, one_cpu)


def formula(problem: Problem, *inputs: Tile) -> Tile:
    """The same function in a form that JAX differentiates well."""
    op, arrays = problem.op, [problem.rows_last(jnp, x) for x in inputs]
    function: Callable[..., Tile] = partial(op.by_formula, PLAIN)
    if op.user:
        # It sees as many axes as it was checked with.
        missing = max(0, 1 + op.rows - arrays[0].ndim)
        arrays = [x[(None,) * missing] for x in arrays]
        for _ in range(arrays[0].ndim - 1 - op.rows):
            function = jax.vmap(function)
    else:
        arrays = [x.astype(FLOAT32) if problem.out_dtype.itemsize <= 4 else x for x in arrays]
    return problem.restore(jnp, function(*arrays).astype(problem.out_dtype))


def _elementwise(problem: Problem, x: Tile) -> Tile:
    op = problem.op
    with jax.enable_x64(True) if op.attributes else nullcontext():  # they are applied in float64
        y = op.on_tile(EXACT, problem.out_dtype, x)
    return keep_subnormals(x, y) if op.identity_near_zero and x.dtype in (FLOAT32, BFLOAT16) else y


def _flat(problem: Problem, x: Tile) -> Tile:
    """One loop, with no scalar tail for each row. Only a conditional keeps XLA from undoing the reshape."""
    never = partial(jnp.zeros_like, dtype=problem.out_dtype)
    return lax.cond(_opaque(True), partial(_elementwise, problem), never, x.ravel()).reshape(x.shape)


def _in_nz(problem: Problem, z: Tile, axes: tuple[int, ...], one_cpu: bool) -> Tile:
    assert problem.nd_shape is not None
    (m, k), (count, rows, _) = problem.nd_shape[-2:], z.shape[-3:]
    beside, below = jnp.arange(count * FRACTAL).reshape(count, 1, FRACTAL) >= k, jnp.arange(rows)[:, None] >= m
    y = _rows(problem, select(beside, -np.inf, z.astype(problem.out_dtype)) if k % FRACTAL else z, axes, one_cpu)
    return select(beside | below, 0, y) if k % FRACTAL or m < rows else y


def _rows(problem: Problem, x: Tile, axes: tuple[int, ...], one_cpu: bool) -> Tile:
    # XLA keeps whole float32 copies of the other types, and of any array whose rows take long strides.
    long_strides = x.size > 16 * _BLOCK and math.prod(x.shape[axes[0] + 1 :]) > _BLOCK // 1024
    in_one_pass = x.dtype in (FLOAT32, BFLOAT16) and not long_strides
    if not one_cpu or in_one_pass or x.size <= 2 * _BLOCK:
        return _softmax(problem, x, axes)
    if x.dtype == np.float16 and len(axes) == 1 and x.shape[axes[0]] > 2 * _BLOCK:
        return problem.op.on_tile(EXACT, problem.out_dtype, x, *_running_statistics(x, axes[0]))
    if (cut := blocks(x.shape, axes, _BLOCK)) is None:
        return _softmax(problem, x, axes)
    axis, length = cut

    # On bfloat16 values, every turn would convert the whole array.
    given, stored = (np.uint16, np.uint16) if x.dtype == BFLOAT16 else (x.dtype, problem.out_dtype)

    def step(index: Tile, y: Tile) -> Tile:
        start = index * length  # JAX moves the last block back until it fits, so no tail is left
        block = lax.dynamic_slice_in_dim(x.view(given), start, length, axis).view(x.dtype)
        return lax.dynamic_update_slice_in_dim(y, _softmax(problem, block, axes).view(stored), start, axis)

    y = lax.empty(x.shape, stored)  # type: ignore[no-untyped-call]
    return lax.fori_loop(0, -(-x.shape[axis] // length), step, y).view(problem.out_dtype)


def blocks(shape: tuple[int, ...], whole_axes: tuple[int, ...], size: int) -> tuple[int, int] | None:
    """The axis to cut, and the length along it, for nearly equal blocks of about `size` elements."""
    axis = max(set(range(len(shape))) - set(whole_axes), key=shape.__getitem__, default=None)
    return None if axis is None else (axis, -(-shape[axis] // -(-math.prod(shape) // size)))


def _running_statistics(x: Tile, axis: int) -> tuple[Tile, Tile]:
    length = -(-x.shape[axis] * _BLOCK // x.size)
    count, rest = divmod(x.shape[axis], length)

    def take_in(start: Tile, length: int, top: Tile, total: Tile) -> tuple[Tile, Tile]:
        piece = lax.dynamic_slice_in_dim(x, start, length, axis).astype(FLOAT32)
        return running_exponentials(PLAIN, piece, top, total, axis)[1:3]

    zeros = jnp.zeros((*x.shape[:axis], 1, *x.shape[axis + 1 :]), FLOAT32)
    found = lax.fori_loop(0, count, lambda i, so_far: take_in(i * length, length, *so_far), (zeros + LOWEST, zeros))
    return take_in(count * length, rest, *found) if rest else found


def _softmax(problem: Problem, x: Tile, axes: tuple[int, ...]) -> Tile:
    """Either softmax. XLA's CPU library runs one in a single pass, if it knows every step."""
    op, out_dtype, wide = problem.op, problem.out_dtype, x.astype(FLOAT32)
    # A large softmax along the last axis is summed in short runs anyway, and has no time to spare.
    short_runs = op.name == "softmax" and axes == (x.ndim - 1,) and x.size > _BLOCK
    with jax.enable_x64(True):
        _, top, total = exponentials(jnp if out_dtype == FLOAT32 and not short_runs else PLAIN, wide, axes)
    subnormal_results = op.name == "softmax" and out_dtype != np.float16
    if not subnormal_results and (x.dtype != BFLOAT16 or top.size >= _FUSED_ROWS):
        return op.on_tile(jnp, out_dtype, x, top, total)
    if x.dtype == BFLOAT16:  # three passes over x are quicker than one float32 copy of it
        top = row_max(jnp, x, axes).astype(FLOAT32)
        total = row_sum(PLAIN, jnp.exp(wide - top), axes)
    return op.on_tile(EXACT, out_dtype, x, *_opaque((top, total)))
