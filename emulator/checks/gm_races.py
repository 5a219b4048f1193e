"""Races in one GM argument, between cores and between the pipes of a core.

Most accesses lie outside the range of everything that they could conflict with. Those are only noted, and a regular
loop needs a single note: its first offset, its stride and its count. When an access might conflict, the notes are
entered in an exact map.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from tilemu.emulator.checks.hazards import Hazard
from tilemu.emulator.checks.rival_stores import RivalStores
from tilemu.emulator.dtypes import Array
from tilemu.emulator.memory.cells import Cells
from tilemu.emulator.memory.footprints import Footprint
from tilemu.emulator.memory.gm import Argument
from tilemu.emulator.records import MTE3, PIPES, S
from tilemu.emulator.reporting import note_guess, report
from tilemu.emulator.sites import Site

READ, WRITE, ATOMIC = range(3)
_CONFLICTS = ((WRITE, ATOMIC), (READ, WRITE, ATOMIC), (READ, WRITE))
_MIXED_CONFLICTS = (*_CONFLICTS[:ATOMIC], _CONFLICTS[WRITE])  # an atomic add and an atomic max do not commute
_VERBS = ("reads", "writes", "atomically updates")
_NOTE_LIMIT = 1 << 14
_OCCURRENCE_SLACK = 4096
_CELL = np.dtype(np.uint32)


class Accessor(Protocol):
    """What the check needs of the core that makes an access."""

    index: int
    time: int

    def follows(self, pipe: int, core: int, earlier_pipe: int, time: int) -> bool: ...

    def resolve(self, hazard: Hazard) -> None: ...


class GmAccess(NamedTuple):
    """All of a GM access that stays the same from one iteration to the next."""

    kind: int
    pipe: int
    footprint: Footprint
    site: Site
    atomic: str = ""  # the operation

    def is_like(self, other: GmAccess) -> bool:
        return self.kind == other.kind and self.atomic == other.atomic


class Occurrence(NamedTuple):
    """One time that a core makes an access."""

    access: GmAccess
    core: int
    time: int


Loop: TypeAlias = tuple[int, int, int]  # count, stride, period
Pattern: TypeAlias = tuple[
    GmAccess, int, tuple[Loop, ...]
]  # what repeats: a access, on a core, in finished inner loops


@dataclass(slots=True)
class _Progression:
    offset: int  # of the last occurrence, as is the time
    time: int
    count: int = 1
    stride: int = 0
    period: int = 0

    @property
    def loop(self) -> Loop:
        return (self.count, self.stride, self.period) if self.stride else (1, 0, 0)  # of one place, the last occurrence


class GmRaces:
    def __init__(self, argument: Argument) -> None:
        self.argument = argument
        self.lows, self.highs = [sys.maxsize] * 3, [0] * 3  # the range that each kind of occurrence has reached
        self.notes: dict[Pattern, _Progression] = {}
        self.cells = Cells(argument.size, _CELL)  # indices into `occurrences`
        self.occurrences: list[tuple[Occurrence, ...]] = [()]
        self.occurrence_limit = 0
        self.atomics: set[str] = set()
        self.conflicts: tuple[tuple[int, ...], ...] = _CONFLICTS
        self.rivals: RivalStores | None = None

    def check(self, core: Accessor, access: GmAccess, offset: int, values: Array | None = None) -> None:
        """Check one access; `values` are the bytes about to be written, if known."""
        kind, time, lows, highs = access[0], core.time, self.lows, self.highs
        end = offset + access[2].hi
        if kind == ATOMIC:
            self.atomics.add(access.atomic)
            self.conflicts = _CONFLICTS if len(self.atomics) == 1 else _MIXED_CONFLICTS
        for other in self.conflicts[kind]:
            if offset < highs[other] and lows[other] < end:
                self._map_notes()
                self._map(Occurrence(access, core.index, time), offset, core, values)
                break
        else:
            self._note((access, core.index, ()), offset, time)
        if offset < lows[kind]:
            lows[kind] = offset
        if end > highs[kind]:
            highs[kind] = end

    def forget(self) -> None:
        """Drop all accesses so far, once they precede everything that any core can still do."""
        self.lows, self.highs = [sys.maxsize] * 3, [0] * 3
        self.notes.clear()
        if len(self.occurrences) > 1:
            self.cells.clear()
            self.occurrences = [()]

    def unordered_copies(self, core: Accessor, start: int, end: int, own: bool) -> Iterator[tuple[int, Occurrence]]:
        """Masks of those of a few bytes that get a copy which the core's scalar unit has not waited for, each with
        one such copy. The core's `own` copies may be left out.
        """
        if any(start < self.highs[kind] and self.lows[kind] < end for kind in (WRITE, ATOMIC)):
            self._map_notes()
            cells = self.cells.at(np.arange(start, min(end, self.argument.size)))
            for cell in set(cells.tolist()):
                for copy in self.occurrences[cell]:
                    counts = copy.access.pipe == MTE3 and (own or copy.core != core.index)
                    if counts and not core.follows(S, copy.core, MTE3, copy.time):
                        yield int.from_bytes(np.packbits(cells == cell, bitorder="little").tobytes(), "little"), copy
                        break

    def _note(self, pattern: Pattern, offset: int, time: int) -> None:
        note = self.notes.get(pattern)
        if note and (note.count == 1 or (offset == note.offset + note.stride and time == note.time + note.period)):
            note.stride, note.period = offset - note.offset, time - note.time
            note.offset, note.time = offset, time
            note.count += 1
            return
        self.notes[pattern] = _Progression(offset, time)
        if note:
            access, core, loops = pattern
            self._note((access, core, (*loops, note.loop)), note.offset, note.time)
        elif len(self.notes) > _NOTE_LIMIT:
            self._map_notes()

    def _map_notes(self) -> None:
        for (access, core, loops), note in self.notes.items():
            for offset, time in _unrolled((*loops, note.loop), note.offset, note.time):
                self._map(Occurrence(access, core, time), offset)
        self.notes.clear()

    def _map(
        self, occurrence: Occurrence, offset: int, core: Accessor | None = None, values: Array | None = None
    ) -> None:
        """Enter an occurrence in the map. With `core`, it is happening now and is checked."""
        if len(self.occurrences) > self.occurrence_limit:
            self._drop_unused()
        window = self.cells.window(occurrence.access.footprint, offset)
        cells = window.load()
        if not cells.size:
            return
        first = cells.item(0)
        uniform = cells.size == 1 or (cells == first).all()
        olds, inverse = ([first], 0) if uniform else np.unique(cells, return_inverse=True)
        for old in olds:
            kept = [
                earlier
                for earlier in self.occurrences[old]
                if not (core and self._settle(core, occurrence, earlier, offset, values, old))
            ]
            self.occurrences.append(_with(kept, occurrence))
        window.array[window.pick] = len(self.occurrences) - len(olds) + inverse

    def _settle(
        self, core: Accessor, occurrence: Occurrence, earlier: Occurrence, offset: int, values: Array | None, cell: int
    ) -> bool:
        """Report a race with `earlier`, and say whether the new occurrence makes it needless to remember."""
        access, before = occurrence.access, earlier.access
        if core.follows(access.pipe, earlier.core, before.pipe, earlier.time):
            # A write cannot stand in for a read: a store of equal values would race with the read alone.
            return access.is_like(before)
        if access.kind != WRITE and access.is_like(before):
            return False
        if earlier.core == core.index:
            describe = partial(self._describe_hazard, access, before, offset, cell)
            core.resolve(Hazard(access.pipe, before.pipe, earlier.time, before.site, None, describe))
            return False
        shared, offsets = self._shared_bytes(access, offset, cell)
        does = f"{_VERBS[access.kind]} {self.argument.describe(offsets.min(), offsets.max() + 1)}"
        did = f"{_VERBS[before.kind]} it for {before.site}"
        summary = f"{does} while core {earlier.core} {did}"
        cure = "Give each core its own range, or order the cores with `sync_all()`."

        def verdict(is_harmless: bool, reason: str = ", with equal values") -> None:
            text, severity = (summary + reason, "warning") if is_harmless else (summary, "error")
            report("core-race", text, cure, site=access.site, about=before.site.line, severity=severity)

        if not access.kind == before.kind == WRITE:
            verdict(False)
        elif values is None:
            note_guess()
            verdict(True, "; only compute=True can tell if the values differ")
        else:
            self.rivals = self.rivals or RivalStores(self.argument.bytes)
            self.rivals.add(offsets, values.reshape(-1)[shared], verdict)
        return False

    def _shared_bytes(self, access: GmAccess, offset: int, cell: int) -> tuple[Array, Array]:
        """The bytes of an access whose cells hold `cell`: their indices within the access, and their GM offsets."""
        offsets = access.footprint.offsets().reshape(-1) + offset
        inside = np.flatnonzero((offsets >= 0) & (offsets < self.argument.size))
        shared = inside[self.cells.at(offsets[inside]) == cell]
        return shared, offsets[shared]

    def _describe_hazard(self, access: GmAccess, before: GmAccess, offset: int, cell: int) -> str:
        offsets = self._shared_bytes(access, offset, cell)[1]
        return (
            f"{_VERBS[access.kind]} {self.argument.describe(offsets.min(), offsets.max() + 1)} on {PIPES[access.pipe]} "
            f"while {PIPES[before.pipe]} still {_VERBS[before.kind]} it for {before.site}"
        )

    def _drop_unused(self) -> None:
        used = np.zeros(len(self.occurrences), bool)
        used[0] = used[self.cells.values] = True
        self.occurrences = [occurrences for occurrences, is_used in zip(self.occurrences, used, strict=True) if is_used]
        self.cells.values = (np.cumsum(used, dtype=_CELL) - 1)[self.cells.values]
        self.occurrence_limit = 2 * len(self.occurrences) + max(_OCCURRENCE_SLACK, len(self.cells.values) // 64)


def _unrolled(loops: Sequence[Loop], offset: int, time: int) -> Iterator[tuple[int, int]]:
    """The offset and time of each occurrence in nested loops, innermost first, given those of the last."""
    if not loops:
        yield offset, time
        return
    *inner, (count, stride, period) = loops
    for back in reversed(range(count)):
        yield from _unrolled(inner, offset - back * stride, time - back * period)


def _with(occurrences: list[Occurrence], new: Occurrence) -> tuple[Occurrence, ...]:
    """Add an occurrence. Of those of one core, pipe and kind, only the latest matters."""
    for index, old in enumerate(occurrences):
        if old.core == new.core and old.access.pipe == new.access.pipe and old.access.is_like(new.access):
            occurrences[index] = new if new.time > old.time else old
            return tuple(occurrences)
    return (*occurrences, new)
