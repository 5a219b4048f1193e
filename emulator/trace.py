"""What each core did, in the order that it did it. The timing model reads nothing else."""

from collections.abc import MutableSequence
from typing import NamedTuple

from tilemu.emulator.records import Record

TRACE_LIMIT = 4_000_000  # steps of one launch that are kept for timing


class Trace(NamedTuple):
    """One core's records in program order, and the GM byte offset of each that has a GM operand."""

    records: MutableSequence[Record]
    offsets: MutableSequence[int]
