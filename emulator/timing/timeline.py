"""What each pipe of one core does when, and why it waits."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from tilemu.emulator.lines import Line
from tilemu.emulator.records import PIPES, Flag, Instruction, Record, S
from tilemu.emulator.timing.costs import DRAIN, DRAIN_ALL, MEET, RUN, SCALAR, WAIT, Cost
from tilemu.emulator.timing.pipes import Log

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


def fill(timeline: Timeline, steps: Iterable[tuple[Record, Cost]], log: Log, setup_ns: float) -> None:
    """Turn the log of `pipes.play` into spans and stalls."""
    reached = [0.0, *[setup_ns / 1e3] * 3]  # the end of each pipe's last span or stall
    held: Sequence[list[int]] = [[] for _ in PIPES]  # stalls that wait to learn their line
    spans, stalls = timeline.spans, timeline.stalls
    last_scalar = -1

    def clip(pipe: int, start_ns: float, end_ns: float) -> tuple[float, float] | None:
        start, end = max(reached[pipe], (start_ns + setup_ns) / 1e3), (end_ns + setup_ns) / 1e3
        if end - start < _INSTANT_US:
            return None
        reached[pipe] = end
        return start, end

    def scalar(name: str, start_ns: float, end_ns: float) -> None:
        nonlocal last_scalar
        if times := clip(S, start_ns, end_ns):
            last = spans[last_scalar] if last_scalar >= 0 else None
            if last and last.name == name and times[0] - last.end_us < _INSTANT_US:
                spans[last_scalar] = last._replace(end_us=times[1])
            else:
                last_scalar = len(spans)
                spans.append(Span("S", name, None, *times))

    scalar("set-up", -setup_ns, 0)
    before = 0.0
    for (record, cost), (now, free, done) in zip(steps, log, strict=True):
        pipe, issued = cost.pipe, before + cost.issue
        scalar("scalar" if cost.action == SCALAR else "issue", before, issued)
        before = now
        if cost.action == RUN:
            assert isinstance(record, Instruction)
            for waiting in (held[S], held[pipe]):
                for index in waiting:
                    stalls[index] = stalls[index]._replace(line=record.line)
                waiting.clear()
            if times := clip(pipe, free - cost.occupies, done):
                spans.append(Span(PIPES[pipe], record.op.name, record.line, *times))
        elif (cause := _cause(record, cost)) and (times := clip(pipe, issued, now if pipe == S else free)):
            held[pipe].append(len(stalls))
            stalls.append(Stall(PIPES[pipe], cause, None, *times))


def _cause(record: Record, cost: Cost) -> str | None:
    if cost.action == WAIT:
        assert isinstance(record, Flag)
        return f"waits for {PIPES[record.source]}"
    return {DRAIN: "barrier", DRAIN_ALL: "barrier", MEET: "waits for other cores"}.get(cost.action)
