import os
from importlib import import_module
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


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
