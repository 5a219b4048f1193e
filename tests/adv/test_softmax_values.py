"""What the softmax family computes, against float64."""

import numpy as np
import pytest
from adv.harness import assert_close, clean, fresh, launch, random
from scipy import special

from tilemu import asc, tiling
from tilemu.asc import adv

HALF, FLOAT = np.float16, np.float32
TYPES = [(HALF, HALF), (FLOAT, FLOAT), (HALF, FLOAT)]
ULPS = {HALF: 0.51, FLOAT: 24}  # x - max is rounded to float32 before exp
OWN = adv.SoftmaxTiling()

layouts = pytest.mark.parametrize("nz", [False, True], ids=["ND", "NZ"])
shapes = pytest.mark.parametrize("ori", [(16, 48), (11, 37)], ids=["full", "padded"])
socs = pytest.mark.parametrize("soc", ["910B1", "950"])


class Padded:
    """A 16 x 48 tile in either layout, whose padding holds large values that must not count."""

    def __init__(self, ori, nz):
        self.ori, self.nz, self.info = ori, nz, adv.SoftMaxShapeInfo(16, 48, *ori)

    def pack(self, x, fill=50):
        tile = np.full((16, 48), fill, x.dtype)
        tile[: self.ori[0], : self.ori[1]] = x
        return tiling.to_nz(tile).reshape(16, 48) if self.nz else tile

    def unpack(self, tile):
        return (tiling.from_nz(tile.reshape(-1), (16, 48)) if self.nz else tile)[: self.ori[0], : self.ori[1]]

    def blocks(self, column, dtype):
        result = np.ones(stats(dtype).array.shape, dtype)
        result[: self.ori[0]] = column
        return result


def stats(dtype, rows=16):
    return fresh((rows, 32 // np.dtype(dtype).itemsize), dtype)


@socs
@layouts
@shapes
@pytest.mark.parametrize(("api", "types"), [("softmax", t) for t in TYPES] + [("log_softmax", t) for t in TYPES[:2]])
def test_softmax_and_log_softmax(api, types, ori, nz, soc):
    (dtype, stat), tile = types, Padded(ori, nz)
    x = random(ori, dtype)
    got = launch(
        lambda t: getattr(adv, api)(t.dst, t.sum, t.max, t.x, OWN, t.tmp, data_format_nz=nz, shape_info=tile.info),
        x=tile.pack(x),
        dst=fresh((16, 48), dtype),
        sum=stats(stat),
        max=stats(stat),
        soc=soc,
    )
    defective = (api, dtype, nz, soc) == ("log_softmax", FLOAT, True, "910B1")
    assert got.kinds == ["vendor-defect warning"] * defective, got.text
    wide = x.astype(np.float64)
    top = wide.max(axis=1, keepdims=True)
    if api == "softmax":
        assert_close(tile.unpack(got.dst), special.softmax(wide, axis=1), ULPS[dtype])
    else:
        assert_close(tile.unpack(got.dst), special.log_softmax(wide, axis=1) / np.log(10), ULPS[dtype], floor=0.1)
    assert_close(got.max[: ori[0]], top, 0)
    assert_close(got.sum[: ori[0]], np.exp(wide - top).sum(axis=1, keepdims=True), ULPS[stat])


@socs
@layouts
@shapes
@pytest.mark.parametrize(("dtype", "stat"), TYPES)
def test_simple_softmax(dtype, stat, ori, nz, soc):
    tile, x = Padded(ori, nz), random(ori, dtype, 1)
    top, total = random((ori[0], 1), stat, 1, seed=1), 1 + np.abs(random((ori[0], 1), stat, seed=2))
    got = clean(
        lambda t: adv.simple_softmax(t.x, t.sum, t.max, t.x, OWN, data_format_nz=nz, shape_info=tile.info),
        x=tile.pack(x),
        sum=tile.blocks(total, stat),
        max=tile.blocks(top, stat),
        soc=soc,
    )
    assert_close(tile.unpack(got.x), np.exp(x.astype(np.float64) - top) / total, ULPS[dtype])


@socs
@layouts
@shapes
@pytest.mark.parametrize(("dtype", "stat"), TYPES)
def test_flash_over_two_tiles_gives_the_whole_rows(dtype, stat, ori, nz, soc):
    tile, a, b = Padded(ori, nz), random(ori, dtype, 2), random(ori, dtype, 2, seed=1)

    def call(t):
        for x, update in ((t.a, False), (t.b, True)):
            adv.softmax_flash_v2(
                x, t.sum, t.max, x, t.factor, t.sum, t.max, OWN, tile.info, is_update=update, is_data_format_nz=nz
            )

    got = clean(call, a=tile.pack(a), b=tile.pack(b), sum=stats(stat), max=stats(stat), factor=stats(dtype), soc=soc)
    both = np.hstack([a, b]).astype(np.float64)
    first, top = a.astype(np.float64).max(axis=1, keepdims=True), both.max(axis=1, keepdims=True)
    assert_close(tile.unpack(got.a), np.exp(a - first), ULPS[dtype])
    assert_close(tile.unpack(got.b), np.exp(b - top), ULPS[dtype])
    assert_close(got.factor[: ori[0]], np.exp(first - top), ULPS[dtype])
    assert_close(got.max[: ori[0]], top, 0)
    assert_close(got.sum[: ori[0]], np.exp(both - top).sum(axis=1, keepdims=True), 3 * ULPS[stat])


def test_flash_with_one_element_a_row():
    x, old = random((16, 64), FLOAT), random(16, FLOAT, 8, seed=1)
    config = adv.SoftmaxConfig(mode=adv.SoftmaxMode.SOFTMAX_OUTPUT_WITHOUT_BRC)
    plan = tiling.softmax_flash_v2_tiling(x.shape, FLOAT, 4096, output_brc=True)
    got = clean(
        lambda t: adv.softmax_flash_v2(
            t.x, t.sum, t.max, t.x, t.factor, t.sum, t.max, plan, None, t.tmp, t.own, is_update=True, config=config
        ),
        x=x,
        sum=np.ones(16, FLOAT),
        max=old,
        factor=fresh(16, FLOAT),
        own=fresh(16, FLOAT),
        tmp=4096,
    )
    top = np.maximum(old, x.max(axis=1)).astype(np.float64)
    assert_close(got.own, x.max(axis=1), 0)
    assert_close(got.max, top, 0)
    assert_close(got.sum, np.exp(old - top) + np.exp(x - top[:, None]).sum(axis=1), 24)


@socs
@layouts
@shapes
@pytest.mark.parametrize("dtype", [HALF, FLOAT])
def test_grad(dtype, ori, nz, soc):
    tile, grad = Padded(ori, nz), random(ori, dtype, 1)
    y = special.softmax(random(ori, FLOAT, seed=1), axis=1).astype(dtype)
    options = {"data_format_nz": nz, "shape_info": tile.info}

    def call(t):
        adv.softmax_grad_front(t.front, t.grad, t.y, OWN, **options)
        adv.softmax_grad(t.same, t.grad, t.y, OWN, is_front=True, **options)
        adv.softmax_grad(t.y, t.grad, t.y, OWN, **options)

    fill = 0 if nz and soc == "910B1" else 50
    got = clean(call, grad=tile.pack(grad), y=tile.pack(y, fill), front=stats(dtype), same=stats(dtype), soc=soc)
    total = (grad.astype(np.float64) * y).sum(axis=1, keepdims=True)
    assert_close(got.front[: ori[0]], total, ULPS[dtype], floor=0.1)
    assert_close(got.same[: ori[0]], total, ULPS[dtype], floor=0.1)
    assert_close(tile.unpack(got.y), (grad - total) * y, ULPS[dtype], floor=0.1)


@layouts
def test_grad_front_in_place(nz):
    tile, x = Padded((16, 48), nz), random((16, 48), FLOAT)
    got = clean(
        lambda t: adv.softmax_grad(t.y, t.grad, t.y, OWN, is_front=True, data_format_nz=nz),
        y=tile.pack(x),
        grad=tile.pack(x),
    )
    assert_close(got.y.reshape(-1, 8)[:16], np.square(x, dtype=np.float64).sum(axis=1, keepdims=True), 4)


def softmax_of(x, api=adv.softmax, plan=OWN, **options):
    tensors = {"x": x, "dst": fresh(x.shape, x.dtype), "sum": stats(x.dtype, len(x)), "max": stats(x.dtype, len(x))}
    return clean(lambda t: api(t.dst, t.sum, t.max, t.x, plan, t.tmp), **tensors, **options)


def test_results_do_not_depend_on_the_chunks():
    x = random((27, 80), HALF)
    results = [softmax_of(x, tmp=tmp).dst for tmp in (640, 2048, 32768)]
    results.append(softmax_of(x, plan=tiling.softmax_tiling(x.shape, HALF, 4096), tmp=4096).dst)
    assert all((result == results[0]).all() for result in results)


def test_log_softmax_keeps_subnormals_and_then_underflows():
    x = np.array([[0, -90, -110, -np.inf, -200, -200, -200, -200]], FLOAT)
    np.testing.assert_allclose(softmax_of(x, adv.log_softmax).dst[0, :4], [0, -39.086503, -np.inf, -np.inf], 1e-6)


@pytest.mark.parametrize(("soc", "total"), [("910B1", 2050), ("310P", 2048), ("950", 2048)])
def test_a_tie_rounds_as_the_chip_does(soc, total):
    x = np.zeros((1, 2064), HALF)
    x[0, 2049:] = -np.inf  # a sum of 2049 lies between two halves
    assert (softmax_of(x, soc=soc).sum == total).all()


def test_shape_comes_from_the_tensor_and_statistics_are_optional():
    x = random((2, 3, 16), HALF)

    def call(t):
        t.x.set_shape_info(asc.ShapeInfo((2, 3, 16), (2, 3, 10)))
        adv.softmax(t.x, None, None, t.x, OWN, shape_info=adv.SoftMaxShapeInfo())

    assert_close(clean(call, x=x).x[..., :10], special.softmax(x[..., :10].astype(np.float64), axis=-1), 0.51)


def test_rows_past_the_original_are_skipped_unless_the_tiling_covers_them():
    x, info = random((8, 16), FLOAT), adv.SoftMaxShapeInfo(8, 16, 5, 16)
    for plan, written in ((OWN, 5), (tiling.softmax_tiling(x.shape, FLOAT, 4096), 8)):
        got = clean(
            lambda t, plan=plan: adv.softmax(t.dst, None, None, t.x, plan, shape_info=info),
            x=x,
            dst=np.full_like(x, 7),
        )
        assert (got.dst != 7).all(axis=1).tolist() == [True] * written + [False] * (8 - written)


def test_a_tiling_is_a_kernel_argument():
    @asc.jit
    def kernel(data, plan):
        x, gm = asc.LocalTensorAuto(asc.float32, plan.src_size), asc.GlobalTensor()
        y = asc.LocalTensorAuto(asc.float32, plan.src_size)
        gm.set_global_buffer(data)
        asc.data_copy(x, gm, plan.src_size)
        adv.softmax(y, None, None, x, plan, shape_info=adv.SoftMaxShapeInfo(plan.src_m, plan.src_k, 4, 8))
        asc.data_copy(gm, y, plan.src_size)

    data = np.ones((4, 8), FLOAT)
    kernel[1](data, tiling.softmax_tiling(data.shape, FLOAT, 4096))
    assert (data == 0.125).all()


def test_a_shape_in_the_config_replaces_the_original_shape():
    x, shape = np.zeros((2, 16), np.float32), adv.SoftMaxShapeInfo(2, 16, 2, 16)
    options = {"shape_info": shape, "config": adv.SoftmaxConfig(True, 2, 10)}
    got = clean(lambda t: adv.softmax(t.x, None, None, t.x, adv.SoftmaxTiling(), **options), x=x)
    assert (got.x[:, :10] == np.float32(0.1)).all()
