"""Row-major (ND) matrices to and from FRACTAL_NZ, as the softmax family uses it."""

import sys
from typing import Any

import numpy as np

from tilemu.emulator.arrays import is_torch
from tilemu.emulator.chips import round_up
from tilemu.tiling.sizes import Shape, dimensions

FRACTAL = 16  # rows and columns of one fractal, for half and float alike


def nz_shape(shape: Shape) -> tuple[int, ...]:
    """The shape of `to_nz(x)` for an `x` of this shape."""
    sizes = dimensions(shape)
    if len(sizes) < 2:
        raise ValueError(f"NZ is a layout of matrices, but the shape is {sizes}; reshape it to (m, k)")
    *batch, m, k = sizes
    return (*batch, round_up(k, FRACTAL) // FRACTAL, round_up(m, FRACTAL), FRACTAL)


def to_nz(x: Any) -> Any:
    """[..., m, k] as [..., k/16, m, 16], with m and k padded with zeros to multiples of 16."""
    x = _as_array(x)
    *batch, blocks, rows, _ = nz_shape(x.shape)
    below, right = rows - x.shape[-2], blocks * FRACTAL - x.shape[-1]
    if is_torch(x):
        x = sys.modules["torch"].nn.functional.pad(x, (0, right, 0, below))
    elif below or right:
        x = x.__array_namespace__().pad(x, [(0, 0)] * len(batch) + [(0, below), (0, right)])
    return _in_order(x.reshape(*batch, rows, blocks, FRACTAL).swapaxes(-3, -2))


def from_nz(z: Any, shape: Shape | None = None) -> Any:
    """The inverse of `to_nz`, cut to `shape`; without one the padding stays. A flat `z` needs the shape."""
    z = _as_array(z)
    sizes = None if shape is None else dimensions(shape)
    if sizes is not None and z.ndim == 1 and z.shape[0] == np.prod(nz_shape(sizes)):
        z = z.reshape(nz_shape(sizes))
    if z.ndim < 3 or z.shape[-1] != FRACTAL:
        expected = f"[..., k/{FRACTAL}, m, {FRACTAL}]" if sizes is None else nz_shape(sizes)
        raise ValueError(f"an NZ array has the shape {expected}, not {tuple(z.shape)}")
    *batch, blocks, rows, _ = z.shape
    m, k = rows, blocks * FRACTAL
    if sizes is not None:
        if len(sizes) < 2 or sizes[:-2] not in ((), tuple(batch)) or sizes[-2] > m or sizes[-1] > k:
            raise ValueError(f"an NZ array of shape {tuple(z.shape)} holds {(*batch, m, k)}, not {sizes}")
        m, k = sizes[-2:]
    return _in_order(z.swapaxes(-3, -2).reshape(*batch, rows, blocks * FRACTAL)[..., :m, :k])


def _as_array(x: Any) -> Any:
    return x if is_torch(x) or hasattr(x, "__array_namespace__") else np.asarray(x)


def _in_order(x: Any) -> Any:
    """A layout is about memory, so the result is a C-ordered array of its own, never a view."""
    if is_torch(x):
        return x.clone(memory_format=sys.modules["torch"].contiguous_format)
    return np.array(x, order="C") if isinstance(x, np.ndarray) else x
