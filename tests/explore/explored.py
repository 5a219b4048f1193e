"""Small kernels for the explorer's tests."""

import numpy as np

from tilemu import asc


@asc.jit
def double_kernel(x, y, per_core: int, tile: asc.ConstExpr[int], buffers: asc.ConstExpr[int]):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * per_core)
    y_gm.set_global_buffer(y + asc.get_block_idx() * per_core)
    pipe = asc.TPipe()
    loads = asc.TQue(asc.TPosition.VECIN, 1)
    stores = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(loads, buffers, tile * 4)
    pipe.init_buffer(stores, buffers, tile * 4)
    span = asc.DataCopyExtParams(1, tile * 4, 0, 0)
    for offset in range(0, per_core, tile):
        a = loads.alloc_tensor(x.dtype)
        asc.data_copy_pad(a, x_gm[offset:], span, asc.DataCopyPadExtParams(x.dtype))
        loads.enque(a)
        a = loads.deque(x.dtype)
        b = stores.alloc_tensor(y.dtype)
        asc.add(b, a, a, tile)
        stores.enque(b)
        loads.free_tensor(a)
        b = stores.deque(y.dtype)
        asc.data_copy_pad(y_gm[offset:], b, span)
        stores.free_tensor(b)


def double(tile, cores=1, buffers=2, size=32768):
    x, y = np.ones((2, size), np.float32)
    return double_kernel[cores](x, y, size // cores, tile, buffers)


@asc.jit
def count_up_kernel(counter):
    """Adds one to the counter, and then works for as long as it says."""
    gm = asc.GlobalTensor()
    gm.set_global_buffer(counter)
    turns = gm.get_value(0) + 1
    gm.set_value(0, turns)
    work = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 4096)
    for _ in range(turns):
        asc.duplicate(work, 0.0, 4096)
