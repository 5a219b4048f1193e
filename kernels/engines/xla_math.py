"""`jax.numpy` as the tile functions need it: right on subnormals, and fast on a CPU.

XLA's CPU code reads and writes float32 subnormals as zero, so they are made and taken apart with
integer operations here. Its own exp, log and bfloat16 casts also keep a loop from using wide vectors.
None of this is work that the chip would do.
"""

import math
from functools import reduce
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tilemu.emulator.dtypes import BFLOAT16
from tilemu.kernels.tile_functions import polynomial

Array = jax.Array

_ONE = 1 << 23  # one step of the exponent field; also the bits of the smallest normal number
_SHIFT = 149  # the bits of a subnormal, read as an integer, are its value times 2**149
_RAISE = 64
_MAGNITUDE = 0x7FFFFFFF
_LN2_HIGH = 0.693359375  # so few bits that its product with an exponent is exact
_LN2_LOW = math.log(2) - _LN2_HIGH
# Minimax fits of (exp(x) - 1 - x) / x**2 and (log(1 + x) - x) / x**2, lowest power first.
_EXP = (0.49999994, 0.1666652, 0.041668396, 0.008368797, 0.0013814433)
_LOG = (-0.4999999, 0.3333395, -0.25001755, 0.19962072, -0.16570507, 0.14917976, -0.14307527, 0.087348446)


def _bits(x: Array) -> Array:
    return lax.bitcast_convert_type(x, f"int{8 * x.dtype.itemsize}")


def _float(bits: Array) -> Array:
    return lax.bitcast_convert_type(bits, f"float{8 * bits.dtype.itemsize}")


def _bits_of(value: float, dtype: Any = np.float32) -> int:
    return int(np.array(value, dtype).view(f"int{8 * np.dtype(dtype).itemsize}"))


def _rounded(x: Array) -> Array:
    """The integer nearest to `x`, for 0 <= x <= 2**23."""
    return _bits(x + float(_ONE)) - _bits_of(_ONE)


def _is_subnormal(magnitude: Array) -> Array:
    return magnitude < _ONE


def _exp_bits(x: Array) -> Array:
    """The bits of exp(x), where that is a normal number; beyond, the exponent field wraps round."""
    digits = np.finfo(x.dtype).nmant
    shifted = _bits(x * math.log2(math.e) + 1.5 * 2**digits)  # its low bits are the power of two
    n = (shifted - _bits_of(1.5 * 2**digits, x.dtype)).astype(np.int32).astype(x.dtype)
    rest = x - n * _LN2_HIGH - n * _LN2_LOW
    return _bits(1 + (rest + rest * rest * polynomial(rest, _EXP))) + (shifted << digits)


def exp(x: Array) -> Array:
    """To the precision and in the range of float32, also for float64."""
    bits = _exp_bits(jnp.where(x < -104.5, -104.5, x))
    if x.dtype == np.float32:
        bits = jnp.where(_is_subnormal(bits), _rounded(_float(bits + _SHIFT * _ONE)), bits)
    return jnp.where(x <= (88.72283 if x.dtype == np.float32 else 100), _float(bits), x + np.inf)


def log(x: Array) -> Array:
    """To the precision of float32, also for float64."""
    digits = np.finfo(x.dtype).nmant
    bits = given = _bits(x)
    root_half, infinity, minus_zero = np.array([0.5**0.5, np.inf, -0.0], x.dtype).view(given.dtype)
    if x.dtype == np.float32:
        bits = jnp.where(_is_subnormal(given), _bits(given.astype(np.float32)) - _SHIFT * _ONE, given)
    exponent = (bits - root_half) >> digits
    rest = _float(bits - (exponent << digits)) - 1
    n = exponent.astype(np.int32).astype(x.dtype)
    value = rest + (rest * rest * polynomial(rest, _LOG) + n * _LN2_LOW) + n * _LN2_HIGH
    # The zeros are told apart, or the compiler makes one float comparison of them, and that flushes.
    negative = jnp.where(given == minus_zero, -np.inf, np.nan)
    edge = jnp.where(given < 0, negative, jnp.where(given == 0, -np.inf, x))
    return jnp.where((given > 0) & (given < infinity), value, edge)


def multiply(x: Array, factor: float) -> Array:
    """A float64 product that is rounded before anything is added to it, for an `x` that fits float32."""
    fraction, exponent = math.frexp(factor)
    if not math.isfinite(factor) or (high := math.ldexp(int(fraction * 2**24), exponent - 24)) == factor:
        return x * factor
    # Both products are exact, so fusing one of them with the sum changes nothing.
    return x * high + x * (factor - high)


def astype(x: Array, dtype: Any) -> Array:
    cast = _CASTS.get((np.dtype(x.dtype).name, np.dtype(dtype).name))
    return cast(x) if cast else x.astype(dtype)


def _from_bfloat16(x: Array) -> Array:
    return _float(lax.bitcast_convert_type(x, np.uint16).astype(np.int32) << 16)


def _to_bfloat16(x: Array) -> Array:
    bits = _bits(x)
    nearest = jnp.where(jnp.isnan(x), 0x7FC0, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)
    return lax.bitcast_convert_type(nearest.astype(np.uint16), BFLOAT16)


def _to_float64(x: Array) -> Array:
    magnitude = _bits(x) & _MAGNITUDE
    small = magnitude.astype(np.float64) * 2.0**-_SHIFT
    return jnp.where(_is_subnormal(magnitude), jnp.where(_bits(x) < 0, -small, small), x.astype(np.float64))


def _from_float64(x: Array) -> Array:
    small = _float(_bits(jnp.abs(x) * 2.0**_SHIFT + 2.0**52).astype(np.int32))
    narrow = x.astype(np.float32)
    return jnp.where(jnp.abs(x) < 2.0**-126, jnp.copysign(small, narrow), narrow)


_CASTS = {
    ("bfloat16", "float32"): _from_bfloat16,
    ("float32", "bfloat16"): _to_bfloat16,
    ("float32", "float64"): _to_float64,
    ("float64", "float32"): _from_float64,
}


def _constant_max(x: Array, **options: Any) -> Array:
    # A softmax does not depend on the max it subtracts; its derivative would only add rounding noise.
    return jnp.max(lax.stop_gradient(x), initial=-np.inf if x.size == 0 else None, **options)


def _narrow_sum(x: Array, dtype: Any = None, **options: Any) -> Array:
    """Summed in its own type, which is enough for derivatives."""
    return jnp.sum(x, **options)


@jax.custom_jvp
def _asinh(x: Array) -> Array:
    return jnp.asinh(x)


# JAX's own derivative squares x, which overflows.
_asinh.defjvps(lambda dx, _, x: dx / (jnp.sqrt(x * x + 1) if jnp.iscomplexobj(x) else jnp.hypot(x, 1)))


def _reduce_rows(operands: list[Array], initial: int, combine: Any) -> list[Array]:
    """XLA turns a reduction of several integer arrays into one vectorised loop, fused with what feeds it.

    Floats would keep their order, and so stay scalar. A lone array would be stored whole and reduced in stages.
    """
    axis, initials = operands[0].ndim - 1, [np.int32(initial)] * len(operands)
    results = lax.reduce(operands, initials, lambda a, b: list(map(combine, a, b)), [axis])
    return [lax.expand_dims(result, [axis]) for result in results]


def _in_order(bits: Array) -> Array:
    """Integers that compare as the floats with these bits do; also the inverse."""
    return bits ^ ((bits >> 31) & _MAGNITUDE)


def _max_or_nan(x: Array, **_: Any) -> Array:
    """Of rows. It is NaN also if a row has +inf, as the row's softmax is."""
    lowest, ranks = -_MAGNITUDE - 1, _in_order(_bits(x)) - (_ONE - 1)  # a negative NaN wraps round to the top
    top, nothing = _reduce_rows([ranks, lax.full_like(ranks, lowest)], lowest, lax.max)
    found = _float(_in_order(lax.max(top, nothing) + (_ONE - 1)))
    return jnp.where(found < np.inf, found, np.nan)


def _exp_for_sum(x: Array) -> Array:
    """For x <= 0. What is too small to count in a sum with 1 is not worked out."""
    return _float(_exp_bits(jnp.where(x < -80, -80, x)))


def _sum_of_fractions(x: Array, **_: Any) -> Array:
    """Of rows of values from 0 to 1, in fixed point: so it loses nothing to the order of the terms."""
    digits = min(22, 31 - x.shape[-1].bit_length())  # of a limb, such that a row's sum of them fits int32
    units = [2.0**-digits, 2.0 ** (-2 * digits - 1), 2.0 ** (-3 * digits - 2)][: 2 + (x.shape[-1] >= 16_384)]
    limbs = []
    for unit in units:
        magic = 1.5 * _ONE * unit  # adding it rounds to whole units
        limbs.append(_bits(x + magic) - _bits_of(magic))
        x = x - limbs[-1].astype(np.float32) * unit
    sums = [total.astype(np.float32) * unit for total, unit in zip(_reduce_rows(limbs, 0, lax.add), units, strict=True)]
    return reduce(lax.add, reversed(sums))


class _Raised(NamedTuple):
    """A number times 2**_RAISE, which keeps it normal until it has been divided."""

    value: Array


def _raised_exp(x: Array) -> _Raised:
    """For x <= 0."""
    return _Raised(jnp.where(x >= -104.5, _float(_exp_bits(x) + _RAISE * _ONE), jnp.maximum(x, 0)))  # NaN stays


def _divide_raised(x: _Raised, y: Array) -> Array:
    quotient = x.value / y
    subnormal = _float(_rounded(quotient * 2.0 ** (_SHIFT - _RAISE)))
    return jnp.where(quotient < 2.0 ** (_RAISE - 126), subnormal, quotient * 2.0**-_RAISE)


def _namespace(base: Any, **changes: Any) -> SimpleNamespace:
    return SimpleNamespace(**vars(base) | changes)


PLAIN = _namespace(jnp, sum=_narrow_sum, asinh=_asinh)  # for derivatives
PLAIN_SOFTMAX = _namespace(PLAIN, max=_constant_max)
EXACT = _namespace(jnp, exp=exp, log=log, multiply=multiply, astype=astype)
SOFTMAX = _namespace(EXACT, exp=_raised_exp, divide=_divide_raised)  # for the pass that is given the statistics
# XLA gives its own log a loop of its own. That takes long to compile, but pays for short rows and NZ strips.
SHORT_SOFTMAX = _namespace(SOFTMAX, log=jnp.log)
SOFTMAX_STATISTICS = _namespace(jnp, max=_max_or_nan, exp=_exp_for_sum, sum=_sum_of_fractions)


def keep_subnormals(x: Array, y: Array) -> Array:
    """`y`, the value of a function that is the identity near zero, or `x` itself where that is tiny."""
    bits = _bits(x)  # on bfloat16 values XLA would go through float32
    is_tiny = bits & np.iinfo(bits.dtype).max < _bits_of(2.0**-64, x.dtype)
    return lax.bitcast_convert_type(jnp.where(is_tiny, bits, _bits(y)), y.dtype)
