"""The launches of the processes that a script starts. Each adds its faults to a file, which the parent reads."""

import os
import pickle
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

from tilemu import compat
from tilemu.emulator.faults import KernelWarning
from tilemu.emulator.run import Run
from tilemu.emulator.settings import process
from tilemu.summary import Summary, observed

# A forked child inherits all it needs. A new interpreter runs this as it starts, and then any file that it hides.
_SITECUSTOMIZE = """\
import importlib.machinery, importlib.util, sys
sys.path[:] = [folder for folder in sys.path if folder != {folder!r}]
if hidden := importlib.machinery.PathFinder.find_spec("sitecustomize"):
    hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
if sys.prefix == {prefix!r}:
    importlib.import_module("tilemu.cli.children").join({folder!r}, {options!r})
"""


def _record(folder: str, run: Run) -> None:
    with suppress(FileNotFoundError), open(Path(folder, f"{os.getpid()}.runs"), "ab") as file:  # it outlived its parent
        file.write(pickle.dumps((run.cores > 0, run.faults)))


def join(folder: str, options: dict[str, Any]) -> None:
    """In a new interpreter: launch as the parent does, and tell it of each run."""
    compat.install()
    warnings.simplefilter("ignore", KernelWarning)
    process.settings = process.settings.amended(lambda run: _record(folder, run), **options)


@contextmanager
def followed(summary: Summary, **options: Any) -> Iterator[None]:
    """Give child processes `capture`'s options, and add their faults to the summary at the end."""
    parent = os.getpid()
    with tempfile.TemporaryDirectory(prefix="tilemu-") as folder:
        text = _SITECUSTOMIZE.format(folder=folder, prefix=sys.prefix, options=options)
        Path(folder, "sitecustomize.py").write_text(text, "utf-8")
        path = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        try:
            with (
                patch.dict(os.environ, PYTHONPATH=path),
                observed(lambda run: None if os.getpid() == parent else _record(folder, run)),
            ):
                yield
                _wait_for_children()
        finally:
            if os.getpid() != parent:  # a child of a bare os.fork() ends here, and must leave the folder alone
                sys.stdout.flush()
                os._exit(int(not summary.completed))
            for records in Path(folder).glob("*.runs"):
                with records.open("rb") as file, suppress(EOFError, pickle.UnpicklingError):
                    while True:
                        summary.add(*pickle.load(file))


def _wait_for_children() -> None:
    """As Python would at its exit. An executor's workers end only after that, so they are not waited for."""
    if (multiprocessing := sys.modules.get("multiprocessing")) and "concurrent.futures.process" not in sys.modules:
        for child in multiprocessing.active_children():
            if not child.daemon:
                child.join()
