"""One core: the scalar unit issues records in order, and each pipe works through its own in order."""

from collections.abc import Generator, Hashable, Sequence
from typing import NamedTuple

from tilemu.emulator.records import MTE2, MTE3, S
from tilemu.emulator.timing.costs import DRAIN, MEET, POST, RUN, SCALAR, SET, WAIT, Cost


class Played(NamedTuple):
    """In ns from the start of the core."""

    end: float
    busy: list[float]  # of each pipe
    last_load: float
    last_copy: float


class Meets(NamedTuple):
    """A core posts to a meeting at `time`, or asks when all have posted."""

    meeting: Hashable
    time: float | None


Log = list[tuple[float, float, float]]  # after each record: the scalar unit's time, and its pipe's `free` and `done`
Player = Generator[Meets, float, Played]


def play(codes: Sequence[int], costs: Sequence[Cost], log: Log | None = None) -> Player:
    """This loop is the cost of an estimate, hence the comparisons in place of max()."""
    now = stalled = 0.0
    free = [0.0] * 4  # when each pipe can start something
    done = [0.0] * 4  # when all that it has started is complete
    busy = [0.0] * 4
    flags: dict[Hashable, float] = {}
    for action, pipe, issue, occupies, lasts, key in map(costs.__getitem__, codes):
        now += issue
        time = free[pipe]
        if time < now:
            time = now
        if action == RUN:
            free[pipe] = time + occupies
            end, earlier = time + lasts, done[pipe]
            if end > earlier:
                busy[pipe] += end - earlier if earlier > time else lasts
                done[pipe] = end
        elif action == SET:
            flags[key] = (time if time > done[pipe] else done[pipe]) + lasts
        elif action == WAIT and pipe != S:
            if flags[key] > time:
                free[pipe] = flags[key]
        elif action == SCALAR:
            pass
        elif action == DRAIN:
            free[pipe] = max(time, done[pipe]) + occupies
        elif action == POST:
            yield Meets(key, max(time, done[pipe]) + lasts)
        else:  # the scalar unit waits, and with it all that is still to be issued
            if action == MEET:
                until = yield Meets(key, None)
            else:
                until = flags[key] if action == WAIT else max(free + done)
            if until > now:
                stalled += until - now
                now = until
        if log is not None:
            log.append((now, free[pipe], done[pipe]))
    busy[S] = now - stalled
    return Played(max(now, *free, *done), busy, done[MTE2], max(done[MTE2], done[MTE3]))
