"""quant, dequant and antiquant."""

import ml_dtypes
import numpy as np
import pytest
from adv.harness import clean, fresh, launch, random

from tilemu import asc
from tilemu.asc import adv

HALF, FLOAT = np.float16, np.float32
floats = pytest.mark.parametrize("dtype", [HALF, FLOAT])


@floats
def test_quant_rounds_in_half_and_saturates(dtype):
    x = np.resize(np.array([0, 0.5, 1, -1.7, 100, -100, 0.2501], dtype), 64)
    got = clean(lambda t: adv.quant(t.y, t.x, 2.0, 0.5), x=x, y=fresh(64, np.int8))
    assert got.y[:7].tolist() == [0, 2, 2, -3, 127, -128, 1]
    near_tie = np.full(32, 2.5001, dtype)  # 2.5 in half
    assert (clean(lambda t: adv.quant(t.y, t.x, 1, 0), x=near_tie, y=fresh(32, np.int8)).y == 2).all()
    in_place = clean(lambda t: adv.quant(t.x.reinterpret_cast(asc.int8), t.x, 2.0, 0.5), x=x)
    np.testing.assert_array_equal(in_place.x.view(np.int8)[:64], got.y)


def test_quant_config_overrides_count_and_scratch():
    def call(t):
        adv.quant(t.y, t.x, 1, 0, 64, t.tmp, config=adv.QuantConfig(32, 0, 0, 1024))

    tensors = {"x": np.ones(64, HALF), "y": np.zeros(64, np.int8)}
    assert clean(call, tmp=1024, **tensors).y.tolist() == [1] * 32 + [0] * 32
    assert launch(call, tmp=512, **tensors).kinds == ["tmp-too-small"]


def test_quant_with_a_scale_for_each_channel():
    x, scale, offset = random((4, 32), HALF).round(), np.arange(32, dtype=HALF) % 4, np.arange(32, dtype=HALF)

    def call(t):
        adv.quant(t.y, t.x, t.scale, 1)
        adv.quant(t.z, t.x, t.scale, t.offset)

    got = clean(call, x=x, scale=scale, offset=offset, y=fresh(x.shape, np.int8), z=fresh(x.shape, np.int8))
    np.testing.assert_array_equal([got.y, got.z], [x * scale + 1, x * scale + offset])


@pytest.mark.parametrize("packed", [False, True])
def test_dequant_puts_the_rows_of_a_narrower_result_on_the_grid(packed):
    x, scale = random((3, 8), np.int32, 50), np.arange(8, dtype=FLOAT) / 4

    def call(t):
        adv.dequant(t.y, t.x, t.scale, adv.DequantParams(3, 8, 6))
        adv.dequant(t.whole, t.x, t.scale)
        adv.dequant(t.by_number, t.x, 0.5, adv.DequantParams(1, 24, 8))

    given = scale.view(np.uint32).astype(np.uint64) + 2**40 if packed else scale
    got = clean(
        call, x=x, scale=given, y=np.zeros((3, 16), HALF), whole=fresh((3, 8), FLOAT), by_number=fresh((3, 8), FLOAT)
    )
    np.testing.assert_array_equal(got.y, np.pad((x * scale)[:, :6], ((0, 0), (0, 10))))
    np.testing.assert_array_equal([got.whole, got.by_number], [x * scale, x / 2])


@pytest.mark.parametrize("dtype", [HALF, ml_dtypes.bfloat16])
@pytest.mark.parametrize("transposed", [False, True])
def test_antiquant_by_groups(transposed, dtype):
    x, scale, offset = random((64, 32), np.int8), random((2, 32), FLOAT).round(), random((2, 32), FLOAT, seed=1).round()
    expected = (x + np.repeat(offset, 32, axis=0)) * np.repeat(scale, 32, axis=0)
    if transposed:
        x, scale, offset, expected = x.T, scale.T, offset.T, expected.T

    def call(t):
        adv.antiquant(t.y, t.x, t.offset, t.scale, 64, is_transpose=transposed)
        adv.antiquant(t.z, t.x, None, 2.0, 64, is_transpose=transposed)

    got = clean(
        call,
        x=x,
        scale=scale.astype(dtype),
        offset=offset.astype(dtype),
        y=fresh(x.shape, dtype),
        z=fresh(x.shape, dtype),
    )
    np.testing.assert_array_equal(got.y.astype(FLOAT), expected.astype(dtype).astype(FLOAT))
    np.testing.assert_array_equal(got.z.astype(FLOAT), 2 * x)
