"""Meetings: where cores post what they have done, for other cores to wait on."""

from collections import Counter
from collections.abc import Hashable

from tilemu.emulator.machine.clocks import Clock

Knowledge = dict[int, Clock]  # by core


class Meeting:
    def __init__(self) -> None:
        self.posts = self.leavers = 0
        self._done: Knowledge = {}
        self._heard: list[Knowledge] = []  # after a barrier all cores know the same, and one merge serves them all

    def post(self, core: int, done: Clock, of_others: Knowledge) -> None:
        self.posts += 1
        if self.leavers:  # they share what was done so far
            self._done = dict(self._done)
        if not self._includes(of_others):
            self._heard.append(of_others)
            _merge(self._done, of_others)
        _merge(self._done, {core: done})

    def leave(self, of_others: Knowledge) -> Knowledge:
        """What a core knows after the meeting, given what it knew before."""
        self.leavers += 1
        return self._done if self._includes(of_others) else _merge(dict(of_others), self._done)

    def _includes(self, knowledge: Knowledge) -> bool:
        return not knowledge or any(knowledge is heard for heard in self._heard)


class Meetings(dict[Hashable, Meeting]):
    """The open meetings of a launch, by name."""

    def __init__(self) -> None:
        self._rounds: Counter[Hashable] = Counter()

    def __missing__(self, name: Hashable) -> Meeting:
        return self.setdefault(name, Meeting())

    def next_round(self, *what: Hashable) -> int:
        """Count one more time that `what` happens. A loop's meetings are told apart by this count."""
        self._rounds[what] += 1
        return self._rounds[what]

    def rounds(self, *what: Hashable) -> int:
        return self._rounds[what]


def _merge(into: Knowledge, news: Knowledge) -> Knowledge:
    for core, clock in news.items():
        known = into.get(core)
        if known is not clock:
            into[core] = clock if known is None or min(clock) >= max(known) else list(map(max, known, clock))
    return into
