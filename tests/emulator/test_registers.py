"""What each call leaves in the mask, compare and pad registers, by the vendor's source for the Atlas A2."""

from types import SimpleNamespace

import numpy as np
import pytest
from harness import barrier, in_ub, launch, local, verdict

from tilemu import asc

f16, f32, u32 = asc.float16, asc.float32, asc.uint32
UNARY, BINARY = asc.UnaryRepeatParams(), asc.BinaryRepeatParams()
SCALAR, TENSOR, ONE_MASK = (
    asc.SelMode[f"VSEL_{name}"] for name in ("TENSOR_SCALAR_MODE", "TENSOR_TENSOR_MODE", "CMPMASK_SPR")
)
UNTOUCHED, FULL = range(3), range(64)


def lanes_after(call, soc=None):
    """The lanes that the mask register holds after a call. It held the first three before."""

    def body(probe):
        t = SimpleNamespace(
            **{name: local(f32, 32768 * (index + 1), 8192) for index, name in enumerate(("x", "y", "tmp"))},
            zeros=local(u32, 1024, 1024),
        )
        asc.duplicate(t.x, 1.0, 8192)
        asc.duplicate(t.zeros, 0, 1024)
        asc.set_vector_mask(3, f32)
        call(t)
        asc.duplicate(probe, 1.0, 0, 1, 1, 8, is_set_mask=False)

    return np.flatnonzero(in_ub(body, np.zeros(64, np.float32), soc=soc)[0]).tolist()


def halves(t):
    return [tensor.reinterpret_cast(f16) for tensor in (t.y, t.x)]


@pytest.mark.parametrize(("call", "lanes"), [
    (lambda t: asc.add(t.y, t.x, t.x, 9), FULL),
    (lambda t: asc.add(t.y, t.x, t.x, 9, 1, BINARY), range(9)),
    (lambda t: asc.brcb(t.y, t.x, 2, asc.BrcbRepeatParams()), FULL),
    (lambda t: asc.gatherb(t.y.reinterpret_cast(u32), t.zeros[64:], t.zeros, 1, asc.GatherRepeatParams()), FULL),
    (lambda t: asc.gather(t.y, t.x, t.zeros, 0, 128), FULL),
    (lambda t: asc.gather(t.y, t.x, t.zeros, 0, 133), range(5)),
    (lambda t: asc.gather_mask(t.y, t.x, 2, True, 20, asc.GatherMaskParams(1, 1, 8, 0)), [2, 4]),  # 20, as bits
    (lambda t: asc.compare_scalar(t.y.reinterpret_cast(asc.uint8), t.x, 0.0, asc.CMPMODE.GT, 128), UNTOUCHED),
    (lambda t: asc.create_vec_index(t.y, 0.0, 8), UNTOUCHED),
    (lambda t: asc.create_vec_index(t.y, 0.0, 21), range(5)),
    (lambda t: asc.create_vec_index(t.y, 0.0, 128), FULL),
    (lambda t: asc.create_vec_index(t.y, 0.0, 150), range(22)),
    (lambda t: asc.create_vec_index(t.y, 0.0, 20, 1, 1, 8), range(4)),
    (lambda t: asc.create_vec_index(t.y, 0.0, 20, 2, 1, 8), range(20)),
    (lambda t: asc.create_vec_index(t.y, 0.0, [0xF0, 0], 1, 1, 8), UNTOUCHED),
    (lambda t: asc.reduce_sum(t.y, t.x, t.tmp, 200), FULL),
    (lambda t: asc.reduce_sum(t.y, t.x, t.tmp, 64, 5, 8), [0, 2]),  # the 5 partial sums, counted
    (lambda t: asc.reduce_sum(t.y, t.x, t.tmp, 64, 100, 8), range(2)),
    (lambda t: asc.reduce_min(t.y, t.x, t.tmp, 40), range(40)),
    (lambda t: asc.reduce_min(t.y, t.x, t.tmp, 70), range(2)),  # the body's result and the tail's
    (lambda t: asc.reduce_max(t.y, t.x, t.tmp, 256), [0]),
    (lambda t: asc.reduce_max(t.y, t.x, t.tmp, 256, True), [0, 2, 4, 6]),
    (lambda t: asc.reduce_max(t.y, t.x, t.tmp, 64 * 80), [0, 2, 4]),
    (lambda t: asc.bilinear_interpolation(
        *halves(t), t.zeros, local(f16, 4096, 16), 7, 1, False, 1, 128, 1, t.tmp.reinterpret_cast(asc.uint8)
    ), range(7)),
    (lambda t: asc.sort32(t.y, t.x, t.zeros, 1), UNTOUCHED),
    (lambda t: asc.data_copy(t.y, t.x, 64), UNTOUCHED),
])  # fmt: skip
def test_the_mask_that_a_call_leaves(call, lanes):
    assert lanes_after(call) == list(lanes)


def test_the_950_counts_without_the_mask_register():
    assert lanes_after(lambda t: asc.add(t.y, t.x, t.x, 9), soc="950") == list(UNTOUCHED)


@pytest.mark.parametrize(("prepare", "expect"), [
    (lambda: None, {"state?"}),
    (asc.set_mask_norm, {"state?"}),
    (asc.TPipe, set()),
    (asc.init_soc_state, set()),
    (asc.reset_mask, set()),
    (lambda: asc.duplicate(local(f32, 512, 8), 0.0, 8), set()),
])  # fmt: skip
def test_a_mask_must_be_set_before_it_is_read(prepare, expect):
    def body():
        prepare()
        asc.duplicate(local(f32, 0, 64), 1.0, 0, 1, 1, 8, is_set_mask=False)

    assert verdict(launch(body)) == expect


def test_count_forms_made_of_mask_forms_need_normal_mode():
    def body(x, y):
        asc.set_mask_count()
        asc.reduce_max(y, x, y, 20)
        asc.set_mask_norm()
        asc.duplicate(y[8:], 0.0, 56)
        asc.duplicate(y, y.get_value(0), 8)

    _, y = in_ub(body, np.arange(64, dtype=np.float32), np.zeros(64, np.float32), expect={"vendor-defect?"})
    assert y[0] == 19


@pytest.mark.parametrize(("mode", "other", "register"), [
    (SCALAR, lambda x: 2.5, np.full(2, 2.5, np.float32)),
    (TENSOR, lambda x: x, np.full(2, 256, np.uint32)),  # the address of the bits
    (ONE_MASK, lambda x: x, np.uint32([0x12345678, 9])),
])  # fmt: skip
def test_select_passes_its_argument_in_the_compare_mask(mode, other, register):
    def body(x, bits, seen):
        asc.compare(x, x, asc.CMPMODE.EQ, 64, BINARY)
        asc.select(x, bits, x, other(x), mode, 64)
        asc.get_cmp_mask(seen)

    *_, seen = in_ub(body, np.ones(64, np.float32), np.uint32([0x12345678, 9]), np.zeros(8, np.uint32))
    assert seen[:2].tobytes() == register.tobytes()


def padded(*paddings, dtype=np.float32, expect=()):
    """The block that the last of some padded copies of one element makes."""

    def body(x, y):
        tile, span = local(x.dtype, 0, result.size), asc.DataCopyExtParams(1, result.itemsize)
        for padding in paddings:
            asc.data_copy_pad(tile, x, span, asc.DataCopyPadExtParams(x.dtype, *padding))
            barrier()
        asc.data_copy(y, tile, result.size)

    result = np.zeros(32 // np.dtype(dtype).itemsize, dtype)
    run = launch(body, np.ones(1, dtype), result)
    assert verdict(run) == set(expect)
    return result.tolist()


def test_a_copy_leaves_its_filler_in_the_pad_register():
    assert padded((True, 0, 0, 4.0), (False, 2, 0, 9.0)) == [4, 4, 1, 4, 4, 4, 4, 4]
    padded((False, 2, 0, 9.0), expect={"uninitialized"})


def test_the_pad_register_has_32_bits():
    assert padded((True, 0, 3, -1), dtype=np.int64) == [1, -1, -1, -1]
    assert padded((True, 0, 3, 1), dtype=np.int64, expect={"range"}) == [1, *[2**32 + 1] * 3]


def test_the_sum_stays_in_the_accumulator():
    def body(x, y, bits):
        asc.reduce_sum(y, x, y, 100)
        bits.set_value(0, asc.get_acc_val())

    *_, bits = in_ub(body, np.arange(100, dtype=np.float32), np.zeros(8, np.float32), np.zeros(4, np.uint64))
    assert bits.view(np.float32)[0] == 4950
    assert "uninitialized" in verdict(launch(asc.get_acc_val))
