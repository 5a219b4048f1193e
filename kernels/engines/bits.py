"""XLA would move bfloat16 values by way of float32, so the JAX engine moves their bits."""

from collections.abc import Sequence

import numpy as np
from jax import lax

from tilemu.emulator.dtypes import BFLOAT16
from tilemu.kernels.definitions import Operator, Port
from tilemu.kernels.plan import Plan
from tilemu.kernels.tile_functions import Tile


def bits_dtype(op: Operator, dtype: np.dtype[np.generic]) -> np.dtype[np.generic]:
    """Bits have no derivative, and a function that closes over traced values is differentiated as it runs."""
    return np.dtype(np.uint16) if dtype == BFLOAT16 and not op.closes_over_tracers else dtype


def as_bits(op: Operator, x: Tile) -> Tile:
    dtype = bits_dtype(op, x.dtype)
    return x if dtype == x.dtype else lax.bitcast_convert_type(x, dtype)


def movable(plan: Plan, arrays: Sequence[Tile]) -> list[Tile]:
    return [x if port.shared else as_bits(plan.op, x) for port, x in zip(plan.inputs, arrays, strict=True)]


def as_values(port: Port, x: Tile) -> Tile:
    return lax.bitcast_convert_type(x, BFLOAT16) if port.dtype == BFLOAT16 != x.dtype else x
