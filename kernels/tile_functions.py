"""What each operator computes on one float32 tile, written once for NumPy and for JAX.

`xp` is the array namespace. These functions are also traced for their cost, so each step should be
one that the vector unit has. Rows lie along the last axis, and a row statistic keeps that axis.
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

Namespace: TypeAlias = Any
Tile: TypeAlias = Any

# Minimax fits of (f(x) - x) / x**3 as a polynomial in x**2, lowest power first.
_ATAN = (
    -0.33333153,
    0.19993773,
    -0.14211056,
    0.10666004,
    -0.075522125,
    0.043211833,
    -0.01636791,
    0.0029206877,
)
_ASINH = (-0.16666614, 0.074974045, -0.044228427, 0.027410254, -0.011978659)
_ASINH_SERIES_END = 0.55

# Where a running max starts. With -inf, a wholly masked first piece would give inf - inf.
LOWEST = float(np.finfo(np.float32).min)


def polynomial(x: Tile, coefficients: Sequence[float]) -> Tile:
    value: Tile = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        value = value * x + coefficient
    return value


def _affine(xp: Namespace, x: Tile, scale: float, shift: float) -> Tile:
    # In float32, rounding this argument would cost exp tens of ULP and log, near 1, every digit.
    wide = xp.astype(x, np.float64)
    wide = wide if scale == 1 else xp.multiply(wide, scale)
    return wide if shift == 0 else wide + shift


def exp(xp: Namespace, x: Tile, base: float = math.e, scale: float = 1.0, shift: float = 0.0) -> Tile:
    if (base, scale, shift) == (math.e, 1, 0):
        return xp.exp(x)
    power = _affine(xp, x, scale, shift)
    return xp.astype(xp.exp(power if base == math.e else power * math.log(base)), x.dtype)


def log(xp: Namespace, x: Tile, base: float = math.e, scale: float = 1.0, shift: float = 0.0) -> Tile:
    if (base, scale, shift) == (math.e, 1, 0):
        return xp.log(x)
    return xp.astype(_in_base(xp.log(_affine(xp, x, scale, shift)), base), x.dtype)


def _in_base(natural: Tile, base: float) -> Tile:
    return natural if base == math.e else natural * (1 / math.log(base))


def asinh(xp: Namespace, x: Tile) -> Tile:
    size = xp.abs(x)
    square = size * size
    series = size + size * square * polynomial(square, _ASINH)
    huge = size > 2.0**32  # the square may overflow, and the sum below is just twice the size
    logarithm = xp.log(xp.where(huge, size, size + xp.sqrt(square + 1)))
    logarithm = xp.where(huge, logarithm + math.log(2), logarithm)
    return xp.copysign(xp.where(size < _ASINH_SERIES_END, series, logarithm), x)


def atan(xp: Namespace, x: Tile) -> Tile:
    size = xp.abs(x)
    steep = size > 1
    slope = xp.where(steep, 1 / size, size)
    square = slope * slope
    angle = slope + slope * square * polynomial(square, _ATAN)
    return xp.copysign(xp.where(steep, math.pi / 2 - angle, angle), x)


def row_max(xp: Namespace, x: Tile) -> Tile:
    return xp.max(x, axis=-1, keepdims=True)


def row_sum(xp: Namespace, x: Tile) -> Tile:
    # In float32, many equal small terms beside a large one all round the same way, by tens of ULP in all.
    return xp.astype(xp.sum(x, axis=-1, keepdims=True, dtype=np.float64), x.dtype)


def exponentials(xp: Namespace, x: Tile) -> tuple[Tile, Tile, Tile]:
    """exp(x - max), and each row's max and sum of these."""
    top = row_max(xp, x)
    values = xp.exp(x - top)
    return values, top, row_sum(xp, values)


def running_exponentials(xp: Namespace, x: Tile, top: Tile, total: Tile) -> tuple[Tile, Tile, Tile, Tile]:
    """`exponentials` for one more piece of rows whose max and sum so far are `top` and `total`.

    The fourth result is the factor that moved the old sum to the new max. The sum keeps its dtype.
    """
    new_top = xp.maximum(top, row_max(xp, x))
    values = xp.exp(x - new_top)
    rescale = xp.exp(xp.astype(top, total.dtype) - new_top)
    return values, new_top, total * rescale + row_sum(xp, values), rescale


def piece_max(xp: Namespace, x: Tile) -> Tile:
    return xp.maximum(row_max(xp, x), LOWEST)


def piece_sum(xp: Namespace, x: Tile, top: Tile) -> Tile:
    return row_sum(xp, xp.exp(x - top))


def merge_max_and_sum(xp: Namespace, so_far: Sequence[Tile], piece: Sequence[Tile]) -> tuple[Tile, Tile]:
    """The running max and sum after one more piece. Both sums move to the new max."""
    top = xp.maximum(so_far[0], piece[0])
    old, new = (total * xp.exp(xp.astype(own, np.float64) - top) for own, total in (so_far, piece))
    return top, old + new


def softmax(xp: Namespace, x: Tile, top: Tile = None, total: Tile = None) -> Tile:
    """Of whole rows, or of a piece of them, given the whole rows' max and sum."""
    if top is None:
        values, _, total = exponentials(xp, x)
    else:
        values = xp.exp(x - top)
    return xp.divide(values, xp.astype(total, x.dtype))


def log_softmax(xp: Namespace, x: Tile, top: Tile = None, total: Tile = None, base: float = math.e) -> Tile:
    """Like `softmax`. It never forms the quotient, so it is finite wherever the true value is."""
    if top is None:
        _, top, total = exponentials(xp, x)
    return _in_base(x - top - xp.astype(xp.log(total), x.dtype), base)
