"""Where one core's time goes: for each record, and for each source line."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tilemu.emulator.records import PIPES, Control, Flag, Instruction, S, ScalarOp
from tilemu.emulator.sites import NOWHERE, Line
from tilemu.emulator.timing.costs import DRAIN, DRAIN_ALL, MEET, READ, RUN, SCALAR, WAIT, Cost
from tilemu.emulator.timing.programs import Programs

_CAUSES = {READ: "waits for V", DRAIN: "barrier", DRAIN_ALL: "barrier", MEET: "waits for other cores"}


class LineTime(NamedTuple):
    """What one source line costs one core."""

    filename: str
    lineno: int
    pipe: str
    """One of "V", "MTE2" and "MTE3"; or "S" if the line only gives work to the scalar unit."""
    us: float
    """The time that the pipe works for this line."""
    calls: int
    issue_us: float
    """The time that the scalar unit takes to issue it. On an "S" row this is `us`."""
    stall_us: float
    """The time that a pipe stands still at this line's flags and barriers."""
    stall: str
    """The longest of those stalls, such as "V waits for MTE2"."""

    @property
    def line(self) -> Line:
        return Line(self.filename, self.lineno)


@dataclass(slots=True, eq=False)
class Spent:
    """The sums over all issues of one record, in us."""

    record: Instruction | Control
    line: Line
    cost: Cost
    count: int = 0
    work: float = 0
    stall: float = 0

    @property
    def issue(self) -> float:
        return self.count * self.cost.issue / 1e3


def stall_cause(record: Instruction | Control, cost: Cost) -> str | None:
    """None if the record holds nothing up."""
    if isinstance(record, Flag) and cost.action == WAIT:
        return f"waits for {PIPES[record.source]}"
    return _CAUSES.get(cost.action)


class Tally:
    """Listens to `pipes.play`."""

    def __init__(self, programs: Programs, costs: Sequence[Cost]) -> None:
        self._programs, self._costs = programs, costs
        self._spent: dict[tuple[int, Line], Spent] = {}
        # A stall only counts once the pipe has more work, so the waits at a kernel's end do not.
        self._held: list[dict[Spent, float]] = [defaultdict(float) for _ in PIPES]
        self._line, self._now = NOWHERE.line, 0.0
        self._idle_from, self._busy = [0.0] * len(PIPES), [0.0] * len(PIPES)

    @property
    def spent(self) -> list[Spent]:
        return list(self._spent.values())

    def add(self, code: int, now: float, free: float, done: float, busy: float) -> None:
        cost = self._costs[code]
        self._line = line = self._programs.lines[code] or self._line
        spent = self._spent.get((code, line))
        if spent is None:
            spent = self._spent[code, line] = Spent(self._programs.records[code], line, cost)
        spent.count += 1
        pipe = cost.pipe
        if cost.action == RUN:
            spent.work += (busy - self._busy[pipe]) / 1e3
        elif (stall := now - (self._now + cost.issue) if pipe == S else free - max(now, self._idle_from[pipe])) > 0:
            self._held[pipe][spent] += stall / 1e3
        if cost.action in (RUN, SCALAR, READ):
            for held in self._held[S], self._held[pipe]:
                while held:
                    waiter, us = held.popitem()
                    waiter.stall += us
        self._now, self._idle_from[pipe], self._busy[pipe] = now, max(free, done), busy


def by_line(spent: Iterable[Spent]) -> list[LineTime]:
    """A line has a row for each pipe that works for it. Flags and scalar work join their pipe's row, or the first."""
    lines: dict[Line, list[Spent]] = {}
    for item in spent:
        lines.setdefault(item.line, []).append(item)
    rows = []
    for line, items in lines.items():
        pipes: dict[int, list[Spent]] = {item.cost.pipe: [] for item in items if item.cost.action == RUN} or {S: []}
        for item in items:
            pipes.get(item.cost.pipe, next(iter(pipes.values()))).append(item)
        rows += [_row(line, pipe, group) for pipe, group in pipes.items()]
    return sorted(rows, key=lambda row: -row.us)


def _row(line: Line, pipe: int, items: list[Spent]) -> LineTime:
    calls = [item for item in items if isinstance(item.record, Instruction)]
    calls = calls or [item for item in items if isinstance(item.record, ScalarOp) and item.record != ScalarOp.FLOAT]
    issue_us = sum(item.issue for item in items)
    stalls: dict[str, float] = defaultdict(float)
    for item in items:
        if item.stall and (cause := stall_cause(item.record, item.cost)):
            stalls[f"{PIPES[item.cost.pipe]} {cause}"] += item.stall
    return LineTime(
        *line,
        pipe=PIPES[pipe],
        us=issue_us if pipe == S else sum(item.work for item in items),
        calls=sum(item.count for item in calls or items),
        issue_us=issue_us,
        stall_us=sum(stalls.values()),
        stall=max(stalls, key=stalls.__getitem__, default=""),
    )
