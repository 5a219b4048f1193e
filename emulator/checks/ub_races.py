"""Races between the pipes of one core, in its UB.

Nearly always, everything done to a buffer precedes its latest access, and that precedes the new one: one
comparison proves it. Otherwise the accesses that are not yet ordered are compared byte by byte.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter, itemgetter

from tilemu.emulator.checks.hazards import Hazard
from tilemu.emulator.memory.byte_sets import ByteSet
from tilemu.emulator.memory.footprints import Footprint, first_shared_byte
from tilemu.emulator.memory.ub import Buffer, Use
from tilemu.emulator.records import PIPES, S
from tilemu.emulator.sites import Site

NO_PIPE = 4  # an extra clock entry that never advances
_LOG_SLACK = 256  # accesses that a log may gain before it is pruned
_LONG_SCAN = 8  # unordered accesses from which it pays to sum them up
_EARLIER_TIME, _START, _END = map(attrgetter, ("earlier_time", "start", "end"))
# The stack starts above a hoisted buffer, also where the kernel names that buffer after using the stack.
_NEVER_MEET = {Use.HOISTED, Use.STACK}


@dataclass(slots=True, eq=False)
class Access:
    """One object serves every issue of a decoded instruction."""

    buffer: Buffer
    address: int
    footprint: Footprint
    writes: bool
    site: Site


Log = dict[Access, int]  # the time of each, oldest first


class _Backlog:
    """The bytes of a long run of unordered accesses. A new access that misses them all need not look at each."""

    def __init__(self, reach: int) -> None:
        self.read, self.written = ByteSet(0, reach), ByteSet(0, reach)
        self.time = 0  # of the latest access in it

    def catch_up(self, log: Log, ordered_until: int, now: int) -> None:
        since = max(self.time, ordered_until)
        for access, time in reversed(log.items()):
            if time <= since:
                break
            if time < now:
                (self.written if access.writes else self.read).add(access.footprint, access.address)
        self.time = now - 1

    def conflicts_with(self, access: Access) -> bool:
        where = access.footprint, access.address
        return self.written.meets(*where) or (access.writes and self.read.meets(*where))


class _History:
    """The accesses to a buffer, and to all buffers that share bytes with it."""

    __slots__ = ("backlogs", "buffers", "end", "kept", "limits", "logs", "pipe", "start", "time")

    def __init__(self, start: int, end: int) -> None:
        self.start, self.end, self.buffers = start, end, list[Buffer]()
        self.pipe, self.time = S, 0  # the access that follows all others; NO_PIPE if there is none
        self.logs: list[Log] = [{}, {}, {}, {}]  # for each pipe
        self.limits = [_LOG_SLACK] * 4
        self.kept = [0] * 4  # the length of each log when all of it was last pruned
        self.backlogs: dict[tuple[int, int], _Backlog] = {}  # by the later pipe and the earlier

    def absorb(self, above: "_History") -> None:
        self.logs = [
            dict(sorted((ours | theirs).items(), key=itemgetter(1)))
            for ours, theirs in zip(self.logs, above.logs, strict=True)
        ]
        self.pipe, self.time, self.end, self.backlogs = NO_PIPE, max(self.time, above.time), above.end, {}
        self.buffers += above.buffers

    def prune(self, pipe: int) -> None:
        """Forget what later accesses of the same kind cover: among the newest, or in all if the log has doubled."""
        log = self.logs[pipe]
        is_whole = len(log) > 2 * self.kept[pipe]
        newest = [log.popitem() for _ in range(len(log) if is_whole else _LOG_SLACK + 1)]
        lo = min([access.address + access.footprint.lo for access, _ in newest])
        hi = max([access.address + access.footprint.hi for access, _ in newest])
        covered, kept = (ByteSet(lo, hi), ByteSet(lo, hi)), []
        for access, time in newest:
            if rest := covered[access.writes].add(access.footprint, access.address):
                kept.append((access if rest is access.footprint else replace(access, footprint=rest), time))
        log.update(reversed(kept))
        self.limits[pipe] = len(log) + _LOG_SLACK
        if is_whole:
            self.kept[pipe] = len(log)


class _Histories(dict[Buffer, _History]):
    def __init__(self) -> None:
        self._in_order: list[_History] = []  # by address; their ranges do not overlap

    def __missing__(self, buffer: Buffer) -> _History:
        known = self._in_order
        first = bisect_right(known, buffer.start, key=_END)
        last = max(first, bisect_left(known, buffer.end, key=_START))
        history, *others = known[first:last] or [_History(buffer.start, buffer.end)]
        for other in others:
            history.absorb(other)
            self.update(dict.fromkeys(other.buffers, history))
        history.start, history.end = min(history.start, buffer.start), max(history.end, buffer.end)
        history.buffers.append(buffer)
        known[first:last] = [history]
        return self.setdefault(buffer, history)


class UbRaces:
    def __init__(self, clocks: list[list[int]], reach: int, on_hazard: Callable[[Hazard], None]) -> None:
        """`clocks[p][q]` is the time up to which new work on pipe p follows pipe q."""
        self._clocks, self._reach, self._on_hazard = clocks, reach, on_hazard
        self._histories = _Histories()

    def check(self, accesses: tuple[Access, ...], pipe: int, time: int) -> None:
        clock, histories = self._clocks[pipe], self._histories
        for access in accesses:
            history = histories[access.buffer]
            if clock[history.pipe] < history.time:
                self._compare(accesses, pipe, time)
                return
            history.pipe = pipe
            history.time = time
            log = history.logs[pipe]
            if access in log:
                del log[access]
            elif len(log) > history.limits[pipe]:
                history.prune(pipe)
            log[access] = time

    def times(self, pipe: int) -> set[int]:
        """Of the accesses that it still remembers."""
        return {time for history in set(self._histories.values()) for time in history.logs[pipe].values()}

    def _compare(self, accesses: tuple[Access, ...], pipe: int, time: int) -> None:
        hazards = []
        for access in accesses:
            history, clock = self._histories[access.buffer], self._clocks[pipe]
            for earlier_pipe, log in enumerate(history.logs):
                unordered = log and next(reversed(log.values())) > clock[earlier_pipe]
                if unordered and (hazard := self._latest_hazard(history, access, pipe, earlier_pipe, time)):
                    hazards.append(hazard)
        # Latest first: a flag that the compiler adds for it may order the earlier ones too.
        for hazard in sorted(hazards, key=_EARLIER_TIME, reverse=True):
            if hazard.earlier_time > self._clocks[pipe][hazard.earlier_pipe]:
                self._on_hazard(hazard)
        clock = self._clocks[pipe]
        for access in accesses:
            history = self._histories[access.buffer]
            history.pipe, history.time = pipe, time
            for earlier_pipe, log in enumerate(history.logs):
                if log and _latest(log, time) > clock[earlier_pipe]:
                    history.pipe = NO_PIPE
            log = history.logs[pipe]
            if log.pop(access, None) is None and len(log) > history.limits[pipe]:
                history.prune(pipe)
            log[access] = time

    def _latest_hazard(
        self, history: _History, access: Access, pipe: int, earlier_pipe: int, now: int
    ) -> Hazard | None:
        log, ordered_until = history.logs[earlier_pipe], self._clocks[pipe][earlier_pipe]
        if backlog := history.backlogs.get((pipe, earlier_pipe)):
            backlog.catch_up(log, ordered_until, now)
            if not backlog.conflicts_with(access):
                return None
        scanned = 0
        for earlier, time in reversed(log.items()):
            if time <= ordered_until:
                break
            scanned += 1
            if time < now and (access.writes or earlier.writes):
                byte = first_shared_byte(access.footprint, access.address, earlier.footprint, earlier.address)
                if byte is not None and {access.buffer.use, earlier.buffer.use} != _NEVER_MEET:
                    describe = partial(_describe, access, pipe, earlier, earlier_pipe, byte)
                    return Hazard(pipe, earlier_pipe, time, earlier.site, access.buffer, describe)
        # An old backlog that led here holds accesses that have been ordered since.
        history.backlogs.pop((pipe, earlier_pipe), None)
        if scanned >= _LONG_SCAN:
            history.backlogs[pipe, earlier_pipe] = _Backlog(self._reach)
        return None


def _latest(log: Log, before: int) -> int:
    for time in reversed(log.values()):
        if time < before:
            return time
    return 0


def _describe(access: Access, pipe: int, earlier: Access, earlier_pipe: int, byte: int) -> str:
    does, did = ("writes" if each.writes else "reads" for each in (access, earlier))
    return (
        f"{does} {access.buffer.name} on {PIPES[pipe]} while {PIPES[earlier_pipe]} still {did} it "
        f"for {earlier.site} (from UB byte {byte})"
    )
