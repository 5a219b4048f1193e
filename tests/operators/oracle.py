"""Float64 answers, and distances from them."""

import ml_dtypes
import numpy as np
from scipy import special

from tilemu.emulator.dtypes import BFLOAT16

ENGINES = ["jax", "emulator"]
UNARY = ["exp", "log", "asinh", "atan"]
SOFTMAXES = ["log_softmax", "softmax"]
FLOATS = [np.dtype(np.float16), BFLOAT16, np.dtype(np.float32)]


def wide(x):
    with np.errstate(invalid="ignore"):
        return np.asarray(x).astype(np.float64)


def exact(name, x, axis=-1, base=-1.0, scale=1.0, shift=0.0):
    ln_base = 1.0 if base == -1 else np.log(base)
    with np.errstate(all="ignore"):
        x = wide(x) if (scale, shift) == (1, 0) else wide(x) * scale + shift
        if name in SOFTMAXES:
            return getattr(special, name)(x, axis=axis) / ln_base
        return np.exp(x * ln_base) if name == "exp" else getattr(np, name)(x) / ln_base


def ulps(got, expected, floor=0.0):
    """The largest error in units of the last place of `got`'s dtype, taken at max(|expected|, floor)."""
    got = np.asarray(got)
    assert got.shape == np.shape(expected)
    info = ml_dtypes.finfo(got.dtype)
    with np.errstate(all="ignore"):
        size = np.clip(np.abs(expected), max(floor, float(info.tiny)), float(info.max))
        error = np.abs(wide(got) - expected) / 2.0 ** (np.floor(np.log2(size)) - info.nmant)
        overflowed = np.isinf(wide(got)) & (wide(np.asarray(expected).astype(got.dtype)) == wide(got))
    agree = overflowed | (np.isnan(wide(got)) & np.isnan(expected))
    return float(np.where(agree, 0, np.nan_to_num(error, nan=np.inf)).max(initial=0))


def assert_accurate(name, x, got, **options):
    """The documented bounds."""
    half = np.asarray(got).dtype.itemsize == 2
    expected = exact(name, x, **options)
    if name == "log_softmax":
        assert ulps(got, expected, floor=1) <= (1 if half else 8)
    elif name == "softmax":
        # Rounding x - max to float32 moves the result by up to half an ULP for each unit of that distance.
        spread = np.abs(np.log(np.maximum(expected, 1e-45)))
        assert ulps(got, expected) <= (1 if half else 8 + np.nanmax(spread, initial=0))
    else:
        assert ulps(got, expected) <= (1 if half else 4)


def sample(shape, dtype="float32", seed=0):
    return np.asarray(3 * np.random.default_rng(seed).standard_normal(shape)).astype(dtype)
