"""The faults of many launches, grouped by line."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from tilemu.emulator.faults import Fault
from tilemu.emulator.run import Run
from tilemu.emulator.settings import process


class Summary:
    def __init__(self) -> None:
        self.launches = 0
        self.faults: dict[tuple[Any, ...], Fault] = {}
        self._lock = threading.Lock()

    def add(self, launches: int, faults: list[Fault]) -> None:
        with self._lock:
            self.launches += launches
            for fault in faults:
                key = (fault.filename, fault.lineno, fault.kind, fault.severity, *map(tuple, fault.stack))
                self.faults.setdefault(key, replace(fault, count=0)).count += fault.count

    def add_run(self, run: Run) -> None:
        self.add(1, run.faults)

    @property
    def errors(self) -> int:
        return sum(fault.severity == "error" for fault in self.faults.values())

    def __str__(self) -> str:
        verdict = f"{self.errors} error(s), {len(self.faults) - self.errors} warning(s)" if self.faults else "no faults"
        reports = (str(self.faults[key]) for key in sorted(self.faults))
        return "\n\n".join([*reports, f"tilemu: {self.launches} launch(es), {verdict}"])


@contextmanager
def summarised(soc: str | None = None, on_fault: str | None = None, budget: int | None = None) -> Iterator[Summary]:
    """Apply the options to every thread's launches, and gather their faults."""
    summary, before = Summary(), process.settings
    process.settings = before.amended(summary.add_run, soc, on_fault, budget=budget)
    try:
        yield summary
    finally:
        process.settings = before
