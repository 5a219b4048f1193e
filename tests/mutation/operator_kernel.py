"""The operators' kernel in pyasc's spelling, which the oracle can run. Its trips and `compute` are the real ones."""

from mutation.trial import compute

from tilemu import asc
from tilemu.kernels import generic


class Schedule(generic.Schedule):
    """For one input and one output, which lie alike in GM."""

    def __init__(self, plan):
        super().__init__(plan, plan.split.tiles, plan.pieces(), ())

    def trips(self, core):
        for start, offset, (task, (load,), stores) in super().trips(core):
            yield start * load.item_step + offset, (task, [load.bursts], stores[0].bursts if stores else None)


def operator(schedule: asc.ConstExpr, y, *x):
    plan = schedule.plan
    pipe = asc.TPipe()
    in_queues = [asc.TQue(asc.TPosition.VECIN) for _ in x]
    out_queue = asc.TQue(asc.TPosition.VECOUT)
    scratch = asc.TBuf()
    statistics = asc.TBuf()
    for queue, port in zip((*in_queues, out_queue), (*plan.inputs, *plan.outputs), strict=True):
        pipe.init_buffer(queue, plan.buffers, plan.buffer_bytes(port))
    pipe.init_buffer(scratch, plan.scratch)
    pipe.init_buffer(statistics, plan.statistic_bytes)
    work, running = scratch.get(asc.uint8), statistics.get(asc.uint8)
    sources, target = list(map(_global, x)), _global(y)

    for offset, (task, loads, store) in schedule.trips(int(asc.get_block_idx())):
        tiles = []
        for queue, source, load in zip(in_queues, sources, loads, strict=True):
            tile = queue.alloc_tensor(source.dtype)
            asc.data_copy_pad(tile, source[offset], load)
            queue.enque(tile)
            tiles.append(queue.deque(source.dtype))
        result = out_queue.alloc_tensor(y.dtype) if store else None
        compute(task, result, tiles[0], tuple(tiles[1:]), running, work)
        for queue, tile in zip(in_queues, tiles, strict=True):
            queue.free_tensor(tile)
        if result is not None:
            out_queue.enque(result)
            result = out_queue.deque(y.dtype)
            asc.data_copy_pad(target[offset], result, store)
            out_queue.free_tensor(result)


def launch(plan, x, y):
    return asc.jit(operator)[plan.cores](Schedule(plan), y, x)


def _global(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor
