"""Subjects for what the examples leave out. Each is right as it stands."""

import numpy as np

import tilemu
from tilemu import asc


@asc.jit
def on_gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def ping_pong_kernel(x, y, z, tiles: int, tile: int):
    """z = 2 * (x + y), in two halves of buffers at fixed addresses."""
    x_gm, y_gm, z_gm = on_gm(x), on_gm(y), on_gm(z)
    xs = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 2 * tile)
    ys = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 8 * tile, 2 * tile)
    zs = asc.LocalTensor(asc.float32, asc.TPosition.VECOUT, 16 * tile, 2 * tile)
    for side in range(2):
        asc.set_flag(asc.HardEvent.V_MTE2, side)
        asc.set_flag(asc.HardEvent.MTE3_V, side)
    for index in range(tiles):
        side = index % 2
        at, offset = side * tile, (asc.get_block_idx() * tiles + index) * tile
        asc.wait_flag(asc.HardEvent.V_MTE2, side)
        asc.data_copy(xs[at:], x_gm[offset:], tile)
        asc.data_copy(ys[at:], y_gm[offset:], tile)
        asc.set_flag(asc.HardEvent.MTE2_V, side)
        asc.wait_flag(asc.HardEvent.MTE2_V, side)
        asc.wait_flag(asc.HardEvent.MTE3_V, side)
        asc.add(zs[at:], xs[at:], ys[at:], tile)
        asc.set_flag(asc.HardEvent.V_MTE2, side)
        asc.muls(zs[at:], zs[at:], 2.0, tile)
        asc.set_flag(asc.HardEvent.V_MTE3, side)
        asc.wait_flag(asc.HardEvent.V_MTE3, side)
        asc.data_copy(z_gm[offset:], zs[at:], tile)
        asc.set_flag(asc.HardEvent.MTE3_V, side)
    for side in range(2):
        asc.wait_flag(asc.HardEvent.V_MTE2, side)
        asc.wait_flag(asc.HardEvent.MTE3_V, side)


@asc.jit
def aliased_kernel(x, y, tiles: int, tile: int):
    """y = x * x + x in float16. One arena serves as the input, as two float32 tiles and as the output."""
    x_gm, y_gm = on_gm(x), on_gm(y)
    wide = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 2 * tile)
    loaded = asc.LocalTensor(asc.float16, asc.TPosition.VECIN, 6 * tile, tile)
    result = asc.LocalTensor(asc.float16, asc.TPosition.VECOUT, 0, tile)
    for index in range(asc.get_block_idx(), tiles, asc.get_block_num()):
        asc.data_copy(loaded, x_gm[index * tile :], tile)
        asc.set_flag(asc.HardEvent.MTE2_V, 0)
        asc.set_flag(asc.HardEvent.MTE3_V, 0)
        asc.wait_flag(asc.HardEvent.MTE2_V, 0)
        asc.wait_flag(asc.HardEvent.MTE3_V, 0)
        asc.cast(wide, loaded, asc.RoundMode.CAST_NONE, tile)
        asc.mul(wide[tile:], wide, wide, tile)
        asc.add(wide[tile:], wide[tile:], wide, tile)
        asc.cast(result, wide[tile:], asc.RoundMode.CAST_RINT, tile)
        asc.set_flag(asc.HardEvent.V_MTE2, 0)
        asc.set_flag(asc.HardEvent.V_MTE3, 0)
        asc.wait_flag(asc.HardEvent.V_MTE2, 0)
        asc.wait_flag(asc.HardEvent.V_MTE3, 0)
        asc.data_copy(y_gm[index * tile :], result, tile)


@asc.jit
def columns_kernel(x, y, rows: int, columns: int, width: int):
    """y = 3 * x + 1. Each core takes a strip of columns, so their strided stores interleave in GM."""
    x_gm, y_gm = on_gm(x), on_gm(y)
    pitch, gap = asc.ceildiv(width, 8), (columns - width) * 4
    pipe = asc.TPipe()
    in_queue = asc.TQue(asc.TPosition.VECIN, 1)
    out_queue = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(in_queue, 1, rows * (pitch + 1) * 32)
    pipe.init_buffer(out_queue, 2, rows * (pitch + 1) * 32)
    for column in range(asc.get_block_idx() * width, columns - width + 1, asc.get_block_num() * width):
        strip = in_queue.alloc_tensor(asc.float32)
        asc.data_copy_pad(strip, x_gm[column:], asc.DataCopyExtParams(rows, width * 4, gap, 1))
        in_queue.enque(strip)
        strip = in_queue.deque(asc.float32)
        out = out_queue.alloc_tensor(asc.float32)
        asc.muls(out, strip, 3.0, width, rows, asc.UnaryRepeatParams(1, 1, pitch, pitch + 1))
        in_queue.free_tensor(strip)
        asc.adds(out, out, 1.0, width, rows, asc.UnaryRepeatParams(1, 1, pitch, pitch))
        out_queue.enque(out)
        out = out_queue.deque(asc.float32)
        asc.data_copy_pad(y_gm[column:], out, asc.DataCopyExtParams(rows, width * 4, 0, gap))
        out_queue.free_tensor(out)


@asc.jit
def in_place_kernel(x, rounds: int, tile: int):
    """Each round, a core updates one tile of x twice in place, and then moves on to its neighbour's."""
    x_gm = on_gm(x)
    first = asc.LocalTensor(asc.int32, asc.TPosition.VECIN, 0, tile)
    second = asc.LocalTensor(asc.int32, asc.TPosition.VECIN, 4 * tile + 64, tile)
    for turn in range(rounds):
        offset = (asc.get_block_idx() + turn) % 3 * (tile + 8)
        asc.data_copy(first, x_gm[offset:], asc.DataCopyParams(1, tile // 8, 0, 0))
        asc.set_flag(asc.HardEvent.MTE2_V, 0)
        asc.wait_flag(asc.HardEvent.MTE2_V, 0)
        asc.adds(first, first, 5, tile)
        asc.set_flag(asc.HardEvent.V_MTE3, 0)
        asc.wait_flag(asc.HardEvent.V_MTE3, 0)
        asc.data_copy(x_gm[offset:], first, tile)
        asc.set_flag(asc.HardEvent.MTE3_MTE2, 0)
        asc.wait_flag(asc.HardEvent.MTE3_MTE2, 0)
        asc.data_copy(second, x_gm[offset:], tile)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.muls(second, second, 3, tile)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(x_gm[offset:], second, asc.DataCopyParams(tile // 16, 1, 1, 1))
        asc.pipe_barrier(asc.PipeID.PIPE_MTE3)
        asc.data_copy(x_gm[offset:], first, 8)
        asc.sync_all()


@asc.jit
def atomic_kernel(x, y, rows: int, columns: int):
    """y[0] = the column sums of x, and y[1] = their maxima, after core 0 has cleared both."""
    x_gm, y_gm = on_gm(x), on_gm(y)
    memory = asc.LocalMemAllocator()
    zeros = memory.alloc(asc.TPosition.VECOUT, asc.int32, 2 * columns)
    values = memory.alloc(asc.TPosition.VECIN, asc.int32, columns + 8)
    if asc.get_block_idx() == 0:
        asc.duplicate(zeros, 0, 2 * columns)
        asc.set_flag(asc.HardEvent.V_MTE3, 0)
        asc.wait_flag(asc.HardEvent.V_MTE3, 0)
        asc.data_copy(y_gm, zeros, 2 * columns)
    asc.sync_all()
    for row in range(asc.get_block_idx(), rows, asc.get_block_num()):
        asc.data_copy(values, x_gm[row * columns :], columns)
        asc.set_flag(asc.HardEvent.MTE2_MTE3, 0)
        asc.wait_flag(asc.HardEvent.MTE2_MTE3, 0)
        asc.set_atomic_add(asc.int32)
        asc.data_copy(y_gm, values, columns)
        asc.set_atomic_max(asc.int32)
        asc.data_copy(y_gm[columns:], values, columns)
        asc.set_atomic_none()
        asc.set_flag(asc.HardEvent.MTE3_MTE2, 0)
        asc.wait_flag(asc.HardEvent.MTE3_MTE2, 0)


@asc.jit
def scalar_kernel(x, y, count: int):
    """Each core stores a sum into its own cache line of y, and then core 0 stores into core 1's line."""
    x_gm, y_gm = on_gm(x), on_gm(y)
    values = asc.LocalTensor(asc.int32, asc.TPosition.VECIN, 64, count + 8)
    core = asc.get_block_idx()
    asc.data_copy(values, x_gm[core * count :], count)
    asc.set_flag(asc.HardEvent.MTE2_S, 0)
    asc.wait_flag(asc.HardEvent.MTE2_S, 0)
    values.set_value(count, x_gm.get_value(core))
    asc.add(values, values, values, count + 1)
    y_gm.set_value(core * 16, values.get_value(0) + values.get_value(count))
    asc.data_cache_clean_and_invalid(asc.CacheLine.ENTIRE_DATA_CACHE, y_gm)
    asc.sync_all()
    if core == 0:
        y_gm.set_value(17, y_gm.get_value(16))
        values.set_value(1, 7)
        asc.set_flag(asc.HardEvent.S_MTE3, 0)
        asc.wait_flag(asc.HardEvent.S_MTE3, 0)
        asc.data_copy(y_gm[64:], values, 8)


@asc.jit
def tails_kernel(x, y, rows: int, columns: int):
    """y = x, for `rows` rows on each core. Whole blocks are copied, and a row's tail goes through the scalar unit."""
    x_gm, y_gm = on_gm(x), on_gm(y)
    body = columns // 8 * 8
    values = asc.LocalTensor(asc.int32, asc.TPosition.VECIN, 0, body + 8)
    for row in range(rows):
        start = asc.get_block_idx() * asc.ceildiv(rows * columns, 16) * 16 + row * columns
        asc.data_copy(values, x_gm[start:], body)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(y_gm[start:], values, body)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        for column in range(body, columns):
            y_gm.set_value(start + column, x_gm.get_value(start + column))
        asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, y_gm[start + columns - 1 :])


def _data(dtype, *shape):
    return np.random.default_rng(shape).uniform(1, 4 if dtype[0] == "f" else 10**6, shape).astype(dtype)


def ping_pong(cores, tiles, tile):
    x, y = _data("float32", 2, cores * tiles * tile)
    ping_pong_kernel[cores](x, y, tilemu.output(z := np.zeros_like(x)), tiles, tile)
    return z


def aliased(cores, tiles, tile):
    x = _data("float16", tiles * tile)
    aliased_kernel[cores](x, tilemu.output(y := np.zeros_like(x)), tiles, tile)
    return y


def columns(cores, rows, columns, width):
    x = _data("float32", rows, columns)
    columns_kernel[cores](x, y := np.zeros_like(x), rows, columns, width)
    return y


def in_place(cores, rounds, tile):
    in_place_kernel[cores](x := _data("int32", 4 * (tile + 8)), rounds, tile)
    return x


def atomic(cores, rows, columns):
    atomic_kernel[cores](_data("int32", rows, columns), y := _data("int32", 3, columns), rows, columns)
    return y


def scalar(cores, count):
    scalar_kernel[cores](_data("int32", cores + 1, count), y := np.zeros(96, np.int32), count)
    return y


def tails(cores, rows, columns):
    x = _data("int32", cores, -(-rows * columns // 16) * 16)
    tails_kernel[cores](x, y := np.zeros_like(x), rows, columns)
    return y
