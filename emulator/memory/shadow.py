"""A shadow of the UB: a mark on each bit that has some property, such as being undefined, and where it came from."""

from typing import Protocol

import numpy as np

from tilemu.emulator.chips import BLOCK
from tilemu.emulator.dtypes import Array
from tilemu.emulator.memory.byte_sets import ONES, ZEROS
from tilemu.emulator.memory.footprints import UNSIGNED, Footprint, Window


class Located(Protocol):
    @property
    def address(self) -> int: ...

    @property
    def footprint(self) -> Footprint: ...


class Shadow:
    def __init__(self, size: int) -> None:
        self.bytes = bytearray(size)  # several times as quick as NumPy for a range
        self.memory = memoryview(self.bytes)
        self.marks: Array = np.frombuffer(self.bytes, np.uint8)
        self._origins: Array = np.zeros(size // BLOCK + 1, np.int32)  # of each block's marks
        self._origin_ids = {"": 0}

    def mark_all(self) -> None:
        self.marks.fill(0xFF)
        self._origins.fill(0)

    def window(self, where: Located) -> Window:
        return where.footprint.window(self.marks, where.address, UNSIGNED[where.footprint.itemsize])

    def is_clear(self, where: Located) -> bool:
        footprint = where.footprint
        if self.bytes.startswith(ZEROS[: footprint.hi - footprint.lo], where.address + footprint.lo):
            return True
        return not footprint.dense and not np.count_nonzero(self.window(where).load())

    def clear(self, where: Located) -> None:
        footprint, address = where.footprint, where.address
        if footprint.dense:
            self.memory[address : address + footprint.hi] = ZEROS[: footprint.hi]
        elif not self.bytes.startswith(ZEROS[: footprint.hi - footprint.lo], address + footprint.lo):
            window = self.window(where)
            window.array[window.pick] = 0

    def is_full(self, where: Located) -> bool:
        footprint = where.footprint
        if self.bytes.startswith(ONES[: footprint.hi - footprint.lo], where.address + footprint.lo):
            return True
        return not footprint.dense and not np.count_nonzero(~self.window(where).load())

    def fill(self, where: Located, origin: str) -> None:
        footprint, address = where.footprint, where.address
        if footprint.dense:
            self.memory[address : address + footprint.hi] = ONES[: footprint.hi]
        else:
            window = self.window(where)
            window.array[window.pick] = (1 << 8 * footprint.itemsize) - 1
        self.blame(where, origin)

    def store(self, where: Located, marks: Array) -> bool:
        """Store bit masks, or booleans that stand for whole elements. Says whether any mark is new."""
        window = self.window(where)
        if marks.dtype == bool:
            marks = -marks.astype(window.array.dtype)
        before = window.load().copy()
        window.store(marks)
        return bool(np.count_nonzero(window.load() & ~before))

    def blame(self, where: Located, origin: str) -> None:
        """Note where the marks in this range came from."""
        first, end = where.address + where.footprint.lo, where.address + where.footprint.hi
        self._origins[first // BLOCK : -(-end // BLOCK)] = self._origin_ids.setdefault(origin, len(self._origin_ids))

    def origin(self, address: int) -> str:
        return list(self._origin_ids)[int(self._origins[address // BLOCK])]

    def first(self, where: Located, among: Array | None = None) -> int | None:
        """The address of the first marked element, of those that `among` picks."""
        if self.is_clear(where):
            return None
        marked = self.window(where).load() != 0
        marked = (marked if among is None else marked & among).reshape(-1)
        index = int(marked.argmax())
        return where.address + where.footprint.offset_of(index) if marked[index] else None
