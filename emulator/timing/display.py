"""An estimate as text and as HTML. Whatever comes from the user's source stays text."""

import html
from collections.abc import Sequence
from typing import NamedTuple

from tilemu.emulator.timing.lines import LineTime

Cells = Sequence[str]

_LINE_HEADER = ("line", "pipe", "time (us)", "calls", "stall (us)", "stall", "source")
_NUMBERS = (2, 3, 4)  # those columns are aligned to the right
_SMALL = 0.01  # of the costliest line: a short table leaves out what takes less
_SOURCE_WIDTH = 60


class Display(NamedTuple):
    heading: str
    pipes: Sequence[Cells]
    caption: str
    lines: Sequence[LineTime]
    notes: Sequence[str]

    def text(self) -> str:
        pipes = [f"  {name:<7}{us:>16}{ratio:>8}" for name, us, ratio in self.pipes]
        rows = [_LINE_HEADER, *map(_cells, self.lines)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = [
            "  " + "  ".join((cell.rjust if at in _NUMBERS else cell.ljust)(widths[at]) for at, cell in enumerate(row))
            for row in rows
        ]
        lines = [self.caption, *map(str.rstrip, table)] if self.lines else []
        return "\n".join([self.heading, *pipes, *lines, *self.notes])

    def html(self) -> str:
        parts = [f"<p><b>{html.escape(self.heading)}</b></p>", _table(("pipe", "time", "ratio"), self.pipes)]
        if self.lines:
            parts += [f"<p>{html.escape(self.caption)}</p>", _table(_LINE_HEADER, list(map(_cells, self.lines)))]
        return "".join([*parts, *(f"<p>{html.escape(note)}</p>" for note in self.notes)])


def shortlist(rows: Sequence[LineTime], most: int) -> list[LineTime]:
    """The costliest lines, and then those with the longest stalls."""
    least = _SMALL * max((row.us for row in rows), default=0)
    working = [row for row in rows[:most] if row.us >= least]
    stalled = sorted((row for row in rows if row.stall_us > least), key=lambda row: -row.stall_us)
    return list(dict.fromkeys([*working, *stalled[: most // 2]]))


def _cells(row: LineTime) -> Cells:
    source = "".join(char if char.isprintable() else " " for char in row.line.source)
    source = source if len(source) <= _SOURCE_WIDTH else source[: _SOURCE_WIDTH - 3] + "..."
    stall = (f"{row.stall_us:,.2f}", row.stall) if row.stall_us >= 0.005 else ("", "")
    return str(row.line), row.pipe, f"{row.us:,.2f}", f"{row.calls:,}", *stall, source


def _table(header: Cells, rows: Sequence[Cells]) -> str:
    def line(tag: str, cells: Cells) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{line('th', header)}{''.join(line('td', row) for row in rows)}</table>"
