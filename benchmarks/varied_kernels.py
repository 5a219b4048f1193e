"""Small kernels that each strain one part of the emulator.

In those that take `step`, 1 makes every call differ from all before it, and 0 repeats the middle one. Their loops
run over constants, so that the time is that of the calls and not of runtime scalars.
"""

from tilemu import asc

F32 = asc.float32
TABLE = 1024  # offsets in one gather


@asc.jit
def ones(address: int, count: int):
    tensor = asc.LocalTensor(F32, asc.TPosition.VECCALC, address, count)
    asc.duplicate(tensor, 1.0, count)
    return tensor


@asc.jit
def new_count(calls: asc.ConstExpr[int], step: asc.ConstExpr[int]):
    a, b = ones(0, 4096), ones(16384, 4096)
    for i in asc.static_range(-calls // 2, calls // 2):
        asc.add(b, b, a, 1024 + i * step)


@asc.jit
def new_offset(calls: asc.ConstExpr[int], step: asc.ConstExpr[int]):
    a, b = ones(0, 1024), ones(4096, 16384)
    for i in asc.static_range(calls):
        asc.adds(b[8 * i * step :], a, 1.0, 1024)


@asc.jit
def new_tensor(calls: asc.ConstExpr[int], step: asc.ConstExpr[int]):
    a = ones(0, 1024)
    for i in asc.static_range(calls):
        asc.adds(asc.LocalTensor(F32, asc.TPosition.VECCALC, 4096 + 32 * i * step, 1024), a, 1.0, 1024)


@asc.jit
def new_copy_length(x, calls: asc.ConstExpr[int], step: asc.ConstExpr[int]):
    x_gm = asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    tile, no_padding = asc.LocalTensor(F32, asc.TPosition.VECIN, 0, 4096), asc.DataCopyPadExtParams(F32)
    for i in asc.static_range(-calls // 2, calls // 2):
        asc.data_copy_pad(tile, x_gm, asc.DataCopyExtParams(1, 4 * (1024 + i * step), 0, 0), no_padding)
        asc.pipe_barrier(asc.PipeID.PIPE_MTE2)


@asc.jit
def new_table(offsets, calls: asc.ConstExpr[int], step: asc.ConstExpr[int]):
    """A turn moves the scattered offsets on by one element, and gathers."""
    offsets_gm = asc.GlobalTensor()
    offsets_gm.set_global_buffer(offsets)
    source, out = ones(0, 16384), ones(65536, TABLE)
    table = asc.LocalTensor(asc.int32, asc.TPosition.VECIN, 98304, TABLE)
    asc.data_copy(table, offsets_gm, TABLE)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    unsigned = table.reinterpret_cast(asc.uint32)
    for _ in asc.static_range(calls):
        asc.adds(table, table, 4 * step, TABLE)
        asc.gather(out, source, unsigned, 0, TABLE)


@asc.jit
def new_softmax_width(calls: asc.ConstExpr[int], step: asc.ConstExpr[int]):
    src, dst, total, largest = ones(0, 2048), ones(8192, 2048), ones(16384, 8), ones(16416, 8)
    scratch, tiling = asc.LocalTensor(asc.uint8, asc.TPosition.VECCALC, 32768, 16384), asc.adv.SoftmaxTiling()
    for i in asc.static_range(-calls // 2, calls // 2):
        width = 1024 + i * step
        shapes = asc.adv.SoftMaxShapeInfo(1, (width + 7) // 8 * 8, 1, width)
        asc.adv.softmax(dst, total, largest, src, tiling, scratch, shape_info=shapes)


@asc.jit
def row_loads(x, rows: int):
    """Each row lands in its own part of one tile, so no barrier is needed between them."""
    x_gm = asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    tile = asc.LocalTensor(F32, asc.TPosition.VECIN, 0, rows * 8)
    for row in range(rows):
        asc.data_copy(tile[row * 8 :], x_gm[row * 24 :], 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.abs(tile, tile, rows * 8)


@asc.jit
def scalars_beside_vectors(turns: int):
    """The scalar unit fills one part of a buffer while vector calls work on another."""
    buffer = ones(0, 64 + 8 * turns)
    for i in range(turns):
        buffer.set_value(64 + 8 * i, 2.0)
        asc.adds(buffer, buffer, 1.0, 64)


@asc.jit(kernel_type=asc.KernelType.MIX_AIV_1_0)
def exchange(slots, rounds: int):
    """In each round a core writes its own block, waits for the others, and reads all the blocks in one copy."""
    slots_gm = asc.GlobalTensor()
    slots_gm.set_global_buffer(slots)
    width = asc.get_block_num() * 8
    mine, everyone = ones(0, 8), asc.LocalTensor(F32, asc.TPosition.VECIN, 32, width)
    for turn in range(rounds):
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(slots_gm[turn * width + asc.get_block_idx() * 8 :], mine, 8)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.sync_all()
        asc.data_copy(everyone, slots_gm[turn * width :], width)
