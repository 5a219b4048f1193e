"""The Unified Buffer: real bytes, which bits of them are undefined, and the buffers laid over them."""

from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeVar

import numpy as np

from tilemu.emulator.chips import BLOCK, LIBRARY_SCRATCH, Chip
from tilemu.emulator.dtypes import Array, DType
from tilemu.emulator.memory.footprints import at_every_byte
from tilemu.emulator.memory.shadow import Shadow
from tilemu.emulator.sites import NOWHERE, Line, Site

POISON = 0xFF  # what undefined bytes hold: NaN in every float type
CACHE_LIMIT = 1 << 15  # entries in each cache of buffers, views or decoded calls
_MARGIN = 64 * 1024  # bytes past the end that a kernel can overrun while faults are collected

T = TypeVar("T")


class Use(Enum):
    QUEUE = auto()
    PLAIN = auto()
    HOISTED = auto()  # a compiler declares it ahead of the kernel's first statement
    STACK = auto()  # the free space that library calls borrow
    LIBRARY = auto()
    REGISTER = auto()


@dataclass(frozen=True, slots=True, eq=False)
class Buffer:
    start: int
    size: int
    use: Use
    label: str  # its position, or what the library uses it for
    line: Line | None = None  # where it is declared
    variable: str | None = None  # what it is declared as
    slot: int | None = None  # its index in a queue

    @property
    def end(self) -> int:
        return self.start + self.size

    @property
    def name(self) -> str:
        name = self.variable or (f"the {self.label} buffer of {self.line}" if self.line else self.label)
        return name + (f" (buffer {self.slot})" if self.slot else "")


class _Elements(dict[DType, Array]):
    """For each type, a view in which index i is the element that starts at byte i."""

    def __init__(self, memory: Array) -> None:
        self._memory = memory

    def __missing__(self, dtype: DType) -> Array:
        return self.setdefault(dtype, at_every_byte(self._memory, dtype))


class UnifiedBuffer:
    """The memory of one core. When that core ends, the next one takes it over."""

    def __init__(self, chip: Chip) -> None:
        self.size = chip.ub_bytes
        self.reach = self.size + _MARGIN
        self.bytes: Array = _aligned(self.reach + BLOCK)
        self.memory, self.elements = self.bytes.data, _Elements(self.bytes)
        self.undefined = Shadow(len(self.bytes))
        self.mark_epoch = 0  # grows whenever a shadow of the UB gains a mark
        self._buffers: dict[Hashable, Buffer] = {}
        self._queue_buffers: list[Buffer] = []
        self.queues_have_aliases = False  # whether any other buffer has shared bytes with one of a queue
        scratch_start = self.size - LIBRARY_SCRATCH
        self.library = Buffer(scratch_start, LIBRARY_SCRATCH, Use.LIBRARY, "the library's scratch")
        self.compare_mask = Buffer(self.reach, BLOCK, Use.REGISTER, "the compare mask")

    def power_on(self) -> None:
        self.bytes.fill(POISON)
        self.undefined.mark_all()
        self.mark_epoch += 1

    def buffer(
        self, start: int, size: int, use: Use, label: str, site: Site = NOWHERE, slot: int | None = None
    ) -> Buffer:
        """The one Buffer object for this declaration, so that cores and iterations share decoded calls."""
        key = (start, size, label, site.line, site.name, slot)
        line = None if site is NOWHERE else site.line
        return self._buffers.get(key) or self._declare(key, Buffer(start, size, use, label, line, site.name, slot))

    def _declare(self, key: Hashable, new: Buffer) -> Buffer:
        if not self.queues_have_aliases:
            others = self._buffers.values() if new.use is Use.QUEUE else self._queue_buffers
            self.queues_have_aliases = any(old.start < new.end and new.start < old.end for old in others)
            self._queue_buffers += [new] * (new.use is Use.QUEUE)
        return remember(self._buffers, key, new)


def _aligned(size: int) -> Array:
    """Bytes that start on a cache line, where NumPy's vector loops run fastest."""
    padded = np.empty(size + 64, np.uint8)
    start = -padded.ctypes.data % 64
    return padded[start : start + size]


def remember(cache: dict[Hashable, T], key: Hashable, value: T, limit: int = CACHE_LIMIT) -> T:
    """Add to a cache, which starts afresh when it is full."""
    if len(cache) >= limit:
        cache.clear()
    cache[key] = value
    return value
