"""The first and third FlashSoftMax give a whole row's softmax from its pieces."""

import numpy as np
import pytest
from adv.harness import clean, fresh, launch, random
from scipy.special import softmax

from tilemu import tiling
from tilemu.asc import adv
from tilemu.emulator.faults import NeedsData

HALF, FLOAT = np.float16, np.float32


def blocks(rows, dtype, *names):
    return dict.fromkeys(names, fresh((rows, 32 // np.dtype(dtype).itemsize), dtype))


def test_flash_rescales_the_earlier_piece():
    a, b, shape = random((4, 24), FLOAT), random((4, 24), FLOAT, seed=1), adv.SoftMaxShapeInfo(4, 24, 4, 24)
    tmp = tiling.tmp_size("softmax_flash", a.shape, FLOAT, update=True)[0] + 256
    plan = tiling.softmax_flash_tiling(a.shape, FLOAT, tmp, update=True)

    def call(t):
        for piece, is_update in ((t.a, False), (t.b, True)):
            adv.softmax_flash(piece, t.sum, t.max, piece, t.scale, t.sum, t.max, plan, is_update, shape, t.tmp)

    got = clean(call, a=a, b=b, tmp=tmp, **blocks(4, FLOAT, "sum", "max", "scale"))
    np.testing.assert_allclose(np.hstack([got.a * got.scale[:, :1], got.b]), softmax(np.hstack([a, b]), axis=1), 1e-5)


def test_flash_v3_undoes_the_shift_of_each_eighth():
    scores, alpha = random((8, 16, 64), np.float64, 1) + random((8, 16, 1), np.float64, 1, 1), 0.5
    a, b = np.split((scores - alpha * scores.mean(axis=2, keepdims=True)).reshape(8, 1024).astype(HALF), 2, axis=1)
    tmp = tiling.tmp_size("softmax_flash_v3", a.shape, HALF)[0]
    plan = tiling.softmax_flash_v3_tiling(a.shape, HALF, tmp)

    def call(t, columns=512):
        state = t.mean, t.sum, t.max
        for number, piece in enumerate([t.a, t.b], 1):
            params = adv.SoftMaxParams(8, columns, 8, columns, number, 8, alpha)
            adv.softmax_flash_v3(piece, *state, piece, t.scale, *state, plan, params, t.tmp, number > 1)

    tensors = {"a": a, "b": b, "tmp": tmp, **blocks(8, FLOAT, "mean", "sum", "max"), **blocks(8, HALF, "scale")}
    got = clean(call, **tensors)
    whole = np.hstack([got.a * got.scale[:, :1].astype(FLOAT), got.b]) / got.sum[:, :1]
    np.testing.assert_allclose(whole, softmax(scores.reshape(8, 1024), axis=1), 6e-3, 1e-8)
    assert launch(lambda t: call(t, 256), store=[], **tensors).kinds == ["range"]


@pytest.mark.parametrize("nz", [False, True])
def test_rows_that_were_masked_whole_are_filled(nz):
    lowest, shape, answers = np.finfo(FLOAT).min, adv.SoftMaxShapeInfo(16, 32, 16, 32), []
    top, y = np.zeros((16, 8), FLOAT), np.ones((2, 16, 16) if nz else (16, 32), FLOAT)
    top[[2, 9]] = lowest

    def call(t):
        answers.extend(bool(adv.adjust_softmax_res(t.y, t.top, bits, 0.0, shape, nz)) for bits in (1, 0xFF7FFFFF))

    got = clean(call, y=y, top=top)
    assert answers == [False, True]
    assert (got.y == (top[:, :1] != lowest)).all()
    with pytest.raises(NeedsData):
        launch(call, y=y, top=top, compute=False)
