"""The examples that call the softmax library, on shapes with every kind of tail."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import special

pytestmark = pytest.mark.filterwarnings("error::tilemu.KernelWarning")


def example(name):
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))[name]


def sample(shape, dtype):
    return 3 * np.random.default_rng(shape).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize("layout", ["ND", "NZ"])
@pytest.mark.parametrize(("shape", "tile_rows"), [((1, 1), 8), ((37, 45), 24), ((64, 128), 16), ((130, 17), 40)])
def test_log_softmax(layout, shape, tile_rows):
    x = sample(shape, np.float16)
    expected = special.log_softmax(x.astype(float), axis=1) / np.log(10)
    np.testing.assert_allclose(example("log_softmax")(x, layout, 3, tile_rows), expected, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(("shape", "piece"), [((1, 1), 8), ((5, 129), 64), ((9, 256), 128), ((3, 1003), 200)])
def test_flash_softmax(shape, piece):
    x = sample(shape, np.float32) + np.linspace(0, 20, shape[1], dtype=np.float32)  # the max rises from piece to piece
    expected = special.softmax(x.astype(float), axis=1)
    np.testing.assert_allclose(example("flash_softmax")(x, 2, 4, piece), expected, rtol=1e-5)
