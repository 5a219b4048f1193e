"""Races between the pipes of one core, in its UB.

Nearly always, everything done to a buffer precedes its latest access, and that precedes the new one: one
comparison proves it. Otherwise the accesses that are not yet ordered are compared byte by byte.
"""

from __future__ import annotations

from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

from tilemu.emulator.checks.order import NO_PIPE, missing_order
from tilemu.emulator.footprints import Footprint, first_shared_byte
from tilemu.emulator.lines import Line
from tilemu.emulator.records import PIPES, S, V
from tilemu.emulator.ub import Buffer, Use

if TYPE_CHECKING:
    from tilemu.emulator.core import Core

_LOG_SLACK = 1024


class Access(NamedTuple):
    buffer: Buffer
    address: int
    footprint: Footprint
    writes: bool
    line: Line


class ReusedAccess(Access):
    """The access of a decoded instruction: one object serves every issue, so identity is equality."""

    __slots__ = ()
    __hash__ = object.__hash__


class History:
    """The accesses to a buffer, and to all buffers that share bytes with it."""

    __slots__ = ("limit", "logs", "pipe", "time")

    def __init__(self) -> None:
        self.pipe, self.time = S, 0  # the access that follows all others; NO_PIPE if there is none
        self.logs: list[dict[Access, int]] = [{}, {}, {}, {}]  # for each pipe, oldest first
        self.limit = _LOG_SLACK


class UbRaces:
    def __init__(self, core: Core) -> None:
        self.core = core
        self.clocks = core.order.clocks
        self.tracked: list[Buffer] = []

    def check(self, accesses: tuple[Access, ...], pipe: int, time: int) -> None:
        clock = self.clocks[pipe]
        for access in accesses:
            history = access[0].history or self._track(access[0])
            if clock[history.pipe] < history.time:
                self._compare(accesses, pipe, time)
                return
            history.pipe = pipe
            history.time = time
            log = history.logs[pipe]
            if access in log:
                del log[access]
            log[access] = time

    def _compare(self, accesses: tuple[Access, ...], pipe: int, time: int) -> None:
        clock = self.clocks[pipe]
        conflicts = []
        for access in accesses:
            for other_pipe, log in enumerate((access.buffer.history or self._track(access.buffer)).logs):
                for other, other_time in reversed(log.items()):
                    if other_time <= clock[other_pipe]:
                        break
                    if other_time < time and (access.writes or other.writes):
                        byte = first_shared_byte(access.footprint, access.address, other.footprint, other.address)
                        if byte is not None:
                            conflicts.append((other_time, other_pipe, other, access, byte))
                            break
        # Latest first: a flag that the compiler adds for it may order the earlier ones too.
        for other_time, other_pipe, other, access, byte in sorted(conflicts, key=itemgetter(0), reverse=True):
            if other_time <= clock[other_pipe]:
                continue
            if self._compiler_orders(access.buffer, frozenset((pipe, other_pipe))):
                self.core.order.insert(other_pipe, pipe, other_time)
            else:
                self._report(access, pipe, other, other_pipe, byte)
        for access in accesses:
            history = access.buffer.history
            history.pipe, history.time = pipe, time
            for other_pipe, log in enumerate(history.logs):
                if log and _latest(log, time) > clock[other_pipe]:
                    history.pipe = NO_PIPE
            history.logs[pipe].pop(access, None)
            history.logs[pipe][access] = time

    def _compiler_orders(self, buffer: Buffer, pipes: frozenset[int]) -> bool:
        launch = self.core.launch
        if S in pipes and (launch.auto_sync or (launch.insert_sync and V in pipes)):
            return True
        if not launch.insert_sync:
            return False
        if buffer.use is Use.AUTO and V in pipes and S not in pipes:
            buffer.pipes = buffer.pipes or pipes  # pyasc makes it an input or an output queue, never both
        # The tensor's own queue also keeps one load or store from overtaking the one before.
        return buffer.pipes is not None and pipes <= buffer.pipes

    def _report(self, access: Access, pipe: int, other: Access, other_pipe: int, byte: int) -> None:
        cure = missing_order(other_pipe, pipe)
        if self.core.launch.insert_sync:
            cure = (
                "insert_sync removes hand-written flags, and orders a LocalTensorAuto only as an input or as an "
                f"output. Use one for each, or set insert_sync=False. {cure}"
            )
        self.core.report(
            "race",
            f"{_verb(access)} {access.buffer.name} on {PIPES[pipe]} while {PIPES[other_pipe]} still "
            f"{_verb(other)} it for {other.line} (from UB byte {byte})",
            cure,
            about=other.line,
        )

    def _track(self, buffer: Buffer) -> History:
        aliased = {other.history for other in self.tracked if _share_bytes(buffer, other)}
        history: History = aliased.pop() if len(aliased) == 1 else History()
        if aliased:
            history.pipe = NO_PIPE
            for pipe, log in enumerate(history.logs):
                log.update(sorted((entry for old in aliased for entry in old.logs[pipe].items()), key=itemgetter(1)))
            for other in self.tracked:
                if other.history in aliased:
                    other.history = history
        buffer.history = history
        self.tracked.append(buffer)
        return history

    def prune(self, accesses: tuple[Access, ...], pipe: int) -> None:
        """Before new access objects are logged, drop old ones whose bytes later ones all cover."""
        for buffer, *_ in accesses:
            history = buffer.history
            if history is not None and len(log := history.logs[pipe]) > history.limit:
                covered = [0, 0]
                for access in reversed(list(log)):
                    bits = access.footprint.bits << access.address + access.footprint.lo
                    if not bits & ~covered[access.writes]:
                        del log[access]
                    covered[access.writes] |= bits
                history.limit = 2 * len(log) + _LOG_SLACK

    def forget(self) -> None:
        """The next core to get this UB starts afresh."""
        for buffer in self.tracked:
            buffer.history = None


def _latest(log: dict[Access, int], before: int) -> int:
    for time in reversed(log.values()):
        if time < before:
            return time
    return 0


def _share_bytes(a: Buffer, b: Buffer) -> bool:
    # pyasc places all automatic tensors first, so the stack never really covers one declared later.
    return a.start < b.end and b.start < a.end and {a.use, b.use} != {Use.AUTO, Use.STACK}


def _verb(access: Access) -> str:
    return "writes" if access.writes else "reads"
