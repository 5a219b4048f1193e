"""Single numbers as the chip takes them."""

import math
from functools import cache
from typing import Any

import numpy as np

from tilemu.emulator.dtypes import DType


class Float(float):
    """A float that equals only one of the same bits. Python holds -0.0 equal to 0.0 and 1.0 to 1; a cache must not."""

    __slots__ = ()
    __hash__ = float.__hash__

    def __eq__(self, other: object) -> bool:
        return type(other) is Float and self.hex() == other.hex()

    def __ne__(self, other: object) -> bool:
        return not self == other


@cache
def bit_width(dtype: DType) -> int:
    return 4 if dtype.name == "int4" else 8 * dtype.itemsize


@cache
def integer_range(dtype: DType) -> tuple[int, int] | None:
    """The lowest and the highest value, or None for a float type."""
    if "int" not in dtype.name:
        return None
    low = 0 if dtype.name.startswith("u") else -(1 << bit_width(dtype) - 1)
    return low, low + (1 << bit_width(dtype)) - 1


def exactly(value: Any, dtype: DType, what: str) -> Any:
    """`to_element` for a number from the host, which may be rounded but must not wrap, overflow or lose a fraction."""
    with np.errstate(over="ignore"):
        element = to_element(value, dtype)
    if element != value if integer_range(dtype) else math.isinf(element) and not math.isinf(value):
        raise ValueError(f"{what} is {dtype}, so {value} would arrive as {element}; use a type that holds it")
    return element


def to_element(value: Any, dtype: DType) -> Any:
    """What the scalar unit makes of a number where it expects `dtype`: an int, or a NumPy float."""
    limits = integer_range(dtype)
    if limits is None:
        return dtype.type(float(value) if type(value) is Float else value)
    low, high = limits
    if isinstance(value, (int, np.integer)):  # integers wrap, and floats saturate
        return (int(value) - low) % (high - low + 1) + low
    return min(max(math.trunc(np.nan_to_num(float(value))), low), high)
