"""Arange, broadcast, pad, transpose, and the calls that take a mask."""

import numpy as np
import pytest
from adv.harness import clean, fresh, launch, mask_after, random, undefined_elements

from tilemu import asc, tiling
from tilemu.asc import adv

HALF, FLOAT = np.float16, np.float32


@pytest.mark.parametrize("dtype", [np.int16, np.int32, HALF, FLOAT])
@pytest.mark.parametrize("count", [3, 21, 300])
def test_arange_fills_whole_blocks(count, dtype):
    block = 32 // np.dtype(dtype).itemsize
    written = count if count <= block else tiling.round_up(count, block)
    got = clean(lambda t: [adv.arange(t.y, first, 2, count) for first in (9, -5)], y=np.zeros(320, dtype))
    assert got.y.tolist() == [*range(-5, 2 * written - 5, 2), *[0] * (320 - written)]


@pytest.mark.parametrize(("count", "lanes"), [(8, 128), (9, 8), (128, 128), (140, 16)])
def test_arange_leaves_the_mask_of_its_last_step(count, lanes):
    assert mask_after(lambda t: adv.arange(t.y, 0, 1, count), y=np.zeros(160, FLOAT)) == 2**lanes - 1


@pytest.mark.parametrize("dtype", [np.int8, HALF, np.int32])
@pytest.mark.parametrize(
    ("source", "shape"), [((1,), (7,)), ((1, 32), (5, 32)), ((5, 1), (5, 32)), ((9, 1), (9, 3)), ((2, 3), (2, 3))]
)
def test_broadcast(source, shape, dtype):
    x, tmp = random(source, dtype, 20), max(32, tiling.tmp_size("broadcast", shape, dtype, src_shape=source)[0])
    got = clean(lambda t: adv.broadcast(t.y, t.x, shape, source, t.tmp), x=x, y=fresh(shape, dtype), tmp=tmp)
    np.testing.assert_array_equal(got.y, np.broadcast_to(x, shape))


@pytest.mark.parametrize(
    ("source", "shape", "tmp", "kind"),
    [
        ((1, 5), (4, 5), 1024, "misaligned"),
        ((2, 8), (4, 8), 1024, "range"),
        ((4, 1), (4, 8), 128, "tmp-too-small"),
        ((9, 1), (9, 8), 1024, "out-of-bounds"),
    ],
)
def test_broadcast_faults(source, shape, tmp, kind):
    tensors = {"x": np.ones(64, FLOAT), "y": np.ones(64, FLOAT), "tmp": tmp}
    assert launch(lambda t: adv.broadcast(t.y, t.x, shape, source, t.tmp), **tensors).kinds[0] == kind


def test_broadcast_spreads_undefined_elements():
    def call(t):
        adv.broadcast(t.y, t.x, (3, 8), (3, 1))
        assert undefined_elements(t.y, (3, 8)).tolist() == [[False] * 8, [True] * 8, [False] * 8]

    clean(call, x=np.ones(3, FLOAT), y=fresh((3, 8), FLOAT), undefined={"x": np.arange(3) == 1}, store=[])


def test_pad_and_unpad():
    x = random((8, 13), FLOAT)

    def call(t):
        adv.pad(t.wide, t.x, adv.PadParams(1, 2, 7), tiling.pad_tiling(x.shape))
        adv.pad(t.again, t.wide, adv.PadParams(0, 3, -1), tiling.pad_tiling((8, 16), 13))
        adv.unpad(t.narrow, t.wide, adv.UnPadParams(0, 2), tiling.unpad_tiling((8, 16)))

    got = clean(call, x=x, wide=fresh((8, 16), FLOAT), again=fresh((8, 16), FLOAT), narrow=fresh((8, 14), FLOAT))
    np.testing.assert_array_equal(got.wide, np.hstack([np.full((8, 1), 7), x, np.full((8, 2), 7)]))
    np.testing.assert_array_equal(got.again, np.hstack([got.wide[:, :13], np.full((8, 3), -1)]))
    np.testing.assert_array_equal(got.narrow, got.wide[:, :14])
    too_much = adv.PadParams(2, 2, 0), tiling.pad_tiling(x.shape)
    assert launch(lambda t: adv.pad(t.y, t.x, *too_much), x=x, y=fresh((8, 16), FLOAT)).kinds == ["range"]


def test_transpose_swaps_the_middle_axes_and_leaves_nz():
    x = random((2, 3, 16, 32), HALF)
    in_nz = x.reshape(2, 3, 16, 2, 16).swapaxes(2, 3)
    kind, plan = asc.TransposeType.TRANSPOSE_NZ2ND_0213, tiling.transpose_tiling(x.shape)
    got = clean(lambda t: adv.transpose(t.y, t.x, kind, plan), x=in_nz, y=fresh((2, 16, 3, 32), HALF))
    np.testing.assert_array_equal(got.y, x.swapaxes(1, 2))


@pytest.mark.parametrize("blocked", [asc.DataFormat.NDC1HWC0, asc.DataFormat.FRACTAL_Z_3D])
def test_trans_data_there_and_back(blocked):
    x, plain, shape = random((3, 20, 2, 16), HALF), asc.DataFormat.NCDHW, (3, 20, 2, 2, 3)
    by_image = blocked == asc.DataFormat.NDC1HWC0

    def call(t):
        adv.trans_data(t.y, t.x, plain, blocked, shape)
        adv.trans_data(t.back, t.y, blocked, plain, shape)

    got = clean(
        call, x=x, y=fresh((3, 2, 2, 6, 16) if by_image else (2, 2, 6, 16, 16), HALF), back=fresh(x.shape, HALF)
    )
    for n, c, d, hw in np.ndindex(3, 20, 2, 6):
        assert got.y[(n, d, c // 16, hw, c % 16) if by_image else (d, c // 16, hw, n, c % 16)] == x[n, c, d, hw]
    assert np.count_nonzero(got.y) == 3 * 20 * 2 * 6
    np.testing.assert_array_equal(got.back[..., :6], x[..., :6])


@pytest.mark.parametrize("mask_type", [np.uint8, np.int32])
def test_select_by_a_mask_of_whole_elements(mask_type):
    x, mask, info = random((2, 16), HALF), (random((2, 32), FLOAT) > 0).astype(mask_type), adv.MaskShapeInfo(2, 16, 32)

    def call(t):
        adv.select(t.y, t.x, 9, t.mask, info, is_reuse_mask=False)
        adv.select(t.z, 9, t.x, t.mask, info)

    tensors = {"x": x, "mask": mask, "y": fresh(x.shape, HALF), "z": fresh(x.shape, HALF)}
    got = clean(call, store=["y", "z"], **tensors)
    np.testing.assert_array_equal(got.y, np.where(mask[:, :16], 9, x))
    np.testing.assert_array_equal(got.z, np.where(mask[:, :16], x, 9))
    assert launch(call, store=["mask"], **tensors).kinds == ["uninitialized"]


def test_select_drops_the_undefined_elements_that_it_does_not_take():
    holes, info = np.arange(32) % 3 == 0, adv.MaskShapeInfo(1, 32, 32)
    tensors = {"x": np.ones(32, FLOAT), "mask": holes.astype(np.uint8), "undefined": {"x": holes}}
    clean(lambda t: adv.select(t.x, t.x, 0, t.mask, info), **tensors)
    assert launch(lambda t: adv.select(t.x, 0, t.x, t.mask, info), **tensors).kinds == ["uninitialized"]


@pytest.mark.parametrize(("as_bits", "padding"), [(False, 0), (False, 32), (True, 0), (True, 28)])
def test_dropout(as_bits, padding):
    x, kept = random((4, 256), FLOAT), (random((4, 256), FLOAT, seed=1) > 0).astype(np.uint8)
    mask = np.pad(np.packbits(kept, axis=1, bitorder="little") if as_bits else kept, ((0, 0), (0, padding)))
    info = adv.MaskShapeInfo(*x.shape, mask.shape[1])
    got = clean(lambda t: adv.dropout(t.x, t.x, t.mask, 0.25, info), x=x, mask=mask, store=["x"])
    np.testing.assert_array_equal(got.x, 4 * x * kept)
