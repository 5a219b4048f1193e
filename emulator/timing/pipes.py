"""One core: the scalar unit issues records in order, and each pipe works through its own in order."""

from collections.abc import Callable, Generator, Hashable, Sequence
from typing import NamedTuple

from tilemu.emulator.records import MTE2, MTE3, S, V
from tilemu.emulator.timing.costs import DRAIN, MEET, POST, READ, RUN, SCALAR, SET, WAIT, Cost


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


# Is told after each record: its code, the scalar unit's time, and its pipe's `free`, `done` and `busy`.
Listener = Callable[[int, float, float, float, float], None]
Player = Generator[Meets, float, Played]


def play(codes: Sequence[int], costs: Sequence[Cost], listener: Listener | None = None) -> Player:
    """This loop is the cost of an estimate, hence the comparisons in place of max()."""
    now = stalled = 0.0
    free = [0.0] * 4  # when each pipe can start something
    done = [0.0] * 4  # when all that it has started is complete
    busy = [0.0] * 4
    flags: dict[Hashable, float] = {}
    next_turn: dict[Hashable, float] = {}
    for code in codes:
        action, pipe, issue, occupies, lasts, key = costs[code]
        now += issue
        time = free[pipe]
        if time < now:
            time = now
        if action == RUN:
            if key is not None:
                wait = max(0, next_turn.get((pipe, key.argument), 0) - time)
                next_turn[pipe, key.argument] = time + wait + key.ns
                occupies, lasts = occupies + wait, lasts + wait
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
            end = done[pipe] + lasts
            free[pipe] = time if time > end else end
        elif action == POST:
            yield Meets(key, max(time, done[pipe]) + lasts)
        else:  # the scalar unit waits, and with it all that is still to be issued
            if action == READ:
                until = done[V] and done[V] + lasts
            elif action == MEET:
                until = yield Meets(key, None)
            else:
                until = flags[key] if action == WAIT else max(free + done) + lasts
            if until > now:
                stalled += until - now
                now = until
        if listener is not None:
            listener(code, now, free[pipe], done[pipe], busy[pipe])
    busy[S] = now - stalled
    return Played(max(now, *free, *done), busy, done[MTE2], max(done[MTE2], done[MTE3]))
