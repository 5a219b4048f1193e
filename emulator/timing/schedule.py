"""All cores: which start when, and who waits for whom."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from tilemu.emulator.timing.costs import POST, Cost
from tilemu.emulator.timing.pipes import Listener, Played, Player, play
from tilemu.emulator.timing.programs import Programs


class Turn(NamedTuple):
    """A core's stay on the chip, in ns."""

    start: float
    played: Played

    @property
    def end(self) -> float:
        return self.start + self.played.end


class _Resident(NamedTuple):
    core: int
    start: float
    player: Player


def schedule(
    programs: Programs, costs: Sequence[Cost], places: int, dispatch_ns: float, listeners: dict[int, Listener]
) -> list[Turn]:
    """Cores beyond the chip's `places` take the first that is free. `listeners` are by core."""
    cores = len(programs.of_core)
    posts = {code for code, cost in enumerate(costs) if cost.action == POST}
    missing = Counter(
        costs[code].key for program in programs.of_core if posts for code in programs.codes[program] if code in posts
    )
    posted: dict[Hashable, float] = defaultdict(float)
    waiting: dict[Hashable, list[_Resident]] = {}
    ready: deque[tuple[_Resident, Hashable]] = deque()
    alike: dict[int, Played] = {}
    turns: dict[int, Turn] = {}
    vacant = [0.0] * min(places, cores)

    def leave(core: int, turn: Turn) -> None:
        turns[core] = turn
        heapq.heappush(vacant, turn.end)

    def resume(resident: _Resident, met: Hashable) -> None:
        core, start, player = resident
        try:
            meeting, time = next(player) if met is None else player.send(posted[met] - start)
            while time is not None or not missing[meeting]:
                if time is not None:
                    posted[meeting] = max(posted[meeting], start + time)
                    missing[meeting] -= 1
                    if not missing[meeting]:
                        ready.extend((other, meeting) for other in waiting.pop(meeting, ()))
                meeting, time = player.send(posted[meeting] - start)
            waiting.setdefault(meeting, []).append(resident)
        except StopIteration as stop:
            leave(core, Turn(start, stop.value))
            if not posts:
                alike[programs.of_core[core]] = stop.value

    started = 0
    while len(turns) < cores:
        if ready:
            resume(*ready.popleft())
        elif vacant and started < cores:
            core, program = started, programs.of_core[started]
            start = heapq.heappop(vacant)
            if core >= places:
                start = max(start, (core - places) * dispatch_ns) + dispatch_ns
            if program in alike and core not in listeners:
                leave(core, Turn(start, alike[program]))
            else:
                resume(_Resident(core, start, play(programs.codes[program], costs, listeners.get(core))), None)
            started += 1
        else:  # a faulty kernel posts more often than a wait needs
            meeting, residents = waiting.popitem()
            ready.extend((resident, meeting) for resident in residents)
    return [turns[core] for core in range(cores)]
