"""Which bytes an operand touches, relative to its first address."""

import math
from functools import cached_property, lru_cache
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from tilemu.emulator.dtypes import Array, DType


class Window(NamedTuple):
    """The elements `array[index]` of some memory."""

    array: Array
    pick: Array | EllipsisType
    shape: tuple[int, ...]

    def load(self) -> Array:
        return self.array[self.pick]

    def store(self, values: Array) -> None:
        self.array[self.pick] = values.reshape(self.shape) if values.size > 1 else values.reshape(())


class Footprint:
    """Elements of `itemsize` bytes, in the order that an instruction handles them.

    They lie at regular byte `strides`, or at the `listed` byte offsets where there is no such rule.
    """

    def __init__(
        self, shape: tuple[int, ...], itemsize: int, strides: tuple[int, ...] = (), listed: Array | None = None
    ) -> None:
        self.shape, self.itemsize, self.strides, self.listed = shape, itemsize, strides, listed
        self.size = math.prod(shape)
        self.lo = self.hi = 0
        self.dense = listed is None and _is_dense(shape, strides, itemsize)
        if self.size and listed is not None:
            self.lo, self.hi = int(listed.min()), int(listed.max()) + itemsize
        elif self.size:
            self.hi = sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True)) + itemsize

    def offsets(self) -> Array:
        """The byte offset of each element."""
        if self.listed is not None:
            return self.listed
        offsets = np.zeros((), np.int64)
        for n, stride in zip(self.shape, self.strides, strict=True):
            offsets = offsets[..., None] + np.arange(n) * stride
        return offsets

    def offset_of(self, index: int) -> int:
        return index * self.itemsize if self.dense else int(self.offsets().flat[index])

    def window(self, memory: Array, address: int, dtype: DType) -> Window:
        if self.listed is None:
            return Window(np.ndarray(self.shape, dtype, memory, address, self.strides), ..., self.shape)
        at_every_byte: Array = np.ndarray(len(memory) - self.itemsize + 1, dtype, memory, 0, (1,))
        return Window(at_every_byte, self.listed + address, self.shape)

    @property
    def repeats_bytes(self) -> bool:
        return not self.dense and self.listed is None and self.bits.bit_count() < self.size * self.itemsize

    @cached_property
    def bits(self) -> int:
        """Bit i is set if byte `lo + i` is touched."""
        if self.dense:
            return (1 << self.hi) - 1
        touched = np.zeros(self.hi - self.lo, np.uint8)
        self.window(touched, -self.lo, np.dtype(f"i{self.itemsize}")).store(np.array(-1))
        return int.from_bytes(np.packbits(touched, bitorder="little").tobytes(), "little")


def _is_dense(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> bool:
    for n, stride in zip(reversed(shape), reversed(strides), strict=True):
        if n > 1 and stride != itemsize:
            return False
        itemsize *= n
    return True


@lru_cache(maxsize=1024)
def strided(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> Footprint:
    return Footprint(shape, itemsize, strides)


@lru_cache(maxsize=1024)
def contiguous(shape: tuple[int, ...], itemsize: int) -> Footprint:
    return strided(shape, tuple(math.prod(shape[i + 1 :]) * itemsize for i in range(len(shape))), itemsize)


def listed(offsets: Array, itemsize: int) -> Footprint:
    return Footprint(offsets.shape, itemsize, listed=offsets)


def first_shared_byte(a: Footprint, a_address: int, b: Footprint, b_address: int) -> int | None:
    a_lo, b_lo = a_address + a.lo, b_address + b.lo
    lo = max(a_lo, b_lo)
    if lo >= min(a_address + a.hi, b_address + b.hi):
        return None
    if a.dense and b.dense:
        return lo
    shared = a.bits >> (lo - a_lo) & b.bits >> (lo - b_lo)
    return lo + (shared & -shared).bit_length() - 1 if shared else None
