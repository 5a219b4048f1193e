"""Happens-before between pipes and between cores, kept as vector clocks.

`clocks[p][q] = t` says that whatever pipe p starts from now on comes after all that pipe q was given up to
step t.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING

from tilemu.emulator.lines import Line, user_line
from tilemu.emulator.records import PIPES, Barrier, Flag, S, Signal, V

if TYPE_CHECKING:
    from tilemu.emulator.core import Core

EVENT_IDS = 8
ALWAYS = 1 << 62
NO_PIPE = 4  # an extra clock entry that never advances
_INSERTED_ID = EVENT_IDS  # the compiler's own flags take none of the user's ids
_WAITS_KEPT = 32  # for each pipe; keeping more slows every kernel
_IDS = EVENT_IDS + 1
_FLAGS = list(product(range(4), range(4), range(_IDS)))
_SETS = [Flag(False, *flag) for flag in _FLAGS]
_WAITS = [Flag(True, *flag) for flag in _FLAGS]
_BARRIERS = {pipe: Barrier(pipe) for pipe in (None, *range(4))}

Clock = list[int]


def first_flag(source: int, target: int) -> int:
    """Flags are numbered so that an event's ids follow this number."""
    return (source * 4 + target) * _IDS


def event_name(flag: int) -> str:
    source, target, _ = _FLAGS[flag]
    return f"{PIPES[source]}_{PIPES[target]}"


def missing_order(earlier: int, later: int) -> str:
    """The cure for a race between two pipes."""
    if earlier == later:
        return f"Put pipe_barrier(PIPE_{PIPES[later]}) between them."
    event = event_name(first_flag(earlier, later))
    return f"Put set_flag({event}) and wait_flag({event}) between them, or pass the tensor through a queue."


@dataclass
class Meeting:
    """Where cores post what they have done, for other cores to wait on."""

    posts: int = 0
    leavers: int = 0
    done: dict[int, Clock] = field(default_factory=dict)


class Order:
    def __init__(self, core: Core) -> None:
        self.core = core
        self.clocks: list[Clock] = [[0, 0, 0, 0, -1] for _ in PIPES]
        self.clocks[S][S] = ALWAYS
        if core.launch.auto_sync or core.launch.insert_sync:
            self.clocks[V][V] = ALWAYS
        self.others: dict[int, Clock] = {}  # what is known to be done on other cores
        self.flags: dict[int, tuple[Clock, Line]] = {}
        # For each pipe, the times of its latest waits and what it knew before each.
        self.waits: list[deque[tuple[int, Clock]]] = [deque(maxlen=_WAITS_KEPT) for _ in PIPES]

    def _done(self, pipe: int, time: int) -> Clock:
        """What has happened once `pipe` has finished its work up to `time`."""
        clock = self.clocks[pipe][:4]
        clock[pipe] = time
        return clock

    def _learn(self, pipe: int, done: Clock) -> None:
        s, v, load, store = done
        # The scalar unit issues every instruction, so what it has waited for precedes all later work.
        for clock in self.clocks if pipe == S else (self.clocks[pipe],):
            if clock[0] < s:
                clock[0] = s
            if clock[1] < v:
                clock[1] = v
            if clock[2] < load:
                clock[2] = load
            if clock[3] < store:
                clock[3] = store

    def set(self, flag: int, line: Line) -> None:
        core, record = self.core, _SETS[flag]
        if flag in self.flags:
            core.report(
                "sync",
                f"sets {event_name(flag)} id {record.id}, which is still set from {self.flags[flag][1]}",
                "Wait for a flag before setting it again, or take a free id from alloc_event_id.",
            )
        self.flags[flag] = (self._done(record.source, core.step()), line)
        core.records.append(record)

    def wait(self, flag: int) -> None:
        core, record = self.core, _WAITS[flag]
        if flag in self.flags:
            target, done = record.target, self.flags.pop(flag)[0]
            if target == S:
                self._learn(S, done)
            else:  # spelt out, since every tile of every kernel comes this way
                a, b, c, d, _ = known = self.clocks[target]
                s, v, load, store = done
                self.waits[target].append((core.time, known))
                self.clocks[target] = [
                    s if s > a else a,
                    v if v > b else b,
                    load if load > c else c,
                    store if store > d else d,
                    -1,
                ]
            core.records.append(record)
        else:
            core.step()
            core.report(
                "sync",
                f"waits for {event_name(flag)} id {record.id}, which is not set, so the chip would hang",
                "Call set_flag with the same event and id before each wait.",
            )

    def insert(self, source: int, target: int, time: int) -> None:
        """The flag pair that the compiler adds after the instruction of step `time`."""
        done = self.clocks[source]
        for waited_at, known in reversed(self.waits[source]):  # the flag fires ahead of these later waits
            if waited_at < time:
                break
            done = known
        self._learn(target, [time if pipe == source else done[pipe] for pipe in range(4)])
        flag = first_flag(source, target) + _INSERTED_ID
        self.core.records.extend((_SETS[flag], _WAITS[flag]))

    def barrier(self, pipe: int | None) -> None:
        time = self.core.step()
        if pipe is None:
            self._learn(S, [time] * 4)
        elif pipe != S:
            self._learn(pipe, self._done(pipe, time))
        self.core.records.append(_BARRIERS[pipe])

    def post(self, name: Hashable, pipe: int | None = None) -> None:
        """Tell other cores that `pipe`, or every pipe, is done."""
        core = self.core
        if pipe is None:
            self.barrier(None)
        time = core.step()
        meeting = core.launch.meetings.setdefault(name, Meeting())
        meeting.posts += 1
        _merge(meeting.done, self.others)
        _merge(meeting.done, {core.index: [time] * 4 if pipe is None else self._done(pipe, time)})
        core.records.append(Signal(False, name, pipe))

    def meet(self, name: Hashable, what: str, cores: int = 1) -> None:
        """Wait until `cores` cores have posted; as many will wait here."""
        core = self.core
        meeting = core.launch.meetings.setdefault(name, Meeting())
        core.launch.block(core, what, user_line(), lambda: meeting.posts >= cores)
        _merge(self.others, meeting.done)
        if own := meeting.done.get(core.index):
            self._learn(S, own)
        meeting.leavers += 1
        if meeting.leavers == cores:
            del core.launch.meetings[name]
        core.records.append(Signal(True, name))

    def follows(self, pipe: int, core: int, earlier_pipe: int, time: int) -> bool:
        """Whether new work on `pipe` comes after what a pipe of any core did at step `time`."""
        known = self.clocks[pipe] if core == self.core.index else self.others.get(core)
        return known is not None and known[earlier_pipe] >= time

    def check_exit(self) -> None:
        for flag, (_, line) in self.flags.items():
            self.core.report(
                "sync",
                f"ends with {event_name(flag)} id {_SETS[flag].id} still set, which disturbs the next kernel",
                "Wait for every flag that is set.",
                line=line,
                severity="warning",
            )


def _merge(into: dict[int, Clock], news: dict[int, Clock]) -> None:
    for core, clock in news.items():
        known = into.get(core)
        if known is not clock:
            into[core] = clock if known is None or min(clock) >= max(known) else list(map(max, known, clock))
