"""What `explore` and `check` make of their arguments: a function from a script, and a pool of processes."""

import os
import runpy
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any


def executor(jobs: int) -> AbstractContextManager[Any]:
    if jobs < 1:
        raise ValueError("--jobs must be at least 1")
    if jobs == 1:
        return nullcontext()
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    # A script may have started JAX, whose threads do not survive a fork. What workers print goes to stderr.
    return ProcessPoolExecutor(min(jobs, os.cpu_count() or 1), get_context("spawn"), os.dup2, (2, 1))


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
