"""Arrays and arguments as people bring them."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pkgutil import walk_packages

import jax
import numpy as np
import pytest
from operators.oracle import ENGINES, FLOATS, SOFTMAXES, UNARY, assert_accurate, sample

import tilemu
from tilemu.kernels.engines import jax_engine, slabs, walk

both_engines = pytest.mark.parametrize("engine", ENGINES)
X = sample((24, 40))


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


FORMS = {
    "transposed": lambda x: x.T.copy().T,
    "reversed": lambda x: x[::-1, ::-1],
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "read-only": read_only,
    "big-endian": lambda x: x.astype(">f4"),
    "odd address": lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
}


@both_engines
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["exp", "log_softmax"])
def test_memory_layouts(name, form, engine):
    x = FORMS[form](X)
    before = x.copy()
    y = getattr(tilemu, name)(x, engine=engine)
    assert (type(y), y.dtype, y.flags.writeable) == (np.ndarray, np.float32, True)
    assert_accurate(name, x, y)
    y[...] = 0
    assert (x == before).all()


@both_engines
def test_memory_mapped_files(tmp_path, engine):
    X.tofile(tmp_path / "x")
    x = np.memmap(tmp_path / "x", X.dtype, "r", shape=X.shape)
    out = np.memmap(tmp_path / "y", X.dtype, "w+", shape=X.shape)
    tilemu.atan(x, out=out, engine=engine).flush()
    assert_accurate("atan", X.ravel(), np.fromfile(tmp_path / "y", X.dtype))


@both_engines
@pytest.mark.parametrize("name", UNARY + SOFTMAXES)
def test_lists_scalars_and_empty_arrays(name, engine):
    operator = getattr(tilemu, name)
    assert operator([[1.5, 2.5]], engine=engine).dtype == np.float64
    assert operator([1, 2], engine=engine).dtype == np.float32
    for x in (np.float32(0.5), np.array(0.5, np.float16), 0.5, jax.numpy.float32(0.5)):
        y = operator(x, engine=engine)
        assert y.shape == ()
        assert_accurate(name, [0.5], np.asarray(y).reshape(1))
    for shape in [(0,), (0, 5), (5, 0)]:
        for x in (np.ones(shape, np.int8), jax.numpy.ones(shape)):
            y = operator(x, engine=engine)
            assert (type(y), y.shape, y.dtype) == (type(x), shape, np.float32)


@both_engines
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_torch(dtype, engine):
    torch = pytest.importorskip("torch")
    x = torch.tensor(X).to(getattr(torch, dtype)).T
    y = tilemu.log_softmax(x, engine=engine)
    torch.testing.assert_close(y, torch.log_softmax(x.double(), -1).to(x.dtype))
    out = torch.empty_like(x)
    assert tilemu.exp(x, out=out, engine=engine) is out
    torch.testing.assert_close(out, x.exp())


@both_engines
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_jax_arrays_stay_jax_arrays(dtype, engine):
    x = jax.numpy.asarray(X, dtype)
    y = tilemu.asinh(x, engine=engine)
    assert (type(y), y.dtype) == (type(x), dtype)
    assert_accurate("asinh", x, y)


OUTS = {
    "fresh": np.empty_like,
    "strided": lambda x: np.zeros((24, 80), x.dtype)[:, ::2],
    "transposed": lambda x: np.zeros(x.shape[::-1], x.dtype).T,
    "the input": lambda x: x,
    "the input reversed": lambda x: x[::-1],
    "narrower": lambda x: np.empty(x.shape, np.float16),
    "big-endian": lambda x: np.empty(x.shape, ">f4"),
}


@pytest.mark.parametrize("options", [{}, {"engine": "emulator", "tile": 64}, {"unit": "aicpu"}], ids=str)
@pytest.mark.parametrize("kind", OUTS)
def test_out(kind, options):
    x = X.copy()
    out = OUTS[kind](x)
    assert tilemu.asinh(x, out=out, **options) is out
    assert_accurate("asinh", X, out.astype(out.dtype.name))


@pytest.mark.parametrize("shape", [(1001,), (37, 100), (100, 3, 5)])
def test_large_host_arrays_go_through_in_slabs(shape, monkeypatch):
    monkeypatch.setattr(slabs, "_FROM", 0)
    monkeypatch.setattr(slabs, "_SLAB", 1000)
    x = sample(shape)[::-1]
    assert_accurate("atan", x, tilemu.atan(x, out=np.empty_like(x)))
    for axis in (0, -1):
        assert_accurate("log_softmax", x, tilemu.log_softmax(x, axis), axis=axis)
    if len(shape) > 1:
        y = tilemu.log_softmax(tilemu.tiling.to_nz(x), layout="NZ", shape=shape)
        assert_accurate("log_softmax", x, tilemu.tiling.from_nz(y, shape))
        assert np.count_nonzero(y) == x.size


@pytest.mark.parametrize("dtype", [*FLOATS, "bool"], ids=str)
@pytest.mark.parametrize(("shape", "axis"), [((203, 101), 1), ((101, 203), 0), ((20_001,), 0)])
def test_large_device_arrays_go_through_in_waves(shape, axis, dtype, monkeypatch):
    monkeypatch.setattr(walk, "_AT_ONCE", 0)
    monkeypatch.setattr(walk, "_WAVE", 8000)
    x = sample(shape, dtype)
    assert_accurate("log_softmax", x, tilemu.log_softmax(jax.numpy.asarray(x), axis), axis=axis)


@pytest.mark.parametrize("dtype", ["float16", "int32"])
def test_many_short_rows_run_as_one_loop(dtype):
    x = sample((30_001, 3), dtype)
    assert_accurate("exp", x, tilemu.exp(jax.numpy.asarray(x), scale=0.3), scale=0.3)


@both_engines
def test_numpy_numbers_and_any_letter_case(engine):
    options = {"engine": engine.upper(), "soc": "ascend910b3", "cores": np.uint8(3), "tile": np.array(8)}
    y = tilemu.log_softmax(X, np.int8(0), "nd", np.float32(10), **options)
    assert_accurate("log_softmax", X, y, axis=0, base=10)


@both_engines
@pytest.mark.parametrize(
    ("name", "x", "options", "error", "cause"),
    [
        ("exp", X, {"base": 0}, ValueError, "base"),
        ("exp", X, {"base": np.nan}, ValueError, "base"),
        ("log", X, {"base": 1}, ValueError, "base"),
        ("log_softmax", X, {"base": -2}, ValueError, "base"),
        ("log", X, {"scale": "2"}, TypeError, "scale"),
        ("exp", X, {"soc": "gpu"}, ValueError, "SoC"),
        ("exp", X, {"soc": ["910"]}, TypeError, "soc"),
        ("exp", X, {"unit": "cube"}, ValueError, "unit"),
        ("exp", X.astype(float), {"unit": "aicore"}, ValueError, "AI Core"),
        ("exp", X, {"tiles": 8}, TypeError, "tiles"),
        ("exp", X, {"tile": 0}, ValueError, "tile"),
        ("exp", X, {"tile": 64.0}, TypeError, "tile"),
        ("exp", X, {"tile": [64]}, TypeError, "tile"),
        ("exp", X, {"tile": 2**40}, ValueError, "tile"),
        ("exp", X, {"cores": True}, TypeError, "cores"),
        ("exp", X, {"cores": 10**9}, ValueError, "cores"),
        ("exp", X.astype(float), {"cores": -1}, ValueError, "cores"),
        ("exp", np.broadcast_to(np.float32(1), (2**20, 2**20)), {}, ValueError, "limit"),
        ("softmax", np.broadcast_to(np.array(1, ">f8"), 2**40), {}, ValueError, "limit"),
        ("exp", ["one"], {}, TypeError, "numbers"),
        ("exp", None, {}, TypeError, "numbers"),
        ("exp", np.ma.masked_less(X, 0), {}, TypeError, "mask"),
        ("exp", X, {"out": X.T.copy()}, ValueError, "shape"),
        ("exp", X, {"out": read_only(X)}, ValueError, "read-only"),
        ("exp", X, {"out": X.astype(int)}, TypeError, "int64"),
        ("exp", X + 0j, {"out": X.copy()}, TypeError, "complex"),
        ("exp", X, {"out": []}, TypeError, "out"),
        ("softmax", X, {"axis": 2}, ValueError, "axis"),
        ("softmax", X, {"axis": (0, 1)}, TypeError, "axis"),
        ("softmax", X, {"axis": None}, TypeError, "axis"),
        ("softmax", X, {"layout": "NC"}, ValueError, "layout"),
        ("softmax", X, {"layout": "NZ"}, ValueError, "to_nz"),
        ("softmax", X, {"shape": (2, 2)}, ValueError, "NZ"),
        ("softmax", tilemu.tiling.to_nz(X), {"layout": "NZ", "shape": (24, 64)}, ValueError, "shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments_are_named(name, x, options, error, cause, engine):
    with pytest.raises(error, match=cause):
        getattr(tilemu, name)(x, engine=engine, **options)


def test_threads_do_not_disturb_one_another():
    def work(index):
        x, soc = sample((30, 200 + index % 3), seed=index), ["Ascend910B4", "Ascend950"][index % 2]
        with tilemu.capture(soc=soc) as runs:
            for engine in ENGINES:
                assert_accurate("log_softmax", x, tilemu.log_softmax(x, engine=engine, tile=2))
                assert_accurate("exp", x, tilemu.exp(x, scale=0.3, engine=engine), scale=0.3)
        assert [run.chip.name for run in runs] == [soc] * 2

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(18)))


def test_caches_are_bounded():
    modules = [
        import_module(m.name)
        for m in walk_packages(tilemu.kernels.__path__, "tilemu.kernels.")
        if "torch" not in m.name and ".adv" not in m.name
    ]
    caches = [value for module in modules for value in vars(module).values() if hasattr(value, "cache_info")]
    assert jax_engine._program in caches
    assert all(cache.cache_info().maxsize for cache in caches)


def test_the_emulator_needs_neither_jax_nor_torch():
    code = (
        "import sys, numpy as np, tilemu; x = np.ones((3, 50), 'f2');"
        "tilemu.asinh(x, engine='emulator'), tilemu.softmax(x, engine='emulator'), tilemu.log([2.0]);"
        "assert not {'jax', 'torch', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
