"""Sum, mean, the reductions by pattern, cumsum and topk."""

import numpy as np
import pytest
from adv.harness import clean, fresh, launch, mask_after, random, undefined_elements

from tilemu import asc, tiling
from tilemu.asc import adv

HALF, FLOAT = np.float16, np.float32
AR, RA = adv.ReducePattern.AR, adv.ReducePattern.RA


def padding_of(shape, columns):
    return np.broadcast_to(np.arange(shape[1]) >= columns, shape)


@pytest.mark.parametrize("n", [1, 37, 200])
@pytest.mark.parametrize("name", ["sum", "mean"])
def test_sum_and_mean_skip_the_padding(name, n):
    x = random((3, 208), FLOAT)
    tmp = tiling.tmp_size(name, n, FLOAT)[0]
    tensors = {"x": x, "y": fresh(3, FLOAT), "undefined": {"x": padding_of(x.shape, n)}, "store": ["y"], "tmp": tmp}
    got = clean(lambda t: getattr(adv, name)(t.y, t.x, adv.SumParams(3, 208, n), t.tmp), **tensors)
    np.testing.assert_allclose(got.y, getattr(np, name)(x[:, :n], axis=1, dtype=np.float64), atol=2e-5)


def test_half_is_added_pairwise_in_half_unless_the_mean_is_told_otherwise():
    x, params = np.array([[2048, 1, 1, 1, *[0] * 12]], HALF), adv.SumParams(1, 16, 4)

    def call(t):
        adv.sum(t.total, t.x, params)
        adv.mean(t.narrow, t.x, params)
        adv.mean(t.wide, t.x, params, accumulator=asc.float32)

    got = clean(call, x=x, **dict.fromkeys(["total", "narrow", "wide"], fresh(1, HALF)))
    assert (got.total, got.narrow, got.wide) == (2050, 512.5, HALF(2051 / 4))


def test_a_long_sum_leaves_its_last_count_in_the_mask():
    tensors = {"x": np.ones(320, FLOAT), "y": fresh(1, FLOAT)}
    assert mask_after(lambda t: adv.sum(t.y, t.x, adv.SumParams(1, 320, 320)), **tensors) == 5
    assert mask_after(lambda t: adv.sum(t.y, t.x, adv.SumParams(1, 320, 64)), **tensors) == 2**128 - 1


@pytest.mark.parametrize("shape", [(1, 1), (5, 13), (7, 130)])
@pytest.mark.parametrize("pattern", [AR, RA])
@pytest.mark.parametrize("kind", ["sum", "mean", "prod", "max", "min", "any", "all"])
def test_reductions_by_pattern(kind, pattern, shape):
    x = np.random.default_rng(0).uniform(0.5, 1.5, (shape[0], tiling.round_up(shape[1], 8))).astype(FLOAT)
    x = (x > 0.6 if kind == "all" else x > 1.4).astype(FLOAT) if kind in ("any", "all") else x
    expected = getattr(np, kind)(x[:, : shape[1]].astype(np.float64), axis=int(pattern == AR))
    got = clean(
        lambda t: getattr(adv, f"reduce_{kind}")(t.y, t.x, shape, pattern, t.tmp),
        x=x,
        y=fresh(expected.shape, FLOAT),
        tmp=max(32, tiling.tmp_size(f"reduce_{kind}", shape, FLOAT, pattern=pattern)[0]),
        undefined={"x": padding_of(x.shape, shape[1])},
        store=["y"],
    )
    np.testing.assert_allclose(got.y, expected, rtol=1e-5)


@pytest.mark.parametrize(("pattern", "spoiled"), [(AR, 2), (RA, 5)])
def test_an_undefined_element_spoils_one_result(pattern, spoiled):
    holes = np.zeros((8, 8), bool)
    holes[2, 5] = True

    def call(t):
        adv.reduce_max(t.y, t.x, (8, 8), pattern)
        assert np.flatnonzero(undefined_elements(t.y, (8,))).tolist() == [spoiled]

    clean(call, x=random((8, 8), FLOAT), y=fresh(8, FLOAT), undefined={"x": holes}, store=[], compute=False)


def test_a_reused_source_stands_in_for_the_scratch():
    def kinds(columns, reuse, store):
        tensors = {"x": random((4, columns), FLOAT), "y": fresh(4, FLOAT), "tmp": 32, "store": store}
        return launch(lambda t: adv.reduce_sum(t.y, t.x, (4, columns), AR, t.tmp, reuse), **tensors).kinds

    assert kinds(128, False, ["y"]) == ["tmp-too-small"]
    assert kinds(128, True, ["y"]) == kinds(64, True, ["x"]) == []
    assert kinds(128, True, ["x"]) == ["uninitialized"]


def test_a_reduction_onto_its_source_is_a_warning_and_right():
    x = random((4, 64), FLOAT)
    got = launch(lambda t: adv.reduce_max(t.x, t.x, (4, 64)), x=x)
    assert got.kinds == ["overlap warning"]
    np.testing.assert_array_equal(got.x[0, :4], x.max(axis=1))


@pytest.mark.parametrize("dtype", [HALF, FLOAT])
@pytest.mark.parametrize("last_axis", [True, False])
def test_cumsum(last_axis, dtype):
    x, config = random((5, 32), dtype), adv.CumSumConfig(last_axis, output_last_row=True)
    got = clean(
        lambda t: adv.cumsum(t.y, t.last, t.x, adv.CumSumInfo(5, 32), t.tmp, config),
        x=x,
        y=fresh(x.shape, dtype),
        last=fresh(32, dtype),
        tmp=max(32, tiling.tmp_size("cumsum", x.shape, dtype, last_axis=last_axis)[0]),
    )
    np.testing.assert_allclose(got.y, np.cumsum(x, int(last_axis), np.float64), np.finfo(dtype).eps, 1e-5)
    np.testing.assert_array_equal(got.last, got.y[-1])


def test_an_undefined_element_spoils_the_running_sums_after_it():
    def call(t):
        adv.cumsum(t.x, None, t.x, adv.CumSumInfo(2, 8))
        assert np.flatnonzero(undefined_elements(t.x, (16,))).tolist() == [5, 6, 7]

    clean(call, x=random((2, 8), FLOAT), undefined={"x": np.arange(16) == 5}, store=[])


def top(x, k, largest=True, mode=adv.TopKMode.TOPK_NORMAL, tiled_k=None, **tensors):
    rows, inner = x.shape
    plan = tiling.topk_tiling(x.shape, x.dtype, tiled_k or k, "places" in tensors, mode, largest)

    def call(t):
        given = getattr(t, "places", None), getattr(t, "finish", None)
        adv.topk(t.value, t.index, t.x, *given, k, plan, adv.TopKInfo(rows, inner, inner), largest, t.tmp, mode)

    pitches = (k, k) if mode else (tiling.round_up(k, 32 // x.itemsize), tiling.round_up(k, 8))
    results = {"value": np.zeros((rows, pitches[0]), x.dtype), "index": np.zeros((rows, pitches[1]), np.int32)}
    return launch(call, x=x, tmp=plan.tmp_size * x.itemsize, **results, **tensors)


@pytest.mark.parametrize("dtype", [HALF, FLOAT])
@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize(("mode", "inner"), [(adv.TopKMode.TOPK_NORMAL, 96), (adv.TopKMode.TOPK_NSMALL, 32)])
def test_topk_puts_nan_first_and_keeps_ties_in_order(mode, inner, largest, dtype):
    x = random((3, inner), dtype).round()
    x[1, 7] = np.nan
    got = top(x, 5, largest, mode)
    assert not got.kinds, got.text
    for row, values, indices in zip(x.tolist(), got.value, got.index, strict=True):
        order = sorted(range(inner), key=lambda i: -np.inf if np.isnan(row[i]) else row[i] * (-1) ** largest)[:5]
        assert indices[:5].tolist() == order
        np.testing.assert_array_equal(values[:5], [row[i] for i in order])


def test_topk_with_given_indices_and_finished_rows():
    x = np.tile(np.arange(32, dtype=FLOAT), (2, 1))
    got = top(x, 2, places=np.arange(100, 132, dtype=np.int32), finish=np.array([0, 1], np.uint8))
    assert (got.kinds, got.index[:, :2].tolist()) == ([], [[131, 130], [32, 32]])


def test_topk_needs_its_own_tiling():
    assert top(random((2, 64), FLOAT), 4, tiled_k=16).kinds == ["range"]
    with pytest.raises(tiling.TilingError, match="multiple of 32"):
        tiling.topk_tiling((2, 40), FLOAT, 4)


@pytest.mark.parametrize(("soc", "dtype", "kinds"), [("950", np.int32, []), ("910B1", np.int32, ["dtype"])])
def test_the_types_of_a_reduction_depend_on_the_chip(soc, dtype, kinds):
    got = launch(lambda t: adv.reduce_sum(t.y, t.x, (1, 8)), x=np.arange(8, dtype=dtype), y=np.zeros(1, dtype), soc=soc)
    assert (got.kinds, got.y[0]) == (kinds, 0 if kinds else 28)
