"""The scalar unit reaches GM through a cache of 64-byte lines, one cache for each core. Copies go round it.

A line stays cached, and a store stays in it, until the core writes the line back or the kernel ends.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tilemu.emulator.checks.gm_races import READ, Accessor, GmAccess, GmRaces
from tilemu.emulator.dtypes import Array
from tilemu.emulator.memory.footprints import Footprint
from tilemu.emulator.records import MTE3, S
from tilemu.emulator.reporting import report
from tilemu.emulator.sites import NOWHERE, Site

LINE = 64
_FLUSH = "`data_cache_clean_and_invalid`"
_APART = "Keep scalar stores and copies in separate 64-byte lines."


class _Write(NamedTuple):
    """Bytes of a line, as a bit mask, and who writes them."""

    touched: int
    core: int
    pipe: int
    time: int
    site: Site


@dataclass(slots=True)
class _Copy:
    """One core's copy of a line. Sets of its bytes are bit masks."""

    is_cached: bool = True
    outdated: int = 0  # what GM has been given since the line was cached
    outdated_by: Site = NOWHERE
    overtaken: tuple[_Write, ...] = ()  # what may not have reached GM yet when it was
    stored: int = 0  # by this core, since the write-back before its latest store
    stored_by: Site = NOWHERE
    stored_at: int = 0
    written_back_at: int | None = None
    rival: "tuple[int, _Copy] | None" = None  # another core and its copy, which holds stores at the same time


class ScalarCaches:
    """The lines of one argument, in the caches of all cores."""

    def __init__(self, races: GmRaces, auto_sync: bool) -> None:
        self._auto_sync = auto_sync  # a compiler cannot tell lines apart, so it orders all of a core's uses of a tensor
        self._races, self._argument = races, races.argument
        self.lines: dict[int, dict[int, _Copy]] = {}  # by line, then core
        self._stored: dict[int, dict[int, _Copy]] = {}  # those of them that hold stores
        self._cached: dict[int, set[int]] = defaultdict(set)  # the lines of each core

    def holds(self, core: Accessor, offset: int) -> bool:
        return offset // LINE in self._cached[core.index]

    def load(self, core: Accessor, site: Site, offset: int, size: int) -> None:
        line, touched = offset // LINE, (1 << size) - 1 << offset % LINE
        own = self._fetch(core, line)
        if line in self._stored and self._check_read(core, S, line, touched):
            return
        missed = own.outdated_by if own.outdated & touched else None
        for write in own.overtaken:
            if write.touched & touched and core.follows(S, write.core, write.pipe, write.time):  # else they race
                missed = write.site
        if missed:
            summary = f"reads {self._name(line, touched)} from its cache, which has missed the store of {missed}"
            report("scalar-cache", summary, f"Call {_FLUSH} before `get_value`.", about=missed.line)

    def store(self, core: Accessor, site: Site, offset: int, size: int) -> None:
        line, touched = offset // LINE, (1 << size) - 1 << offset % LINE
        own = self._fetch(core, line)
        own.outdated &= ~touched
        if own.written_back_at is not None or not own.stored:
            self._find_rival(core, line, own)
        if own.overtaken:
            unknown = (write for write in own.overtaken if not (own.rival and write.pipe == S))
            own.overtaken = tuple(each._replace(touched=rest) for each in unknown if (rest := each.touched & ~touched))
        if own.rival and touched & ~own.rival[1].stored:
            self._report_rival(line, own.rival, site)
        elif own.outdated or own.overtaken:
            self._report_undoing(line, own.outdated_by if own.outdated else own.overtaken[0].site, site, core.index)
        for index, other in self.lines[line].items():
            if index != core.index and other.is_cached and not self._is_pending(core, S, index, other):
                other.outdated, other.outdated_by = other.outdated | touched, site
        own.stored = touched | (own.stored if own.written_back_at is None else 0)
        own.stored_by, own.stored_at, own.written_back_at = site, core.time, None
        self._stored.setdefault(line, {})[core.index] = own

    def copy(self, core: Accessor, access: GmAccess, offset: int) -> None:
        """Check a copy to or from the argument."""
        if access.kind == READ:
            for line, touched in _lines_of(access.footprint, offset, self._stored):
                self._check_read(core, access.pipe, line, touched)
            return
        for line, touched in _lines_of(access.footprint, offset, self.lines):
            for index, other in self.lines[line].items():
                if self._is_pending(core, access.pipe, index, other):
                    if not other.stored & touched or self._follows(core, access.pipe, index, other):  # else they race
                        self._report_undoing(line, access.site, other.stored_by, index)
                elif other.is_cached:
                    other.outdated, other.outdated_by = other.outdated | touched, access.site

    def write_back(self, core: Accessor, offset: int | None) -> None:
        """The core flushes and drops the line at `offset`, or all of its lines."""
        cached = self._cached[core.index]
        for line in list(cached) if offset is None else cached & {offset // LINE}:
            cached.remove(line)
            own = self.lines[line][core.index]
            own.is_cached, own.outdated, own.overtaken = False, 0, ()
            if own.written_back_at is None:
                own.written_back_at = core.time
            self._leave(core, line)

    def end(self, core: Accessor) -> None:
        """The core has ended, so only its stores still matter."""
        for line in self._cached.pop(core.index, ()):
            self._leave(core, line)

    def _leave(self, core: Accessor, line: int) -> None:
        copies = self.lines[line]
        own = copies[core.index]
        if own.rival and own.rival[1].stored & ~own.stored and not own.stored & ~own.rival[1].stored:
            self._report_rival(line, own.rival, own.stored_by)
        own.rival = None
        if not own.stored:
            del copies[core.index]
            if not copies:
                del self.lines[line]

    def _fetch(self, core: Accessor, line: int) -> _Copy:
        copies = self.lines.get(line) or self.lines.setdefault(line, {})
        own = copies.get(core.index)
        if own is None or not own.is_cached:
            own = copies.setdefault(core.index, _Copy())
            own.is_cached, own.overtaken = True, tuple(self._writes_under_way(core, line))
            self._cached[core.index].add(line)
        return own

    def _writes_under_way(self, core: Accessor, line: int) -> Iterator[_Write]:
        for touched, copy in self._races.unordered_copies(core, line * LINE, (line + 1) * LINE, not self._auto_sync):
            yield _Write(touched, copy.core, MTE3, copy.time, copy.access.site)
        for index, other in self._stored.get(line, {}).items():
            if self._is_pending(core, S, index, other):
                yield _Write(other.stored, index, S, other.stored_at, other.stored_by)

    def _is_pending(self, core: Accessor, pipe: int, owner: int, copy: _Copy) -> bool:
        """Whether new work on `pipe` may still come before the write-back of the copy's stores."""
        at = copy.written_back_at
        return bool(copy.stored) and (at is None or (owner != core.index and not core.follows(pipe, owner, S, at)))

    def _follows(self, core: Accessor, pipe: int, owner: int, copy: _Copy) -> bool:
        return owner == core.index or core.follows(pipe, owner, S, copy.stored_at)

    def _check_read(self, core: Accessor, pipe: int, line: int, touched: int) -> bool:
        """Says whether the read misses a store that is still in a cache."""
        for index, other in self._stored[line].items():
            is_own_load = pipe == S and index == core.index
            missed = other.stored & touched and not is_own_load and self._is_pending(core, pipe, index, other)
            if missed and self._follows(core, pipe, index, other):  # else they race
                report(
                    "scalar-cache",
                    f"reads {self._name(line, other.stored & touched)} from GM, but core {index} still has its store "
                    f"of {other.stored_by} in its cache",
                    f"Call {_FLUSH} after `set_value`" + ("." if index == core.index else ", before the cores meet."),
                    about=other.stored_by.line,
                )
                return True
        return False

    def _find_rival(self, core: Accessor, line: int, own: _Copy) -> None:
        """The whole line will be written back, so another cache may only hold stores to the very same bytes.

        Whether those have the same values is for the race check to say.
        """
        for index, other in self._stored.get(line, {}).items():
            if index != core.index and self._is_pending(core, S, index, other):
                own.rival = index, other
                other.rival = other.rival or ((core.index, own) if other.written_back_at is None else None)
                return

    def _report_rival(self, line: int, rival: tuple[int, _Copy], site: Site) -> None:
        index, other = rival
        report(
            "core-race",
            f"stores into the 64-byte line {self._name(line)}, as core {index} does for {other.stored_by}; "
            "one write-back undoes the other",
            "Give each core its own 64 bytes. `data_copy_pad` can also store single elements.",
            site=site,
            about=other.stored_by.line,
        )

    def _report_undoing(self, line: int, lost: Site, store: Site, owner: int) -> None:
        report(
            "scalar-cache",
            f"loses what {lost} stores in the 64-byte line {self._name(line)}: core {owner} writes the whole line back "
            f"from its cache, for the `set_value` of {store}",
            f"{_APART} Or call {_FLUSH} between them.",
            about=(lost.line, store.line),
        )

    def _name(self, line: int, touched: int = (1 << LINE) - 1) -> str:
        start = line * LINE
        end = min(start + touched.bit_length(), self._argument.size)
        return self._argument.describe(start + (touched & -touched).bit_length() - 1, end)


def _lines_of(footprint: Footprint, offset: int, among: dict[int, dict[int, _Copy]]) -> Iterator[tuple[int, int]]:
    """The lines of `among` that an access touches, each with the bytes that it touches."""
    *outer, burst = (footprint.hi,) if footprint.dense else footprint.shape
    reach: Collection[int] = range(offset // LINE, -(-(offset + footprint.hi) // LINE))
    if footprint.size // burst * (burst // LINE + 2) < min(len(among), len(reach)):  # a few bursts, far apart
        starts = _burst_starts(footprint, offset, outer).tolist()
        reach = {line for start in starts for line in range(start // LINE, -(-(start + burst) // LINE))}
    lines = [line for line in among if line in reach] if len(among) < len(reach) else list(filter(among.get, reach))
    if not lines:
        return
    starts = _burst_starts(footprint, offset, outer)
    for line in lines:
        base, touched = line * LINE, 0
        for start in starts[slice(*np.searchsorted(starts, (base - burst + 1, base + LINE)))].tolist():
            touched |= (1 << min(start + burst - base, LINE)) - (1 << max(start - base, 0))
        if touched:
            yield line, touched


def _burst_starts(footprint: Footprint, offset: int, outer: list[int]) -> Array:
    return np.sort(Footprint(tuple(outer), 1, footprint.strides[: len(outer)]).offsets() + offset, axis=None)
