"""The addresses that a program sees for device memory. The data stays in Python."""

import heapq
from bisect import bisect_right, insort
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from tilemu.emulator.dtypes import DType
from tilemu.emulator.sites import Site

UB_SPAN = 1 << 32  # the UB comes first, so the low half of a pointer into it is the address on the chip
_GAP = 1 << 16  # the least distance between allocations, and their alignment
_FREED_KEPT = 1024
_ADDRESS = attrgetter("address")


@dataclass(eq=False, kw_only=True)
class Allocation:
    name: str
    size: int
    value: Any
    """What a launch takes as the argument: an array, or a marked one."""
    known: bytes | None = None
    """Its bytes, if a kernel may read them even under compute=False."""
    used_as: DType | None = None
    """For marked bytes, as from aclrtMalloc: the type that a kernel last gave them, in which messages count."""
    address: int = 0
    freed_at: Site | None = None

    def typed(self) -> Any:
        if self.used_as is None or self.size % self.used_as.itemsize:
            return self.value
        return replace(self.value, array=self.value.array.view(self.used_as))


class Device:
    def __init__(self, program: Path, start: int, size: int) -> None:
        self.start, self.end, self._program = start, start + size, program
        self._tables: dict[int, Allocation] = {}  # by their address in the program
        self._allocations: list[Allocation] = []  # by address
        self._freed: dict[Allocation, None] = {}  # the latest keep their addresses, so that a use of one is named
        self._gaps = [(UB_SPAN - size, start + UB_SPAN)]  # a heap of (-length, start)

    def place(self, allocation: Allocation) -> bool:
        """Put it in the middle of the widest gap, so that a pointer that strays is still nearest to its own."""
        negative, start = self._gaps[0]
        end, spare = start - negative, -negative - allocation.size
        if spare < 4 * _GAP:
            return False
        allocation.address = address = (start + spare // 2) // _GAP * _GAP
        heapq.heapreplace(self._gaps, (start - address, start))
        heapq.heappush(self._gaps, (address + allocation.size - end, address + allocation.size))
        insort(self._allocations, allocation, key=_ADDRESS)
        return True

    def table(self, address: int) -> int:
        """The place on the device of an address in one of the program's own arrays. Any other stays as it is."""
        from tilemu.frontends.ascendc.debug_info import table_at  # slow to import

        if not (found := table_at(self._program, address)):
            return address
        name, start, data = found
        if start not in self._tables:
            value = np.frombuffer(bytearray(data), np.uint8)
            self._tables[start] = Allocation(name=name, size=len(data), value=value, known=data)
            self.place(self._tables[start])
        return self._tables[start].address + address - start

    def free(self, allocation: Allocation, site: Site) -> None:
        allocation.freed_at, allocation.value = site, None
        self._freed[allocation] = None
        if len(self._freed) > _FREED_KEPT:
            del self._freed[oldest := next(iter(self._freed))]
            del self._allocations[bisect_right(self._allocations, oldest.address, key=_ADDRESS) - 1]
            heapq.heappush(self._gaps, (-oldest.size, oldest.address))

    def in_ub(self, address: int) -> bool:
        return 0 <= address - self.start < UB_SPAN

    def nearest(self, address: int) -> Allocation | None:
        """None if the address is not one of GM."""
        if not self.start + UB_SPAN <= address < self.end:
            return None
        at = bisect_right(self._allocations, address, key=_ADDRESS)
        neighbours = self._allocations[max(at - 1, 0) : at + 1]
        return min(neighbours, key=lambda a: max(a.address - address, address - a.address - a.size), default=None)
