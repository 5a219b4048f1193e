"""Races, flags, queues and hangs."""

import numpy as np
import pytest
from harness import barrier, launch, local, sync, verdict

import tilemu
from tilemu import asc

f32 = asc.float32
VECIN, VECOUT = asc.TPosition.VECIN, asc.TPosition.VECOUT


def zeros(count=512):
    return np.zeros(count, np.float32)


def touch(pipe, writes, tile, gm):
    """One access to the tile's first block."""
    if pipe == "S":
        return tile.set_value(0, 1.0) if writes else tile.get_value(0)
    if pipe == "V":
        return asc.duplicate(tile, 1.0, 8) if writes else asc.abs(local(f32, 1024, 8), tile, 8)
    return asc.data_copy(tile, gm, 8) if writes else asc.data_copy(gm, tile, 8)


ACCESSES = [("S", False), ("S", True), ("V", False), ("V", True), ("MTE2", True), ("MTE3", False)]


@pytest.mark.parametrize("auto_sync", [True, False])
@pytest.mark.parametrize("first", ACCESSES)
@pytest.mark.parametrize("second", ACCESSES)
def test_which_pairs_need_an_order(first, second, auto_sync):
    def case(ordered):
        def body(x, y):
            tile = local(f32, 0, 8)
            asc.duplicate(tile, 0.0, 8)
            barrier()
            touch(*first, tile, x)
            if ordered and first[0] == second[0] != "S":
                asc.pipe_barrier(asc.PipeID[f"PIPE_{first[0]}"])
            elif ordered and first[0] != second[0]:
                sync(f"{first[0]}_{second[0]}")
            touch(*second, tile, y)

        return launch(body, zeros(), zeros(), auto_sync=auto_sync)

    pipes = {first[0], second[0]}
    conflict = first[1] or second[1] or pipes == {"V"}  # two V reads write the same result
    by_compiler = auto_sync and ("S" in pipes or pipes == {"V"})
    assert verdict(case(False)) == ({"race"} if conflict and pipes != {"S"} and not by_compiler else set())
    assert verdict(case(True)) == set()


def test_a_race_names_both_lines_and_the_flag():
    def body(x):
        tile = local(f32, 0, 8)
        asc.data_copy(tile, x, 8)
        asc.abs(tile, tile, 8)

    (fault,) = launch(body, zeros()).faults
    assert fault.source == "asc.abs(tile, tile, 8)"
    assert f"test_ordering.py:{fault.lineno - 1}" in fault.message
    assert "set_flag(MTE2_V)" in fault.message


@pytest.mark.parametrize(("mask", "expect"), [([0xFF00FF00, 0], set()), ([0xFF00FF80, 0], {"race"})])
def test_races_are_exact_under_strides_and_masks(mask, expect):
    def body(x):
        tile = local(f32, 0, 64)
        asc.data_copy(tile, x, asc.DataCopyParams(2, 1, 0, 1))
        asc.duplicate(tile, 1.0, mask, 1, 1, 8)

    assert verdict(launch(body, zeros())) == expect


def test_races_are_seen_through_aliases_and_flags_chain():
    def case(*events):
        def body(x, y):
            asc.data_copy(local(f32, 0, 16), x, 16)
            for event in events:
                sync(event)
            asc.data_copy(y, local(f32, 32, 8), 8)

        return verdict(launch(body, zeros(), zeros()))

    assert case("MTE2_V") == case("V_MTE3", "MTE2_V") == {"race"}
    assert case("MTE2_V", "V_MTE3") == case("MTE2_S") == set()


@pytest.mark.parametrize("ordered", [False, True])
def test_reading_back_what_the_core_stored(ordered):
    def body(x):
        out, back = local(f32, 0, 8), local(f32, 32, 8)
        asc.duplicate(out, 1.0, 8)
        sync("V_MTE3")
        for row in range(20):
            asc.data_copy(x[8 * row :], out, 8)
        if ordered:
            sync("MTE3_MTE2")
        asc.data_copy(back, x[60:], 8)

    assert verdict(launch(body, zeros())) == (set() if ordered else {"race"})


def test_flag_misuse():
    event = asc.HardEvent.MTE2_V
    assert verdict(launch(lambda: asc.wait_flag(event, 0))) == {"sync"}
    assert verdict(launch(lambda: asc.set_flag(event, 0))) == {"sync?"}
    assert verdict(launch(lambda: (asc.set_flag(event, 1), sync("MTE2_V", 1)))) == {"sync"}
    assert verdict(launch(lambda: sync("MTE2_V", 8))) == {"range"}


def play(script, buffers=1, depth=1):
    """a: alloc, w: write, e: enque, d: deque, f: free, r: reset the pipe."""

    def body():
        pipe, queue, tensor = asc.TPipe(), asc.TQue(VECOUT, depth), None
        pipe.init_buffer(queue, buffers, 32)
        for step in script:
            if step in "ad":
                tensor = queue.alloc_tensor(f32) if step == "a" else queue.deque(f32)
            elif step == "w":
                asc.duplicate(tensor[0:], 1.0, 8)
            elif step == "r":
                pipe.reset()
            else:
                (queue.enque if step == "e" else queue.free_tensor)(tensor)

    return verdict(launch(body))


def test_queue_lifetimes():
    assert play("awedfawedf") == play("aeaedfdf", 2, 2) == set()
    assert play("awfw") == play("aff") == play("d") == play("aa") == {"lifetime"}
    assert "lifetime" in play("aeae", buffers=2) & play("aef") & play("arw")
    assert play("aw") == {"lifetime?"}
    assert play("af" * 9, buffers=9) == {"sync"}


@pytest.mark.parametrize(("make", "expect"), [
    (lambda: asc.TQueBind(VECIN, VECOUT, 1), set()),
    (lambda: asc.TQue(VECIN, 1), {"race"}),
])  # fmt: skip
def test_a_queue_orders_the_pipes_of_its_position(make, expect):
    def body(x, y):
        pipe, queue = asc.TPipe(), make()
        pipe.init_buffer(queue, 1, 32)
        for offset in (0, 8):
            tile = queue.alloc_tensor(f32)
            asc.data_copy(tile, x[offset:], 8)
            queue.enque(tile)
            asc.data_copy(y[offset:], queue.deque(f32), 8)
            queue.free_tensor(tile)

    assert verdict(launch(body, zeros(), zeros())) == expect


def test_buffer_pools_share_space():
    def case(size):
        def body():
            pipe, first, second = asc.TPipe(), asc.TBufPool(VECIN, 4), asc.TBufPool(VECIN, 4)
            pipe.init_buf_pool(first, 1024)
            pipe.init_buf_pool(second, 1024, first)
            a, b = asc.TBuf(VECIN), asc.TBuf(VECIN)
            first.init_buffer(a, 1024)
            a.get(f32).set_value(3, 5.0)
            first.reset()
            second.init_buffer(buf=b, len=size)
            assert b.get(f32).get_value(3) == 5

        return verdict(launch(body))

    assert (case(1024), case(1025)) == (set(), {"ub-overflow"})


def store_value(y, offset, value):
    tile = local(f32, 0, 8)
    asc.duplicate(tile, value, 8)
    barrier()
    asc.data_copy(y[offset:], tile, 8)


def test_stores_of_two_cores():
    def case(stride, distinct):
        return verdict(
            launch(
                lambda y: store_value(y, asc.get_block_idx() * stride, asc.get_block_idx() * distinct), zeros(), cores=2
            )
        )

    assert (case(8, 1), case(7, 1), case(7, 0)) == (set(), {"core-race"}, {"core-race?"})


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("programs", "expect"), [
    ([[1, 2], [2]], "core-race?"),
    ([[0, 2], [1, 3, 2], [0, 2]], "core-race?"),
    ([[2, 1], [2]], "core-race"),
    ([[1, 2], [2], [2, 1]], "core-race"),
    ([[1, "sync", 2], [2, "sync"]], "core-race"),
])  # fmt: skip
def test_the_last_store_of_each_core_decides_whichever_runs_first(programs, expect, order):
    def body(y):
        for step in programs[::order][int(asc.get_block_idx())]:
            asc.sync_all() if step == "sync" else store_value(y, 0, step)
            barrier()

    assert min(verdict(launch(body, zeros(), cores=len(programs)))) == expect  # an error sorts before a warning


@pytest.mark.parametrize(("pitch", "expect"), [(8, {"core-race"}), (16, set())])
def test_scalar_stores_into_one_cache_line(pitch, expect):
    assert verdict(launch(lambda y: y.set_value(asc.get_block_idx() * pitch, 1.0), zeros(), cores=2)) == expect


def flags(workspace):
    asc.cross_core_set_flag(3, 0, asc.PipeID.PIPE_MTE3)
    asc.cross_core_wait_flag(3, 0, asc.PipeID.PIPE_S)


def flags_on_the_wrong_pipe(workspace):
    asc.cross_core_set_flag(3, 0, asc.PipeID.PIPE_V)
    asc.cross_core_wait_flag(3, 0, asc.PipeID.PIPE_S)


def ib(workspace):
    scratch = local(asc.int32, 512, 8)
    asc.ib_set(workspace, scratch, asc.get_block_idx(), 0)
    asc.ib_wait(workspace, scratch, (asc.get_block_idx() + 1) % 3, 0)


@pytest.mark.parametrize(("meet", "expect"), [
    (lambda workspace: None, {"core-race"}),
    (lambda workspace: asc.sync_all(), set()),
    (lambda workspace: asc.sync_all(workspace, local(asc.int32, 512, 24)), set()),
    (flags, set()),
    (flags_on_the_wrong_pipe, {"core-race"}),
    (ib, set()),
])  # fmt: skip
def test_reading_a_neighbours_result(meet, expect):
    def body(y, z, workspace):
        asc.TPipe()
        core = asc.get_block_idx()
        store_value(y, 8 * core, core + 1)
        meet(workspace)
        z.set_value(16 * core, y.get_value((core + 1) % 3 * 8))

    z = zeros()
    assert verdict(launch(body, zeros(), z, np.zeros(64, np.int32), cores=3)) == expect
    assert expect or z[:48:16].tolist() == [2, 3, 1]


def test_cores_can_take_turns():
    def body(total, workspace):
        asc.TPipe()
        tile, scratch = local(f32, 0, 8), local(asc.int32, 32, 64)
        for _ in range(2):
            asc.wait_pre_block(workspace, scratch)
            asc.data_copy(tile, total, 8)
            barrier()
            asc.muls(tile, tile, 10.0, 8)
            asc.adds(tile, tile, asc.get_block_idx() + 1, 8)
            barrier()
            asc.data_copy(total, tile, 8)
            asc.notify_next_block(workspace, scratch)

    total = zeros(8)
    assert not launch(body, total, np.zeros(64, np.int32), cores=3).faults
    assert total[0] == 123123


def test_a_hang_says_what_each_core_waits_for():
    (fault,) = launch(lambda: asc.get_block_idx() < 3 and asc.sync_all(), cores=4).faults
    assert fault.kind == "sync"
    assert "cores 0 to 2 are waiting" in fault.message
    assert "core 3 is finished" in fault.message
    assert "only 48 cores" in launch(asc.sync_all, cores=49).faults[0].message
    assert not launch(asc.sync_all, cores=48).faults


@asc.jit
def automatic(x, y, plain: asc.ConstExpr[bool]):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    for offset in range(0, 64, 8):
        source = asc.LocalTensorAuto(f32, 8)
        if plain:
            source = asc.LocalTensor(f32, VECIN, 4096, 8)
        result = asc.LocalTensorAuto(f32, 8)
        asc.data_copy(source, x_gm[offset:], 8)
        if plain:
            asc.set_flag(asc.HardEvent.MTE2_V, 0)
            asc.wait_flag(asc.HardEvent.MTE2_V, 0)
        asc.adds(result, source, 1.0, 8)
        asc.data_copy(y_gm[offset:], result, 8)


def test_insert_sync_orders_automatic_tensors_and_removes_hand_written_flags():
    y = zeros(64)
    with tilemu.capture(on_fault="collect"):
        clean = automatic[1](zeros(64), y, False)
        assert (verdict(clean), clean.ub_bytes, y.sum()) == (set(), 64, 64)
        assert verdict(automatic[1](zeros(64), y, True)) == {"race", "portability?"}
        assert verdict(automatic[1](zeros(64), y, False, insert_sync=False)) == {"race"}


def test_queues_and_kernels_draw_on_the_same_event_ids():
    def case(choose):
        def body():
            pipe, queue, event = asc.TPipe(), asc.TQue(VECIN, 1), asc.HardEvent.V_MTE2
            pipe.init_buffer(queue, 1, 32)
            queue.free_tensor(queue.alloc_tensor(f32))
            sync("V_MTE2", choose(pipe, event))
            queue.free_tensor(queue.alloc_tensor(f32))

        return verdict(launch(body))

    assert case(lambda pipe, event: 0) == {"sync"}
    assert case(asc.TPipe.fetch_event_id) == case(asc.TPipe.alloc_event_id) == set()


def test_a_queue_answers_questions_and_works_in_place():
    def body():
        pipe, queue, tensor = asc.TPipe(), asc.TQue(VECIN, 1), asc.LocalTensor(f32)
        pipe.init_buffer(queue, 1, 64)
        queue.alloc_tensor(tensor)
        tensor.set_user_tag(9)
        assert (queue.has_idle_buffer(), queue.vacant_in_que(), tensor.get_size()) == (False, True, 16)
        queue.enque(tensor)
        assert (queue.has_tensor_in_que(), queue.vacant_in_que(), queue.get_tensor_count_in_que()) == (True, False, 1)
        back = queue.deque(f32)
        assert (back.get_user_tag(), back.get_position()) == (9, VECIN)
        queue.free_tensor(back)

    assert not launch(body).faults


@pytest.mark.parametrize("ordered_planes", [0, 2, 3])
def test_a_store_races_with_exactly_the_unordered_loads_of_nested_loops(ordered_planes):
    starts = [[plane * 160 + row * 48 + column * 8 for row in range(3) for column in range(3)] for plane in range(4)]

    def races(target):
        def body(x):
            source = local(f32, 0, 8)
            asc.duplicate(source, 1.0, 8)
            barrier()
            for plane, offsets in enumerate(starts):
                for index, offset in enumerate(offsets):
                    asc.data_copy(local(f32, 32 * (1 + plane * 9 + index), 8), x[offset:], 8)
                sync("MTE2_MTE3" if plane < ordered_planes else "V_MTE3")
            asc.data_copy(x[target:], source, 8)

        return verdict(launch(body, zeros(640))) == {"race"}

    assert list(filter(races, range(0, 640, 8))) == [start for plane in starts[ordered_planes:] for start in plane]
