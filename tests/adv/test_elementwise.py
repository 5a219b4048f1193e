"""The math functions and the activations."""

import math

import mpmath
import numpy as np
import pytest
from adv.harness import assert_close, clean, fresh, launch, random, undefined_elements
from scipy.special import expit

import tilemu
from tilemu import asc, tiling
from tilemu.asc import adv
from tilemu.emulator.records import Instruction
from tilemu.kernels.adv.functions import FUNCTIONS

HALF, FLOAT = np.float16, np.float32
floats = pytest.mark.parametrize("dtype", [HALF, FLOAT])

ORACLES = {
    "frac": lambda x: x - int(x),
    "lgamma": lambda x: mpmath.log(abs(mpmath.gamma(x))),
    "log2": lambda x: mpmath.log(x, 2),
    "round": lambda x: round(float(x)),
    "silu": lambda x: x * mpmath.sigmoid(x),
    "trunc": int,
}
DOMAINS = {"acos": (-1, 1), "asin": (-1, 1), "atanh": (-0.99, 0.99), "acosh": (1, 900)}
DOMAINS |= dict.fromkeys(["log", "log2", "log10"], (1e-3, 900))


@floats
@pytest.mark.parametrize("name", [*FUNCTIONS, "exp"])
def test_values_with_the_least_scratch(name, dtype):
    x = np.random.default_rng(1).uniform(*DOMAINS.get(name, (-6, 6)), 40).astype(dtype)
    oracle, (least, _) = ORACLES.get(name) or getattr(mpmath, name), tiling.tmp_size(name, 40, dtype)
    level = {"taylor_expand_level": 15} if name == "exp" else {}

    def call(t):
        getattr(adv, name)(t.y, t.x, temp_buffer=t.tmp, **level)

    got = clean(call, x=x, y=fresh(40, dtype), tmp=least)
    assert_close(got.y, np.array([float(oracle(mpmath.mpf(float(value)))) for value in x]), 0.501)
    if least:
        short = launch(call, x=x, y=fresh(40, dtype), tmp=least - 32, compute=False)
        assert short.kinds[0].startswith("tmp-too-small")
        assert f"{least - 32} bytes" in short.text
        assert f"at least {least} bytes" in short.text


def test_scratch_without_room_for_one_piece_is_an_error():
    """Float sin keeps three buffers, each a multiple of 32 elements."""
    for tmp, kind in ((384, "tmp-too-small warning"), (352, "tmp-too-small")):
        assert launch(lambda t: adv.sin(t.y, t.x, 8, t.tmp), x=random(8, FLOAT), y=fresh(8, FLOAT), tmp=tmp).kinds == [
            kind
        ]


def apply(call, *values, dtype=FLOAT):
    x = np.array(values, dtype)
    return clean(lambda t: call(t.y, t.x), x=x, y=fresh(x.shape, dtype), tmp=None).y.tolist()


@tilemu.capture(ignore="non-finite")
def test_special_values():
    assert apply(adv.round, 0.5, 1.5, 2.5, -2.5) == [0, 2, 2, -2]
    assert apply(adv.sign, -np.inf, -1e-45, -0.0, np.nan, 3) == [-1, -1, 0, 0, 1]
    assert apply(adv.atan, np.inf) == [FLOAT(math.pi / 2)]
    assert apply(adv.asinh, 1e-30, -6e4) == [FLOAT(1e-30), FLOAT(math.asinh(-6e4))]
    assert apply(lambda y, x: adv.exp(y, x, None, 10), -np.inf, np.inf, 12, dtype=HALF) == [0, np.inf, np.inf]


def test_a_short_series_shows_in_the_result():
    assert apply(lambda y, x: adv.exp(y, x, 2, 1), 0.5, 1.5) == [1.5, FLOAT(1.5 * math.e)]
    assert apply(adv.exp, 0.5) == [FLOAT(math.exp(0.5))]
    clean(lambda t: adv.exp(t.y, t.x, 8, 0, t.tmp), x=random(8, FLOAT), y=fresh(8, FLOAT), tmp=32)


def test_count_leaves_the_rest_alone_and_the_mask_normal():
    def call(t):
        asc.set_mask_count()
        adv.floor(t.y, t.x, 3)

    got = clean(call, x=np.full(8, 1.5, FLOAT), y=np.zeros(8, FLOAT))
    assert got.y.tolist() == [1, 1, 1, 0, 0, 0, 0, 0]


def test_in_place_tanh_is_a_warning_and_right():
    x = random(64, FLOAT)
    got = launch(lambda t: adv.tanh(t.x, t.x), x=x)
    assert got.kinds == ["overlap warning"]
    np.testing.assert_array_equal(got.x, clean(lambda t: adv.tanh(t.y, t.x), x=x, y=x).y)


@pytest.mark.parametrize(
    ("call", "dtype", "kinds"),
    [
        (lambda t: adv.trunc(t.x, t.x), FLOAT, []),
        (lambda t: adv.frac(t.x, t.x), HALF, ["overlap warning"]),
        (lambda t: adv.frac(t.x, t.x), FLOAT, ["overlap"]),
        (lambda t: adv.xor(t.x, t.y, t.x), np.int16, ["overlap"]),
        (lambda t: adv.sin(t.x[8:], t.x, 64), FLOAT, ["overlap"]),
        (lambda t: adv.sin(t.y, t.x, 64, t.x), FLOAT, ["overlap"]),
        (lambda t: adv.sin(t.y[1:], t.x, 64), FLOAT, ["misaligned"]),
        (lambda t: adv.sin(t.y[8:], t.x), FLOAT, ["out-of-bounds"]),
        (lambda t: adv.sin(t.y, t.x, -1), FLOAT, ["range"]),
        (lambda t: adv.sin(t.y, t.x, 0), FLOAT, []),
        (lambda t: adv.exp(t.y, t.x, 64, 256), FLOAT, ["range"]),
        (lambda t: adv.sin(t.y, t.x), np.int32, ["dtype"]),
        (lambda t: adv.xor(t.y, t.x, t.x), FLOAT, ["dtype"]),
        (lambda t: adv.quant(t.y, t.x, 1, 0), HALF, ["dtype"]),
    ],
)
def test_operands(call, dtype, kinds):
    assert launch(call, x=np.ones(512, dtype), y=np.ones(512, dtype), store=[]).kinds == kinds


def test_a_reused_source_saves_scratch_and_is_lost():
    tensors = {"x": random(64, FLOAT), "y": fresh(64, FLOAT), "tmp": 512}

    def call(t):
        adv.sin(t.y, t.x, 64, t.tmp, is_reuse_source=True)

    assert_close(clean(call, store=["y"], **tensors).y, np.sin(tensors["x"].astype(np.float64)), 0.501)
    assert launch(call, store=["x"], **tensors).kinds == ["uninitialized"]
    clean(lambda t: adv.tanh(t.y, t.x, is_reuse_source=True), **tensors)
    with pytest.raises(ValueError, match="float32 source"):
        launch(call, x=random(64, HALF), y=fresh(64, HALF))


@pytest.mark.parametrize("compute", [True, False])
def test_undefined_data_stays_in_its_lane_and_scratch_is_spoiled(compute):
    holes = np.arange(64) % 5 == 0

    def call(t):
        adv.atan(t.y, t.x, temp_buffer=t.work)
        np.testing.assert_array_equal(undefined_elements(t.y, (64,)), holes)
        assert undefined_elements(t.work, (512,)).tolist() == ([True] * 64 + [False] * 32) * 5 + [False] * 32

    tensors = {"x": random(64, FLOAT), "y": fresh(64, FLOAT), "work": np.zeros(512, FLOAT)}
    clean(call, undefined={"x": holes}, store=[], compute=compute, **tensors)


@pytest.mark.parametrize(
    ("name", "spoiled"),
    [("tanh", [(0, 64), (256, 320)]), ("atanh", [(0, 128)]), ("sign", [(0, 512)]), ("log", [])],
)
def test_the_scratch_that_is_spoiled_is_where_the_library_puts_its_buffers(name, spoiled):
    def call(t):
        getattr(adv, name)(t.y, t.x, temp_buffer=t.work)
        expected = [index for run in spoiled for index in range(*run)]
        assert np.flatnonzero(undefined_elements(t.work, (512,))).tolist() == expected

    clean(call, x=np.full(64, 0.5, HALF), y=fresh(64, HALF), work=np.zeros(512, FLOAT), store=[])


def test_scratch_sets_the_size_of_the_pieces():
    def logarithms(tmp):
        got = clean(lambda t: adv.asinh(t.y, t.x, None, t.tmp), x=random(1024, FLOAT), y=fresh(1024, FLOAT), tmp=tmp)
        records = [record for record in got.run.traces[0].records if isinstance(record, Instruction)]
        return [(w.repeats, w.calls) for record in records for w in record.work if w.op.name == "ln"]

    least, most = tiling.tmp_size("asinh", 1024, FLOAT)
    assert (logarithms(least), logarithms(most)) == ([(1, 16)], [(16, 1)])


@floats
def test_power(dtype):
    base, exponent = np.abs(random(32, dtype)), random(32, dtype, 1, seed=1)

    def call(t):
        adv.power(t.both, t.base, t.exponent)
        adv.power(t.of_two, 2, t.exponent)
        for constant in (1.5, 3):
            adv.power(t.cube, t.base, constant)

    got = clean(call, base=base, exponent=exponent, **dict.fromkeys(["both", "of_two", "cube"], fresh(32, dtype)))
    assert_close(got.both, np.array([math.pow(a, b) for a, b in zip(base, exponent, strict=True)]), 0.501)
    assert_close(got.of_two, np.exp2(exponent, dtype=np.float64), 0.501)
    assert_close(got.cube, base.astype(np.float64) ** 3, 0.501)


def test_integer_power_and_xor():
    a, b = np.array([[3, -2, 2, -1, 1, 0, 7, 0], [19, 3, -1, -3, -5, 0, 0, -1]], np.int32)
    got = clean(lambda t: adv.power(t.y, t.a, t.b), a=a, b=b, y=fresh(8, np.int32))
    assert got.y.tolist() == [3**19, -8, 0, -1, 1, 1, 1, 0]
    a, b = np.array([[0b1100, -1], [0b1010, 5]], np.int16)
    assert clean(lambda t: adv.xor(t.y, t.a, t.b), a=a, b=b, y=fresh(2, np.int16)).y.tolist() == [0b0110, -6]


@pytest.mark.parametrize(("dtype", "result"), [(HALF, HALF), (FLOAT, FLOAT), (HALF, FLOAT)])
def test_axpy(dtype, result):
    x, y = random(64, dtype), random(64, result, seed=1)
    got = clean(lambda t: adv.axpy(t.y, t.x, 0.3), x=x, y=y)
    assert_close(got.y, x * np.float64(dtype(0.3)) + y, 0.501 if dtype is HALF else 2, floor=1)
    assert launch(lambda t: adv.axpy(t.y, t.x, 0.3), x=x, y=fresh(64, result)).kinds == ["uninitialized"]


@floats
def test_swiglu(dtype):
    a, b = random(64, dtype), random(64, dtype, seed=1)

    def call(t):
        adv.swiglu(t.y, t.a, t.b)
        adv.swiglu(t.z, t.a, t.b, 0.5, t.tmp, 64)

    got = clean(call, a=a, b=b, y=fresh(64, dtype), z=fresh(64, dtype))
    for result, beta in ((got.y, 1), (got.z, 0.5)):
        assert_close(result, a * (b * (1 + np.tanh(beta * b.astype(np.float64) / 2)) / 2), 0.51)


def test_swiglu_does_not_round_beta_to_half():
    gate, beta = np.full(16, -9, HALF), 1 + 2**-11
    got = clean(lambda t: adv.swiglu(t.y, t.ones, t.gate, beta), ones=np.ones(16, HALF), gate=gate, y=fresh(16, HALF))
    assert got.y[0] == HALF(-9 / (1 + math.exp(9 * beta))) != HALF(-9 / (1 + math.exp(9)))


def gelu(x):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


@floats
@pytest.mark.parametrize(
    ("call", "oracle", "tolerance"),
    [
        (lambda t: adv.gelu(t.y, t.a), lambda a, b: gelu(a), 0),
        (lambda t: adv.gelu(t.y, t.a, 64, t.tmp, True, True), lambda a, b: gelu(a), 0),
        (lambda t: adv.faster_gelu(t.y, t.a), lambda a, b: a * expit(1.702 * a), 0),
        (lambda t: adv.faster_gelu_v2(t.y, t.a), lambda a, b: gelu(a), 0.03),
        (lambda t: adv.swish(t.y, t.a, 64, 1.5), lambda a, b: a * expit(1.5 * a), 0),
        (lambda t: adv.geglu(t.y, t.a, t.b), lambda a, b: a * gelu(b), 0),
        (lambda t: adv.reglu(t.y, t.a, t.b), lambda a, b: a * b * (b > 0), 0),
        (lambda t: adv.fmod(t.y, t.a, t.b), np.fmod, 1e-6),
        (lambda t: adv.clamp_max(t.y, t.a, 1), lambda a, b: a.clip(max=1), 0),
        (lambda t: adv.clamp_min(t.y, t.a, 1), lambda a, b: a.clip(min=1), 0),
    ],
)
def test_activations(call, oracle, tolerance, dtype):
    a, b = random(64, dtype), random(64, dtype, seed=1)
    got = clean(call, a=a, b=b, y=fresh(64, dtype))
    np.testing.assert_allclose(got.y, oracle(a.astype(float), b.astype(float)), np.finfo(dtype).eps, tolerance + 1e-7)


def test_data_beyond_the_range_of_half_is_a_warning_where_the_manual_excludes_it():
    tensors = {"x": np.array([1, 7e4], FLOAT), "y": fresh(2, FLOAT)}
    assert launch(lambda t: adv.sin(t.y, t.x), **tensors).kinds == ["range warning"]
    clean(lambda t: adv.sin(t.y, t.x), soc="950", **tensors)
    clean(lambda t: adv.atan(t.y, t.x), **tensors)
