from functools import partial

import numpy as np
import pytest
from operators.oracle import ENGINES, FLOATS, SOFTMAXES, UNARY, assert_accurate, exact, sample, ulps

import tilemu
from tilemu import tiling

pytestmark = [pytest.mark.parametrize("engine", ENGINES), pytest.mark.filterwarnings("error")]


def bit_patterns(dtype):
    """Every 16-bit value; for float32, random patterns and the neighbours of every branch point."""
    if dtype.itemsize == 2:
        return np.arange(2**16, dtype=np.uint16).view(dtype)
    random = np.random.default_rng(0).integers(0, 2**32, 2**18, dtype=np.uint32)
    points = np.float32([0, 2**-126, 2**-64, 0.55, 0.5**0.5, 1, 87.33654, 88.72284, 103.972, 2**32, 2**64, np.inf])
    near = (points.view(np.uint32)[:, None] + np.arange(-64, 64)).astype(np.uint32).ravel()
    dense = np.linspace(-110, 110, 2**16, dtype=np.float32).view(np.uint32)
    return np.concatenate([random, near, near ^ 0x80000000, dense]).view(dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", UNARY)
def test_unary_on_bit_patterns(name, dtype, engine):
    x = bit_patterns(dtype)
    y = getattr(tilemu, name)(x, engine=engine)
    assert y.dtype == dtype
    assert_accurate(name, x, y)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ["exp", "log"])
@pytest.mark.parametrize(
    "attributes",
    [{"base": 2}, {"base": 10, "scale": 0.1, "shift": -1}, {"base": 0.3, "shift": 1}, {"scale": -3e37}],
    ids=str,
)
def test_attributes_keep_the_bounds(name, dtype, attributes, engine):
    x = np.append(bit_patterns(dtype), np.array([10, 20], dtype))  # 0.1 * 10 - 1 is 0 only without an FMA
    assert_accurate(name, x, getattr(tilemu, name)(x, **attributes, engine=engine), **attributes)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ["asinh", "atan"])
def test_zero_keeps_its_sign(name, dtype, engine):
    x = np.array([0.0, -0.0], dtype)
    assert getattr(tilemu, name)(x, engine=engine).tobytes() == x.tobytes()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", SOFTMAXES)
@pytest.mark.parametrize(
    ("shape", "axis"), [((70, 1003), -1), ((4200, 5), 1), ((3, 151_936), -1), ((5, 33, 7), 1), ((9, 1), -1)]
)
def test_softmaxes(name, dtype, shape, axis, engine):
    x = sample(shape, dtype)
    y = getattr(tilemu, name)(x, axis, engine=engine)
    assert y.dtype == dtype
    assert_accurate(name, x, y, axis=axis)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", SOFTMAXES)
@pytest.mark.parametrize("shape", [(32, 64), (37, 100), (3, 30_001), (2, 5, 20)])
def test_nz_ignores_padding_and_zeroes_it(name, dtype, shape, engine):
    x = sample(shape, dtype)
    padding = tiling.to_nz(np.ones(shape)) == 0
    z = np.where(padding, np.array(np.nan, dtype), tiling.to_nz(x))
    y = getattr(tilemu, name)(z, layout="NZ", shape=shape, engine=engine)
    assert y.shape == z.shape
    assert not y[padding].any()
    assert_accurate(name, x, tiling.from_nz(y, shape))


@pytest.mark.parametrize("dtype", ["int8", "int64"])
def test_nz_of_integers(dtype, engine):
    x = sample((5, 100), dtype)
    y = tilemu.softmax(tiling.to_nz(x), layout="NZ", shape=x.shape, engine=engine)
    assert_accurate("softmax", x, tiling.from_nz(y, x.shape))


def test_nz_along_columns(engine):
    x = sample((37, 100))
    y = tilemu.log_softmax(tiling.to_nz(x), 0, "nz", shape=x.shape, engine=engine)
    assert_accurate("log_softmax", x, tiling.from_nz(y, x.shape), axis=0)


@pytest.mark.parametrize("name", SOFTMAXES)
@pytest.mark.parametrize("columns", [100, 60_000])
def test_masked_entries(name, columns, engine):
    x = sample((5, columns))
    x[0, : -columns // 10] = x[1, columns // 10 :] = x[2] = -np.inf
    x[3, 1:] = np.finfo(np.float32).min
    x[4] = np.finfo(np.float32).min
    y = getattr(tilemu, name)(x, engine=engine)
    assert np.isnan(y[2]).all()
    assert_accurate(name, x[[0, 1, 3, 4]], y[[0, 1, 3, 4]])


@pytest.mark.parametrize("columns", [8, 60_000])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nan_or_infinity_spoils_only_its_row(value, columns, engine):
    x = sample((3, columns))
    x[1, 5] = value
    for name in SOFTMAXES:
        y = getattr(tilemu, name)(x, engine=engine)
        assert np.isnan(y[1]).all()
        assert np.isfinite(y[::2]).all()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_softmax_keeps_subnormal_results(dtype, engine):
    x = np.stack([np.zeros(240), np.zeros(240), np.arange(240) / -2], axis=1).astype(dtype)
    assert ulps(tilemu.softmax(x, engine=engine), exact("softmax", x)) <= (4 if dtype.itemsize == 4 else 1)


def test_log_softmax_is_finite_where_the_quotient_underflows(engine):
    x = np.float32([[0, -200, -1e30], [1e30, 1e30, 0]])
    assert_accurate("log_softmax", x, tilemu.log_softmax(x, base=10, engine=engine), base=10)


@pytest.mark.parametrize("shape", [(100, 31), (8, 1000), (40, 9000)])
@pytest.mark.parametrize("name", SOFTMAXES)
def test_one_large_entry_beside_many_equal_ones(name, shape, engine):
    operator = partial(getattr(tilemu, name), engine=engine)
    x = np.broadcast_to(np.linspace(-18, -8, shape[0], dtype=np.float32)[:, None], shape).copy()
    x[:, 0] = 0
    assert_accurate(name, x, operator(x))
    assert_accurate(name, x, operator(x.T.copy(), axis=0).T)
    assert_accurate(name, x, tiling.from_nz(operator(tiling.to_nz(x), layout="NZ", shape=shape), shape))


def test_errors_do_not_pile_up_along_a_row(engine):
    rising = np.linspace(0, 1e-3, 2**21, dtype=np.float32)  # every piece moves the running max
    lonely = np.where(np.arange(2**21) == 0, 0, np.float32(-26))  # every piece adds less than an ULP
    x = np.stack([rising, lonely])
    assert_accurate("log_softmax", x, tilemu.log_softmax(x, engine=engine))
