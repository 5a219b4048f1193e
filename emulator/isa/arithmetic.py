"""Lane-by-lane arithmetic that NumPy does not already do as the chip does."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tilemu.emulator.dtypes import Array
from tilemu.emulator.memory.lanes import Lanes


def bits_of(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def _sign_bit(x: Array) -> int:
    return 1 << 8 * x.itemsize - 1


def maximum(a: Array, b: Array) -> Array:
    """NumPy picks either zero of +0 and -0; the chip ranks +0 higher."""
    result: Array = np.maximum(a, b)
    if result.dtype.kind not in "iu":
        bits = bits_of(result)
        bits &= bits_of(a) & bits_of(b) | _sign_bit(a) - 1
    return result


def minimum(a: Array, b: Array) -> Array:
    result: Array = np.minimum(a, b)
    if result.dtype.kind not in "iu":
        bits = bits_of(result)
        bits |= (bits_of(a) | bits_of(b)) & _sign_bit(a)
    return result


def relu(x: Array) -> Array:
    result: Array = np.abs(np.maximum(x, x.dtype.type(0)))
    return result


def leaky_relu(x: Array, slope: Array) -> Array:
    return np.where(np.signbit(x), x * slope, x)


def divide(a: Array, b: Array) -> Array:
    result: Array = np.divide(a, b) if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b
    return result


def multiply_add(a: Array, b: Array, addend: Array) -> Array:
    """The product is rounded to the result's type first: only that reproduces the manual's examples."""
    result: Array = np.multiply(a, b, dtype=addend.dtype) + addend
    return result


def shift_left(x: Array, places: int) -> Array:
    """On signed types the sign bit stays."""
    shifted: Array = bits_of(x) << places
    if x.dtype.kind == "i":
        shifted = shifted & _sign_bit(x) - 1 | bits_of(x) & _sign_bit(x)
    return shifted.view(x.dtype)


def shift_right(x: Array, places: int, rounds: bool = False) -> Array:
    result: Array = x >> places
    return result + (x >> places - 1 & 1) if rounds and places and x.dtype.kind == "i" else result


# Reciprocal and Rsqrt look up 8 bits, as Arm's FRECPE and FRSQRTE do. Both tables are indexed by 512 * mantissa.
_STEPS = np.arange(512)
_RECIPROCALS = (2**19 // (2 * _STEPS + 1) + 1) // 2 / 256
_MIDPOINTS = np.where(_STEPS < 256, 2 * _STEPS + 1, 2 * (_STEPS // 2 * 2 + 1))
_RSQRTS = np.ceil(np.sqrt(2**28 / _MIDPOINTS)) // 2 / 256


def reciprocal(x: Array) -> Array:
    mantissa, exponent = np.frexp(np.abs(x.astype(np.float64)))
    estimate = np.ldexp(_RECIPROCALS.take((mantissa * 512).astype(np.int64), mode="clip"), -exponent)
    return np.where(np.isfinite(x) & (x != 0), np.copysign(estimate, x).astype(x.dtype), 1 / x)


def rsqrt(x: Array) -> Array:
    mantissa, exponent = np.frexp(x.astype(np.float64))
    odd = exponent & 1
    estimate = np.ldexp(_RSQRTS.take((mantissa * (512 >> odd)).astype(np.int64), mode="clip"), -(exponent + odd) // 2)
    return np.where(np.isfinite(x) & (x > 0), estimate.astype(x.dtype), 1 / np.sqrt(x))


def vector_index(first: Array, lanes: Lanes) -> Array:
    result: Array = (lanes.positions() + first).astype(first.dtype)
    return result


def _not_equal(a: Array, b: Array) -> Array:
    """False for NaN, unlike IEEE 754."""
    result: Array = (a < b) | (a > b)
    return result


COMPARISONS: dict[str, Callable[..., Any]] = {
    "LT": np.less,
    "GT": np.greater,
    "EQ": np.equal,
    "LE": np.less_equal,
    "GE": np.greater_equal,
    "NE": _not_equal,
}


def compare(a: Array, b: Array, mode: str, lanes: Lanes) -> Array:
    flat = COMPARISONS[mode](a.reshape(-1), b.reshape(-1))
    return _pack(flat, lanes)


def compare_taint(marks: list[Array], values: object, mode: str, lanes: Lanes) -> Array:
    return _pack(np.logical_or.reduce([mark.reshape(-1) != 0 for mark in marks]), lanes)


def _pack(flags: Array, lanes: Lanes) -> Array:
    return np.packbits(flags if lanes.active == lanes.width else lanes.grid(flags, False), bitorder="little")


def unpack(choice: Array, lanes: Lanes) -> Array:
    """One flag for each lane. A mask of one repeat's length serves every repeat."""
    flags = np.unpackbits(choice.reshape(-1), bitorder="little").view(bool)
    return lanes.pick(flags if len(flags) > lanes.width else np.resize(flags, (lanes.repeats, lanes.width)))


def select(choice: Array, a: Array, b: Array, lanes: Lanes) -> Array:
    return np.where(unpack(choice, lanes), a.reshape(-1), b.reshape(-1))


def select_taint(marks: list[Array], values: list[Array] | None, lanes: Lanes) -> Array:
    """Only the chosen side counts. With no data to choose by, a lane is undefined if both sides are."""
    unsure, a, b = (*marks, np.zeros((), marks[1].dtype))[:3]
    chosen = a.reshape(-1) & b.reshape(-1) if values is None else select(values[0], a, b, lanes)
    result: Array = (chosen != 0) | unpack(unsure, lanes)
    return result


def masking_taint(absorbing: int) -> Callable[[list[Array], list[Array] | None], Array]:
    """And, or: a defined bit of the `absorbing` value hides an undefined one."""

    def taint(marks: list[Array], values: list[Array] | None) -> Array:
        a, b = (mark.reshape(-1) for mark in marks)
        result: Array = a & b
        if values is not None:
            passes_a, passes_b = (~bits_of(v).reshape(-1) if absorbing else bits_of(v).reshape(-1) for v in values)
            result |= a & passes_b | b & passes_a
        return result

    return taint
