"""The predicted time of each launch of `tilemu run`."""

from __future__ import annotations

import argparse
import threading
from collections import Counter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tilemu.emulator.run import Run

_MOST_LAUNCHES = 20  # without --profile; the longest are listed
_MOST_LINES = 20  # of a launch's source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", action="store_true", help="show each launch's time by pipe and by source line")
    parser.add_argument(
        "--l2", type=str.lower, choices=("cold", "warm"), default="cold", help="the state of L2 before each launch"
    )


class Profile:
    """Launches that take the same time are listed once. No run is kept, since its traces may be large."""

    def __init__(self, by_line: bool, l2: str) -> None:
        self._by_line, self._l2 = by_line, l2
        self._counts: Counter[str] = Counter()
        self._found: dict[str, tuple[float, str]] = {}  # by heading: the time, and the text below the heading
        self._lock = threading.Lock()

    def add(self, run: Run) -> None:
        if not run.finished or (not self._by_line and (run.errors or not run.chip.clock_mhz)):
            return
        estimate = None
        try:
            estimate = run.estimate(self._l2)
            heading = estimate.heading
        except ValueError as refusal:
            heading = f"No predicted time: {refusal}"
        with self._lock:
            self._counts[heading] += 1
            if heading not in self._found:
                details = estimate.table(_MOST_LINES).removeprefix(heading) if estimate and self._by_line else ""
                self._found[heading] = estimate.task_us if estimate else 0, details

    def __str__(self) -> str:
        longest = sorted(self._found, key=lambda heading: -self._counts[heading] * self._found[heading][0])
        shown = set(longest if self._by_line else longest[:_MOST_LAUNCHES])
        parts = [
            heading + f" ({count:,} launches)" * (count > 1) + self._found[heading][1]
            for heading, count in self._counts.items()
            if heading in shown
        ]
        parts += [f"... and {len(longest) - len(shown):,} shorter ones"] * (len(shown) < len(longest))
        return ("\n\n" if self._by_line else "\n").join(parts)
