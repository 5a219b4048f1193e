"""Softmax over float32 rows that are too long for one call, in pieces.

SoftmaxFlashV2 carries each row's max and sum from piece to piece. SimpleSoftMax then divides, in a second pass.
Ascend C has these calls, but pyasc does not, so their lines silence the portability warning.
"""

import numpy as np

from tilemu import asc, tiling

BLOCK = 8  # float32 elements in 32 bytes


@asc.jit
def load(queue, gm, rows: int, columns: int, count: int):
    """`count` columns of each row, padded to whole blocks."""
    tensor = queue.alloc_tensor(asc.float32)
    bursts = asc.DataCopyExtParams(rows, count * 4, (columns - count) * 4, 0)
    padding = asc.DataCopyPadExtParams(asc.float32, True, 0, asc.ceildiv(count, BLOCK) * BLOCK - count, 0)
    asc.data_copy_pad(tensor, gm, bursts, padding)
    queue.enque(tensor)
    return queue.deque(asc.float32)


@asc.jit
def piece_shape(rows: int, columns_left: int, piece: int):
    count = columns_left
    if count > piece:
        count = piece
    padded = asc.ceildiv(count, BLOCK) * BLOCK
    return count, asc.adv.SoftMaxShapeInfo(rows, padded, rows, count)  # tilemu: ignore[portability]


@asc.jit
def flash_softmax_kernel(x, y, rows: int, columns: int, struct, scratch_bytes: int):
    """A full piece has the struct's shape. For a smaller one, the library works out its own tiling."""
    tile_rows, piece = asc.number(struct.src_m, asc.int32), asc.number(struct.src_k, asc.int32)
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    pipe = asc.TPipe()
    in_queue = asc.TQue(asc.TPosition.VECIN, 1)
    out_queue = asc.TQue(asc.TPosition.VECOUT, 1)
    statistics = asc.TBuf(asc.TPosition.VECCALC)
    scratch_buffer = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(in_queue, 2, struct.src_size * 4)
    pipe.init_buffer(out_queue, 2, struct.src_size * 4)
    pipe.init_buffer(statistics, 3 * struct.out_max_size * 4)
    pipe.init_buffer(scratch_buffer, scratch_bytes)
    total, scratch = statistics.get(asc.float32), scratch_buffer.get(asc.uint8)
    largest, rescale = total[struct.out_max_size :], total[2 * struct.out_max_size :]

    for row in range(asc.get_block_idx() * tile_rows, rows, asc.get_block_num() * tile_rows):
        height = rows - row
        if height > tile_rows:
            height = tile_rows
        for column in range(0, columns, piece):
            count, shapes = piece_shape(height, columns - column, piece)
            part = load(in_queue, x_gm[row * columns + column :], height, columns, count)
            # Only max and sum are kept. Attention would also multiply its earlier results by `rescale`.
            if column == 0:
                asc.adv.softmax_flash_v2(  # tilemu: ignore[portability]
                    part, total, largest, part, None, None, None, struct, shapes, scratch
                )
            else:
                asc.adv.softmax_flash_v2(  # tilemu: ignore[portability]
                    part, total, largest, part, rescale, total, largest, struct, shapes, scratch, is_update=True
                )
            in_queue.free_tensor(part)

        for column in range(0, columns, piece):
            count, shapes = piece_shape(height, columns - column, piece)
            part = load(in_queue, x_gm[row * columns + column :], height, columns, count)
            out = out_queue.alloc_tensor(asc.float32)
            asc.adv.simple_softmax(  # tilemu: ignore[portability]
                out, total, largest, part, struct, scratch, shape_info=shapes
            )
            out_queue.enque(out)
            in_queue.free_tensor(part)
            out = out_queue.deque(asc.float32)
            bursts = asc.DataCopyExtParams(height, count * 4, 0, (columns - count) * 4)
            asc.data_copy_pad(y_gm[row * columns + column :], out, bursts)
            out_queue.free_tensor(out)


def flash_softmax(x, cores=4, tile_rows=4, piece=2048):
    _, scratch_bytes = tiling.tmp_size("softmax_flash_v2", (tile_rows, piece), "float", update=True)
    struct = tiling.softmax_flash_v2_tiling((tile_rows, piece), "float", scratch_bytes, update=True)
    y = np.empty_like(x)
    flash_softmax_kernel[cores](x, y, x.shape[0], x.shape[1], struct, scratch_bytes)
    return y


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((18, 50_257), np.float32)
    exp = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(flash_softmax(x), exp / exp.sum(axis=1, keepdims=True), rtol=5e-6)
    print("flash softmax: right and clean")
