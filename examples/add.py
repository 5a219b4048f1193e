"""z = x + y with double buffering: while one tile is added, the next is loaded and the last is stored."""

import numpy as np

from tilemu import asc


@asc.jit
def add_kernel(x, y, z, length: int, per_core: int, tile: asc.ConstExpr[int], buffers: asc.ConstExpr[int]):
    x_gm, y_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    z_gm.set_global_buffer(z)
    pipe = asc.TPipe()
    x_queue = asc.TQue(asc.TPosition.VECIN, 1)
    y_queue = asc.TQue(asc.TPosition.VECIN, 1)
    z_queue = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(x_queue, buffers, tile * x.dtype.sizeof())
    pipe.init_buffer(y_queue, buffers, tile * y.dtype.sizeof())
    pipe.init_buffer(z_queue, buffers, tile * z.dtype.sizeof())
    no_padding = asc.DataCopyPadExtParams(x.dtype)

    start = asc.get_block_idx() * per_core
    stop = start + per_core
    if stop > length:
        stop = length
    for offset in range(start, stop, tile):
        count = stop - offset
        if count > tile:
            count = asc.number(tile, asc.int32)
        # data_copy_pad takes any length, so the last tile needs no special case.
        span = asc.DataCopyExtParams(1, count * x.dtype.sizeof(), 0, 0)

        x_local = x_queue.alloc_tensor(x.dtype)
        y_local = y_queue.alloc_tensor(y.dtype)
        asc.data_copy_pad(x_local, x_gm[offset:], span, no_padding)
        asc.data_copy_pad(y_local, y_gm[offset:], span, no_padding)
        x_queue.enque(x_local)
        y_queue.enque(y_local)

        x_local = x_queue.deque(x.dtype)
        y_local = y_queue.deque(y.dtype)
        z_local = z_queue.alloc_tensor(z.dtype)
        asc.add(z_local, x_local, y_local, count)
        z_queue.enque(z_local)
        x_queue.free_tensor(x_local)
        y_queue.free_tensor(y_local)

        z_local = z_queue.deque(z.dtype)
        asc.data_copy_pad(z_gm[offset:], z_local, span)
        z_queue.free_tensor(z_local)


def add(x, y, cores=8, tile=2048, buffers=2):
    z = np.empty_like(x)
    add_kernel[cores](x, y, z, x.size, -(-x.size // cores), tile, buffers)
    return z


if __name__ == "__main__":
    x, y = np.random.default_rng(0).standard_normal((2, 100_003), np.float32)
    np.testing.assert_array_equal(add(x, y), x + y)
    print("add: right and clean")
