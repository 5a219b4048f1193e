"""What the instructions compute, against exact arithmetic and the manual's special values."""

import math
from fractions import Fraction

import numpy as np
import pytest
from harness import barrier, in_ub, launch, local, verdict

import tilemu
from tilemu import asc

INF, NAN = np.inf, np.nan
RNG = np.random.default_rng(0)


def apply(name, *sources, dst=None, scalars=(), soc=None):
    result = np.zeros(len(sources[0]), dst or sources[0].dtype)
    return in_ub(lambda *t: getattr(asc, name)(*t, *scalars, len(result)), result, *sources, soc=soc)[0]


def assert_same_bits(got, expected):
    assert [str(value) for value in got] == [str(value) for value in np.array(expected, got.dtype)]


def exactly_rounded(value, mode, below, above, below_is_even):
    """Choose between the two neighbours of a Fraction."""
    if value in (below, above):
        return value
    toward_zero, away = (below, above) if value > 0 else (above, below)
    tie = value - below == above - value
    nearest = below if value - below < above - value else above
    even, odd = (below, above) if below_is_even else (above, below)
    return {
        "FLOOR": below,
        "CEIL": above,
        "TRUNC": toward_zero,
        "ODD": odd,
        "RINT": even if tie else nearest,
        "ROUND": away if tie else nearest,
    }[mode]


@pytest.mark.parametrize("mode", ["RINT", "FLOOR", "CEIL", "ROUND", "TRUNC", "ODD"])
@pytest.mark.parametrize(("src", "dst", "digits"), [
    ("float32", "float16", 11), ("float32", "bfloat16", 8), ("int16", "float16", 11), ("int32", "float32", 24),
    ("int64", "float32", 24), ("float32", "int32", 0), ("float16", "int16", 0), ("float32", "float32", 0),
])  # fmt: skip
def test_cast_rounding(src, dst, digits, mode):
    if mode == "ODD" and (src, dst) != ("float32", "float16"):
        run = launch(lambda: asc.cast(local(dst, 0, 8), local(src, 64, 8), asc.RoundMode.CAST_ODD, 8))
        assert verdict(run) == {"dtype"}
        return
    if "int" in src:
        top = np.iinfo(src).bits - 1
        steps = RNG.integers(1 - 2 ** (digits + 1), 2 ** (digits + 1), 200) << top - digits - 1
        x = (steps + RNG.integers(-1, 2, 200)).astype(src)
    else:
        x = np.concatenate([RNG.integers(-8000, 8000, 150) / 4, RNG.normal(size=50) * 99]).astype(src)
    got = apply("cast", x, dst=asc.DataType(dst), scalars=[asc.RoundMode[f"CAST_{mode}"]])
    for given, result in zip(x.tolist(), got.astype(np.float64).tolist(), strict=True):
        value = Fraction(given)
        exponent = abs(value.numerator).bit_length() - value.denominator.bit_length() + 1
        unit = Fraction(2) ** (exponent - digits) if digits else 1
        below = math.floor(value / unit)
        assert result == exactly_rounded(value, mode, below * unit, (below + 1) * unit, below % 2 == 0), given


@pytest.mark.parametrize("dst", [np.int16, np.int32, np.int64])
def test_casts_to_integers_saturate(dst):
    got = apply("cast", np.float32([3e38, -3e38, INF, -INF, NAN]), dst=dst, scalars=[asc.RoundMode.CAST_RINT])
    limits = np.iinfo(dst)
    assert got.tolist() == [limits.max, limits.min, limits.max, limits.min, 0]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@tilemu.capture(ignore="non-finite")
def test_special_values(dtype):
    a, b = np.array([[0.0, -0.0, -0.0, NAN, 1, -INF], [-0.0, 0.0, -0.0, 1, NAN, INF]], dtype)
    assert_same_bits(apply("max", a, b), [0.0, 0.0, -0.0, NAN, NAN, INF])
    assert_same_bits(apply("min", a, b), [-0.0, -0.0, -0.0, NAN, NAN, -INF])
    assert_same_bits(apply("maxs", a, scalars=[0.0]), [0.0, 0.0, 0.0, NAN, 1, 0.0])
    assert_same_bits(apply("relu", a), [0.0, 0.0, 0.0, NAN, 1, 0.0])
    assert_same_bits(apply("leaky_relu", a, scalars=[INF]), [0.0, NAN, NAN, NAN, 1, -INF])
    assert_same_bits(apply("reciprocal", b[[0, 1, 4, 5]]), [-INF, INF, NAN, 0.0])
    assert_same_bits(apply("rsqrt", np.array([0.0, -0.0, -1, INF], dtype)), [INF, -INF, NAN, 0.0])


def test_not_equal_is_false_for_nan():
    a, b = np.zeros((2, 128), np.float16)
    a[:3], b[:3] = [NAN, 1, 1], [1, NAN, 2]
    assert apply("compare", a, b, dst=np.uint8, scalars=[asc.CMPMODE.NE])[0] == 0b100


def test_float_to_float_cast_drops_the_sign_of_zero():
    assert_same_bits(apply("cast", np.float32([-0.0, -0.25]), scalars=[asc.RoundMode.CAST_RINT]), [0.0, 0.0])


def test_fused_relu_casts():
    big = np.int16([32767, -32768])
    assert apply("add_relu_cast", big, big, dst=np.int8).tolist() == [127, 0]
    assert apply("add_relu_cast", np.float32([NAN, INF]), np.float32([1, 1]), dst=np.float16).tolist() == [0, INF]


def test_shifts():
    pattern = np.uint16([0b1010101010101010])
    assert apply("shift_left", pattern.view(np.int16), scalars=[1]).view(np.uint16) == 0b1101010101010100
    assert apply("shift_left", pattern, scalars=[1]) == 0b0101010101010100
    assert apply("shift_right", pattern.view(np.int16), scalars=[3]).view(np.uint16) == 0b1111010101010101
    assert apply("shift_right", pattern, scalars=[16]) == 0


@pytest.mark.parametrize(("name", "exact"), [("reciprocal", np.reciprocal), ("rsqrt", lambda x: x**-0.5)])
def test_estimates_have_eight_bits(name, exact):
    x = np.exp(RNG.uniform(-80, 80, 8192)).astype(np.float32)
    got = apply(name, x)
    assert 2e-3 < np.abs(got / exact(x.astype(np.float64)) - 1).max() < 3.4e-3
    assert not (got.view(np.uint32) & 0x7FFF).any()


def test_order_of_sums():
    """Repeats that sum to 2048, 1, 1, 1: in sequence each 1 is lost, in a tree two of them survive."""
    x = np.zeros((4, 128), np.float16)
    x[:, 0] = [2048, 1, 1, 1]

    def body(out, src, tmp):
        asc.reduce_sum(out, src, tmp, 512)
        asc.reduce_sum(out[1:], src, tmp, 128, 4, 8)
        asc.duplicate(tmp, 0, 16)

    assert in_ub(body, np.zeros(2, np.float16), x, np.zeros(16, np.float16))[0].tolist() == [2048, 2050]


@pytest.mark.parametrize("name", ["max", "min"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_extremes_take_the_lowest_index(name, dtype):
    x = RNG.integers(-5, 6, 1024).astype(dtype)
    width = 256 // x.itemsize

    def body(whole, rows, src):
        getattr(asc, f"reduce_{name}")(whole, src[32:], local(dtype, 8192, 256), 900, cal_index=True)
        getattr(asc, f"whole_reduce_{name}")(rows, src, 50, 4, 1, 1, 8, asc.ReduceOrder.ORDER_INDEX_VALUE)

    whole, rows, _ = in_ub(body, np.zeros(2, dtype), np.zeros(8, dtype), x)
    pick, grid, index = getattr(np, f"arg{name}"), x.reshape(-1, width)[:4, :50], f"u{x.itemsize}"
    assert (whole[0], whole.view(index)[1]) == (getattr(np, name)(x[32:932]), pick(x[32:932]))
    np.testing.assert_array_equal(rows.view(index)[0::2], pick(grid, axis=1))
    np.testing.assert_array_equal(rows[1::2], getattr(np, name)(grid, axis=1))


def test_merge_stops_when_a_list_runs_out():
    def body(out, a, b, taken):
        asc.mrg_sort(out, asc.MrgSortSrcList(asc.float32, a, b), asc.MrgSort4Info([3, 2, 0, 0], True, 3, 1))
        for list_index, count in enumerate(asc.get_mrg_sort_result()):
            taken.set_value(list_index, count)

    a, b = np.float32([9, 0, 5, 0, 1, 0]), np.float32([7, 0, 6, 0])
    out, _, _, taken = in_ub(body, np.zeros(10, np.float32), a, b, np.zeros(4, np.int32))
    assert (out[::2].tolist(), taken.tolist()) == ([9, 7, 6, 0, 0], [1, 2, 0, 0])


def test_gather_mask_with_a_pattern_in_place():
    x, pattern = np.arange(210, dtype=np.float32), RNG.integers(0, 2**32, 3, np.uint32)
    kept = [x[80 * row + lane] for row in range(2) for lane in range(70) if pattern[lane // 32] >> lane % 32 & 1]
    params = asc.GatherMaskParams(1, 2, 10, 0)
    got = in_ub(lambda src, bits: asc.gather_mask(src, src, bits, True, 70, params), x, pattern)[0]
    assert got[: len(kept)].tolist() == kept


def test_select_through_the_compare_register():
    def body(out, a, b):
        asc.compare(a, b, asc.CMPMODE.LT, 64, asc.BinaryRepeatParams())
        asc.select(out, a, b, 1, asc.BinaryRepeatParams(), asc.SelMode.VSEL_CMPMASK_SPR)

    a, b = RNG.normal(size=(2, 64)).astype(np.float32)
    np.testing.assert_array_equal(in_ub(body, a * 0, a, b)[0], np.minimum(a, b))


def test_select_with_a_scalar_or_an_address_in_the_register():
    def body(first, second, choice, a, b, register):
        register.reinterpret_cast(asc.float32).set_value(0, 7.0)
        asc.set_cmp_mask(register)
        asc.select(first, choice, a, 2, asc.BinaryRepeatParams())
        register.set_value(0, choice.get_phy_addr())
        asc.set_cmp_mask(register)
        asc.select(second, a, b, 2, asc.BinaryRepeatParams(), asc.SelMode.VSEL_TENSOR_TENSOR_MODE)

    a, b = RNG.normal(size=(2, 128)).astype(np.float32)
    first, second, *_ = in_ub(body, a, a, np.packbits(a > 0, bitorder="little"), a, b, np.zeros(8, np.uint32))
    np.testing.assert_array_equal(first, np.where(a > 0, a, 7))
    np.testing.assert_array_equal(second, np.where(a > 0, a, b))


def test_cast_deq_scales_rounds_and_saturates():
    def body(out, x):
        asc.set_deq_scale(0.5, 3, True)
        asc.cast_deq(out, x, 16, False, False)

    x = np.int16([1, 3, -7, 30000, -30000] + [0] * 11)
    assert in_ub(body, np.zeros(32, np.int8), x)[0][:6].tolist() == [3, 5, -1, 127, -128, 3]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_nd_to_nz_and_back(dtype):
    x = RNG.normal(size=(24, 48)).astype(dtype)
    blocks = x.itemsize // 2

    def body(x_gm, z_gm, y_gm):
        tile = local(dtype, 0, x.size)
        asc.data_copy(tile, x_gm, asc.Nd2NzParams(1, 24, 48, 0, 48, 24 * blocks, blocks, 0))
        barrier()
        asc.data_copy(z_gm, tile, x.size)
        asc.data_copy(y_gm, tile, asc.Nz2NdParamsFull(1, 24, 48, 1, 24, 48, 1))

    z, y = np.zeros((3, 24, 16), dtype), np.zeros_like(x)
    assert not launch(body, x, z, y).faults
    np.testing.assert_array_equal(z, x.reshape(24, 3, 16).swapaxes(0, 1))
    np.testing.assert_array_equal(y, x)


def test_slice_copy():
    def body(x_gm, y_gm):
        tile = local(asc.float32, 0, 96)
        to = [asc.SliceInfo(0, 47, 0, 3, 48), asc.SliceInfo(0, 1, 0, 1, 2)]
        asc.data_copy(tile, x_gm, to, [asc.SliceInfo(16, 70, 7, 3, 87), asc.SliceInfo(0, 2, 1, 1, 3)], 2)
        barrier()
        asc.data_copy(y_gm, tile, 96)

    x, y = RNG.normal(size=(3, 87)).astype(np.float32), np.zeros((2, 48), np.float32)
    assert not launch(body, x, y).faults
    np.testing.assert_array_equal(y, x[::2, np.r_[16:40, 47:71]])


@pytest.mark.parametrize("kind", ["NCHW2NHWC", "NHWC2NCHW"])
def test_channel_transposes(kind):
    x = RNG.normal(size=(2, 3, 16) if kind == "NCHW2NHWC" else (2, 16, 3)).astype(np.float32)
    params = asc.TransposeParamsExt(2, 3, 4, 4, asc.TransposeType[f"TRANSPOSE_{kind}"])
    got = in_ub(lambda *t: asc.transpose(*t, local(asc.uint8, 8192, 4096), params), x * 0, x)[0]
    np.testing.assert_array_equal(got, x.swapaxes(1, 2).reshape(-1))


@pytest.mark.parametrize(("name", "expected"), [("add", 1 + 0 + 1 + 2 + 3), ("max", 3), ("min", 0)])
def test_atomic_stores_from_many_cores_do_not_race(name, expected):
    def body(y):
        tile = local(asc.float32, 0, 8)
        asc.duplicate(tile, asc.get_block_idx(), 8)
        barrier()
        getattr(asc, f"set_atomic_{name}")(asc.float32)
        asc.data_copy(y, tile, 8)
        asc.set_atomic_none()

    y = np.ones(8, np.float32)
    assert not launch(body, y, cores=4).faults
    assert (y == expected).all()


def test_types_differ_between_chips():
    def adds(dtype, soc):
        return verdict(launch(lambda: asc.add(*[local(dtype, 0, 16)] * 3, 16), soc=soc))

    assert (adds("bfloat16", "950"), adds("bfloat16", "910B2")) == (set(), {"dtype"})
    assert (adds("int16", "310P"), adds("int16", "910")) == (set(), {"dtype"})
    assert apply("div", np.int32([-7, 7]), np.int32([2, 2]), soc="950").tolist() == [-3, 3]


def test_a_repeated_gather_follows_its_offsets():
    def body(out, x, offsets):
        for step in (0, 0, 4):
            asc.adds(offsets, offsets, step, 4)
            asc.gather(out, x, offsets.reinterpret_cast(asc.uint32), 0, 4)

    out = in_ub(body, np.zeros(4, np.float32), np.arange(8, dtype=np.float32), np.int32([12, 0, 8, 8]))[0]
    assert out.tolist() == [4, 1, 3, 3]
