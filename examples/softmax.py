"""Softmax over float32 rows from basic instructions, ordered by hand with flags.

A row is a multiple of 64 long, so that one repeat of every instruction is 64 columns of one row.
"""

import numpy as np

from tilemu import asc

LANES = 64


@asc.jit
def fold_columns(folded, tile, rows: int, columns: int, is_max: int):
    """Combine each row's 64-wide strips, lane by lane, into `folded`."""
    pitch = columns // 8
    asc.copy(folded, tile, LANES, rows, asc.CopyRepeatParams(1, 1, 8, pitch))
    strides = asc.BinaryRepeatParams(1, 1, 1, 8, 8, pitch)
    for column in range(LANES, columns, LANES):
        if is_max == 1:
            asc.max(folded, folded, tile[column:], LANES, rows, strides)
        else:
            asc.add(folded, folded, tile[column:], LANES, rows, strides)


@asc.jit
def softmax_kernel(x, y, rows: int, columns: int, tile_rows: int):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    memory = asc.LocalMemAllocator()
    tile = memory.alloc(asc.TPosition.VECIN, asc.float32, tile_rows * columns)
    folded = memory.alloc(asc.TPosition.VECCALC, asc.float32, tile_rows * LANES)
    per_row = memory.alloc(asc.TPosition.VECCALC, asc.float32, asc.ceildiv(tile_rows, 8) * 8)
    blocks = memory.alloc(asc.TPosition.VECCALC, asc.float32, asc.ceildiv(tile_rows, 8) * 64)
    # Block stride 0 makes all lanes of a repeat read their row's one block.
    with_row_value = asc.BinaryRepeatParams(1, 1, 0, columns // 8, columns // 8, 1)

    asc.set_flag(asc.HardEvent.MTE3_MTE2, 0)
    for row in range(asc.get_block_idx() * tile_rows, rows, asc.get_block_num() * tile_rows):
        count = rows - row
        if count > tile_rows:
            count = tile_rows
        asc.wait_flag(asc.HardEvent.MTE3_MTE2, 0)
        asc.data_copy(tile, x_gm[row * columns :], count * columns)
        asc.set_flag(asc.HardEvent.MTE2_V, 0)
        asc.wait_flag(asc.HardEvent.MTE2_V, 0)

        fold_columns(folded, tile, count, columns, 1)
        asc.whole_reduce_max(per_row, folded, LANES, count, 1, 1, 8, asc.ReduceOrder.ORDER_ONLY_VALUE)
        asc.brcb(blocks, per_row, asc.ceildiv(count, 8), asc.BrcbRepeatParams())
        for column in range(0, columns, LANES):
            asc.sub(tile[column:], tile[column:], blocks, LANES, count, with_row_value)
        asc.exp(tile, tile, count * columns)
        fold_columns(folded, tile, count, columns, 0)
        asc.whole_reduce_sum(per_row, folded, LANES, count, 1, 1, 8)
        asc.brcb(blocks, per_row, asc.ceildiv(count, 8), asc.BrcbRepeatParams())
        for column in range(0, columns, LANES):
            asc.div(tile[column:], tile[column:], blocks, LANES, count, with_row_value)

        asc.set_flag(asc.HardEvent.V_MTE3, 0)
        asc.wait_flag(asc.HardEvent.V_MTE3, 0)
        asc.data_copy(y_gm[row * columns :], tile, count * columns)
        asc.set_flag(asc.HardEvent.MTE3_MTE2, 0)
    asc.wait_flag(asc.HardEvent.MTE3_MTE2, 0)


def softmax(x, cores=8, tile_rows=16):
    y = np.empty_like(x)
    softmax_kernel[cores](x, y, x.shape[0], x.shape[1], tile_rows)
    return y


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((301, 512), np.float32)
    exp = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(softmax(x), exp / exp.sum(axis=1, keepdims=True), rtol=2e-6)
    print("softmax: right and clean")
