"""What `explore` and `check` make of their arguments: a function from a script, and a pool of processes."""

import os
import runpy
import signal
import sys
import traceback
from contextlib import AbstractContextManager, nullcontext
from types import FrameType
from typing import Any


def executor(jobs: int) -> AbstractContextManager[Any]:
    if jobs < 1:
        raise ValueError("--jobs must be at least 1")
    if jobs == 1:
        return nullcontext()
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    # A script may have started JAX, whose threads do not survive a fork.
    return ProcessPoolExecutor(min(jobs, os.cpu_count() or 1), get_context("spawn"), _start_worker)


def _start_worker() -> None:
    os.dup2(2, 1)  # what it prints is no part of the results
    signal.signal(signal.SIGINT, _interrupt_a_task)


def _interrupt_a_task(number: int, frame: FrameType | None) -> None:
    """An idle worker would only print a traceback. The pool ends it."""
    if any(caller.f_globals.get("__name__") == "tilemu.explorer.workers" for caller, _ in traceback.walk_stack(frame)):
        raise KeyboardInterrupt


def script_function(target: str) -> Any:
    """The function that `script.py:name` names."""
    from tilemu import compat

    path, _, name = target.rpartition(":")
    if not (path and name.isidentifier()):
        raise ValueError(f"name the function that launches the kernel, as in {target.removesuffix(':')}:launch")
    if not os.path.isfile(path):
        raise ValueError(f"there is no file {path}")
    compat.install()
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    if not callable(function := runpy.run_path(path).get(name)):
        raise ValueError(f"{path} has no function {name}")
    return function
