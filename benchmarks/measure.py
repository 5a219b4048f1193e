"""Timing things side by side, and printing the results as Markdown."""

import json
import subprocess
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from tilemu.cli.demo import side_by_side

__all__ = ["in_fresh_process", "print_table", "side_by_side"]


def in_fresh_process(code: str) -> Any:
    """Run Python code that prints JSON on its last line: for first calls, imports and peak memory."""
    done = subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    print("| " + " | ".join(header) + " |")
    print("|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
