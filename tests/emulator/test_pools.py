"""Queues, plain buffers and pools, and the report of an overflow."""

import numpy as np
import pytest
from harness import barrier, launch, local, verdict

import tilemu
from tilemu import asc

f32, P = asc.float32, asc.TPosition


def plain(parent, size):
    buffer = asc.TBuf()
    parent.init_buffer(buffer, size)
    return buffer


def pool_of(parent, size, shared=None, buffers=4):
    pool = asc.TBufPool(P.VECCALC, buffers)
    parent.init_buf_pool(pool, size, shared)
    return pool


def queue_of(parent, position=P.VECIN, depth=1, buffers=1):
    queue = asc.TQue(position, depth)
    parent.init_buffer(queue, buffers, 32)
    return queue


def cycle(queue):
    queue.free_tensor(queue.alloc_tensor(f32))


@pytest.mark.parametrize(("awaited", "expect"), [(1, set()), (0, {"race"})])
def test_deque_in_place_waits_for_its_own_buffer_alone(awaited, expect):
    def body(x):
        queue, tensors = queue_of(asc.TPipe(), depth=0, buffers=2), [asc.LocalTensor(f32), asc.LocalTensor(f32)]
        for tensor in tensors:
            queue.alloc_tensor(tensor)
            asc.data_copy(tensor, x, 8)
            queue.enque(tensor)
        addresses = [tensor.get_phy_addr() for tensor in tensors]
        queue.deque(tensors[awaited])
        asc.abs(tensors[1], tensors[1], 8)
        queue.deque(tensors[1 - awaited])
        assert [tensor.get_phy_addr() for tensor in tensors] == addresses
        for tensor in tensors:
            queue.free_tensor(tensor)

    assert verdict(launch(body, np.ones(8, np.float32))) == expect


LOAD, STORE = (P.GM, P.VECIN), (P.VECOUT, P.GM)


@pytest.mark.parametrize(("enque", "deque", "expect"), [
    (LOAD, (), set()), ((), LOAD, set()), (STORE, STORE, set()),
    (STORE, (), {"sync"}), ((), STORE, {"sync"}), (LOAD, STORE, {"sync"}),
])  # fmt: skip
def test_enque_and_deque_must_name_one_event(enque, deque, expect):
    def body():
        queue = queue_of(asc.TPipe())
        queue.enque(queue.alloc_tensor(f32), *enque)
        queue.free_tensor(queue.deque(f32, *deque))

    assert verdict(launch(body)) == expect


@pytest.mark.parametrize(("use", "expect"), [
    (lambda buffer: buffer.get(f32, 32), set()),
    (lambda buffer: buffer.get(f32, 33), {"out-of-bounds?"}),
    (lambda buffer: buffer.get_with_offset(16, 96, f32), {"out-of-bounds?"}),
    (lambda buffer: buffer.get_with_offset(4, 16, f32), {"misaligned?"}),
    (lambda buffer: asc.duplicate(buffer.get_with_offset(10, 32, f32), 0.0, 16), set()),  # the rest of its block
    (lambda buffer: asc.duplicate(buffer.get_with_offset(8, 0, f32), 0.0, 9), {"out-of-bounds?"}),
    (lambda buffer: asc.duplicate(buffer.get_with_offset(16, 32, f32)[8:], 0.0, 16), {"out-of-bounds?"}),
    (lambda buffer: asc.data_copy(buffer.get_with_offset(8, 0, f32), local(f32, 512, 16), 16), {"out-of-bounds?"}),
    (lambda buffer: buffer.get_with_offset(8, 32, f32).set_value(8, 0.0), {"out-of-bounds?"}),
    (lambda buffer: asc.duplicate(buffer.get_with_offset(8, 32, f32), 0.0, 32), {"out-of-bounds"}),
])  # fmt: skip
def test_parts_of_a_plain_buffer(use, expect):
    assert verdict(launch(lambda: use(plain(asc.TPipe(), 128)))) == expect


@pytest.mark.parametrize(("declared", "made", "expect"), [(4, 4, set()), (4, 5, {"range"}), (32, 17, {"range?"})])
def test_the_buffers_of_a_pool_are_counted_without_its_inner_pools(declared, made, expect):
    def body():
        pool = pool_of(asc.TPipe(), 1024, buffers=declared)
        pool_of(pool, 32)
        for _ in range(made):
            plain(pool, 32)

    assert verdict(launch(body)) == expect


@pytest.mark.parametrize(
    ("asked", "used", "expect"), [(32, 128, set()), (32, 160, {"ub-overflow"}), (160, 32, {"ub-overflow"})]
)
def test_a_sharing_pool_has_the_place_and_length_of_the_other(asked, used, expect):
    def body():
        pipe = asc.TPipe()
        plain(pipe, 64)
        assert plain(pool_of(pipe, asked, pool_of(pipe, 128)), used).get(f32).get_phy_addr() == 64

    assert verdict(launch(body)) == expect


def test_a_pools_buffers_and_their_data_outlive_its_reset():
    def body(y):
        pool = pool_of(asc.TPipe(), 64)
        buffer, queue = plain(pool, 32), queue_of(pool)
        asc.duplicate(buffer.get(f32), 3.0, 8)
        cycle(queue)
        pool.reset()
        cycle(queue)
        barrier()
        asc.data_copy(y, buffer.get(f32), 8)

    y = np.zeros(8, np.float32)
    assert verdict(launch(body, y)) == set()
    assert (y == 3).all()


@pytest.mark.parametrize(("start", "expect"), [(0, set()), (64, {"vendor-defect?"})])
@pytest.mark.parametrize("take", [lambda pipe, pool: plain(pool, 32), lambda pipe, pool: pool_of(pipe, 32, pool)])
def test_a_reset_pool_forgets_where_it_lies(take, start, expect):
    def body():
        pipe = asc.TPipe()
        plain(pipe, start)
        pool = pool_of(pipe, 64)
        plain(pool, 64)
        pool.reset()
        take(pipe, pool)

    assert verdict(launch(body)) == expect


@pytest.mark.parametrize(("turns", "released", "new_queues", "expect"), [
    (8, False, True, set()),
    (30, False, True, {"vendor-defect?"}),  # each reset loses an id
    (30, True, True, set()),
    (2, False, False, {"vendor-defect?"}),  # the second reset waits for nothing
    (30, True, False, set()),
])  # fmt: skip
def test_what_resets_do_to_the_flags_of_queues(turns, released, new_queues, expect):
    def body():
        pool = pool_of(asc.TPipe(), 32)
        for turn in range(turns):
            if new_queues or not turn:
                queue = queue_of(pool)
            cycle(queue)
            if released:
                queue.free_all_event()
            pool.reset()

    assert verdict(launch(body)) == expect


def from_a_pipe():
    pipe, left, right, late = asc.TPipe(), asc.TBuf(), asc.TBuf(), asc.TBuf()
    pipe.init_buffer(left, 150_016)
    pipe.init_buffer(right, 64_000)  # this one
    asc.duplicate(right.get(f32), 0.0, 8)
    pipe.init_buffer(late, 32_000)


def by_address():
    memory = asc.LocalMemAllocator()
    left, right = memory.alloc(P.VECIN, f32, 37_504), memory.alloc(P.VECIN, f32, 16_000)  # this one
    late = memory.alloc(P.VECIN, f32, 8_000)
    asc.add(late, left, right, 8)
    late.get_value(0)  # a later error must not come first


@pytest.mark.parametrize("body", [from_a_pipe, by_address])
def test_an_overflow_gives_the_whole_need_at_the_first_buffer_too_many(body):
    with pytest.raises(tilemu.KernelError) as raised:
        launch(body, on_fault="raise")
    fault = raised.value.fault
    assert (fault.kind, fault.source.endswith("# this one")) == ("ub-overflow", True)
    assert "needs 246016 bytes" in fault.summary
    assert "left 150016 at 0, right 64000 at 150016, late 32000 at 214016" in fault.summary
    assert "Save 49408 bytes" in fault.cure


@pytest.mark.parametrize("then", [lambda: [barrier() for _ in range(10**6)], lambda: 1 / 0])
def test_an_overflow_is_not_lost_to_what_follows_it(then):
    def body():
        plain(asc.TPipe(), 2**20)
        then()

    with tilemu.capture() as runs, pytest.raises(tilemu.KernelError, match="ub-overflow"):
        launch(body, on_fault="raise")
    assert runs[0].steps < 2000
