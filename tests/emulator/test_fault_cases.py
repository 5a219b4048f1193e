"""Faults that kernel authors have reported in public, each with its clean twin."""

import numpy as np
import pytest
from harness import barrier, in_ub, launch, local, sync, verdict

from tilemu import asc, tiling

f16, f32 = asc.float16, asc.float32


def ones(count, dtype=np.float32):
    return np.ones(count, dtype)


def test_misaligned_ub_operand():
    def case(ub_start, gm_start):
        return launch(lambda x: asc.data_copy(local(f32, 0, 16)[ub_start:], x[gm_start:], 8), ones(16))

    assert verdict(case(1, 0)) == {"misaligned"}
    assert "byte offset 4 " in case(1, 0).faults[0].message
    assert verdict(case(8, 1)) == set()


def test_ub_overflow_at_the_third_queue():
    def case(kib):
        def body():
            pipe = asc.TPipe()
            first = asc.TQue(asc.TPosition.VECIN, 2)
            second = asc.TQue(asc.TPosition.VECIN, 2)
            third = asc.TQue(asc.TPosition.VECOUT, 2)
            pipe.init_buffer(first, 2, kib * 1024)
            pipe.init_buffer(second, 2, kib * 1024)
            pipe.init_buffer(third, 2, kib * 1024)

        return launch(body)

    (fault,) = case(40).faults
    assert (fault.kind, fault.source) == ("ub-overflow", "pipe.init_buffer(third, 2, kib * 1024)")
    assert all(word in fault.message for word in ("first 40960", "second", "third", "245760", "196608"))
    assert verdict(case(30)) == set()


def test_live_data_in_the_library_scratch():
    def case(selects):
        def body():
            high, low, choice = local(f32, 188416, 64), local(f32, 0, 64), local(asc.uint16, 256, 16)
            for tensor in (high, low, choice):
                asc.duplicate(tensor, 1, 16 if tensor is choice else 64)
            if selects:
                asc.select(low, choice, low, low, asc.SelMode.VSEL_TENSOR_TENSOR_MODE, 64)

        return launch(body)

    assert verdict(case(True)) == {"overlap"}
    assert "top 8 KiB" in case(True).faults[0].message
    assert verdict(case(False)) == set()


@pytest.mark.parametrize(("repeats", "ran", "expect"), [(300, 44, ["range"]), (255, 255, [])])
def test_repeat_count_has_eight_bits(repeats, ran, expect):
    def body(x):
        asc.add(x, x, x, 64, asc.number(repeats, asc.int32), asc.BinaryRepeatParams())

    (x,) = in_ub(body, ones(300 * 64), expect=expect)
    np.testing.assert_array_equal(x, 1 + (np.arange(x.size) < ran * 64))


@pytest.mark.parametrize(("loaded", "expect"), [(64, {"out-of-bounds"}), (8, set())])
def test_reading_past_an_argument_though_the_output_is_right(loaded, expect):
    def body(x, y):
        row = local(f32, 0, 64)
        for i in range(3):
            asc.data_copy(row, x[8 * i :], loaded)
            barrier()
            asc.data_copy(y[8 * i :], row, 8)
            barrier()

    x, y = np.arange(24, dtype=np.float32).reshape(3, 8), np.zeros((3, 8), np.float32)
    run = launch(body, x, y)
    assert verdict(run) == expect
    assert all("arrays[0] has 24 elements" in fault.message for fault in run.faults)
    np.testing.assert_array_equal(y, x)


@pytest.mark.parametrize(("call", "form", "moved", "expect"), [
    (asc.data_copy, 20, 16, {"truncated-copy?"}),
    (asc.data_copy_pad, asc.DataCopyExtParams(1, 40), 20, set()),
])  # fmt: skip
def test_data_copy_moves_whole_blocks(call, form, moved, expect):
    def body(x, y):
        tile = local(f16, 0, 32)
        call(tile, x, form)
        sync("MTE2_MTE3")
        call(y, tile, form)

    y = np.zeros(20, np.float16)
    assert verdict(launch(body, ones(20, np.float16), y)) == expect
    np.testing.assert_array_equal(y, np.arange(20) < moved)


@pytest.mark.parametrize("restores", [False, True])
def test_stale_counter_mode(restores):
    def body(y):
        tile = local(f32, 0, 128)
        asc.set_mask_count()
        asc.set_vector_mask(0, 128, f32, asc.MaskMode.COUNTER)
        if restores:
            asc.set_mask_norm()
        asc.duplicate(tile, 2.0, 64, 2, 1, 8)
        barrier()
        asc.data_copy(y, tile, 128)

    y = np.zeros(128, np.float32)
    run = launch(body, y)
    assert np.count_nonzero(y == 2) == (128 if restores else 64)
    assert verdict(run) == (set() if restores else {"uninitialized", "state?"})
    if not restores:
        caused, at_exit = run.faults
        assert at_exit.source == "asc.set_mask_count()"
        assert f"since {at_exit.line}" in caused.message


def test_softmax_scratch_too_small():
    def case(scratch):
        def body():
            x, y, total, largest = (local(f32, 32768 * i, 8192) for i in range(4))
            asc.duplicate(x, 1.0, 8192)
            x.set_shape_info(asc.ShapeInfo([8, 1024]))
            asc.adv.softmax(y, total, largest, x, asc.adv.SoftmaxTiling(), local(asc.uint8, 131072, scratch))

        return launch(body)

    assert verdict(case(256)) == {"tmp-too-small"}
    assert verdict(case(tiling.tmp_size("softmax", (8, 1024), "float")[0])) == set()


@pytest.mark.parametrize(("dtype", "expect"), [(np.float16, ["dtype"]), (np.float32, [])])
def test_scalar_arithmetic_on_half(dtype, expect):
    (x,) = in_ub(lambda t: t.set_value(2, t.get_value(0) + t.get_value(1)), ones(16, dtype), expect=expect)
    assert x[2] == 2


@pytest.mark.parametrize(("blocks", "faulty"), [(70000, True), (4096, False)])
def test_copy_length_has_sixteen_bits(blocks, faulty):
    run = launch(lambda x: asc.data_copy(local(f32, 0, 40000), x, asc.DataCopyParams(1, blocks, 0, 0)), ones(40000))
    assert verdict(run) == ({"range"} if faulty else set())
    assert all("16 bits" in fault.message for fault in run.faults)


def test_atomics_left_on():
    assert verdict(launch(lambda: asc.set_atomic_add(f32))) == {"state?"}
    assert verdict(launch(lambda: (asc.set_atomic_add(f32), asc.set_atomic_none()))) == set()


def test_bfloat16_exp():
    def through_float32(x, wide):
        asc.cast(wide, x, asc.RoundMode.CAST_NONE, 16)
        asc.exp(wide, wide, 16)
        asc.cast(x, wide, asc.RoundMode.CAST_RINT, 16)

    (fault,) = launch(lambda: asc.exp(local(asc.bfloat16, 0, 16), local(asc.bfloat16, 32, 16), 16)).faults
    assert fault.kind == "dtype"
    assert "Cast to float32" in fault.message
    assert (in_ub(through_float32, ones(16, asc.bfloat16), ones(16))[0] == 2.71875).all()


@pytest.mark.parametrize("in_place", [True, False])
def test_tanh_in_place(in_place):
    def body(x, y):
        asc.adv.tanh(x if in_place else y, x, 64, local(asc.uint8, 4096, 1024))

    results = in_ub(body, ones(64), ones(64), expect=["overlap?"] if in_place else [])
    np.testing.assert_allclose(results[not in_place], np.tanh(1), rtol=1e-6)


@pytest.mark.parametrize("stored", [104, 96])
def test_undefined_padding_matters_only_when_stored(stored):
    def body(x, y):
        tile = asc.LocalTensor(f32, asc.TPosition.VECIN, 0, 104)
        result = local(f32, 512, 104)
        asc.data_copy(tile, x, 96)
        barrier()
        asc.exp(result, tile, 104)
        barrier()
        asc.data_copy(y, result, stored)

    run = launch(body, ones(96), ones(104))
    assert verdict(run) == ({"uninitialized"} if stored == 104 else set())
    for fault in run.faults:
        assert f":{fault.lineno - 2} read a part of tile" in fault.message
