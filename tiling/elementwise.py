"""The least and most scratch of the elementwise high-level APIs, in bytes."""

import math
from collections.abc import Callable
from functools import partial

from tilemu.emulator.chips import REPEAT, Chip
from tilemu.emulator.dtypes import as_dtype
from tilemu.tiling.costs import WORD
from tilemu.tiling.sizes import Shape, dimensions, element_bytes

# How many buffers of the input's size a function keeps live: (half, float).
_BUFFERS = {
    "acos": (6, 2),
    "acosh": (2, 1),
    "asin": (6, 2),
    "asinh": (3, 3),
    "atan": (12, 5),
    "atanh": (4, 1),
    "axpy": (4, 0),
    "ceil": (2, 1),
    "cos": (8, 3),
    "cosh": (6, 2),
    "digamma": (16, 7),
    "erf": (8, 3),
    "erfc": (16, 7),
    "exp": (8, 3),
    "floor": (2, 0),
    "fmod": (8, 1),
    "frac": (4, 0),
    "geglu": (4, 0),
    "lgamma": (26, 8),
    "log": (0, 0),
    "log10": (0, 0),
    "log2": (2, 0),
    "round": (1, 0),
    "sigmoid": (1, 1),
    "sign": (3, 3),
    "silu": (0, 0),
    "sin": (8, 3),
    "sinh": (4, 1),
    "swiglu": (6, 0),
    "swish": (0, 0),
    "tan": (10, 4),
    "tanh": (4, 1),
    "trunc": (2, 1),
}

REUSES_SOURCE = frozenset({"cos", "digamma", "exp", "lgamma", "sin"})  # float src can be one of the buffers


def _count(shape: Shape) -> int:
    return math.prod(dimensions(shape, 1))


def _math(api: str, shape: Shape, dtype: object, chip: Chip, reuse_source: bool = False) -> tuple[int, int]:
    count, itemsize = _count(shape), element_bytes(dtype)
    half = itemsize == 2
    buffers = chip.math_buffers.get(api, _BUFFERS[api])[0 if half else 1]
    if not chip.softmax_in_chunks and api in ("digamma", "lgamma"):  # these too take everything at once
        size = count * WORD if api == "lgamma" else buffers * max(count * itemsize, REPEAT)
        return size, size
    if api == "acosh":
        return buffers * REPEAT, max(buffers * count, REPEAT) * itemsize
    if half and api in ("exp", "log2"):  # these count their buffers as float32
        buffers, itemsize = buffers // 2, WORD
    elif reuse_source and not half and api in REUSES_SOURCE:
        buffers -= 1
    return buffers * REPEAT, buffers * max(count * itemsize, REPEAT)


def _power(
    shape: Shape, dtype: object, chip: Chip, scalar: bool = False, reuse_source: bool = False
) -> tuple[int, int]:
    """`scalar`: the base or the exponent is one number."""
    count, found = _count(shape), as_dtype(dtype)
    if found.name not in chip.power_buffers:
        raise ValueError(f"power takes half, float or int32, not {found.name}")
    if not chip.softmax_in_chunks:
        size = 0 if found.kind == "i" else 3 * WORD * count
        return size, size
    buffers = chip.power_buffers[found.name]
    buffers += scalar and found.itemsize == WORD
    piece, extra = REPEAT // WORD * found.itemsize, 0 if found.kind == "i" else REPEAT
    return buffers * piece + extra, buffers * max(count * found.itemsize, piece) + extra


def _xor(shape: Shape, dtype: object, chip: Chip, reuse_source: bool = False) -> tuple[int, int]:
    return REPEAT, max(_count(shape) * as_dtype(dtype).itemsize, REPEAT)


def _in_float32(buffers: int, shape: Shape, dtype: object, chip: Chip, reuse_source: bool = False) -> tuple[int, int]:
    return buffers * REPEAT, buffers * max(_count(shape) * WORD, REPEAT)


def _reglu(shape: Shape, dtype: object, chip: Chip, reuse_source: bool = False) -> tuple[int, int]:
    return (REPEAT, REPEAT) if as_dtype(dtype).itemsize == WORD else _math("swiglu", shape, "half", chip)


def _clamp(shape: Shape, dtype: object, chip: Chip, reuse_source: bool = False) -> tuple[int, int]:
    lanes = REPEAT // element_bytes(dtype)
    return lanes, max(_count(shape), lanes)


SCRATCH_RULES: dict[str, Callable[..., tuple[int, int]]] = {
    "power": _power,
    "reglu": _reglu,
    "xor": _xor,
    "dropout": partial(_in_float32, 2),
    **dict.fromkeys(("gelu", "faster_gelu", "faster_gelu_v2"), partial(_in_float32, 3)),
    **dict.fromkeys(("clamp_max", "clamp_min"), _clamp),
    **{api: partial(_math, api) for api in _BUFFERS},
}
