"""The kernels that the emulator's benchmark times, written as a user would write them."""

from tilemu import asc

TILES, TILE = 512, 8192


@asc.jit
def queued(x, y, tiles_per_core: int, tile: asc.ConstExpr[int]):
    """y = |(2x + 1) * x| + x through double-buffered queues: five vector operations a tile."""
    start = asc.get_block_idx() * tiles_per_core * tile
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + start)
    y_gm.set_global_buffer(y + start)
    pipe = asc.TPipe()
    in_queue = asc.TQue(asc.TPosition.VECIN, 2)
    out_queue = asc.TQue(asc.TPosition.VECOUT, 2)
    pipe.init_buffer(in_queue, 2, tile * 4)
    pipe.init_buffer(out_queue, 2, tile * 4)
    for i in range(tiles_per_core):
        a = in_queue.alloc_tensor(x.dtype)
        asc.data_copy(a, x_gm[i * tile :], tile)
        in_queue.enque(a)
        a = in_queue.deque(x.dtype)
        b = out_queue.alloc_tensor(x.dtype)
        asc.muls(b, a, 2.0, tile)
        asc.adds(b, b, 1.0, tile)
        asc.mul(b, b, a, tile)
        asc.abs(b, b, tile)
        asc.add(b, b, a, tile)
        out_queue.enque(b)
        in_queue.free_tensor(a)
        b = out_queue.deque(x.dtype)
        asc.data_copy(y_gm[i * tile :], b, tile)
        out_queue.free_tensor(b)


@asc.jit
def vector_loop(turns: int, form: asc.ConstExpr[str]):
    """Two instructions a turn, on 16 repeats."""
    a = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 4096)
    b = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 16384, 4096)
    asc.duplicate(a, 1.0, 4096)
    asc.duplicate(b, 0.0, 4096)
    strides = asc.BinaryRepeatParams(2, 2, 1, 16, 16, 8)
    for _ in range(turns):
        if form == "count":
            asc.add(b, b, a, 1024)
            asc.sub(b, b, a, 1024)
        elif form == "strided":
            asc.add(b, b, a, 64, 16, strides)
            asc.sub(b, b, a, 64, 16, strides)
        else:
            asc.add(b, b, a, [0x5555555555555555, 0], 16, strides)
            asc.sub(b, b, a, [0x5555555555555555, 0], 16, strides)


@asc.jit
def scalar_loop(turns: int):
    """A load and a store a turn, with an index computation and a float addition."""
    a = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 4096)
    asc.duplicate(a, 0.0, 4096)
    for i in range(turns):
        index = i % 4096
        a.set_value(index, a.get_value(index) + 1.0)


@asc.jit
def column_tiles(x, y, rows: int, columns: int):
    """A load and a store of 16 bursts a turn; the cores share the rows."""
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    pipe = asc.TPipe()
    queue = asc.TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT, 1)
    pipe.init_buffer(queue, 2, 16 * 32)
    gap = columns // 8 - 1
    for row in range(asc.get_block_idx() * 16, rows, asc.get_block_num() * 16):
        for column in range(0, columns, 8):
            tile = queue.alloc_tensor(asc.float32)
            asc.data_copy(tile, x_gm[row * columns + column :], asc.DataCopyParams(16, 1, gap, 0))
            queue.enque(tile)
            tile = queue.deque(asc.float32)
            asc.data_copy(y_gm[row * columns + column :], tile, asc.DataCopyParams(16, 1, 0, gap))
            queue.free_tensor(tile)
