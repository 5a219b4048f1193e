"""Overlap, bounds and undefined data."""

import numpy as np
import pytest
from harness import barrier, in_ub, launch, local, verdict

from tilemu import asc

f32 = asc.float32


@pytest.mark.parametrize(("dst", "src", "count", "expect"), [
    (0, 0, 256, []),
    (0, 64, 192, []),  # each repeat reads ahead of all writes
    (0, 8, 128, ["overlap?"]),
    (8, 0, 128, ["overlap"]),
    (64, 0, 128, ["overlap"]),
    (128, 0, 128, []),
])  # fmt: skip
def test_overlap(dst, src, count, expect):
    x = np.arange(256, dtype=np.float32)
    (got,) = in_ub(lambda t: asc.adds(t[dst:], t[src:], 1.0, count), x, expect=expect)
    for start in range(0, count, 64):  # as on the chip, one repeat at a time
        x[dst + start : dst + start + 64] = x[src + start : src + start + 64] + 1
    np.testing.assert_array_equal(got, x)


def test_a_cast_in_place_may_narrow_but_not_widen():
    def cast(dst, src):
        return lambda t: asc.cast(t.reinterpret_cast(dst), t.reinterpret_cast(src), asc.RoundMode.CAST_NONE, 256)

    x = np.arange(256, dtype=np.float32)
    np.testing.assert_array_equal(in_ub(cast(asc.half, f32), x)[0].view(np.float16)[:256], x)
    in_ub(cast(f32, asc.half), x, expect=["overlap"])


def test_an_overrun_lands_in_the_next_buffer():
    _, neighbour = in_ub(
        lambda a, b: asc.duplicate(a, 5.0, 12), *np.zeros((2, 8), np.float32), expect=["out-of-bounds"]
    )
    assert neighbour.tolist() == [5] * 4 + [0] * 4


def test_masked_lanes_may_lie_outside():
    in_ub(lambda t: asc.duplicate(t, 1.0, [0xFF, 0], 1, 1, 8), np.zeros(8, np.float32))
    in_ub(lambda t: asc.duplicate(t, 1.0, [0x1FF, 0], 1, 1, 8), np.zeros(8, np.float32), expect=["out-of-bounds"])


@pytest.mark.parametrize("index", [-1, 8, 10**6])
def test_scalar_accesses_are_bounded(index):
    assert verdict(launch(lambda: local(f32, 64, 8).set_value(index, 1.0))) == {"out-of-bounds"}
    assert verdict(launch(lambda x: x.get_value(index), np.zeros(8, np.float32))) == {"out-of-bounds"}


def test_a_stray_store_is_dropped_and_a_stray_load_is_undefined():
    def body(x, y):
        tile = local(f32, 0, 16)
        asc.data_copy(tile, x, 16)
        barrier()
        asc.data_copy(y, tile, 16)

    backing = np.zeros(16, np.float32)
    assert verdict(launch(body, np.ones(16, np.float32), backing[:10])) == {"out-of-bounds"}
    assert backing.tolist() == [1] * 10 + [0] * 6
    assert verdict(launch(body, np.ones(10, np.float32), backing)) == {"out-of-bounds", "uninitialized"}


def test_gather_offsets_are_checked():
    def case(offset, *expect):
        in_ub(
            lambda *t: asc.gather(*t, 0, 8), *np.zeros((2, 8), np.float32), np.full(8, offset, np.uint32), expect=expect
        )

    case(28)
    case(2, "misaligned")
    case(2**31, "out-of-bounds")


def partly_defined(then, compute=True):
    """`then` gets 128 floats, of which the first 100 are defined, and a fresh tensor."""

    def body():
        asc.TPipe()
        x = local(f32, 0, 128)
        asc.duplicate(x, 1.0, 100)
        then(x, local(f32, 512, 128))

    return verdict(launch(body, compute=compute))


@pytest.mark.parametrize("compute", [True, False])
@pytest.mark.parametrize(("index", "expect"), [(99, set()), (100, {"uninitialized"})])
def test_definedness_is_exact_through_compare_and_select(index, expect, compute):
    def then(x, y):
        bits = local(asc.uint8, 1024, 32)
        asc.compare_scalar(bits, x, 0.0, asc.CMPMODE.GT, 128)
        asc.select(y, bits, x, 0.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 128)
        y.get_value(index)

    assert partly_defined(then, compute) == expect


def test_select_can_replace_undefined_lanes():
    def then(x, y):
        bits = local(asc.uint16, 1024, 16)
        asc.duplicate(bits, 0, 16)
        asc.select(y, bits, x, 0.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 128)
        y.get_value(127)

    assert partly_defined(then) == set()


@pytest.mark.parametrize(("count", "expect"), [(100, set()), (101, {"uninitialized"})])
def test_one_undefined_lane_spoils_a_sum(count, expect):
    assert partly_defined(lambda x, y: (asc.reduce_sum(y, x, y, count), y.get_value(0))) == expect


def test_scratch_is_left_undefined():
    def then(x, y):
        asc.reduce_max(y, x, x, 64)
        x.get_value(0)

    assert partly_defined(then) == {"uninitialized"}


def test_a_core_does_not_inherit_the_previous_cores_data():
    def body():
        tile = local(f32, 0, 8)
        if asc.get_block_idx() == 0:
            asc.duplicate(tile, 1.0, 8)
        asc.abs(tile, tile, 8)
        tile.get_value(0)

    assert [(fault.kind, fault.core) for fault in launch(body, cores=2).faults] == [("uninitialized", 1)]
