"""The public operators. NumPy, JAX or CPU torch arrays go in, and the same kind comes out.

soc     The chip. Left out, it is Ascend910B1, or on the emulator that of an enclosing `capture`.
engine  "jax" compiles the tile function after checking the plan; "emulator" runs the checked kernel.
cores   How many vector cores share the work. Chosen if left out.
tile    Elements in a tile, or rows for the softmaxes. Chosen if left out.
out     A NumPy array or torch tensor that takes the result.
unit    "aicpu" forces the AI CPU kernel.
"""

import math
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, SupportsIndex, TypedDict, Unpack

from tilemu.emulator.chips import Chip
from tilemu.kernels.calls import call
from tilemu.kernels.definitions import BUILT_IN, Operator, built_in
from tilemu.tiling.sizes import Shape


class Options(TypedDict, total=False):
    soc: str | Chip | None
    engine: str
    cores: SupportsIndex | None
    tile: SupportsIndex | None


class ElementwiseOptions(Options, total=False):
    out: Any
    unit: str | None


def log_softmax(
    x: Any,
    axis: SupportsIndex = -1,
    layout: str = "ND",
    base: float = math.e,
    *,
    shape: Shape | None = None,
    **options: Unpack[Options],
) -> Any:
    """The logarithm of `softmax`, finite wherever the true value is. `base=10` gives the chip's scale."""
    return _on_rows(built_in("log_softmax", base=base), x, axis, layout, shape, options)


def softmax(
    x: Any,
    axis: SupportsIndex = -1,
    layout: str = "ND",
    *,
    shape: Shape | None = None,
    **options: Unpack[Options],
) -> Any:
    """exp(x) over its sum along `axis`.

    With `layout="NZ"`, `x` and the result are `to_nz` arrays, and `shape` is the shape without padding.
    """
    return _on_rows(BUILT_IN["softmax"], x, axis, layout, shape, options)


def exp(
    x: Any, base: float = -1.0, scale: float = 1.0, shift: float = 0.0, **options: Unpack[ElementwiseOptions]
) -> Any:
    """base ** (scale * x + shift), where a base of -1 means e."""
    return _elementwise(built_in("exp", base=base, scale=scale, shift=shift), x, options)


def log(
    x: Any, base: float = -1.0, scale: float = 1.0, shift: float = 0.0, **options: Unpack[ElementwiseOptions]
) -> Any:
    """The logarithm of scale * x + shift to `base`, where a base of -1 means e."""
    return _elementwise(built_in("log", base=base, scale=scale, shift=shift), x, options)


def asinh(x: Any, **options: Unpack[ElementwiseOptions]) -> Any:
    """The inverse hyperbolic sine."""
    return _elementwise(BUILT_IN["asinh"], x, options)


def atan(x: Any, **options: Unpack[ElementwiseOptions]) -> Any:
    """The inverse tangent."""
    return _elementwise(BUILT_IN["atan"], x, options)


def tiled(function: Callable[..., Any] | None = None, *, rows: bool = False) -> Callable[..., Any]:
    """Make an operator of a `jax.numpy` function of one or more tiles of one shape. Also a decorator.

    The tiles are flat runs of elements, or with `rows=True` matrices of whole rows of the last axis.
    A function whose result would depend on the tiling is refused at its first call.
    """
    if function is None:
        return partial(tiled, rows=rows)
    if not callable(function):
        raise TypeError(f"tiled takes a function, not {function!r}")

    def identified(*tiles: Any) -> Any:  # a cache key, which the function itself need not be
        return function(*tiles)

    identified.__name__ = name = getattr(function, "__name__", "the tile function")

    def operator(*inputs: Any, out: Any = None, **options: Unpack[Options]) -> Any:
        if not inputs:
            raise TypeError(f"{name} needs at least one array")
        _check_names(name, options, Options)
        return call(identified, inputs, out=out, axis=-1 if rows else None, **options)

    return update_wrapper(operator, function, updated=())


def _on_rows(op: Operator, x: Any, axis: SupportsIndex, layout: str, shape: Shape | None, options: Options) -> Any:
    _check_names(op.name, options, Options)
    if axis is None:
        raise TypeError("axis must be an integer, not None; flatten x to take one softmax of all of it")
    return call(op, (x,), axis=axis, layout=layout, shape=shape, **options)


def _elementwise(op: Operator, x: Any, options: ElementwiseOptions) -> Any:
    _check_names(op.name, options, ElementwiseOptions)
    return call(op, (x,), **options)


def _check_names(name: str, options: Options, known: Any) -> None:
    for key in options.keys() - known.__optional_keys__:
        raise TypeError(f"{name} has no option {key!r}; it takes {', '.join(sorted(known.__optional_keys__))}")
