"""Happens-before between pipes and between cores, kept as vector clocks."""

from bisect import bisect_left
from collections.abc import Callable, Iterable

from tilemu.emulator.records import S, V

ALWAYS = 1 << 62
_WAITS_SLACK = 256  # waits that a pipe may gain before they are pruned
_WAIT_SIZE = 5

Clock = list[int]  # for each pipe, the time up to which its work is done


class Clocks:
    """What one core knows to be done."""

    def __init__(self, vector_in_order: bool, live_times: Callable[[int], Iterable[int]]) -> None:
        """`live_times(pipe)` are the times of the pipe's accesses that later ones may still conflict with."""
        # `pipes[p][q] = t` says that whatever pipe p starts from now on follows all that pipe q was given up to
        # time t. A fifth entry stands for no pipe, and never advances.
        self.pipes: list[Clock] = [[ALWAYS, 0, 0, 0, -1], [0, 0, 0, 0, -1], [0, 0, 0, 0, -1], [0, 0, 0, 0, -1]]
        if vector_in_order:
            self.pipes[V][V] = ALWAYS
        self.other_cores: dict[int, Clock] = {}  # cores that have met share one dict, so it is never changed
        # For each pipe, the times of its waits and what it knew before each. They are kept as bare numbers,
        # since so many lists would keep the garbage collector busy.
        self._waits: list[list[int]] = [[], [], [], []]
        self._limits = [_WAIT_SIZE * _WAITS_SLACK] * 4
        self._live_times = live_times

    def done(self, pipe: int, time: int) -> Clock:
        """What has happened once `pipe` has finished its work up to `time`."""
        clock = self.pipes[pipe][:4]
        clock[pipe] = time
        return clock

    def learn(self, pipe: int, done: Clock) -> None:
        s, v, load, store = done
        # The scalar unit issues every instruction, so what it has waited for precedes all later work.
        for clock in self.pipes if pipe == S else (self.pipes[pipe],):
            if clock[0] < s:
                clock[0] = s
            if clock[1] < v:
                clock[1] = v
            if clock[2] < load:
                clock[2] = load
            if clock[3] < store:
                clock[3] = store

    def wait(self, pipe: int, done: Clock, time: int) -> None:
        """Like `learn`, but remember what the pipe knew before, for `order_after`."""
        if pipe == S:
            self.learn(S, done)
            return
        a, b, c, d, _ = self.pipes[pipe]
        s, v, load, store = done
        waits = self._waits[pipe]
        if len(waits) > self._limits[pipe]:
            self._prune(pipe)
        waits += time, a, b, c, d
        # Spelt out, since every tile of every kernel comes this way.
        self.pipes[pipe] = [
            s if s > a else a,
            v if v > b else b,
            load if load > c else c,
            store if store > d else d,
            -1,
        ]

    def order_after(self, pipe: int, earlier_pipe: int, time: int) -> None:
        """Let `pipe` wait for a flag that `earlier_pipe` set right after its instruction of `time`."""
        waits, done = self._waits[earlier_pipe], self.pipes[earlier_pipe][:4]
        if waits and waits[-_WAIT_SIZE] >= time:  # the flag fires ahead of these later waits
            first = _first_wait(waits, time)
            done = waits[first + 1 : first + _WAIT_SIZE]
        done[earlier_pipe] = time
        self.learn(pipe, done)

    def _prune(self, pipe: int) -> None:
        """Keep only the first wait after each live access."""
        waits = self._waits[pipe]
        kept = sorted({_first_wait(waits, time) for time in self._live_times(pipe)})
        waits[:] = [number for first in kept for number in waits[first : first + _WAIT_SIZE]]
        self._limits[pipe] = 2 * len(waits) + _WAIT_SIZE * _WAITS_SLACK


def _first_wait(waits: list[int], time: int) -> int:
    """Where the first wait at or after `time` starts in the list."""
    return _WAIT_SIZE * bisect_left(range(0, len(waits), _WAIT_SIZE), time, key=waits.__getitem__)
