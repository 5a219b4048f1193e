import os
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest
from hypothesis import settings

from tilemu.frontends.ascendc.compiler import CompileError, find_compiler

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@cache
def _lack_of_a_compiler():
    try:
        find_compiler()
    except CompileError as error:
        return str(error)


def pytest_runtest_setup(item):
    if item.path.parent.name in ("ascendc", "projects") and _lack_of_a_compiler():
        pytest.skip(_lack_of_a_compiler())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Pages and notebooks that come to some C++ are skipped from there on, if there is no compiler."""
    try:
        return (yield)
    except Exception as error:
        if _lack_of_a_compiler() and _lack_of_a_compiler() in str(error):
            pytest.skip(_lack_of_a_compiler())
        raise


@pytest.fixture(scope="session")
def reference():
    """The folder of the vendor's worked examples and operator cases, which are kept outside the repository."""
    named = os.environ.get("TILEMU_REFERENCE")
    folder = Path(named or Path(__file__).parents[2] / "shared" / "reference")
    if not folder.is_dir():
        # CI names the folder, so a skip there would hide a failure.
        (pytest.fail if named else pytest.skip)(f"no reference data in {folder}; set TILEMU_REFERENCE")
    return folder


@pytest.fixture(scope="session")
def import_benchmark():
    """Imports a script of benchmarks/. That folder cannot stay on the path, where it would hide tests/operators."""

    def load(name):
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
            return import_module(name)

    return load
