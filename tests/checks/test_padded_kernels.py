"""Whole kernels on padded rows. Each must get a `padding` warning exactly if its result is wrong."""

import ml_dtypes
import numpy as np
import pytest
from checks.kernel_parts import F32, kinds, load, reduced, store, tile

from tilemu import asc, tiling

ROW = np.float32([-3, -1, -4, -1.5, -5, -9, -2, -6, -5.5, -3.5, -8, -7, -2.5])  # three short of two blocks
SOFTMAX = np.exp(ROW) / np.exp(ROW).sum()
FILLERS = pytest.mark.parametrize("filler", [None, 0.0, -np.inf])


def judge(body, expected, x=ROW):
    y = np.zeros(np.size(expected), np.float32)
    found = kinds(body, x, y)
    is_right = np.allclose(y, np.ravel(expected), rtol=1e-4)
    assert found - {"non-finite?"} == (set() if is_right else {"padding?"})
    assert not (is_right and found)


def apply_to_row(call, dst, src, statistic, way):
    """dst = call(src, statistic[0]), by one of the ways to spread a value over a row."""
    spread = tile()
    if way == "scalar":
        asc.duplicate(spread, statistic.get_value(0), 16)
        call(dst, src, spread, 16)
    else:
        asc.brcb(spread, statistic, 1, asc.BrcbRepeatParams())
        call(dst, src, spread, 16, 1, asc.BinaryRepeatParams(1, 1, 0, 8, 8, 0))


@FILLERS
@pytest.mark.parametrize("way", ["scalar", "brcb"])
@pytest.mark.parametrize("summed", [13, 16])
@pytest.mark.parametrize("result", ["softmax", "log_softmax", "max too"])
def test_a_padded_max_may_stabilise_a_softmax(filler, way, summed, result):
    def body(x, y):
        row, exps = load(x, 13, filler), tile()
        top = reduced(asc.reduce_max, row, 16)
        apply_to_row(asc.sub, row, row, top, way)
        asc.exp(exps, row, 16)
        total = reduced(asc.reduce_sum, exps, summed)
        if result == "log_softmax":
            asc.ln(total, total, 1)
            apply_to_row(asc.sub, row, row, total, way)
        else:
            apply_to_row(asc.div, row, exps, total, way)
        store(y, row, 13)
        if result == "max too":
            store(y[13:], top, 1)

    expected = np.log(SOFTMAX) if result == "log_softmax" else SOFTMAX
    judge(body, [*expected, ROW.max()] if result == "max too" else expected)


@FILLERS
@pytest.mark.parametrize("way", ["scalar", "brcb"])
def test_a_max_that_is_only_taken_off(filler, way):
    def body(x, y):
        row = load(x, 13, filler)
        apply_to_row(asc.sub, row, row, reduced(asc.reduce_max, row, 16), way)
        store(y, row, 13)

    judge(body, ROW - ROW.max())


@pytest.mark.parametrize("counted", [13, 16])
@pytest.mark.parametrize("way", ["scalar", "brcb"])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_variance_of_a_zero_padded_row(counted, way, dtype):
    def body(x, y):
        row = tile()
        asc.cast(row, load(x, 13, 0.0), asc.RoundMode.CAST_NONE, 16)
        negated_mean = reduced(asc.reduce_sum, row, 16)
        asc.muls(negated_mean, negated_mean, -1 / 13, 1)
        if way == "brcb":
            apply_to_row(asc.add, row, row, negated_mean, way)
        else:
            asc.adds(row, row, negated_mean.get_value(0), 16)
        asc.mul(row, row, row, 16)
        store(y, reduced(asc.reduce_sum, row, counted), 1)

    judge(body, 13 * ROW.var(), ROW.astype(dtype))


@FILLERS
def test_sum_from_the_accumulator_register(filler):
    def body(x, y):
        reduced(asc.reduce_sum, load(x, 13, filler), 16)
        bits = tile(8, asc.uint32)
        bits.set_value(0, asc.get_acc_val())
        store(y, bits.reinterpret_cast(F32), 1)

    judge(body, ROW.sum())


@FILLERS
def test_counting_through_compare_and_select(filler):
    def body(x, y):
        row, bits, ones = tile(), tile(32, asc.uint8), tile()
        asc.duplicate(ones, 1.0, 64)
        asc.duplicate(row, -100.0, 64)
        asc.compare_scalar(bits, load(x, 13, filler, row), -4.0, asc.CMPMODE.GT, 64)
        asc.select(ones, bits, ones, 0.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 64)
        store(y, reduced(asc.reduce_sum, ones, 64), 1)

    judge(body, (ROW > -4).sum())


@FILLERS
@pytest.mark.parametrize("shift", [0, 6, 20])
@pytest.mark.parametrize("merges", [False, True])
def test_top_k(filler, shift, merges):
    x = np.concatenate([ROW - 50, ROW[:6] - 40, ROW - 30, ROW[:3] - 20, ROW - 10, ROW]) + np.float32(shift)

    def body(x, y):
        indices, records, top = tile(64, asc.int32), tile(), tile()
        asc.create_vec_index(indices, 0, 64)
        scores, order = load(x, 61, filler), indices.reinterpret_cast(asc.uint32)
        if merges:
            asc.sort32(runs := tile(), scores, order, 2)
            asc.mrg_sort(records, [runs, runs[64:], runs, runs], asc.MrgSort4Info([32, 32, 0, 0], False, 3, 1))
        else:
            asc.sort(records, scores, order, tile(), 2, is_full_sort=True)
        asc.adv.extract(top, order, records, 1)
        store(y, top, 4)

    judge(body, np.sort(x)[:-5:-1], x)


@pytest.mark.parametrize("filler", [0.0, -np.inf])
def test_flash_softmax_carries_the_padding_of_an_earlier_piece(filler):
    def body(x, y):
        total, top, scratch, shapes = tile(), tile(), tile(4096, asc.uint8), asc.adv.SoftMaxShapeInfo(1, 16, 1, 16)
        struct = asc.adv.SoftmaxTiling()
        asc.adv.softmax_flash_v2(tile(), total, top, load(x, 13, filler), None, None, None, struct, shapes, scratch)
        rest = (load(x, 13, -np.inf), tile(), total, top, struct, shapes, scratch)
        asc.adv.softmax_flash_v2(tile(), total, top, *rest, is_update=True)
        store(y, total, 1)

    judge(body, 2 * np.exp(ROW - ROW.max()).sum(), ROW + 2)


def test_sums_of_filler_alone_are_filler():
    def body(x, y):
        asc.pair_reduce_sum(pairs := tile(), load(x, 12, 1.0), 1, 16, 1, 1, 8)
        store(y, pairs, 8)

    judge(body, [*(ROW[:12:2] + ROW[1::2]), 2, 2])


def test_a_nan_in_the_data_does_not_make_zero_filler_count():
    def body(x, y):
        row = load(x, 13, 0.0)
        asc.add(row, row, row[8:], 8)
        store(y, reduced(asc.reduce_sum, row, 8), 1)

    assert not kinds(body, np.where(ROW == -6, np.nan, ROW), np.zeros(1, np.float32))


@pytest.mark.parametrize("counted", [13, 16])
def test_zero_filler_counts_in_the_librarys_means(counted):
    def body(x, y):
        asc.duplicate(gamma := tile(), 1.0, 16)
        struct = tiling.rmsnorm_tiling((1, 1, 16), "float", 4096, ori_h=counted)
        asc.adv.rmsnorm(out := tile(), load(x, 13, 0.0), gamma, 0.0, struct, tile(4096, asc.uint8))
        store(y, out, 13)

    judge(body, ROW / np.sqrt(np.mean(ROW**2)))


@pytest.mark.parametrize("filler", [0.0, -np.inf])
def test_filler_with_a_bias_is_still_filler(filler):
    def body(x, y):
        asc.duplicate(bias := tile(), 0.5, 16)
        asc.add(row := tile(), load(x, 13, filler), bias, 16)
        asc.exp(row, row, 16)
        store(y, reduced(asc.reduce_sum, row, 16), 1)

    judge(body, np.exp(ROW + 0.5).sum())


@FILLERS
@pytest.mark.parametrize(
    ("fold", "reduce", "expected"), [(asc.add, asc.reduce_sum, ROW.sum()), (asc.max, asc.reduce_max, -1)]
)
def test_two_pieces_are_folded_into_a_third_buffer(filler, fold, reduce, expected):
    def body(x, y):
        fold(both := tile(), load(x, 8), load(x[8:], 5, filler), 8)
        store(y, reduced(reduce, both, 8), 1)

    judge(body, expected)


def test_the_statistics_of_a_row_of_one_block_have_no_filler_lanes():
    def body(x, y):
        rest = (None, None, None, asc.adv.SoftmaxTiling(), asc.adv.SoftMaxShapeInfo(1, 8, 1, 8), tile(4096, asc.uint8))
        asc.adv.softmax_flash_v2(tile(), total := tile(), tile(), load(x, 5, 0.0), *rest)
        y.set_value(0, total.get_value(7))

    judge(body, np.exp(ROW[:5] - ROW[:5].max()).sum())
