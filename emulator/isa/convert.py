"""Conversions between element types, in every rounding mode."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from tilemu.emulator.dtypes import INT4, Array, DType
from tilemu.emulator.isa.arithmetic import bits_of

_BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
_BFLOAT16_HEADROOM = np.float32(1.005)  # takes all above the largest bfloat16 past the largest float32
_TO_WHOLE: dict[str, Callable[..., Any]] = {
    "NONE": np.rint,
    "RINT": np.rint,
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "TRUNC": np.trunc,
    "ROUND": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "ODD": np.rint,
}


def cast(x: Array, dtype: DType, mode: str = "RINT") -> Array:
    """Integer results saturate, and NaN gives 0."""
    to_integer = dtype.kind in "iu" or dtype == INT4
    if to_integer and x.dtype.kind in "iu":
        target, source = ml_dtypes.iinfo(dtype), np.iinfo(x.dtype)
        return np.asarray(np.clip(x, max(target.min, source.min), min(target.max, source.max)), dtype)
    if to_integer or dtype == x.dtype:
        whole = _TO_WHOLE[mode](x.astype(np.float64))
        return _saturate(whole, dtype) if to_integer else np.asarray(whole + 0.0, dtype)  # + 0.0 turns -0 into +0
    if dtype == _BFLOAT16:
        np.multiply(x, _BFLOAT16_HEADROOM)  # raises the overflow flag, which ml_dtypes does not
    if mode == "ROUND" and x.dtype == np.float32:  # a set last bit only breaks ties, away from zero
        return np.asarray((bits_of(x) | np.isfinite(x)).view(np.float32), dtype)
    nearest = x.astype(dtype)
    return nearest if mode in ("NONE", "RINT") else _directed(_exact(x), nearest, mode)


def _saturate(whole: Array, dtype: DType) -> Array:
    limits = ml_dtypes.iinfo(dtype)
    inside = np.clip(np.nan_to_num(whole), limits.min, np.nextafter(limits.max + 1.0, 0)).astype(np.int64)
    return np.where(whole >= limits.max, limits.max, inside).astype(dtype)


def _exact(x: Array) -> Array:
    """As float64. Of a long int64, the dropped bits leave a sticky bit, which is all that rounding needs."""
    if x.dtype == np.int64:
        x = np.where((x >> 53) + 1 & ~1, x & ~0x7FF | np.where(x & 0x7FF, 0x800, 0), x)
    return x.astype(np.float64)


def _directed(exact: Array, nearest: Array, mode: str) -> Array:
    infinity, got = nearest.dtype.type(np.inf), nearest.astype(np.float64)
    down = np.where(got > exact, np.nextafter(nearest, -infinity), nearest)
    up = np.where(got < exact, np.nextafter(nearest, infinity), nearest)
    if mode == "ROUND":
        tie = exact - down.astype(np.float64) == up.astype(np.float64) - exact
        return np.where(tie, np.where(exact < 0, down, up), nearest)
    goes_down: Any = {"FLOOR": True, "CEIL": False, "TRUNC": exact > 0, "ODD": bits_of(down) & 1}[mode]
    return np.where(goes_down, down, up)


def cast_int4(x: Array, dtype: DType, mode: str) -> Array:
    """Two int4 values share a byte, the first in its low half."""
    if dtype != INT4:
        halves = np.stack([x.reshape(-1) << 4, x.reshape(-1)], axis=-1).view(np.int8) >> 4
        return halves.astype(dtype)
    nibbles = cast(x.reshape(-1, 2), INT4, mode).astype(np.int8).view(np.uint8)
    result: Array = nibbles[:, 0] & 15 | nibbles[:, 1] << 4
    return result


def cast_int4_taint(marks: list[Array], values: object, dtype: DType, mode: str) -> Array:
    undefined = marks[0].reshape(-1) != 0
    return np.asarray(undefined.reshape(-1, 2).any(axis=1)) if dtype == INT4 else undefined.repeat(2)


def widened(x: Array) -> Array:
    """The fused casts hold an int16 sum without wrapping."""
    return x.astype(np.int32) if x.dtype.kind == "i" else x


def relu_cast(x: Array, dtype: DType) -> Array:
    """Unlike relu, it gives 0 for NaN."""
    return cast(np.where(x > 0, x, 0), dtype)


def dequantise(x: Array, scale: float) -> Array:
    """int32 to float16."""
    result: Array = (x * np.float64(np.float16(scale))).astype(np.float16)
    return result


def quantise(x: Array, dtype: DType, scales: Array, offsets: Array) -> Array:
    """int16 to 8 bits. The chip keeps 10 bits of each scale's mantissa."""
    kept = (bits_of(scales.astype(np.float32)) & 0xFFFFE000).view(np.float32)
    return _saturate(np.clip(np.rint(x.reshape(-1) * kept), -256, 255) + offsets, dtype)
