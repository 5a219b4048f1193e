import os
import threading

import mpmath
import numpy as np
import pytest
from operators.oracle import ENGINES, SOFTMAXES, UNARY, assert_accurate, exact, sample, ulps

import tilemu
from tilemu.emulator.dtypes import BFLOAT16
from tilemu.kernels.definitions import Operator
from tilemu.kernels.engines import aicpu

SOCS = ["Ascend910", "Ascend310P", "Ascend910B3", "Ascend910_93", "Ascend950"]
BFLOAT16_ON_CORE = {"exp": "--+++", "log": "+++++", "asinh": "--++-", "atan": "--+++"}


@pytest.mark.parametrize("soc", SOCS)
@pytest.mark.parametrize("name", UNARY)
def test_operators_follow_the_table(name, soc):
    units = {"half": "aicore", "float": "aicore", "float64": "aicpu"}
    units["bfloat16"] = "aicore" if BFLOAT16_ON_CORE[name][SOCS.index(soc)] == "+" else "aicpu"
    for dtype, unit in units.items():
        route = tilemu.dispatch(name, dtype, soc=soc)
        assert (route.unit, route.flavour is None) == (unit, unit == "aicore")
        x = sample(100, route.out_dtype)
        with tilemu.capture() as runs:
            y = getattr(tilemu, name)(x, soc=soc, engine="emulator")
        assert [run.chip.name for run in runs] == [soc] * (unit == "aicore")
        assert y.dtype == x.dtype
        assert_accurate(name, x, y)


@pytest.mark.parametrize(
    ("name", "dtype", "flavour", "out_dtype"),
    [
        ("Exp", "complex64", "native", "complex64"),
        ("exp", "complex128", "tensorflow", "complex128"),
        ("exp", "int64", "tensorflow", "int64"),
        ("LOG", "bool", "native", "float32"),
        ("log", "complex64", "native", "complex64"),
        ("asinh", "int8", "tensorflow", "int8"),
        ("atan", "complex64", "native", "complex64"),
    ],
)
def test_the_inner_rule_refuses_nothing(name, dtype, flavour, out_dtype):
    route = tilemu.dispatch(name, dtype)
    assert (route.unit, route.flavour, route.out_dtype) == ("aicpu", flavour, out_dtype)
    assert dtype in route.reason


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "int64", "uint64"])
@pytest.mark.parametrize("name", UNARY + SOFTMAXES)
def test_integers_give_float32(name, dtype, engine):
    x = np.array([0, 1, 2, 7, 100, 2**40]).astype(dtype)
    with tilemu.capture() as runs:
        y = getattr(tilemu, name)(x, engine=engine)
    assert y.dtype == np.float32
    assert len(runs) == (engine == "emulator" and name != "log")
    assert_accurate(name, x, y)


@pytest.mark.parametrize("soc", SOCS)
def test_softmax_takes_bfloat16_on_every_chip(soc):
    x = sample((20, 30), BFLOAT16)
    assert_accurate("softmax", x, tilemu.softmax(x, soc=soc, engine="emulator"))


@pytest.mark.parametrize("name", UNARY)
def test_float64_and_complex_keep_their_precision(name):
    values = [1e-300, 0.3, 1 + 1e-12, 77.7]
    function = getattr(mpmath, name)
    np.testing.assert_allclose(getattr(tilemu, name)(values), [float(function(v)) for v in values], rtol=1e-15)
    for dtype, rtol in [] if name == "atan" else [(np.complex64, 2e-7), (np.complex128, 1e-15)]:
        y = getattr(tilemu, name)(np.array([0.5 + 2j, -3 - 0.25j], dtype))
        assert y.dtype == dtype
        np.testing.assert_allclose(y, [complex(function(v)) for v in (0.5 + 2j, -3 - 0.25j)], rtol=rtol)


def test_float64_attributes():
    assert tilemu.log([1000.0, 1e15], base=10).tolist() == [3, 15]
    assert tilemu.exp([1000.0, -1074], base=2).tolist() == [2.0**1000, 5e-324]
    x = np.array([0.7, 5.0])
    np.testing.assert_allclose(tilemu.log(x, 3, 0.1, 2), exact("log", x, base=3, scale=0.1, shift=2), rtol=1e-15)


@pytest.mark.parametrize("name", SOFTMAXES)
def test_float64_softmaxes(name):
    x = sample((300, 700), np.float64)
    assert ulps(getattr(tilemu, name)(x, axis=0), exact(name, x, axis=0), floor=1) <= 32


@pytest.mark.parametrize("name", ["atan", *SOFTMAXES])
def test_complex_is_refused_where_there_is_no_kernel(name):
    with pytest.raises(TypeError, match="complex64"):
        getattr(tilemu, name)(np.ones(3, np.complex64))


def test_only_aicpu_atan_turns_half_nan_into_zero():
    x = np.float16([np.nan, -np.nan, 1])
    assert tilemu.atan(x, unit="AICPU").tobytes() == np.float16([0, 0, np.pi / 4]).tobytes()
    assert np.isnan(tilemu.atan(x)[0])
    assert np.isnan(tilemu.asinh(x, unit="aicpu")[0])
    assert np.isnan(tilemu.atan(x.astype(np.float32), unit="aicpu")[0])


def test_aicpu_atan_checks_dtype_then_size_but_not_shape():
    x = sample((2, 3))
    with pytest.raises(TypeError, match="dtype"):
        tilemu.atan(x, unit="aicpu", out=np.empty(5, np.float64))
    with pytest.raises(ValueError, match="size"):
        tilemu.atan(x, unit="aicpu", out=np.empty(5, np.float32))
    assert_accurate("atan", x.ravel(), tilemu.atan(x, unit="aicpu", out=np.empty(6, np.float32)))


def test_shards():
    assert aicpu.shards(65_536, cpus=16) == [range(65_536)]
    assert aicpu.shards(65_537, cpus=2) == [range(65_537)]
    assert [len(shard) for shard in aicpu.shards(65_537, cpus=6)] == [16_384] * 4 + [1]


@pytest.mark.parametrize("count", [65_536, 65_537, 400_003])
def test_large_inputs_run_on_other_threads(count, monkeypatch):
    threads, formula = set(), Operator.by_formula
    monkeypatch.setattr(os, "cpu_count", lambda: 6)
    monkeypatch.setattr(Operator, "by_formula", lambda *args: threads.add(threading.get_ident()) or formula(*args))
    x = sample(count)
    assert_accurate("atan", x, tilemu.atan(x, unit="aicpu"))
    assert (threading.get_ident() in threads) == (count == 65_536)
