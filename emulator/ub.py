"""The Unified Buffer: real bytes, which bits of them are undefined, and the buffers laid over them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import numpy as np

from tilemu.emulator.chips import BLOCK, LIBRARY_SCRATCH, Chip
from tilemu.emulator.dtypes import Array
from tilemu.emulator.lines import Line

POISON = 0xFF  # what undefined bytes hold: NaN in every float type
CACHE_LIMIT = 1 << 15  # entries in each of a UB's caches
_MARGIN = 64 * 1024  # bytes past the end that a kernel can overrun while faults are collected


class Use(Enum):
    QUEUE = auto()
    PLAIN = auto()
    AUTO = auto()  # of a LocalTensorAuto
    STACK = auto()  # the free space that library calls borrow
    LIBRARY = auto()
    REGISTER = auto()


@dataclass(slots=True, eq=False)
class Buffer:
    start: int
    size: int
    use: Use
    label: str  # its position, or what the library uses it for
    line: Line | None = None  # where it is declared
    slot: int | None = None  # its index in a queue
    idle: bool = False  # a queue buffer between free and alloc
    pipes: frozenset[int] | None = None  # the two pipes that its queue orders
    history: Any = None  # the race check's
    views: dict[Hashable, Any] = field(default_factory=dict)  # the front end's

    @property
    def end(self) -> int:
        return self.start + self.size

    @property
    def name(self) -> str:
        name = self.line and (self.line.target or f"the {self.label} buffer of {self.line}")
        return (name or self.label) + (f" (buffer {self.slot})" if self.slot else "")


class UnifiedBuffer:
    """A core that ends hands its UB to the next, and with it the instructions already bound to it."""

    def __init__(self, chip: Chip) -> None:
        self.size = chip.ub_bytes
        self.reach = self.size + _MARGIN
        self.bytes: Array = _aligned(self.reach + BLOCK)
        self.marks: Array = _aligned(len(self.bytes))  # a set bit is undefined
        self.memory, self.mark_memory = self.bytes.data, self.marks.data  # quicker for single elements
        self.origins: Array = np.empty(len(self.bytes) // BLOCK, np.int32)  # of each block's undefined data
        self.origin_ids = {"": 0}
        self.losses = 0  # grows whenever defined data becomes undefined
        self.buffers: dict[Hashable, Buffer] = {}
        self.calls: dict[Hashable, Any] = {}  # the front end's decoded calls
        scratch_start = self.size - LIBRARY_SCRATCH
        self.library = Buffer(scratch_start, LIBRARY_SCRATCH, Use.LIBRARY, "the library's scratch")
        self.compare_mask = Buffer(self.reach, BLOCK, Use.REGISTER, "the compare mask")

    def power_on(self) -> None:
        self.bytes.fill(POISON)
        self.marks.fill(0xFF)
        self.origins.fill(0)
        self.losses += 1

    def buffer(
        self, start: int, size: int, use: Use, label: str, line: Line | None = None, slot: int | None = None
    ) -> Buffer:
        """The one Buffer object for this declaration, so that cores and iterations share decoded calls."""
        key = (start, size, label, line, slot)
        if key not in self.buffers:
            remember(self.buffers, key, Buffer(start, size, use, label, line, slot))
        return self.buffers[key]


def _aligned(size: int) -> Array:
    """Bytes that start on a cache line, where NumPy's vector loops run fastest."""
    padded = np.empty(size + 64, np.uint8)
    start = -padded.ctypes.data % 64
    return padded[start : start + size]


def remember(cache: dict[Hashable, Any], key: Hashable, value: object) -> None:
    if len(cache) >= CACHE_LIMIT:
        cache.clear()
    cache[key] = value
