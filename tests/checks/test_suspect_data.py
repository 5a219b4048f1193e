"""Data that is defined but wrong: stale, changed by padding, or made non-finite."""

import numpy as np
import pytest
from harness import barrier, launch, local, verdict

from tilemu import asc

F32 = asc.float32


def put(y, tensor, count):
    barrier()
    asc.data_copy_pad(y, tensor, asc.DataCopyExtParams(1, 4 * count))


def padded(x, count, filler, address=0, width=64):
    """`count` elements, padded to the next block; without a filler the chip repeats the first element."""
    tile = local(F32, address, width)
    pad = (
        asc.DataCopyPadExtParams(F32) if filler is None else asc.DataCopyPadExtParams(F32, True, 0, -count % 8, filler)
    )
    asc.data_copy_pad(tile, x, asc.DataCopyExtParams(1, 4 * count), pad)
    barrier()
    return tile


def second_use(then, compute=True):
    """A queue's one buffer is filled, freed and allocated again."""

    def body(x, y):
        pipe, queue = asc.TPipe(), asc.TQue(asc.TPosition.VECIN)
        pipe.init_buffer(queue, 1, 256)
        first = queue.alloc_tensor(F32)
        asc.duplicate(first, 3.0, 64)
        queue.free_tensor(first)
        again = queue.alloc_tensor(F32)
        barrier()
        then(again, x, y)
        queue.free_tensor(again)

    return launch(body, np.ones(64, np.float32), np.zeros(64, np.float32), compute=compute)


@pytest.mark.parametrize("compute", [True, False])
@pytest.mark.parametrize(
    ("written", "stored", "stale"),
    [
        ([(0, 64)], 64, False),
        ([(0, 40)], 40, False),
        ([(0, 40)], 41, True),
        ([(32, 32), (0, 32)], 64, False),
        ([(32, 32), (0, 24)], 64, True),
        ([], 1, True),
    ],
)
def test_stale_is_exact_in_any_order_of_writing(written, stored, stale, compute):
    def then(t, x, y):
        for start, count in written:
            asc.duplicate(t[start:], 1.0, count)
        asc.adds(t, t, 1.0, 64)  # computing on stale lanes is harmless
        put(y, t, stored)

    assert verdict(second_use(then, compute)) == ({"stale?"} if stale else set())


def test_a_stale_offset_names_the_allocation():
    def then(t, x, y):
        table = local(F32, 1024, 64)
        asc.duplicate(table, 0.0, 64)
        asc.muls(t, t, 0.0, 64)
        asc.gather(local(F32, 2048, 64), table, t.reinterpret_cast(asc.uint32), 0, 64)

    (fault,) = second_use(then).faults
    assert fault.kind == "stale"
    assert "as an offset" in fault.summary
    assert "held before the alloc_tensor of test_suspect_data.py" in fault.summary


@pytest.mark.parametrize(
    ("reduce", "filler", "changes"),
    [
        (asc.reduce_sum, 0.0, False),
        (asc.reduce_sum, None, True),
        (asc.reduce_max, None, False),
        (asc.reduce_max, -np.inf, False),
        (asc.reduce_max, 0.0, True),
        (asc.reduce_min, 0.0, False),
    ],
)
def test_padding_is_reported_where_it_changes_the_result(reduce, filler, changes):
    def body(x, y):
        asc.TPipe()
        result = local(F32, 1024, 8)
        reduce(result, padded(x, 13, filler), local(F32, 2048, 64), 16)
        put(y, result, 1)

    run = launch(body, -np.arange(1, 14, dtype=np.float32), np.zeros(1, np.float32))
    assert verdict(run) == ({"padding?"} if changes else set())


@pytest.mark.parametrize(("filler", "changes"), [(0.0, False), (1.0, True)])
@pytest.mark.parametrize("in_one_call", [False, True])
def test_filler_that_is_folded_into_real_lanes(filler, changes, in_one_call):
    def body(x, y):
        asc.TPipe()
        total, tile = local(F32, 1024, 64), padded(x, 125, filler, width=128)
        asc.duplicate(total, 2.0, 64)
        if in_one_call:
            asc.add(total, tile, total, 64, 2, asc.BinaryRepeatParams(1, 1, 1, 0, 8, 0))
        else:
            asc.add(total, tile, total, 64)
            asc.add(total, tile[64:], total, 64)
        asc.whole_reduce_sum(total, total, 64, 1, 1, 1, 8)
        put(y, total, 1)

    assert verdict(launch(body, np.ones(125, np.float32), np.zeros(1, np.float32))) == (
        {"padding?"} if changes else set()
    )


def test_filler_that_only_changes_a_partial_maximum_is_clean():
    def body(x, y):
        blocks, result = local(F32, 1024, 8), local(F32, 2048, 8)
        asc.block_reduce_max(blocks, padded(x, 13, 0.0), 1, 16, 1, 1, 8)
        asc.whole_reduce_max(result, blocks, 2, 1, 1, 1, 8, asc.ReduceOrder.ORDER_ONLY_VALUE)
        put(y, result, 1)

    x = np.linspace(5, -9, 13, dtype=np.float32)
    assert not launch(body, x, np.zeros(1, np.float32)).faults
    assert verdict(launch(body, x - 6, np.zeros(1, np.float32))) == {"padding?"}


@pytest.mark.parametrize(("filler", "columns", "changes"), [(0.0, 13, False), (0.0, 16, True), (-np.inf, 16, False)])
def test_padding_in_the_librarys_softmax(filler, columns, changes):
    def body(x, y):
        out, shapes = local(F32, 1024, 16), asc.adv.SoftMaxShapeInfo(1, 16, 1, columns)
        asc.adv.softmax(
            out,
            None,
            None,
            padded(x, 13, filler),
            asc.adv.SoftmaxTiling(),
            local(asc.uint8, 4096, 4096),
            shape_info=shapes,
        )
        put(y, out, 16)

    run = launch(body, np.ones(13, np.float32), np.zeros(16, np.float32))
    assert verdict(run) - {"portability?"} == ({"padding?"} if changes else set())


def transformed(steps, values, stored=8):
    def body(x, y):
        asc.TPipe()
        tile = padded(x, 8, None)
        steps(tile)
        put(y, tile, stored)

    return launch(body, np.resize(np.float32(values), 8), np.zeros(8, np.float32))


def sigmoid(t):
    one = local(F32, 1024, 8)
    asc.duplicate(one, 1.0, 8)
    asc.exp(t, t, 8)
    asc.adds(t, t, 1.0, 8)
    asc.div(t, one, t, 8)


def scaled_by_the_inverse_of_the_first(t):
    asc.muls(t, t, 1.0 / t.get_value(0), 8)


def squared_and_spread(t):
    asc.mul(t, t, t, 8)
    asc.duplicate(t, t.get_value(0), 8)


@pytest.mark.parametrize(
    ("steps", "values", "made_by"),
    [
        (lambda t: asc.exp(t, t, 8), [100], "the exp of"),
        (lambda t: asc.exp(t, t, 8), [np.inf, np.nan, -np.inf], None),
        (lambda t: asc.ln(t, t, 8), [0], "the ln of"),
        (lambda t: asc.sqrt(t, t, 8), [-1], "the sqrt of"),
        (lambda t: asc.sub(t, t, t, 8), [np.inf], None),
        (lambda t: asc.muls(t, t, np.inf, 8), [0], None),
        (lambda t: asc.whole_reduce_sum(t, t, 8, 1, 1, 1, 8), [3e38], "the whole_reduce_sum of"),
        (sigmoid, [100], None),
        (scaled_by_the_inverse_of_the_first, [0, 1], "the scalar arithmetic of"),
        (squared_and_spread, [1e30, 1], "the mul of"),
        (squared_and_spread, [np.inf, 1e30], None),
    ],
)
def test_non_finite_names_what_made_it(steps, values, made_by):
    run = transformed(steps, values)
    assert verdict(run) == ({"non-finite?"} if made_by else set())
    assert all(f"{made_by} test_suspect_data.py" in fault.summary for fault in run.faults)


def test_an_overflow_in_place_leaves_the_inf_that_came_in_clean():
    def square(t):
        asc.mul(t, t, t, 8)

    assert not transformed(square, [np.inf, 1e30], stored=1).faults
    assert verdict(transformed(square, [np.inf, 1e30], stored=2)) == {"non-finite?"}
