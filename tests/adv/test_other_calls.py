"""rmsnorm, the calls around a sort, and the names that are out of scope."""

from dataclasses import asdict

import numpy as np
import pytest
from adv.harness import assert_close, clean, fresh, launch, random, undefined_elements

from tilemu import TilingError, asc, tiling
from tilemu.asc import adv

HALF, FLOAT = np.float16, np.float32


@pytest.mark.parametrize(("dtype", "ulps"), [(HALF, 0.51), (FLOAT, 4)])
def test_rmsnorm_in_chunks_with_padding(dtype, ulps):
    x, gamma = random((2, 5, 48), dtype), random(48, dtype, seed=1)
    plan = tiling.rmsnorm_tiling(x.shape, dtype, 1400, ori_h=40)
    assert plan.tail_bs_length
    got = clean(lambda t: adv.rmsnorm(t.x, t.x, t.gamma, 0.25, plan, t.tmp), x=x, gamma=gamma, tmp=1400)
    data = x[..., :40].astype(np.float64)
    exact = data / np.sqrt(np.mean(data**2, axis=-1, keepdims=True) + 0.25) * gamma[:40]
    assert_close(got.x[..., :40], exact, ulps)


def test_rmsnorm_tiling_filled_in_by_the_kernel():
    def call(t):
        plan = adv.RmsNormTiling()
        for rows in (1, 2):
            for name, value in asdict(tiling.rmsnorm_tiling((rows, 8), FLOAT, 1024)).items():
                setattr(plan, name, asc.number(value, asc.float32 if "reciprocal" in name else asc.int32))
            adv.rmsnorm(t.y, t.x, t.x, 0, plan)

    assert (clean(call, x=np.full((2, 8), 2, FLOAT), y=fresh((2, 8), FLOAT)).y == 2).all()


def test_rmsnorm_faults():
    tensors = {"x": random((4, 16), FLOAT), "y": fresh((4, 16), FLOAT), "gamma": random(16, FLOAT)}
    plan, holes = tiling.rmsnorm_tiling((4, 16), FLOAT, 288, ori_h=12), np.zeros((4, 16), bool)
    holes[1, 0] = holes[2, 15] = True

    def call(t):
        adv.rmsnorm(t.y, t.x, t.gamma, 1e-5, plan, t.tmp)

    def count_undefined(t):
        call(t)
        assert undefined_elements(t.y, (4, 16)).sum(axis=1).tolist() == [0, 16, 1, 0]

    clean(count_undefined, tmp=288, undefined={"x": holes}, store=[], compute=False, **tensors)
    assert launch(call, tmp=256, **tensors).kinds == ["tmp-too-small"]
    assert launch(lambda t: adv.rmsnorm(t.y, t.x, t.y, 0, plan), store=[], **tensors).kinds == ["overlap"]
    with pytest.raises(TilingError, match="rmsnorm_tiling"):
        launch(lambda t: adv.rmsnorm(t.y, t.x, t.gamma, 0, adv.RmsNormTiling()), **tensors)


@pytest.mark.parametrize("dtype", [HALF, FLOAT])
def test_concat_sort_extract(dtype):
    x = np.random.default_rng(0).permutation(64).astype(dtype)

    def call(t):
        scores, records = asc.LocalTensor(t.x.dtype), t.records.reinterpret_cast(t.x.dtype)
        adv.concat(scores, t.x, t.tmp, 4)
        asc.sort(records, scores, t.index, t.tmp, 2, is_full_sort=True)
        adv.extract(t.values, t.order, records, 2)

    outputs = {"records": fresh(128, FLOAT), "values": fresh(64, dtype), "order": fresh(64, np.uint32)}
    got = clean(call, x=x, index=np.arange(64, dtype=np.uint32), store=["values", "order"], **outputs)
    assert got.values.tolist() == list(range(63, -1, -1))
    np.testing.assert_array_equal(got.order, np.argsort(-x))


@pytest.mark.parametrize("name", ["Matmul", "TCubeTiling", "register_matmul"])
def test_cube_names_import_but_do_not_run(name):
    cube = getattr(asc.adv, name)
    with pytest.raises(NotImplementedError, match=f"asc.adv.{name}: it belongs to the cube core"):
        cube()


def test_names():
    assert adv.SoftmaxTiling is tiling.SoftMaxTiling
    assert all(hasattr(adv, name) for name in adv.__all__)
    assert not hasattr(adv, "softmin")
