"""The public operators. NumPy, JAX or CPU torch arrays go in, and the same kind comes out."""

import inspect
import math
from collections.abc import Callable
from typing import Any, SupportsIndex, TypeVar

from tilemu.emulator.arrays import is_torch
from tilemu.emulator.chips import Chip
from tilemu.kernels.definitions import BUILT_IN, Operator, built_in
from tilemu.kernels.host_arrays import as_input
from tilemu.kernels.invocation import run
from tilemu.kernels.jobs import Knob, Options, built_in_problem, is_nz_shape
from tilemu.tiling import from_nz, to_nz
from tilemu.tiling.sizes import Shape, layout_name

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = """
engine   "jax" walks the tiles in a compiled program; "emulator" runs a kernel with every check on.
soc      The chip. Left out, it is Ascend910B1, or on the emulator that of an enclosing `capture`.
tile     Elements in a tile, or rows for an operator on rows.
cores    How many vector cores share the tiles.
buffers  Buffers in each queue: 2 overlaps copies with arithmetic.
scratch  Bytes of the UB for temporaries. With less, a tile is computed in more steps.
out      A NumPy array or torch tensor that takes the result.

Each of tile, cores, buffers and scratch is chosen if it is left out. `tilemu.each_tile` shows the tiles."""


class _Default(int):
    """A default that can be told from the same number given by the caller."""


_LAST = _Default(-1)


def _with_options(function: Function) -> Function:
    function.__doc__ = f"{inspect.getdoc(function)}\n{_OPTIONS}"
    return function


def _axis(axis: SupportsIndex, dim: SupportsIndex | None) -> SupportsIndex:
    if axis is None:
        raise TypeError("axis must be an integer, not None; flatten x to take one softmax of all of it")
    if axis is _LAST:
        return -1 if dim is None else dim
    if dim is not None:
        raise TypeError("axis and dim are two names for one thing; give only one")
    return axis


@_with_options
def log_softmax(
    x: Any,
    axis: SupportsIndex = _LAST,
    layout: str = "ND",
    base: float = math.e,
    *,
    dim: SupportsIndex | None = None,
    shape: Shape | None = None,
    engine: str = "jax",
    soc: str | Chip | None = None,
    tile: Knob = None,
    cores: Knob = None,
    buffers: Knob = None,
    scratch: Knob = None,
    out: Any = None,
) -> Any:
    """The logarithm of `softmax`, finite wherever the true value is. `base=10` gives the chip's scale.

    `dim` is torch's name for `axis`. With `layout="NZ"`, `x` and the result are `to_nz` arrays, and `shape` is
    their shape without padding.
    """
    options = Options(engine, soc, tile, cores, buffers, scratch)
    return _on_rows(built_in("log_softmax", base=base), x, _axis(axis, dim), layout, shape, options, out)


@_with_options
def softmax(
    x: Any,
    axis: SupportsIndex = _LAST,
    layout: str = "ND",
    *,
    dim: SupportsIndex | None = None,
    shape: Shape | None = None,
    engine: str = "jax",
    soc: str | Chip | None = None,
    tile: Knob = None,
    cores: Knob = None,
    buffers: Knob = None,
    scratch: Knob = None,
    out: Any = None,
) -> Any:
    """exp(x) over its sum along `axis`.

    `dim` is torch's name for `axis`. With `layout="NZ"`, `x` and the result are `to_nz` arrays, and `shape` is
    their shape without padding.
    """
    options = Options(engine, soc, tile, cores, buffers, scratch)
    return _on_rows(BUILT_IN["softmax"], x, _axis(axis, dim), layout, shape, options, out)


@_with_options
def exp(
    x: Any,
    base: float = -1.0,
    scale: float = 1.0,
    shift: float = 0.0,
    *,
    engine: str = "jax",
    soc: str | Chip | None = None,
    tile: Knob = None,
    cores: Knob = None,
    buffers: Knob = None,
    scratch: Knob = None,
    out: Any = None,
    layout: str = "ND",
    unit: str | None = None,
) -> Any:
    """base ** (scale * x + shift), where a base of -1 means e. `unit="aicpu"` forces the AI CPU kernel."""
    options = Options(engine, soc, tile, cores, buffers, scratch, unit)
    return _call(built_in("exp", base=base, scale=scale, shift=shift), x, options, out, layout)


@_with_options
def log(
    x: Any,
    base: float = -1.0,
    scale: float = 1.0,
    shift: float = 0.0,
    *,
    engine: str = "jax",
    soc: str | Chip | None = None,
    tile: Knob = None,
    cores: Knob = None,
    buffers: Knob = None,
    scratch: Knob = None,
    out: Any = None,
    layout: str = "ND",
    unit: str | None = None,
) -> Any:
    """The logarithm of scale * x + shift to `base`, where -1 means e. `unit="aicpu"` forces the AI CPU kernel."""
    options = Options(engine, soc, tile, cores, buffers, scratch, unit)
    return _call(built_in("log", base=base, scale=scale, shift=shift), x, options, out, layout)


@_with_options
def asinh(
    x: Any,
    *,
    engine: str = "jax",
    soc: str | Chip | None = None,
    tile: Knob = None,
    cores: Knob = None,
    buffers: Knob = None,
    scratch: Knob = None,
    out: Any = None,
    layout: str = "ND",
    unit: str | None = None,
) -> Any:
    """The inverse hyperbolic sine. `unit="aicpu"` forces the AI CPU kernel."""
    options = Options(engine, soc, tile, cores, buffers, scratch, unit)
    return _call(BUILT_IN["asinh"], x, options, out, layout)


@_with_options
def atan(
    x: Any,
    *,
    engine: str = "jax",
    soc: str | Chip | None = None,
    tile: Knob = None,
    cores: Knob = None,
    buffers: Knob = None,
    scratch: Knob = None,
    out: Any = None,
    layout: str = "ND",
    unit: str | None = None,
) -> Any:
    """The inverse tangent. `unit="aicpu"` forces the AI CPU kernel."""
    options = Options(engine, soc, tile, cores, buffers, scratch, unit)
    return _call(BUILT_IN["atan"], x, options, out, layout)


def _on_rows(op: Operator, x: Any, axis: SupportsIndex, layout: str, shape: Any, options: Options, out: Any) -> Any:
    knobs = options.tile, options.cores, options.buffers, options.scratch
    if None not in knobs and layout_name(layout) == "NZ" and out is None:
        # A sweep's row, which names every knob, may have NZ as its choice for an array that is still in ND.
        array = x if is_torch(x) else as_input(x)
        if array.ndim and not is_nz_shape(array.shape) and axis in (-1, array.ndim - 1):
            rows = array.reshape(-1, array.shape[-1])
            result = _call(op, to_nz(rows), options, None, layout, -1, tuple(rows.shape))
            return from_nz(result, tuple(rows.shape)).reshape(array.shape)
    return _call(op, x, options, out, layout, axis, shape)


def _call(op: Operator, x: Any, options: Options, out: Any, layout: str, axis: Any = None, shape: Any = None) -> Any:
    array = as_input(x)
    problem = built_in_problem(op, array, axis, layout, shape)
    return run(problem, (x,), (array,), options, None if out is None else (out,))[0]
