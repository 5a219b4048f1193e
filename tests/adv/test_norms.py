"""LayerNorm and its relatives against float64, and their gradients against torch."""

import numpy as np
import pytest
from adv.harness import clean, fresh, launch, random, undefined_elements

from tilemu import tiling
from tilemu.asc import adv

HALF, FLOAT = np.float16, np.float32
floats = pytest.mark.parametrize("dtype", [HALF, FLOAT])
ROWS, H, DATA, EPSILON = 6, 48, 43, 0.125


def inputs(dtype):
    return {"x": random((ROWS, H), dtype), "gamma": random(H, dtype, 1, 1), "beta": random(H, dtype, 1, 2)}


def results(dtype, statistics):
    return {"y": np.zeros((ROWS, H), dtype), "mean": fresh(ROWS, statistics), "spread": fresh(ROWS, statistics)}


def normalised(x, gamma, beta):
    x = x[:, :DATA].astype(np.float64)
    mean, variance = x.mean(axis=1), x.var(axis=1)
    return (x - mean[:, None]) / np.sqrt(variance[:, None] + EPSILON) * gamma[:DATA] + beta[:DATA], mean, variance


def assert_near(got, expected, dtype):
    for one, other in zip(got, expected, strict=True):
        np.testing.assert_allclose(one[..., :DATA], other, 4 * np.finfo(dtype).eps, 8 * np.finfo(dtype).eps)


@floats
@pytest.mark.parametrize("name", ["layernorm", "deepnorm"])
def test_layernorm_and_deepnorm_with_the_least_scratch(name, dtype):
    given, gx, tmp = inputs(dtype), random((ROWS, H), dtype, seed=3), tiling.tmp_size(name, (ROWS, H), dtype)[0]
    plan = getattr(tiling, f"{name}_tiling")((ROWS, H), dtype, tmp, DATA)

    def call(t):
        if name == "layernorm":
            adv.layernorm(t.y, t.mean, t.spread, t.x, t.gamma, t.beta, EPSILON, plan, t.tmp)
        else:
            adv.deepnorm(t.y, t.mean, t.spread, t.x, t.gx, t.beta, t.gamma, 0.5, EPSILON, plan, t.tmp)

    tensors = given | results(dtype, dtype) | {"gx": gx}
    got = launch(call, tmp=tmp, **tensors)
    assert got.kinds == ["vendor-defect warning"] * (name == "layernorm")  # its variance counts padding
    x = given["x"] if name == "layernorm" else 0.5 * given["x"].astype(np.float64) + gx
    assert_near((got.y, got.mean, got.spread), normalised(x, given["gamma"], given["beta"]), dtype)
    assert launch(call, tmp=256, **tensors).kinds[-1] == "tmp-too-small"


@floats
def test_layernorm_with_rstd_and_normalize(dtype):
    given, para = inputs(dtype), adv.LayerNormPara(ROWS, DATA, H)
    y, mean, variance = normalised(**given)
    plan = tiling.layernorm_separate_tiling((ROWS, DATA), dtype, 4096)

    def call(t):
        adv.layernorm(t.y, t.mean, t.spread, t.x, t.gamma, t.beta, EPSILON, para, plan)
        adv.normalize(t.plain, t.spread, t.mean, t.variance, t.x, t.gamma, None, EPSILON, para)

    more = {"variance": variance.astype(FLOAT), "plain": np.zeros((ROWS, H), dtype)}
    got = clean(call, **given, **results(dtype, FLOAT), **more)
    expected = y, y - given["beta"][:DATA], mean, (variance + EPSILON) ** -0.5
    assert_near((got.y, got.plain, got.mean, got.spread), expected, dtype)


def test_undefined_data_spoils_its_row_and_undefined_padding_only_itself():
    holes, plan = np.zeros((ROWS, H), bool), tiling.layernorm_tiling((ROWS, H), FLOAT, 4096, DATA)
    holes[1, 3] = holes[4, DATA] = True

    def call(t):
        adv.layernorm(t.y, t.mean, t.spread, t.x, t.gamma, t.beta, 0.0, plan)
        np.testing.assert_array_equal(undefined_elements(t.y, (ROWS, H)), holes | (np.arange(ROWS) == 1)[:, None])
        assert np.flatnonzero(undefined_elements(t.spread, (ROWS,))).tolist() == [1]

    clean(call, **inputs(FLOAT), **results(FLOAT, FLOAT), undefined={"x": holes}, store=[], soc="950")


def test_gradients():
    torch = pytest.importorskip("torch")
    given, dy = inputs(FLOAT), random((ROWS, H), FLOAT, seed=4)
    x, gamma, beta = (
        torch.tensor(value[..., :DATA], dtype=torch.float64, requires_grad=True) for value in given.values()
    )
    torch.nn.functional.layer_norm(x, (DATA,), gamma, beta, EPSILON).backward(torch.tensor(dy[:, :DATA]))
    plans = [
        rule((ROWS, H), FLOAT, 16384, DATA)
        for rule in (tiling.layernorm_grad_tiling, tiling.layernorm_grad_beta_tiling)
    ]

    def call(t):
        adv.layernorm(
            t.y, t.mean, t.spread, t.x, t.gamma, t.beta, EPSILON, tiling.layernorm_tiling((ROWS, H), FLOAT, 4096, DATA)
        )
        adv.layernorm_grad(t.dx, t.y, t.dy, t.x, t.spread, t.mean, t.gamma, EPSILON, plans[0])
        adv.layernorm_grad_beta(t.gamma, t.beta, t.y, t.dy, plans[1])

    got = clean(call, **given, **results(FLOAT, FLOAT), dy=dy, dx=fresh((ROWS, H), FLOAT), soc="950")
    for ours, theirs in zip((got.dx, got.gamma, got.beta), (x, gamma, beta), strict=True):
        np.testing.assert_allclose(ours[..., :DATA], theirs.grad, atol=1e-5)


@pytest.mark.parametrize("by_counts", [True, False])
def test_welford_gives_the_moments_of_a_row_that_comes_in_pieces(by_counts):
    x, lanes, tail = random(75, FLOAT) + 10, 32, 11
    para = adv.WelfordFinalizePara(3, lanes, 3, tail, 2, lanes - tail, 1 / lanes, 1 / len(x))

    def call(t):
        for n, length in enumerate([lanes, lanes, tail]):
            step = adv.WelfordUpdateParam(1, lanes, length, 1 / (n + 1))
            adv.welford_update(t.means, t.squares, t.means, t.squares, t.x[n * lanes :], step, is_inplace=by_counts)
        adv.welford_finalize(t.mean, t.variance, t.means, t.squares, para, t.counts if by_counts else None)

    state = dict.fromkeys(["means", "squares"], np.zeros(lanes, FLOAT))
    counts = np.where(np.arange(lanes) < tail, 3, 2).astype(np.int32)
    got = clean(call, x=x, counts=counts, mean=fresh(1, FLOAT), variance=fresh(1, FLOAT), **state)
    np.testing.assert_allclose([got.mean[0], got.variance[0]], [x.mean(), x.var()], 1e-5)


@pytest.mark.parametrize(
    ("shape", "data", "basic_block", "padding", "kinds"),
    [
        ((16, 64), 64, True, 0, []),
        ((16, 64), 50, True, 0, []),
        ((16, 64), 50, True, 2, ["vendor-defect warning"]),
        ((16, 64), 50, False, 2, []),
        ((12, 64), 64, True, 0, ["range"]),
        ((8, 96), 96, True, 0, ["range"]),
        ((4, 8), 1, False, 0, ["vendor-defect warning"]),
    ],
)
def test_rmsnorm_paths(shape, data, basic_block, padding, kinds):
    x, plan = np.full(shape, 3, FLOAT), tiling.rmsnorm_tiling(shape, FLOAT, 8192, data)
    x[:, data:] = padding
    got = launch(lambda t: adv.rmsnorm(t.x, t.x, t.g, 0, plan, t.tmp, basic_block), x=x, g=np.ones(shape[1], FLOAT))
    assert got.kinds == kinds
    np.testing.assert_allclose(got.x[:, :data], 1, 1e-6)
