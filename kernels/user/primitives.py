"""The common JAX primitives in NumPy, which keeps subnormals and shows their workload. JAX itself runs the others.

An entry takes the operands, the primitive's parameters, and `shape`, that of the first result. The caller casts.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tilemu.emulator.dtypes import BFLOAT16
from tilemu.kernels.tile_functions import Tile

Primitive = Callable[..., Tile]

_SAME_NAME = "abs add cbrt ceil cos cosh exp exp2 expm1 floor log log1p sign sin sinh sqrt square tan tanh"
_ELEMENTWISE = {name: name for name in f"{_SAME_NAME} acos acosh asin asinh atan atan2 atanh pow".split()} | {
    "add_any": "add",
    "sub": "subtract",
    "mul": "multiply",
    "neg": "negative",
    "rem": "fmod",
    "max": "maximum",
    "min": "minimum",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "is_finite": "isfinite",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "not": "invert",
    "shift_left": "left_shift",
    "shift_right_arithmetic": "right_shift",
}
_SPECIAL = {"erf": "erf", "erfc": "erfc", "erf_inv": "erfinv", "lgamma": "gammaln"}
_REDUCTIONS = {"sum": "sum", "prod": "prod", "max": "max", "min": "min", "and": "all", "or": "any"}


def _wide(x: Tile) -> Tile:
    """NumPy would sum 16-bit floats in 16 bits, and SciPy does not take them."""
    return np.astype(x, np.float32) if x.dtype in (np.float16, BFLOAT16) else x


def _elementwise(name: str) -> Primitive:
    return lambda *operands, **_: getattr(np, name)(*operands)


def _special(name: str) -> Primitive:
    def apply(x: Tile, **_: Any) -> Tile:
        from scipy import special

        return getattr(special, name)(_wide(x))

    return apply


def _reduction(name: str) -> Primitive:
    return lambda x, axes, **_: getattr(np, name)(_wide(x), axis=tuple(axes))


def _position(name: str) -> Primitive:
    return lambda x, axes, **_: getattr(np, name)(_wide(x), axis=axes[0])


def _cumulative(name: str) -> Primitive:
    def apply(x: Tile, axis: int, reverse: bool, **_: Any) -> Tile:
        result = getattr(np, name)(_wide(np.flip(x, axis) if reverse else x), axis=axis)
        return np.flip(result, axis) if reverse else result

    return apply


def _divide(x: Tile, y: Tile, **_: Any) -> Tile:
    return np.astype(x, np.float64) / y if x.dtype.kind in "iu" else x / y  # the cast then truncates


def _integer_pow(x: Tile, y: int, **_: Any) -> Tile:
    if y <= 1:
        return 1 / _integer_pow(x, -y) if y < 0 else x if y else x**0
    half = _integer_pow(x, y // 2)
    return half * half * x if y % 2 else half * half


def _round(x: Tile, rounding_method: int, **_: Any) -> Tile:
    whole = np.trunc(x)
    away = np.where(np.abs(x - whole) == 0.5, whole + np.sign(x), np.rint(x))
    return np.rint(x) if rounding_method else away


def _convert(x: Tile, new_dtype: Any, **_: Any) -> Tile:
    if np.dtype(new_dtype).kind not in "iu" or x.dtype.kind in "biu":
        return x
    # XLA and the chip both saturate, and turn NaN into 0; NumPy leaves that to the CPU.
    limits, wide = np.iinfo(new_dtype), np.astype(x, np.float64)
    return np.where(wide == wide, np.minimum(np.maximum(wide, limits.min), limits.max), 0)


def _bitcast(x: Tile, new_dtype: Any, **_: Any) -> Tile:
    return x.view(new_dtype)


def _select(which: Tile, *cases: Tile, **_: Any) -> Tile:
    result = cases[0]
    for index, case in enumerate(cases[1:], 1):
        result = np.where(which if which.dtype == bool else which == index, case, result)
    return result


def _broadcast(x: Tile, shape: tuple[int, ...], broadcast_dimensions: tuple[int, ...], **_: Any) -> Tile:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return np.broadcast_to(np.reshape(x, [sizes.get(axis, 1) for axis in range(len(shape))]), shape)


def _slice(x: Tile, start_indices: Any, strides: Any, shape: tuple[int, ...], **_: Any) -> Tile:
    steps = zip(start_indices, strides or [1] * len(shape), shape, strict=True)
    return x[tuple(slice(start, start + step * size, step) for start, step, size in steps)]


def _gather(x: Tile, indices: Tile, dimension_numbers: Any, shape: tuple[int, ...], **_: Any) -> Tile:
    """Constant indices only. JAX turns slices into these when an axis is symbolic."""
    numbers, positions = dimension_numbers, np.indices(shape, sparse=True)
    offsets = (positions[axis] for axis in numbers.offset_dims)
    index = [0 if axis in numbers.collapsed_slice_dims else next(offsets) for axis in range(len(x.shape))]
    starts = indices[tuple(p for axis, p in enumerate(positions) if axis not in numbers.offset_dims)]
    for column, axis in enumerate(numbers.start_index_map):
        index[axis] = np.clip(index[axis] + starts[..., column], 0, x.shape[axis] - 1)
    return x[tuple(index)]


def _split(x: Tile, sizes: Any, axis: int, **_: Any) -> tuple[Tile, ...]:
    ends = np.cumsum(sizes).tolist()
    return tuple(x[(*[slice(None)] * axis, slice(end - size, end))] for size, end in zip(sizes, ends, strict=True))


def _iota(shape: tuple[int, ...], dimension: int, **_: Any) -> Tile:
    return _broadcast(np.arange(shape[dimension]), shape, (dimension,))


PRIMITIVES: dict[str, Primitive] = {
    **{primitive: _elementwise(name) for primitive, name in _ELEMENTWISE.items()},
    **{primitive: _special(name) for primitive, name in _SPECIAL.items()},
    **{f"reduce_{primitive}": _reduction(name) for primitive, name in _REDUCTIONS.items()},
    **{name: _cumulative(name) for name in ("cumsum", "cumprod")},
    **dict.fromkeys(["copy", "stop_gradient"], lambda x, **_: x),
    **{name: _position(name) for name in ("argmax", "argmin")},
    "squeeze": lambda x, shape, **_: np.reshape(x, shape),
    "reshape": lambda x, shape, dimensions, **_: np.reshape(np.transpose(x, dimensions) if dimensions else x, shape),
    "div": _divide,
    "integer_pow": _integer_pow,
    "rsqrt": lambda x, **_: 1 / np.sqrt(_wide(x)),
    "logistic": lambda x, **_: 1 / (1 + np.exp(-_wide(x))),
    "clamp": lambda low, x, high, **_: np.minimum(np.maximum(x, low), high),
    "round": _round,
    "convert_element_type": _convert,
    "bitcast_convert_type": _bitcast,
    "shift_right_logical": lambda x, n, **_: x.view(f"u{x.dtype.itemsize}") >> n.view(f"u{n.dtype.itemsize}"),
    "select_n": _select,
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "concatenate": lambda *parts, dimension, **_: np.concatenate(parts, axis=dimension),
    "split": _split,
    "stack": lambda *parts, axis, **_: np.stack(parts, axis=axis),
    "unstack": lambda x, axis, **_: tuple(x[(*[slice(None)] * axis, index)] for index in range(x.shape[axis])),
    "transpose": lambda x, permutation, **_: np.transpose(x, permutation),
    "rev": lambda x, dimensions, **_: np.flip(x, tuple(dimensions)),
    "iota": _iota,
    "gather": _gather,
}
LANE_BY_LANE = {*_ELEMENTWISE, *_SPECIAL, "convert_element_type", "div", "integer_pow", "select_n"}
