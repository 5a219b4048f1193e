"""What the explorer needs of the thing that it explores, and what it learns of each point."""

import functools
import traceback
from abc import ABC, abstractmethod
from dataclasses import dataclass

from tilemu.emulator.chips import Chip
from tilemu.emulator.faults import Fault, KernelError
from tilemu.emulator.run import Run
from tilemu.emulator.settings import Settings
from tilemu.explorer.library_kernel import LibraryKernel
from tilemu.explorer.space import Point
from tilemu.kernels.plan import Plan

# These make one point illegal. Anything else is a bug that every point would meet, and stops the sweep.
REFUSALS = (KernelError, ValueError, ArithmeticError, AssertionError)


@dataclass(frozen=True, kw_only=True, repr=False)
class Outcome:
    point: Point
    task_us: float | None = None
    ub_bytes: int | None = None
    padding_waste: float | None = None
    bottleneck: str | None = None
    fault: Fault | None = None  # the first error
    warnings: tuple[Fault, ...] = ()
    plan: Plan | None = None  # of a built-in operator
    kernel: LibraryKernel | None = None  # of a softmax


@dataclass(frozen=True, kw_only=True)
class Subject(ABC):
    name: str
    chip: Chip
    l2: str
    budget: int
    ignore: frozenset[str]
    strict: bool

    @property
    def settings(self) -> Settings:
        """Unseen by any capture, and the same in every thread and process."""
        return Settings(
            soc=self.chip, compute=False, budget=self.budget, ignore=self.ignore, strict=self.strict, quiet=True
        )

    @abstractmethod
    def predict(self, point: Point) -> Outcome: ...

    @abstractmethod
    def runs(self, outcome: Outcome) -> list[Run]:
        """The launches of a point, in full and running on after errors."""


def fault_of(error: Exception) -> Fault:
    if isinstance(fault := getattr(error, "fault", None), Fault):  # a kernel's, or that of a project's host
        return fault
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return Fault(
        kind=type(error).__name__,
        severity="error",
        core=0,
        filename=frame.filename,
        lineno=frame.lineno or 0,
        summary=str(error),
        source=frame.line or "",
        cure="",
    )


def name_of(function: object) -> str:
    if isinstance(function, functools.partial):
        return name_of(function.func)
    return str(getattr(function, "__name__", type(function).__name__)).replace("<lambda>", "launch")
