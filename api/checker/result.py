"""What a check found."""

import html
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tilemu.checker.cases import Shape, spelt
from tilemu.checker.comparison import Mismatch
from tilemu.emulator.dtypes import DType
from tilemu.emulator.faults import Fault

_FAULTS_SHOWN = 3
_SHAPES_SHOWN = 6


@dataclass(frozen=True, kw_only=True, repr=False)
class Finding:
    """One distinct failure or warning, on the smallest case that shows it."""

    shapes: tuple[Shape, ...]
    """One for each input."""
    dtype: DType
    faults: list[Fault]
    """Errors first."""
    mismatch: Mismatch | None
    also: list[tuple[Shape, ...]]
    """The shapes of the other cases that show it."""
    inputs: Callable[[], list[Any]] = field(compare=False)
    """Makes the case's inputs again."""
    heading: str

    def __repr__(self) -> str:
        faults = [fault for fault in self.faults if fault.severity == "error"] or self.faults
        parts = [*map(str, faults[:_FAULTS_SHOWN])]
        parts += [f"... and {len(faults) - _FAULTS_SHOWN} more faults"] * (len(faults) > _FAULTS_SHOWN)
        if self.mismatch:  # it follows from an error, while a warning only may explain it
            parts.insert(len(parts) if faults and faults[0].severity == "error" else 0, str(self.mismatch))
        others = [spelt(*shapes) for shapes in self.also[:_SHAPES_SHOWN]]
        more = f" and {len(self.also) - len(others)} more" * (len(self.also) > len(others))
        parts += [f"Also on {', '.join(others)}{more}."] * bool(others)
        return f"{self.heading}:\n" + textwrap.indent("\n".join(parts), "  ")


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    name: str
    soc: str
    cases: int
    """How many were tried."""
    launches: int
    failures: list[Finding]
    """Smallest first."""
    warnings: list[Finding]
    notes: list[str]
    """What was left out, and why."""
    interrupted: bool

    @property
    def passed(self) -> bool:
        return not (self.failures or self.interrupted)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        verdict = "passed" if self.passed else f"{len(self.failures)} failure(s)"
        verdict += f", {len(self.warnings)} warning(s)" * bool(self.warnings) + ", interrupted" * self.interrupted
        heading = f"{self.name} on {self.soc}: {verdict}; {self.cases:,} case(s)"
        notes = [f"Note: {note}" for note in self.notes]
        return "\n\n".join([heading, *map(repr, self.failures), *map(repr, self.warnings), *notes])

    def _repr_html_(self) -> str:
        heading, _, findings = html.escape(repr(self)).partition("\n\n")
        return f"<p><b>{heading}</b></p>" + (f"<pre>{findings}</pre>" if findings else "")
