"""A case: the shapes and dtypes of one call, and the values that fill them."""

import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tilemu.emulator.dtypes import Array, DType
from tilemu.tiling.sizes import dimensions

Shape: TypeAlias = tuple[int, ...]

MAX_ELEMENTS = 1 << 28  # of one input; a case with its reference takes about 40 bytes for each


class Domain(NamedTuple):
    low: float
    high: float
    has_zero: bool = False  # in one place, which chance would hardly hit


# Floats come from the first of these on which the reference is finite, so that a logarithm is not checked on NaN.
DOMAINS = (Domain(-4, 4, has_zero=True), Domain(-4, 4), Domain(0.1, 4), Domain(0.05, 0.95), Domain(1.05, 4))
PLAIN = DOMAINS[1]  # where there is no reference to ask


class Types(NamedTuple):
    """The dtype of each input, and the one that names them all."""

    main: DType
    inputs: tuple[DType, ...]

    def __str__(self) -> str:
        return ", ".join(dtype.name for dtype in (self.inputs if len(set(self.inputs)) > 1 else [self.main]))


@dataclass(frozen=True)
class Case:
    entry: Shape | tuple[Shape, ...]
    """One shape for all inputs, or one for each."""
    types: Types

    @property
    def is_one_shape(self) -> bool:
        return not (self.entry and isinstance(self.entry[0], tuple))

    @property
    def shapes(self) -> tuple[Shape, ...]:
        entry: Any = self.entry
        return (entry,) * max(1, len(self.types.inputs)) if self.is_one_shape else tuple(entry)

    @property
    def size(self) -> tuple[int, int]:
        """Orders cases: by elements, and then by axes."""
        return max(map(math.prod, self.shapes)), sum(map(len, self.shapes))

    def resized(self, axis: int, length: int) -> "Case":
        shape = list(self.shapes[0])
        shape[axis] = length
        return replace(self, entry=tuple(shape))

    def generator(self, seed: int) -> np.random.Generator:
        """The same in every process, and whichever other cases are tried."""
        return np.random.default_rng([seed, zlib.crc32(repr(self.entry).encode())])


def parse_entry(entry: Any) -> Shape | tuple[Shape, ...]:
    """An entry of `shapes`, as a user gives it."""
    parts = list(entry) if isinstance(entry, Iterable) and not isinstance(entry, str | bytes) else entry
    is_nested = isinstance(parts, list) and any(isinstance(part, Iterable) for part in parts)
    shapes = tuple(map(dimensions, parts if is_nested else [parts]))
    for shape in shapes:
        if math.prod(shape) > MAX_ELEMENTS:
            raise ValueError(f"shape {spelt(shape)} has more than {MAX_ELEMENTS:,} elements, the limit of a check")
    return shapes if is_nested else shapes[0]


def spelt(*shapes: Shape) -> str:
    """As the command line takes them."""
    distinct = shapes if len(set(shapes)) > 1 else shapes[:1]
    return ":".join("x".join(map(str, shape)) or "()" for shape in distinct)


def draw(rng: np.random.Generator, shape: Shape, dtype: DType, domain: Domain) -> Array:
    """Integers are never 0, and small enough that a product of two fits."""
    low, high, has_zero = domain
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        sizes = rng.integers(1, 12 if dtype.itemsize == 1 else 101, shape, dtype)
        signed = low < 0 and dtype.kind == "i"
        return np.asarray(np.where(rng.random(shape) < 0.5, -sizes, sizes) if signed else sizes)
    values = np.asarray(rng.random(shape, np.float32) * (high - low) + low)
    if has_zero and values.size > 1:
        values.flat[rng.integers(values.size)] = 0
    if dtype.kind == "c":
        values = values + 1j * draw(rng, shape, np.dtype(np.float32), domain)
    return np.asarray(values, dtype)
