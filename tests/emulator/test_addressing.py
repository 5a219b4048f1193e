"""Masks and strides against a model that walks one element at a time."""

import numpy as np
from harness import barrier, in_ub, launch, local
from hypothesis import given
from hypothesis import strategies as st

from tilemu import asc

SIZE = 4096
dtypes = st.sampled_from([np.float16, np.float32, np.int16, np.int32])
masks = st.one_of(st.integers(0, 64), st.lists(st.integers(0, 2**64 - 1), min_size=2, max_size=2))
walks = st.tuples(st.integers(0, 3), st.integers(0, 30))
apart = st.integers(1, 3).flatmap(lambda block: st.tuples(st.just(block), st.integers(8 * block, 30)))


def numbers(seed, dtype, size=SIZE):
    return np.random.default_rng(seed).integers(-9, 10, size).astype(dtype)


def active(mask, width):
    bits = mask[0] | mask[1] << 64 if isinstance(mask, list) else 2**mask - 1
    return [lane for lane in range(width) if bits >> lane & 1]


def index(repeat, lane, walk, dtype):
    per_block = 32 // np.dtype(dtype).itemsize
    return (repeat * walk[1] + lane // per_block * walk[0]) * per_block + lane % per_block


@given(dtypes, masks, st.integers(0, 5), walks, walks, walks)
def test_binary_call(dtype, mask, repeats, to, first, second):
    dst, a, b = (numbers(seed, dtype) for seed in range(3))
    params = asc.BinaryRepeatParams(to[0], first[0], second[0], to[1], first[1], second[1])
    got = in_ub(lambda *tensors: asc.sub(*tensors, mask, repeats, params), dst, a, b)[0]
    for repeat in range(repeats):
        for lane in active(mask, 256 // dst.itemsize):
            dst[index(repeat, lane, to, dtype)] = (
                a[index(repeat, lane, first, dtype)] - b[index(repeat, lane, second, dtype)]
            )
    np.testing.assert_array_equal(got, dst)


@given(dtypes, st.integers(0, 600), apart, walks)
def test_counter_mode(dtype, count, to, source):
    def body(dst, src):
        asc.set_mask_count()
        asc.set_vector_mask(count, dtype, asc.MaskMode.COUNTER)
        asc.muls(dst, src, 3, 0, 1, asc.UnaryRepeatParams(to[0], source[0], to[1], source[1]), is_set_mask=False)
        asc.set_mask_norm()

    dst, src = numbers(0, dtype), numbers(1, dtype)
    got = in_ub(body, dst, src)[0]
    for element in range(count):
        where = divmod(element, 256 // dst.itemsize)
        dst[index(*where, to, dtype)] = 3 * src[index(*where, source, dtype)]
    np.testing.assert_array_equal(got, dst)


@given(masks, st.integers(0, 5), apart, walks)
def test_cast_counts_lanes_of_the_wider_type(mask, repeats, to, source):
    dst, src = numbers(0, np.float32), numbers(1, np.float16)
    params = asc.UnaryRepeatParams(to[0], source[0], to[1], source[1])
    got = in_ub(lambda *tensors: asc.cast(*tensors, asc.RoundMode.CAST_NONE, mask, repeats, params), dst, src)[0]
    for repeat in range(repeats):
        for lane in active(mask, 64):
            dst[index(repeat, lane, to, np.float32)] = src[index(repeat, lane, source, np.float16)]
    np.testing.assert_array_equal(got, dst)


@given(
    st.sampled_from([np.float16, np.float32]),
    st.sampled_from(["pair", "block", "whole"]),
    masks,
    st.integers(0, 4),
    walks,
    st.integers(1, 3),
)
def test_sums_within_repeats(dtype, scope, mask, repeats, walk, dst_stride):
    dst, src = numbers(0, dtype), numbers(1, dtype)
    width = 256 // src.itemsize
    size = {"pair": 2, "block": width // 8, "whole": width}[scope]
    order = (mask, repeats) if scope == "whole" else (repeats, mask)
    got = in_ub(lambda *t: getattr(asc, f"{scope}_reduce_sum")(*t, *order, dst_stride, *walk), dst, src)[0]
    for repeat in range(repeats):
        for group in {lane // size for lane in active(mask, width)}:
            members = [index(repeat, lane, walk, dtype) for lane in active(mask, width) if lane // size == group]
            dst[repeat * dst_stride * (width // size) + group] = src[members].sum()
    np.testing.assert_array_equal(got, dst)


@given(masks, st.integers(0, 4), apart, walks, st.sampled_from(["VSEL_CMPMASK_SPR", "VSEL_TENSOR_TENSOR_MODE"]))
def test_select(mask, repeats, to, source, mode):
    dst, a, b, choice = (*(numbers(seed, np.float32) for seed in range(3)), numbers(3, np.uint8, 64))
    params = asc.BinaryRepeatParams(to[0], source[0], 1, to[1], source[1], 8)
    got = in_ub(lambda *t: asc.select(*t, asc.SelMode[mode], mask, repeats, params), dst, choice, a, b)[0]
    for repeat in range(repeats):
        for lane in active(mask, 64):
            bit = lane if mode == "VSEL_CMPMASK_SPR" else 64 * repeat + lane
            chosen = choice[bit // 8] >> bit % 8 & 1
            dst[index(repeat, lane, to, "f4")] = (
                a[index(repeat, lane, source, "f4")] if chosen else b[64 * repeat + lane]
            )
    np.testing.assert_array_equal(got, dst)


@given(
    st.integers(0, 5), st.integers(1, 40), st.integers(0, 9), st.integers(0, 2), st.integers(0, 16), st.integers(0, 16)
)
def test_padded_load(bursts, length, src_gap, dst_gap, left, right):
    def body(x, y):
        tile = local(asc.half, 0, 1024)
        asc.duplicate(tile, -1.0, 1024)
        barrier()
        padding = asc.DataCopyPadExtParams(asc.half, True, left, right, 0.5)
        asc.data_copy_pad(tile, x[3:], asc.DataCopyExtParams(bursts, 2 * length, 2 * src_gap, dst_gap), padding)
        barrier()
        asc.data_copy(y, tile, 1024)

    x, y, expected = np.arange(1024, dtype=np.float16), np.zeros(1024, np.float16), []
    assert not launch(body, x, y).faults
    for burst in range(bursts):
        data = list(x[3 + burst * (length + src_gap) :][:length])
        row = [0.5] * left + data + [0.5] * right
        expected += row + [0.5 if left or right else data[0]] * (-len(row) % 16) + [-1] * 16 * dst_gap
    np.testing.assert_array_equal(y, expected + [-1] * (1024 - len(expected)))


@given(st.integers(0, 5), st.integers(0, 40), st.integers(0, 2), st.integers(0, 9))
def test_unaligned_store(bursts, length, src_gap, dst_gap):
    def body(y):
        asc.TPipe()
        tile = local(asc.int32, 0, 512)
        asc.create_vec_index(tile, 1, 512)
        barrier()
        asc.data_copy_pad(y[1:], tile, asc.DataCopyExtParams(bursts, 4 * length, src_gap, 4 * dst_gap))

    y, expected = np.zeros((2, 512), np.int32)
    assert not launch(body, y).faults
    for burst in range(bursts):
        for element in range(length):
            expected[1 + burst * (length + dst_gap) + element] = 1 + burst * (-(-length // 8) + src_gap) * 8 + element
    np.testing.assert_array_equal(y, expected)


def test_the_mask_register_outlives_a_call_until_a_count_form_resets_it():
    def body(a, b, c):
        asc.duplicate(a, 1.0, 5, 1, 1, 8)
        asc.duplicate(b, 1.0, 0, 1, 1, 8, is_set_mask=False)
        asc.duplicate(a, 1.0, 1)
        asc.duplicate(c, 1.0, 0, 1, 1, 8, is_set_mask=False)

    assert [result.sum() for result in in_ub(body, *np.zeros((3, 128), np.float32))] == [5, 5, 64]


def test_repeats_can_accumulate_into_the_second_source():
    rows = numbers(0, np.float32, 5 * 64)
    params = asc.BinaryRepeatParams(1, 1, 1, 0, 8, 0)
    total = in_ub(lambda total, x: asc.add(total, x, total, 64, 5, params), np.zeros(64, np.float32), rows)[0]
    np.testing.assert_array_equal(total, rows.reshape(5, 64).sum(axis=0))


def test_a_changing_scalar_reaches_a_cached_call():
    def body(x):
        for value in (2.0, -0.5, asc.number(3, asc.int32), asc.number(0.25, asc.float32), 2.0):
            asc.muls(x, x, scalar=value, count=8)

    assert (in_ub(body, np.ones(8, np.float32))[0] == -1.5).all()


def test_a_masking_instruction_takes_sources_with_unlike_strides():
    def body(dst, row, rows):
        asc.bitwise_and(dst, row, rows, 128, 2, asc.BinaryRepeatParams(1, 1, 1, 8, 0, 8))

    row, rows = numbers(0, np.int16, 128), numbers(1, np.int16, 256)
    np.testing.assert_array_equal(in_ub(body, np.zeros(256, np.int16), row, rows)[0], np.tile(row, 2) & rows)
