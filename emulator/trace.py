"""What each core did, in the order that it did it. The timing model reads nothing else."""

from collections.abc import MutableSequence
from typing import NamedTuple

from tilemu.emulator.records import Control, Placed, Record
from tilemu.emulator.sites import Site

TRACE_LIMIT = 4_000_000  # steps that a launch with data keeps for timing; cores that do the same count once


class Trace(NamedTuple):
    """One core's records in program order, and the GM byte offset of each that has a GM operand."""

    records: MutableSequence[Record]
    offsets: MutableSequence[int]


def place(control: Control, site: Site) -> Placed:
    """Made once for each site, so that loops and later cores share it."""
    placed: Placed = site.placed.setdefault(control, Placed(control, site))
    return placed


def share_records(traces: list[Trace], core: int) -> int:
    """If a core that has ended did the same as the one before it, keep one list for both. Returns the records saved."""
    if core == 0 or traces[core].records != (earlier := traces[core - 1].records):
        return 0
    traces[core] = traces[core]._replace(records=earlier)
    return len(earlier)
