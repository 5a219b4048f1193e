"""Which bytes an operand touches, relative to its first address."""

import math
from functools import lru_cache
from types import EllipsisType

import numpy as np

from tilemu.emulator.dtypes import Array, DType


class Window:
    """The elements `array[pick]` of some memory."""

    __slots__ = ("array", "pick", "shape")

    def __init__(self, array: Array, pick: Array | EllipsisType, shape: tuple[int, ...]) -> None:
        self.array, self.pick, self.shape = array, pick, shape

    def load(self) -> Array:
        return self.array[self.pick]

    def store(self, values: Array) -> None:
        self.array[self.pick] = values.reshape(self.shape) if values.size > 1 else values.reshape(())


class Footprint:
    """Elements of `itemsize` bytes, in the order that an instruction handles them.

    They lie at regular byte `strides`, or at the `listed` byte offsets where there is no such rule. All are within
    bytes `lo:hi`, and those of a `dense` footprint fill them in order.
    """

    __slots__ = ("_bits", "dense", "hi", "itemsize", "listed", "lo", "shape", "size", "strides")

    def __init__(
        self, shape: tuple[int, ...], itemsize: int, strides: tuple[int, ...] = (), listed: Array | None = None
    ) -> None:
        """With neither strides nor a list, the elements follow one another."""
        self.shape, self.itemsize, self.strides, self.listed = shape, itemsize, strides, listed
        self.size = size = math.prod(shape)
        self.lo, self.hi = 0, size * itemsize
        self.dense = listed is None and (not strides or _is_dense(shape, strides, itemsize))
        self._bits: int | None = None
        if size and listed is not None:
            self.lo, self.hi = int(listed.min()), int(listed.max()) + itemsize
        elif size and not self.dense:
            self.hi = sum([(n - 1) * stride for n, stride in zip(shape, strides, strict=True)]) + itemsize

    def offsets(self) -> Array:
        """The byte offset of each element."""
        if self.listed is not None:
            return self.listed
        if self.dense:
            return np.arange(0, self.hi, self.itemsize).reshape(self.shape)
        offsets = np.zeros((), np.int64)
        for n, stride in zip(self.shape, self.strides, strict=True):
            offsets = offsets[..., None] + np.arange(n) * stride
        return offsets

    def offset_of(self, index: int) -> int:
        return index * self.itemsize if self.dense else int(self.offsets().flat[index])

    def array(self, memory: Array, address: int, dtype: DType) -> Array:
        """A view of the elements, which must not be listed."""
        return np.ndarray(self.shape, dtype, memory, address, self.strides or None)

    def window(self, memory: Array, address: int, dtype: DType) -> Window:
        if self.listed is None:
            return Window(self.array(memory, address, dtype), ..., self.shape)
        return Window(at_every_byte(memory, dtype), self.listed + address, self.shape)

    @property
    def repeats_bytes(self) -> bool:
        """Whether the strides lead back to bytes that were touched before."""
        if self.dense or self.listed is not None or _is_nested(self.shape, self.strides, self.itemsize):
            return False
        return self.bits.bit_count() < self.size * self.itemsize

    @property
    def is_one_to_one(self) -> bool:
        """Whether a NumPy view can take one result for each element."""
        return self.listed is None and not self.repeats_bytes

    @property
    def bits(self) -> int:
        """Bit i is set if byte `lo + i` is touched."""
        if self.dense:
            return (1 << self.hi) - 1
        if self._bits is None:
            touched = np.zeros(self.hi - self.lo, np.uint8)
            self.window(touched, -self.lo, UNSIGNED[self.itemsize]).store(~np.zeros((), UNSIGNED[self.itemsize]))
            self._bits = int.from_bytes(np.packbits(touched, bitorder="little").tobytes(), "little")
        return self._bits


UNSIGNED: dict[int, DType] = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def at_every_byte(memory: Array, dtype: DType) -> Array:
    return np.ndarray(len(memory) - dtype.itemsize + 1, dtype, memory, 0, (1,))


def _is_dense(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> bool:
    for n, stride in zip(reversed(shape), reversed(strides), strict=True):
        if n > 1 and stride != itemsize:
            return False
        itemsize *= n
    return True


def _is_nested(shape: tuple[int, ...], strides: tuple[int, ...], reach: int) -> bool:
    """Whether each axis steps over all that the axes with shorter strides reach."""
    for stride, n in sorted(zip(strides, shape, strict=True)):
        if n > 1 and stride < reach:
            return False
        reach += (n - 1) * stride
    return True


@lru_cache(maxsize=1024)
def strided(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> Footprint:
    return Footprint(shape, itemsize, strides)


@lru_cache(maxsize=1024)
def contiguous(shape: tuple[int, ...], itemsize: int) -> Footprint:
    return Footprint(shape, itemsize)


def listed(offsets: Array, itemsize: int) -> Footprint:
    return Footprint(offsets.shape, itemsize, listed=offsets)


def first_shared_byte(a: Footprint, a_address: int, b: Footprint, b_address: int) -> int | None:
    a_lo, b_lo = a_address + a.lo, b_address + b.lo
    if a_lo >= b_address + b.hi or b_lo >= a_address + a.hi or not (a.size and b.size):
        return None
    lo = max(a_lo, b_lo)
    if a.dense and b.dense:
        return lo
    shared = a.bits >> (lo - a_lo) & b.bits >> (lo - b_lo)
    return lo + (shared & -shared).bit_length() - 1 if shared else None
