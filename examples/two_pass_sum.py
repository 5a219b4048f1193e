"""The sum of a float32 array: each core stores a partial sum, and after sync_all core 0 adds them up."""

import numpy as np

from tilemu import asc
from tilemu.asc.config import KernelType


@asc.jit(kernel_type=KernelType.MIX_AIV_1_0)  # the type that sync_all needs
def sum_kernel(x, partials, result, length: int, tile: int):
    x_gm, partials_gm, result_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    partials_gm.set_global_buffer(partials)
    result_gm.set_global_buffer(result)
    pipe = asc.TPipe()
    in_queue = asc.TQue(asc.TPosition.VECIN, 1)
    out_queue = asc.TQue(asc.TPosition.VECOUT, 1)
    lanes_buffer = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(in_queue, 2, tile * 4)
    pipe.init_buffer(out_queue, 1, 32)
    pipe.init_buffer(lanes_buffer, tile * 4)
    core, cores = asc.get_block_idx(), asc.get_block_num()

    lanes = lanes_buffer.get(asc.float32)
    asc.duplicate(lanes, 0.0, tile)
    for offset in range(core * tile, length, cores * tile):
        count = length - offset
        if count > tile:
            count = tile
        part = load(in_queue, x_gm[offset:], count)
        asc.add(lanes, lanes, part, count)
        in_queue.free_tensor(part)
    store_sum(partials_gm[core:], out_queue, lanes, tile)

    asc.sync_all()

    if core == 0:
        part = load(in_queue, partials_gm, cores)
        store_sum(result_gm, out_queue, part, cores)
        in_queue.free_tensor(part)


@asc.jit
def load(queue, gm, count: int):
    tensor = queue.alloc_tensor(asc.float32)
    asc.data_copy_pad(tensor, gm, asc.DataCopyExtParams(1, count * 4, 0, 0), asc.DataCopyPadExtParams(asc.float32))
    queue.enque(tensor)
    return queue.deque(asc.float32)


@asc.jit
def store_sum(gm, queue, values, count: int):
    out = queue.alloc_tensor(asc.float32)
    asc.reduce_sum(out, values, values, count)
    queue.enque(out)
    out = queue.deque(asc.float32)
    asc.data_copy_pad(gm, out, asc.DataCopyExtParams(1, 4, 0, 0))
    queue.free_tensor(out)


def two_pass_sum(x, cores=16, tile=4096):
    partials, result = np.zeros(cores, np.float32), np.zeros(1, np.float32)
    sum_kernel[cores](x, partials, result, x.size, tile)
    return result[0]


if __name__ == "__main__":
    x = np.random.default_rng(0).random(1_000_003, np.float32)
    np.testing.assert_allclose(two_pass_sum(x), x.sum(dtype=np.float64), rtol=1e-6)
    print("two-pass sum: right and clean")
