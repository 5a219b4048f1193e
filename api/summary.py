"""The faults of many launches, grouped by line."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from tilemu.emulator.faults import Fault
from tilemu.emulator.run import Run
from tilemu.emulator.settings import process


class Summary:
    def __init__(self) -> None:
        self.launches = 0
        self.completed = True  # False if the program that launches failed, so that launches may be missing
        self._faults: dict[tuple[Any, ...], Fault] = {}
        self._lock = threading.Lock()

    def add(self, launches: int, faults: Iterable[Fault]) -> None:
        with self._lock:
            self.launches += launches
            for fault in faults:
                key = (fault.filename, fault.lineno, fault.kind, fault.severity, *map(tuple, fault.stack))
                self._faults.setdefault(key, replace(fault, count=0)).count += fault.count

    def add_run(self, run: Run) -> None:
        self.add(run.cores > 0, run.faults)  # a Run with no cores holds a fault of the host

    @property
    def faults(self) -> list[Fault]:
        """In the order of files and lines."""
        return [self._faults[key] for key in sorted(self._faults)]

    @property
    def errors(self) -> int:
        return sum(fault.severity == "error" for fault in self._faults.values())

    @property
    def warnings(self) -> int:
        return len(self._faults) - self.errors

    def __str__(self) -> str:
        verdict = f"{self.errors} error(s), {self.warnings} warning(s)" if self._faults else "no faults"
        return "\n\n".join([*map(str, self.faults), f"tilemu: {self.launches} launch(es), {verdict}"])


@contextmanager
def observed(observer: Callable[[Run], object], **options: Any) -> Iterator[None]:
    """Apply `capture`'s options to every thread's launches, and hand each run to `observer`."""
    before = process.settings
    process.settings = before.amended(observer, **options)
    try:
        yield
    finally:
        process.settings = before
