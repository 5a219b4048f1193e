"""The flags inside library calls, and the rules for flags, barriers and workspaces."""

import numpy as np
import pytest
from harness import barrier, launch, local, sync, verdict

import tilemu
from tilemu import asc

f32, i32, PIPE = asc.float32, asc.int32, asc.PipeID


def after_reduction(reduce, then, turns=1, **options):
    def body(y):
        asc.TPipe()
        x, result, tmp = local(f32, 1024, 8192), local(f32, 0, 8), local(f32, 65536, 1024)
        asc.duplicate(x, 1.0, 8192)
        barrier()
        for _ in range(turns):
            reduce(result, x, tmp)
            then(result, y)

    return verdict(launch(body, np.zeros(8, np.float32), **options))


def store(result, y):
    asc.data_copy_pad(y, result, asc.DataCopyExtParams(1, 4))


def total(*tensors):
    asc.reduce_sum(*tensors, 100)


@pytest.mark.parametrize(("reduce", "ordered"), [
    (total, True),
    (lambda *t: asc.reduce_sum(*t, 64, 64, 8), True),
    (lambda *t: asc.reduce_sum(*t, 64, 65, 8), False),  # a third round, on the vector pipe, writes the result
    (lambda *t: asc.reduce_min(*t, 64), True),
    (lambda *t: asc.reduce_min(*t, 64, True), False),  # one instruction
    (lambda *t: asc.reduce_min(*t, 65, True), True),
    (lambda result, x, tmp: asc.whole_reduce_sum(result, x, 64, 1, 1, 1, 8), False),
])  # fmt: skip
def test_which_reductions_end_on_the_scalar_pipe(reduce, ordered):
    assert after_reduction(reduce, store, auto_sync=False) == (set() if ordered else {"race"})


def test_the_950_stores_a_sum_from_the_vector_pipe_and_waits_for_it():
    assert after_reduction(total, store, soc="950", auto_sync=False) == set()
    assert after_reduction(lambda *t: asc.reduce_max(*t, 100), store, soc="950") == {"race"}


def test_the_next_result_is_a_scalar_store_to_the_compiler():
    def then(result, y):
        store(result, y)
        asc.pipe_barrier(PIPE.PIPE_MTE3)

    assert after_reduction(total, then, turns=2) == set()
    assert after_reduction(total, then, turns=2, auto_sync=False) == {"race"}


@pytest.mark.parametrize(("choose", "expect"), [(lambda pipe: 0, {"sync"}), (asc.TPipe.alloc_event_id, set())])
def test_a_reduction_takes_the_lowest_id_that_is_not_allocated(choose, expect):
    def body():
        number, tile = choose(asc.TPipe()), local(f32, 0, 64)
        asc.duplicate(tile, 1.0, 64)
        asc.set_flag(asc.HardEvent.V_S, number)
        asc.reduce_sum(tile, tile, tile, 64)
        asc.wait_flag(asc.HardEvent.V_S, number)

    assert verdict(launch(body)) == expect


def test_create_vec_index_starts_on_the_scalar_pipe():
    def body(between):
        asc.TPipe()
        tile = local(f32, 0, 64)
        asc.duplicate(tile, 0.0, 64)
        between()
        asc.create_vec_index(tile, 0.0, 64)

    assert verdict(launch(lambda: body(lambda: asc.pipe_barrier(PIPE.PIPE_V)), auto_sync=False)) == {"race"}
    assert verdict(launch(lambda: body(lambda: sync("V_S")), auto_sync=False)) == set()
    assert verdict(launch(lambda: asc.create_vec_index(local(f32, 0, 64), 0.0, 64))) == {"sync?"}  # no TPipe


@pytest.mark.parametrize(
    ("memory", "load_done", "vector_done"), [("ALL", 1, 1), ("UB", 1, 1), ("DDR", 1, 0), ("SEQ", 0, 0)]
)
def test_what_a_data_barrier_waits_for(memory, load_done, vector_done):
    def body(write, x):
        tile = local(f32, 0, 8)
        write(tile, x)
        asc.data_sync_barrier(asc.MemDsbT[memory])
        tile.get_value(0)

    for write, done in (
        (lambda t, x: asc.data_copy(t, x, 8), load_done),
        (lambda t, x: asc.duplicate(t, 0.0, 8), vector_done),
    ):
        run = launch(lambda x, write=write: body(write, x), np.zeros(8, np.float32), auto_sync=False)
        assert verdict(run) == (set() if done else {"race"})


@pytest.mark.parametrize(("between", "expect"), [
    (lambda: None, {"sync?"}),
    (barrier, {"sync", "sync?"}),  # the scalar pipe waits for V, so the set is never issued
    (lambda: sync("V_MTE2"), {"sync", "sync?"}),
])  # fmt: skip
def test_a_wait_may_be_issued_before_its_set(between, expect):
    def body(x):
        tile = local(f32, 0, 8)
        asc.wait_flag(asc.HardEvent.MTE2_V, 0)
        between()
        asc.data_copy(tile, x, 8)
        asc.set_flag(asc.HardEvent.MTE2_V, 0)
        asc.abs(tile, tile, 8)

    assert verdict(launch(body, np.zeros(8, np.float32))) - {"race"} == expect
    assert "sync" in expect or not launch(body, np.zeros(8, np.float32)).errors


def test_a_compilers_flag_knows_nothing_of_later_waits_however_many():
    def body(x):
        early, loaded = local(f32, 0, 8), local(f32, 32, 8)
        asc.duplicate(early, 1.0, 8)
        asc.data_copy(loaded, x, 8)
        for _ in range(1000):
            sync("MTE2_V")
        early.get_value(0)
        asc.data_copy(x[8:], loaded, 8)

    assert verdict(launch(body, np.zeros(16, np.float32))) == {"race"}


@pytest.mark.parametrize(("body", "expect"), [
    (lambda: sync("V_MTE3", 5), set()),
    (lambda: sync("V_MTE3", 7), {"sync?"}),
    (lambda: (asc.TPipe(), sync("V_MTE3", 7)), set()),
    (lambda: asc.pipe_barrier(PIPE.PIPE_S), {"sync?"}),
    (lambda: (asc.cross_core_set_flag(1, 0, PIPE.PIPE_S), asc.cross_core_wait_flag(1)), {"sync?"}),
    (lambda: (asc.sync_all(), asc.cross_core_set_flag(10, 0, PIPE.PIPE_V), asc.cross_core_wait_flag(10)), set()),
    (lambda: (asc.sync_all(), asc.cross_core_set_flag(14, 0, PIPE.PIPE_V), asc.cross_core_wait_flag(14)), {"sync?"}),
    (lambda: [asc.cross_core_set_flag(1, 0, PIPE.PIPE_V) for _ in range(15)], set()),
    (lambda: [asc.cross_core_set_flag(1, 0, PIPE.PIPE_V) for _ in range(16)], {"range?"}),
])  # fmt: skip
def test_reserved_ids_and_unsupported_pipes(body, expect):
    assert verdict(launch(body, cores=2)) == expect


def by_sync_all(gm, ub):
    asc.sync_all(gm, ub)


def by_ib(gm, ub):
    asc.ib_set(gm, ub, asc.get_block_idx(), 0)
    asc.ib_wait(gm, ub, 1 - asc.get_block_idx(), 0)


def by_turns(gm, ub):
    asc.wait_pre_block(gm, ub)
    asc.notify_next_block(gm, ub)


def meeting(meet, counters, then=lambda ub: None, **options):
    def body(gm):
        asc.TPipe()
        ub = local(i32, 0, 24)
        asc.duplicate(ub, 7, 24)
        meet(gm, ub)
        then(ub)

    return verdict(launch(body, counters, cores=2, **options))


@pytest.mark.parametrize("meet", [by_sync_all, by_ib, by_turns])
def test_workspaces(meet):
    zeros = np.zeros(16, np.int32)
    assert meeting(meet, zeros, kernel_type=asc.KernelType.AIV_ONLY) == set()
    assert meeting(meet, np.arange(16, dtype=np.int32)) == {"sync"}
    assert meeting(meet, tilemu.workspace(zeros)) == {"uninitialized"}
    assert meeting(meet, zeros, lambda ub: ub.get_value(0)) == {"uninitialized"}
    assert meeting(meet, zeros, lambda ub: ub.get_value(16)) == set()


def test_counters_may_be_zeroed_by_the_kernel_or_be_in_step():
    def zero_first(gm, ub):
        asc.duplicate(ub, 0, 8)
        barrier()
        asc.data_copy(gm[8 * asc.get_block_idx() :], ub, 8)
        asc.sync_all(gm, ub)

    def initialise_first(gm, ub):
        asc.init_determine_compute_workspace(gm, ub)
        by_turns(gm, ub)

    for meet in (zero_first, initialise_first):
        assert meeting(meet, tilemu.workspace(np.ones(16, np.int32))) - {"portability?"} == set()
    assert meeting(by_sync_all, np.full(16, 3, np.int32)) == {"sync?"}


def test_hardware_flags_need_a_mixed_kernel_type():
    assert verdict(launch(asc.sync_all, cores=2, kernel_type=asc.KernelType.AIV_ONLY)) == {"sync?"}
    assert not launch(asc.sync_all, cores=2, kernel_type=None).faults
