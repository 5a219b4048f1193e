"""How a flat run of items is dealt to cores and cut into tiles."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import SupportsIndex

from tilemu.tiling.record import counted
from tilemu.tiling.sizes import whole


@dataclass(frozen=True)
class Split:
    """Each core takes one contiguous span of whole units, and walks it in full tiles and then a tail.

    The first `units mod cores` cores take one unit more. Only the last unit may be partial.
    """

    total: int
    unit: int
    cores: int  # those that have work: at most one a unit, and 1 when there is nothing to do
    tile: int

    @property
    def units(self) -> int:
        return -(-self.total // self.unit)

    def span(self, core: SupportsIndex) -> range:
        """The items of one core; empty for a core beyond `cores`."""
        index = whole("core", core)
        return range(self._start(index), self._start(index + 1))

    def tiles(self, core: SupportsIndex) -> Iterator[tuple[int, int]]:
        """The (start, length) of each tile of one core."""
        span = self.span(core)
        return ((start, min(self.tile, span.stop - start)) for start in span[:: self.tile])

    @property
    def span_counts(self) -> dict[int, int]:
        """How many cores take each number of items; at most three entries, longest first."""
        longer = self.units % self.cores
        counts: Counter[int] = Counter()
        for core, number in ((0, longer), (longer, self.cores - longer - 1), (self.cores - 1, 1)):
            counts[self._start(core + 1) - self._start(core)] += number
        return _longest_first(counts)

    @property
    def tile_counts(self) -> dict[int, int]:
        """How many tiles have each length, over all cores; at most four entries, longest first."""
        counts: Counter[int] = Counter()
        for length, cores in self.span_counts.items():
            counts[self.tile] += length // self.tile * cores
            counts[length % self.tile] += cores
        return _longest_first(counts)

    @property
    def tile_lengths(self) -> tuple[int, ...]:
        """The distinct tile lengths, longest first."""
        return tuple(self.tile_counts)

    @property
    def tile_count(self) -> int:
        return sum(self.tile_counts.values())

    def __str__(self) -> str:
        tiles = ", ".join(f"{counted(number, 'tile')} of {size}" for size, number in self.tile_counts.items())
        return f"{counted(self.total, 'item')} on {counted(self.cores, 'core')}: {tiles or 'no tiles'}"

    def _start(self, core: int) -> int:
        each, longer = divmod(self.units, self.cores)
        return min((core * each + min(core, longer)) * self.unit, self.total)


def split(total: SupportsIndex, unit: SupportsIndex, cores: SupportsIndex, tile: SupportsIndex) -> Split:
    """Deal `total` items to at most `cores` cores in whole units. `unit` and `tile` count items."""
    total, unit = whole("total", total), whole("unit", unit, 1)
    busy = min(whole("cores", cores, 1), -(-total // unit))
    return Split(total, unit, max(busy, 1), whole("tile", tile, 1))


def _longest_first(counts: Counter[int]) -> dict[int, int]:
    return {length: number for length, number in sorted(counts.items(), reverse=True) if length and number}
