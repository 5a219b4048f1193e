"""Sets of UB bytes, for questions about many accesses at once."""

import numpy as np

from tilemu.emulator.dtypes import Array
from tilemu.emulator.memory.footprints import UNSIGNED, Footprint, Window, listed

# Ranges of bytes are filled from these, and compared with them. They are longer than any UB.
ZEROS, ONES = memoryview(bytes(1 << 19)), memoryview(b"\xff" * (1 << 19))


class ByteSet:
    """Some of the bytes `lo:hi`. A member holds 0xFF."""

    def __init__(self, lo: int, hi: int) -> None:
        self._lo, self._bytes = lo, bytearray(hi - lo)
        self._memory = memoryview(self._bytes)

    def add(self, footprint: Footprint, address: int) -> Footprint | None:
        """Add the bytes of an access. Returns None if none was new, and of listed elements only the new ones."""
        start = address - self._lo
        if self._bytes.find(0, start + footprint.lo, start + footprint.hi) < 0:
            return None
        if footprint.dense:
            self._memory[start : start + footprint.hi] = ONES[: footprint.hi]
            return footprint
        window = self._window(footprint, start)
        missing = ~window.load()
        window.array[window.pick] = (1 << 8 * footprint.itemsize) - 1
        new = np.count_nonzero(missing)
        if footprint.listed is not None and 0 < new < missing.size:
            return listed(footprint.listed[missing != 0], footprint.itemsize)
        return footprint if new else None

    def meets(self, footprint: Footprint, address: int) -> bool:
        start = address - self._lo
        if self._bytes.find(0xFF, start + footprint.lo, start + footprint.hi) < 0:
            return False
        return footprint.dense or bool(np.count_nonzero(self._window(footprint, start).load()))

    def _window(self, footprint: Footprint, start: int) -> Window:
        memory: Array = np.frombuffer(self._bytes, np.uint8)
        return footprint.window(memory, start, UNSIGNED[footprint.itemsize])
