"""How the arguments of a user's function divide into those that go tile by tile and those that every tile shares."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from tilemu.emulator.dtypes import DType
from tilemu.kernels.definitions import Port


class ArrayType(NamedTuple):
    """All that a trace needs to know of an array or a number."""

    shape: tuple[int, ...]
    dtype: DType
    weak: bool = False


def row_vectors(types: Sequence[ArrayType], rows: bool) -> Iterator[tuple[int, ...]]:
    """Which arguments to take as one value for each row, the likeliest choice first.

    Their shapes cannot always tell: beside a square matrix, a vector may run along its rows or its columns.
    """
    batch = max((given.shape for given in types), key=len)[:-1]
    fitting = [index for index, given in enumerate(types) if rows and batch and given.shape == batch]
    for count in range(len(fitting) + 1):
        yield from combinations(fitting, count)


def divide(
    name: str, types: Sequence[ArrayType], rows: bool, per_row: tuple[int, ...]
) -> tuple[tuple[int, ...], tuple[Port, ...]]:
    """The shape of the batch, and a port for each argument."""
    arrays = [given.shape for index, given in enumerate(types) if given.shape and index not in per_row]
    listed = " and ".join(map(str, arrays))
    if not rows:
        batch = max(arrays, key=lambda shape: (math.prod(shape) != 1, len(shape)), default=())
        if any(shape != batch and math.prod(shape) != 1 for shape in arrays):
            raise ValueError(
                f"{name} takes scalars and arrays of one shape, not {listed}. "
                "For a value for each column or row, use tiled(fn, rows=True)."
            )
        return batch, tuple(Port(k.dtype) if k.shape == batch else Port(k.dtype, (), True, k.weak) for k in types)
    if not arrays:
        raise ValueError(f"{name} works on rows, so it needs an array with at least one axis")
    try:
        batch = jnp.broadcast_shapes(*(shape[:-1] for shape in arrays))
    except ValueError:
        raise ValueError(f"the rows of {listed} do not line up: all axes but the last must broadcast") from None

    def port(shape: tuple[int, ...], dtype: DType, weak: bool) -> Port:
        if shape and (shape[:-1] == batch or math.prod(shape[:-1]) != 1):
            return Port(dtype, shape[-1:])
        return Port(dtype, shape[-2:], True, weak and not shape)

    return batch, tuple(Port(given.dtype) if at in per_row else port(*given) for at, given in enumerate(types))


def type_of(x: Any) -> ArrayType:
    if isinstance(x, int | float):
        if isinstance(x, int) and not -(2**31) <= x < 2**31:
            raise ValueError(f"the scalar {x} does not fit int32; pass a float, or an array")
        return ArrayType((), np.dtype(np.int32 if isinstance(x, int) else np.float32), weak=True)
    return ArrayType(x.shape, x.dtype, not x.shape and getattr(x, "weak_type", False))
