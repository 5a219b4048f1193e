"""What each pipe of one core does when, and why it waits."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from tilemu.emulator.records import PIPES, Instruction, S
from tilemu.emulator.sites import Line
from tilemu.emulator.timing.costs import READ, SCALAR, Cost
from tilemu.emulator.timing.lines import stall_cause
from tilemu.emulator.timing.programs import Programs

_INSTANT_US = 1e-7  # below this, a difference is rounding


class Span(NamedTuple):
    pipe: str
    name: str
    line: Line | None
    start_us: float
    end_us: float


class Stall(NamedTuple):
    pipe: str
    cause: str
    line: Line | None  # of the instruction that is held up
    start_us: float
    end_us: float


@dataclass(repr=False)
class Timeline:
    """Times count from the start of the core. On each pipe, spans and stalls are in order and do not overlap."""

    kernel: str
    core: int
    end_us: float
    spans: list[Span] = field(default_factory=list)
    stalls: list[Stall] = field(default_factory=list)

    def __repr__(self) -> str:
        return (
            f"<timeline of {self.kernel}, core {self.core}: "
            f"{len(self.spans):,} spans and {len(self.stalls):,} stalls in {self.end_us:,.2f} us>"
        )

    def chrome_trace(self) -> dict[str, Any]:
        """The Trace Event Format, which Perfetto and chrome://tracing open."""
        names = [("process_name", 0, f"{self.kernel}, core {self.core}")]
        names += [("thread_name", thread, pipe) for thread, pipe in enumerate(PIPES, 1)]
        events: list[dict[str, Any]] = [
            {"ph": "M", "name": what, "pid": 1, "tid": thread, "args": {"name": name}} for what, thread, name in names
        ]
        for category, items in (("work", self.spans), ("stall", self.stalls)):
            for pipe, name, line, start, end in items:
                # Viewers keep whole ns, and drop a slice that rounding makes overlap the next.
                start, end = round(start, 3), round(end, 3)
                events.append(
                    {
                        "ph": "X",
                        "cat": category,
                        "name": name,
                        "pid": 1,
                        "tid": PIPES.index(pipe) + 1,
                        "ts": start,
                        "dur": round(end - start, 3),
                        "args": {"line": str(line), "source": line.source} if line else {},
                    }
                )
        return {"traceEvents": events, "displayTimeUnit": "ns"}

    def save(self, path: str | PathLike[str]) -> None:
        """Write the Chrome trace as JSON."""
        Path(path).write_text(json.dumps(self.chrome_trace()), encoding="utf-8")


class Painter:
    """Fills a timeline by listening to `pipes.play`, whose times are in ns after the set-up."""

    def __init__(self, timeline: Timeline, setup_us: float, programs: Programs, costs: Sequence[Cost]) -> None:
        self._records, self._costs = programs.records, costs
        self.timeline, self._setup_us = timeline, setup_us
        self._now = 0.0
        self._free = [0.0] * len(PIPES)
        self._reached = [0.0] * len(PIPES)  # the end of each pipe's last span or stall, in us
        self._unexplained: list[list[int]] = [[] for _ in PIPES]  # stalls that have yet to learn what they hold up
        self._last_scalar: int | None = None
        self._scalar("set-up", -setup_us * 1e3, 0)

    def add(self, code: int, now: float, free: float, done: float, busy: float) -> None:
        record, cost = self._records[code], self._costs[code]
        pipe, issued = cost.pipe, self._now + cost.issue
        self._scalar("scalar" if cost.action in (SCALAR, READ) else "issue", self._now, issued)
        if isinstance(record, Instruction):
            self._run(record, free - cost.occupies, max(free, done))
        elif (cause := stall_cause(record, cost)) and (pipe == S or free > self._free[pipe]):
            self._stall(pipe, cause, issued, now if pipe == S else free)
        self._now, self._free[pipe] = now, free

    def _claim(self, pipe: int, start_ns: float, end_ns: float) -> tuple[float, float] | None:
        """The part of this time that the pipe has left. Queued copies overlap, and the later gets the rest."""
        start, end = max(self._reached[pipe], self._setup_us + start_ns / 1e3), self._setup_us + end_ns / 1e3
        if end - start < _INSTANT_US:
            return None
        self._reached[pipe] = end
        return start, end

    def _scalar(self, name: str, start_ns: float, end_ns: float) -> None:
        spans, last = self.timeline.spans, self._last_scalar
        if times := self._claim(S, start_ns, end_ns):
            if last is not None and spans[last].name == name and times[0] - spans[last].end_us < _INSTANT_US:
                spans[last] = spans[last]._replace(end_us=times[1])
            else:
                self._last_scalar = len(spans)
                spans.append(Span(PIPES[S], name, None, *times))

    def _run(self, record: Instruction, start_ns: float, end_ns: float) -> None:
        stalls = self.timeline.stalls
        for held in self._unexplained[S], self._unexplained[record.pipe]:
            for index in held:
                stalls[index] = stalls[index]._replace(line=record.site.line)
            held.clear()
        if times := self._claim(record.pipe, start_ns, end_ns):
            self.timeline.spans.append(Span(PIPES[record.pipe], record.op.name, record.site.line, *times))

    def _stall(self, pipe: int, cause: str, start_ns: float, end_ns: float) -> None:
        if times := self._claim(pipe, start_ns, end_ns):
            self._unexplained[pipe].append(len(self.timeline.stalls))
            self.timeline.stalls.append(Stall(PIPES[pipe], cause, None, *times))
