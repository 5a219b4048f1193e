"""Faults: what the checks report."""

from dataclasses import dataclass
from typing import Any, Literal

from tilemu.emulator.sites import Line

Severity = Literal["error", "warning"]
_CALLERS_SHOWN = 8

SEVERITIES: dict[str, Severity] = {
    "misaligned": "error",
    "ub-overflow": "error",
    "out-of-bounds": "error",
    "tmp-too-small": "error",
    "uninitialized": "error",
    "lifetime": "error",
    "race": "error",
    "core-race": "error",
    "sync": "error",
    "overlap": "error",
    "range": "error",
    "dtype": "error",
    "unwritten": "error",
    "scalar-cache": "error",
    "stale": "warning",
    "padding": "warning",
    "non-finite": "warning",
    "crash": "error",
    "truncated-copy": "warning",
    "state": "warning",
    "portability": "warning",
    "vendor-defect": "warning",
}


@dataclass(kw_only=True)
class Fault:
    """One kind of fault at one site. The text describes the first of `count` occurrences."""

    kind: str
    severity: Severity
    core: int
    filename: str
    lineno: int
    stack: tuple[tuple[str, int], ...] = ()
    """The (filename, lineno) of the callers within the kernel, innermost first."""
    summary: str
    source: str
    cure: str
    count: int = 1

    @property
    def line(self) -> Line:
        return Line(self.filename, self.lineno)

    @property
    def message(self) -> str:
        times = f" ({self.count:,} times)" if self.count > 1 else ""
        callers = [f"  called from {Line(*caller)}" for caller in self.stack[:_CALLERS_SHOWN]]
        place = f"{self.line}: " * bool(self.filename)
        lines = [f"{place}{self.kind}: {self.summary}{times}", f"    {self.source}", *callers, f"  {self.cure}"]
        return "\n".join(line for line in lines if line.strip())

    def __str__(self) -> str:
        return self.message

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.message)


class KernelError(Exception):
    """A kernel would break on the chip. The caller's arrays are as they were before the launch."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault)
        self.fault = fault


class KernelWarning(UserWarning):
    """A fault of severity "warning"."""


class NeedsData(ValueError):
    """Under compute=False, a kernel's course depends on data."""


class Halt(BaseException):
    """Ends a launch that collects faults but cannot go on, as after a hang."""
