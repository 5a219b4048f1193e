"""Subjects whose mutants can give suspect data. They also use counter masks, selects, pools and gathers."""

import numpy as np

import tilemu
from tilemu import asc

F32 = asc.float32


@asc.jit
def on_gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def new_queue(parent, position: asc.ConstExpr, size: int):
    queue = asc.TQue(position, 1)
    parent.init_buffer(queue, 1, size)
    return queue


@asc.jit
def new_floats(parent, count: int):
    buffer = asc.TBuf(asc.TPosition.VECCALC)
    parent.init_buffer(buffer, count * 4)
    return buffer.get(F32)


@asc.jit
def passed(queue, tensor):
    queue.enque(tensor)
    return queue.deque(tensor.dtype)


@asc.jit
def padded_softmax_kernel(x, y, rows: int, columns: int):
    """Each row is padded with -inf, and reduced with its padding."""
    pipe, width = asc.TPipe(), asc.ceildiv(columns, 8) * 8
    inputs, outputs = new_queue(pipe, asc.TPosition.VECIN, 512), new_queue(pipe, asc.TPosition.VECOUT, 512)
    result, scratch = new_floats(pipe, 32), new_floats(pipe, 64)
    for row in range(asc.get_block_idx(), rows, asc.get_block_num()):
        part = inputs.alloc_tensor(F32)
        padding = asc.DataCopyPadExtParams(F32, True, 0, width - columns, -np.inf)
        asc.data_copy_pad(part, on_gm(x)[row * columns :], asc.DataCopyExtParams(1, columns * 4, 0, 0), padding)
        part, out = passed(inputs, part), outputs.alloc_tensor(F32)
        asc.reduce_max(result, part, scratch, width)
        asc.adds(out, part, result.get_value(0) * -1.0, width)
        inputs.free_tensor(part)
        asc.exp(out, out, width)
        asc.reduce_sum(result, out, scratch, width)
        asc.muls(out, out, 1.0 / result.get_value(0), width)
        out = passed(outputs, out)
        asc.data_copy_pad(on_gm(y)[row * columns :], out, asc.DataCopyExtParams(1, columns * 4, 0, 0))
        outputs.free_tensor(out)


@asc.jit
def moments_kernel(x, y, rows: int, columns: int):
    """y[row] = the sum, the sum of squares and the max of a float16 row that is padded with 0 and folded to 8 lanes."""
    pipe, width = asc.TPipe(), asc.ceildiv(columns, 16) * 16
    inputs, outputs = new_queue(pipe, asc.TPosition.VECIN, 256), new_queue(pipe, asc.TPosition.VECOUT, 32)
    wide, folded, scratch = new_floats(pipe, 128), new_floats(pipe, 16), new_floats(pipe, 64)
    for row in range(asc.get_block_idx(), rows, asc.get_block_num()):
        part = inputs.alloc_tensor(asc.float16)
        padding = asc.DataCopyPadExtParams(asc.float16, True, 0, width - columns, 0.0)
        asc.data_copy_pad(part, on_gm(x)[row * columns :], asc.DataCopyExtParams(1, columns * 2, 0, 0), padding)
        part, out = passed(inputs, part), outputs.alloc_tensor(F32)
        asc.cast(wide, part, asc.RoundMode.CAST_NONE, width)
        inputs.free_tensor(part)
        asc.reduce_max(out[2:], wide, scratch, columns)
        asc.reduce_sum(out, wide, scratch, width)
        asc.mul(wide, wide, wide, width)
        asc.duplicate(folded, 0.0, 8)
        for column in range(0, width, 8):
            asc.add(folded, folded, wide[column:], 8)
        asc.whole_reduce_sum(out[1:], folded, 8, 1, 1, 1, 8)
        out = passed(outputs, out)
        asc.data_copy_pad(on_gm(y)[row * 3 :], out, asc.DataCopyExtParams(1, 12, 0, 0))
        outputs.free_tensor(out)


@asc.jit
def safe_log_kernel(x, y, length: int, tile: int):
    """y = ln(2 * x) where x > 0.5, and -1 elsewhere. The compare takes a whole tile, with its stale lanes."""
    pipe = asc.TPipe()
    inputs, outputs = new_queue(pipe, asc.TPosition.VECIN, tile * 4), new_queue(pipe, asc.TPosition.VECOUT, tile * 4)
    positive, logs = new_floats(pipe, 32).reinterpret_cast(asc.uint8), new_floats(pipe, tile)
    for start in range(asc.get_block_idx() * tile, length, asc.get_block_num() * tile):
        count = length - start
        if count > tile:
            count = tile
        part = inputs.alloc_tensor(F32)
        asc.data_copy_pad(part, on_gm(x)[start:], asc.DataCopyExtParams(1, count * 4, 0, 0))
        part, out = passed(inputs, part), outputs.alloc_tensor(F32)
        asc.compare_scalar(positive, part, 0.5, asc.CMPMODE.GT, tile)
        asc.set_mask_count()
        asc.set_vector_mask(count, F32, asc.MaskMode.COUNTER)
        asc.muls(logs, part, 2.0, 0, 1, asc.UnaryRepeatParams(1, 1, 8, 8), is_set_mask=False)
        asc.ln(logs, logs, 0, 1, asc.UnaryRepeatParams(1, 1, 8, 8), is_set_mask=False)
        asc.set_mask_norm()
        asc.reset_mask()
        inputs.free_tensor(part)
        asc.select(out, positive, logs, -1.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, count)
        out = passed(outputs, out)
        asc.data_copy_pad(on_gm(y)[start:], out, asc.DataCopyExtParams(1, count * 4, 0, 0))
        outputs.free_tensor(out)


@asc.jit
def lookup_kernel(x, offsets, tables, y, length: int, tile: int):
    """y = exp(x)[offsets / 4]. A first stage leaves the table in a workspace; the second reuses its pool's bytes."""
    pipe, first, second = asc.TPipe(), asc.TBufPool(asc.TPosition.VECCALC, 4), asc.TBufPool(asc.TPosition.VECCALC, 4)
    pipe.init_buf_pool(first, 8 * tile + 128)
    pipe.init_buf_pool(second, 8 * tile + 128, first)
    table_gm = on_gm(tables)[asc.get_block_idx() * 40 :]

    inputs, outputs = new_queue(first, asc.TPosition.VECIN, 160), new_queue(first, asc.TPosition.VECOUT, 160)
    part = inputs.alloc_tensor(F32)
    asc.data_copy(part, on_gm(x), 32)
    part, out = passed(inputs, part), outputs.alloc_tensor(F32)
    asc.exp(out, part, 32)
    inputs.free_tensor(part)
    out = passed(outputs, out)
    asc.data_copy(table_gm, out, 32)
    outputs.free_tensor(out)
    first.reset()
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)

    indices, results = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    second.init_buffer(indices, 1, tile * 4)
    second.init_buffer(results, 1, tile * 4)
    table = new_floats(second, 32)
    asc.data_copy(table, table_gm, 32)
    for start in range(asc.get_block_idx() * tile, length, asc.get_block_num() * tile):
        count = length - start
        if count > tile:
            count = tile
        where = indices.alloc_tensor(asc.uint32)
        asc.data_copy(where, on_gm(offsets)[start:], count)
        where, out = passed(indices, where), results.alloc_tensor(F32)
        asc.gather(out, table, where, 0, count)
        indices.free_tensor(where)
        out = passed(results, out)
        asc.data_copy(on_gm(y)[start:], out, count)
        results.free_tensor(out)


def _normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def padded_softmax(cores, rows, columns):
    x = _normal(rows, columns)
    x[-1] += 100  # exp overflows unless the max is taken off
    padded_softmax_kernel[cores](x, tilemu.output(y := np.zeros_like(x)), rows, columns)
    return y


def moments(cores, rows, columns):
    x = (_normal(rows, columns) - 5).astype(np.float16)  # so that a filler of 0 would be the max
    moments_kernel[cores](x, tilemu.output(y := np.zeros((rows, 3), np.float32)), rows, columns)
    return y


def safe_log(cores, length, tile):
    safe_log_kernel[cores](x := _normal(length), tilemu.output(y := np.zeros_like(x)), length, tile)
    return y


def lookup(cores, length, tile):
    offsets = 4 * np.random.default_rng(length).integers(32, size=length, dtype=np.uint32)
    tables, y = tilemu.workspace(np.zeros((cores, 40), np.float32)), np.zeros(length, np.float32)
    lookup_kernel[cores](_normal(40), offsets, tables, tilemu.output(y), length, tile)
    return y
