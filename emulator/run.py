"""What a launch leaves behind."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tilemu.emulator.chips import Chip
from tilemu.emulator.faults import Fault
from tilemu.emulator.memory.coverage import Coverage
from tilemu.emulator.memory.ub import Buffer
from tilemu.emulator.trace import Trace

if TYPE_CHECKING:
    from tilemu.emulator.timing import Estimate


@dataclass(kw_only=True, repr=False, eq=False)
class Run:
    kernel: str
    chip: Chip
    cores: int
    faults: list[Fault] = field(default_factory=list)
    steps: int = 0
    buffers: list[Buffer] = field(default_factory=list)  # of the core that uses most of its UB
    traces: list[Trace] | None = field(default_factory=list)  # None past TRACE_LIMIT
    finished: bool = False  # False if an exception ended it
    guessed: bool = False  # whether, with data, its faults might be others
    auto_sync: bool = True  # whether its compiler orders the scalar pipe with the others
    spell: Callable[[str], str] = str  # the name of a call in the kernel's language
    written: dict[str, tuple[Coverage, int]] = field(default_factory=dict)  # of each argument, with its item size

    @property
    def errors(self) -> list[Fault]:
        return [fault for fault in self.faults if fault.severity == "error"]

    @property
    def ub_bytes(self) -> int:
        return bytes_covered(self.buffers)

    def estimate(self, l2: str = "cold") -> Estimate:
        """The time on the chip. With `l2="warm"` the arguments start in L2, as far as they fit."""
        from tilemu.emulator.timing import Estimate  # slow to load, and many runs are never timed

        return Estimate(self, l2)

    def __repr__(self) -> str:
        warnings = len(self.faults) - len(self.errors)
        verdict = f"{len(self.errors)} error(s), {warnings} warning(s)" if self.faults else "clean"
        heading = (
            f"{self.kernel} on {self.cores} core(s) of {self.chip.name}: {verdict}; "
            f"{self.steps:,} steps, {self.ub_bytes:,} of {self.chip.ub_bytes:,} UB bytes"
        )
        return "\n".join([heading, *self._partly_written(), *map(str, self.faults)])

    def _partly_written(self) -> Iterator[str]:
        for name, (coverage, itemsize) in self.written.items():
            gaps = coverage.gaps()
            if 0 < (done := coverage.size - int((gaps[:, 1] - gaps[:, 0]).sum())) < coverage.size:
                yield f"{name}: {done // itemsize:,} of {coverage.size // itemsize:,} elements written"

    def _repr_html_(self) -> str:
        heading, _, faults = html.escape(repr(self)).partition("\n")
        return f"<p><b>{heading}</b></p>" + (f"<pre>{faults}</pre>" if faults else "")


def bytes_covered(buffers: list[Buffer]) -> int:
    covered = reached = 0
    for buffer in sorted(buffers, key=lambda buffer: buffer.start):
        covered += max(0, buffer.end - max(reached, buffer.start))
        reached = max(reached, buffer.end)
    return covered
