"""The AI CPU kernels: library arithmetic in double precision, with no tiling and no UB."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tilemu.emulator.dtypes import Array, DType
from tilemu.kernels.definitions import as_tuple
from tilemu.kernels.problem import Problem

SERIAL_LIMIT = 65_536  # elements; more are sharded over threads


def shards(count: int, cpus: int) -> list[range]:
    """The vendor's shards of `count` items. It leaves the remainder open; here that is one more shard."""
    size = count if count <= SERIAL_LIMIT else count // min(max(1, cpus - 2), count)
    return [range(start, min(start + size, count)) for start in range(0, count, size or 1)]


def run(problem: Problem, inputs: Sequence[Array], outs: Sequence[Array]) -> None:
    """Fill `outs`. All arrays are flat, as `Problem.flatten` gives them."""
    if not any(out.size for out in outs):
        return None
    op, step = problem.op, max(1, SERIAL_LIMIT // math.prod(problem.flat_shape[1:]))  # the wide copies stay small

    def work(shard: range) -> None:
        for start in shard[::step]:
            part = slice(start, min(start + step, shard.stop))
            pieces = [x if port.shared else x[part] for port, x in zip(problem.inputs, inputs, strict=True)]
            with np.errstate(all="ignore"):
                results = as_tuple(op.by_formula(np, *(pieces if op.user else map(_double, pieces))))
                for out, result in zip(outs, results, strict=True):
                    out[part] = result
            if op.name == "atan" and not op.user and outs[0].dtype == np.float16:
                outs[0][part][np.isnan(outs[0][part])] = 0  # as the vendor's kernel does

    first, *others = shards(problem.items, os.cpu_count() or 1)
    if not others:
        return work(first)
    with ThreadPoolExecutor(1 + len(others)) as pool:
        list(pool.map(work, [first, *others]))


def check_atan(dtype: DType, count: int, out: Array) -> None:
    """The checks of the vendor's Atan kernel, in its order. It compares sizes, not shapes."""
    if out.dtype.name != dtype.name:
        raise TypeError(f"AI CPU Atan needs out to have the dtype of x, {dtype}, not {out.dtype}")
    if out.size != count:
        raise ValueError(f"AI CPU Atan needs out to have the size of x, {count} elements, not {out.size}")


def _double(x: Array) -> Array:
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64, copy=False)
