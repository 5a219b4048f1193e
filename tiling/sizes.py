"""Shapes, sizes and types as callers give them, checked and reduced to plain integers."""

import math
import operator
import re
from collections.abc import Iterable
from typing import Literal, SupportsIndex, TypeAlias

from tilemu.emulator.chips import BLOCK, round_up
from tilemu.emulator.dtypes import as_dtype

Shape: TypeAlias = SupportsIndex | Iterable[SupportsIndex]

FIELD_MAX = 2**32 - 1  # the vendor's sizes are unsigned 32-bit


class TilingError(ValueError):
    """No usable tiling exists for these arguments. The message names the cause and the cure."""


def whole(name: str, value: SupportsIndex, least: int = 0) -> int:
    """`value` as a Python int, which unlike a NumPy integer cannot wrap."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    number = operator.index(value)
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    return number


def within_32_bits(what: str, value: int) -> int:
    if value > FIELD_MAX:
        raise TilingError(
            f"{what} is {value}, past the 32 bits that the vendor's sizes have. "
            "Give the sizes of one tile in the UB, not of the whole tensor."
        )
    return value


def dimensions(shape: Shape, least: int = 0) -> tuple[int, ...]:
    if isinstance(shape, str | bytes):
        raise TypeError(f"shape must be a tuple of integers such as (128, 1024), not {shape!r}")
    sizes = shape if isinstance(shape, Iterable) else (shape,)
    return tuple(whole("each axis of shape", size, least) for size in sizes)


def rows_and_columns(shape: Shape) -> tuple[int, int]:
    """The last axis is the row."""
    *rows, columns = dimensions(shape, 1) or (1,)
    return math.prod(rows), columns


def element_bytes(dtype: object, name: str = "dtype") -> int:
    found = as_dtype(dtype)
    if found.char not in "ef":
        raise ValueError(f"{name} must be half or float, not {found.name}; cast the data to float32 first")
    return found.itemsize


def api_name(name: str, known: Iterable[str]) -> str:
    """`LogSoftMax` or `log-softmax` as the known name `log_softmax`. An unknown name stays as it is."""
    if name in known:
        return name
    letters = re.sub(r"[\s_-]", "", str(name)).lower()
    return next((each for each in known if each.replace("_", "") == letters), name)


def layout_name(layout: str) -> Literal["ND", "NZ"]:
    name = str(layout).strip().upper()
    if name not in ("ND", "NZ", "FRACTAL_NZ"):
        raise ValueError(f"layout must be 'ND' or 'NZ', not {layout!r}")
    return "ND" if name == "ND" else "NZ"


def matrix(shape: Shape, itemsize: int) -> tuple[int, int]:
    """The rows and columns of a softmax input: the last axis is the row, and must fill whole blocks."""
    sizes = dimensions(shape)
    if not sizes or 0 in sizes:
        raise TilingError(f"shape {sizes} has no row to tile. Give at least one axis, and none of size 0.")
    m, k = math.prod(sizes[:-1]), sizes[-1]
    within_32_bits(f"the element count of shape {sizes}", m * k)
    if k * itemsize % BLOCK:
        raise TilingError(
            f"a row of {k} elements has {k * itemsize} bytes, which is not a multiple of {BLOCK}. "
            f"Pad the last axis to {round_up(k, BLOCK // itemsize)}."
        )
    return m, k
