"""Happens-before between pipes and between cores, kept as vector clocks."""

from collections import deque

from tilemu.emulator.records import S, V

ALWAYS = 1 << 62
_WAITS_KEPT = 32  # for each pipe; keeping more slows every kernel

Clock = list[int]  # for each pipe, the time up to which its work is done


class Clocks:
    """What one core knows to be done."""

    def __init__(self, vector_in_order: bool) -> None:
        # `pipes[p][q] = t` says that whatever pipe p starts from now on follows all that pipe q was given up to
        # time t. A fifth entry stands for no pipe, and never advances.
        self.pipes: list[Clock] = [[ALWAYS, 0, 0, 0, -1], [0, 0, 0, 0, -1], [0, 0, 0, 0, -1], [0, 0, 0, 0, -1]]
        if vector_in_order:
            self.pipes[V][V] = ALWAYS
        self.other_cores: dict[int, Clock] = {}  # cores that have met share one dict, so it is never changed
        # For each pipe, the times of its latest waits and what it knew before each.
        self._waits: list[deque[tuple[int, Clock]]] = [deque(maxlen=_WAITS_KEPT) for _ in range(4)]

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
        a, b, c, d, _ = known = self.pipes[pipe]
        s, v, load, store = done
        self._waits[pipe].append((time, known))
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
        done = self.pipes[earlier_pipe]
        for waited_at, known in reversed(self._waits[earlier_pipe]):  # the flag fires ahead of these later waits
            if waited_at < time:
                break
            done = known
        done = done[:4]
        done[earlier_pipe] = time
        self.learn(pipe, done)
