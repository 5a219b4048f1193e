"""The same kernel in both languages gives the same bits and the same predicted time."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from tilemu import ascendc, tiling

EXAMPLES = Path(__file__).parents[2] / "examples"


def assert_alike(python, cpp, x, python_arguments, cpp_arguments, cores):
    y, z = np.zeros_like(x), np.zeros_like(x)
    first, second = python[cores](x, y, *python_arguments), cpp[cores](x, z, *cpp_arguments)
    assert second.faults == []
    assert y.any()
    assert y.tobytes() == z.tobytes()
    assert (first.ub_bytes, first.estimate().task_us) == (second.ub_bytes, second.estimate().task_us)


@pytest.mark.parametrize("cores", [1, 7, 48])
def test_the_benchmarks_twins(import_benchmark, cores):
    for python, cpp, (rows, columns), more in import_benchmark("cpp_twins").pairs().values():
        x = np.random.default_rng(cores).standard_normal((min(rows, 50), columns), np.float32)
        assert_alike(python, cpp, x, (*x.shape, *more), (*x.shape, *more), cores)


@pytest.mark.parametrize("nz", [False, True])
def test_log_softmax(nz):
    python = runpy.run_path(str(EXAMPLES / "log_softmax.py"))["log_softmax_kernel"]
    cpp = ascendc.load(EXAMPLES / "log_softmax.asc")[f"log_softmax<{str(nz).lower()}>"]
    x = np.random.default_rng(0).standard_normal((80, 200)).astype(np.float16)
    tile = tiling.log_softmax_tiling(
        (16, 208), "half", scratch := 8 * tiling.tmp_size("log_softmax", (16, 208), "half")[0]
    )
    fields = {"rows": 80, "columns": 200, "tile": tile, "scratchBytes": scratch}
    assert_alike(python, cpp, tiling.to_nz(x) if nz else x, (80, 200, tile, scratch, nz), (fields,), 3)
