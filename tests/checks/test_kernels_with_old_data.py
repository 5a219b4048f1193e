"""Stale data through aliases, pools, workspaces and cached calls."""

import numpy as np
import pytest
from checks.kernel_parts import F32, kinds, load, queue, reduced, store, tile
from harness import barrier, local

import tilemu
from tilemu import asc

ONES = np.ones(64, np.float32)
TWINS = pytest.mark.parametrize(("count", "expected"), [(16, set()), (24, {"stale?"})])
WITH_AND_WITHOUT_DATA = pytest.mark.parametrize("compute", [True, False])


def used_before(inputs):
    first = inputs.alloc_tensor(F32)
    asc.duplicate(first, 0.0, 64)
    inputs.free_tensor(first)
    return inputs.alloc_tensor(F32)


@TWINS
@WITH_AND_WITHOUT_DATA
@pytest.mark.parametrize("alias_writes", [True, False])
@pytest.mark.parametrize("as_scalars", [True, False])
def test_an_alias_fills_or_reads_a_queues_buffer(count, expected, alias_writes, as_scalars, compute):
    def body(x, y):
        again = used_before(inputs := queue())
        writer, reader = (local(F32, 0, 64), again)[:: 1 if alias_writes else -1]
        if as_scalars:
            writer.set_value(15, 1.0)
            reader.get_value(count - 1)
        else:
            load(x, 16, into=writer)
            store(y, reader, count)
        inputs.free_tensor(again)

    assert kinds(body, ONES, ONES.copy(), compute=compute) == expected


@TWINS
@WITH_AND_WITHOUT_DATA
def test_a_pool_holds_what_the_pool_that_it_shares_left(count, expected, compute):
    def body(x, y):
        pools = [asc.TBufPool(asc.TPosition.VECCALC, 4) for _ in range(2)]
        asc.get_tpipe_ptr().init_buf_pool(pools[0], 256)
        asc.get_tpipe_ptr().init_buf_pool(pools[1], 256, pools[0])
        pools[0].init_buffer(earlier := asc.TBuf(asc.TPosition.VECCALC), 256)
        load(x, 64, into=earlier.get(F32))
        pools[1].init_buffer(inputs := asc.TQue(asc.TPosition.VECIN, 1), 1, 256)
        store(y, part := load(x, 16, into=inputs.alloc_tensor(F32)), count)
        inputs.free_tensor(part)

    assert kinds(body, ONES, ONES.copy(), compute=compute) == expected


@TWINS
@WITH_AND_WITHOUT_DATA
@pytest.mark.parametrize("as_scalar", [True, False])
def test_stale_lanes_stay_so_in_a_workspace(count, expected, as_scalar, compute):
    def body(x, w, y):
        again = used_before(inputs := queue())
        store(w, load(x, 16, into=again), 64)
        inputs.free_tensor(again)
        if as_scalar:
            w.get_value(count - 1)
        else:
            store(y, reduced(asc.reduce_sum, load(w, 64), count), 1)
        store(w, load(x, 64), 64)
        store(y, load(w, 64), 64)

    assert kinds(body, ONES, tilemu.workspace(ONES.copy()), ONES.copy(), compute=compute) == expected


@pytest.mark.parametrize(("reloads", "expected"), [(True, set()), (False, {"stale?"})])
def test_the_table_of_a_repeated_gather_turns_stale(reloads, expected):
    def body(x, offsets, y):
        tables, values, picked = queue(), load(x, 64), tile()
        for turn in range(2):
            table = tables.alloc_tensor(asc.uint32)
            if reloads or not turn:
                load(offsets, 64, into=table)
            asc.gather(picked, values, table, 0, 64)
            barrier()
            tables.free_tensor(table)

    assert kinds(body, ONES, np.zeros(64, np.uint32), ONES.copy()) == expected


@WITH_AND_WITHOUT_DATA
@pytest.mark.parametrize("clear", [lambda t: asc.sub(t, t, t, 64), lambda t: asc.muls(t, t, 0, 64)])
@pytest.mark.parametrize(("dtype", "expected"), [(np.int32, set()), (np.float32, {"uninitialized"})])
def test_arithmetic_clears_only_integers(clear, dtype, expected, compute):
    def body(y):
        clear(fresh := tile(64, y.dtype))
        store(y, fresh, 64)

    assert kinds(body, np.ones(64, dtype), compute=compute) == expected


@pytest.mark.parametrize(("used", "errors"), [(8, set()), (9, {"uninitialized"})])
def test_the_margin_of_an_atomic_add_stays_undefined(used, errors):
    def body(x, w, y):
        store(w, row := load(x, 16), 8)
        asc.set_atomic_add(F32)
        store(w, row, 16)
        asc.set_atomic_none()
        store(y, load(w, 16), used)

    assert kinds(body, ONES, tilemu.workspace(ONES.copy()), ONES.copy()) == {"uninitialized?"} | errors
