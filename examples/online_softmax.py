"""Softmax over float32 rows that are longer than the UB: one pass for a running max and sum, one to store."""

import numpy as np

from tilemu import asc

LOWEST = -3.0e38


@asc.jit
def load(queue, gm, count: int):
    tensor = queue.alloc_tensor(asc.float32)
    asc.data_copy_pad(tensor, gm, asc.DataCopyExtParams(1, count * 4, 0, 0), asc.DataCopyPadExtParams(asc.float32))
    queue.enque(tensor)
    return queue.deque(asc.float32)


@asc.jit
def online_softmax_kernel(x, y, rows: int, columns: int, tile: int):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    pipe = asc.TPipe()
    in_queue = asc.TQue(asc.TPosition.VECIN, 1)
    out_queue = asc.TQue(asc.TPosition.VECOUT, 1)
    scratch_buffer = asc.TBuf(asc.TPosition.VECCALC)
    result_buffer = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(in_queue, 2, tile * 4)
    pipe.init_buffer(out_queue, 2, tile * 4)
    pipe.init_buffer(scratch_buffer, asc.ceildiv(tile, 64) * 8)
    pipe.init_buffer(result_buffer, 32)
    scratch, result = scratch_buffer.get(asc.float32), result_buffer.get(asc.float32)

    for row in range(asc.get_block_idx(), rows, asc.get_block_num()):
        largest = asc.number(LOWEST, asc.float32)
        total = asc.number(0.0, asc.float32)
        for column in range(0, columns, tile):
            count = columns - column
            if count > tile:
                count = tile
            part = load(in_queue, x_gm[row * columns + column :], count)
            asc.reduce_max(result, part, scratch, count)
            new_largest = result.get_value(0)
            if new_largest < largest:
                new_largest = largest
            # The scalar unit has no exp, so the factor that rescales the old sum goes through a vector.
            result.set_value(0, largest - new_largest)
            asc.exp(result, result, 1)
            total = total * result.get_value(0)
            asc.adds(part, part, new_largest * -1.0, count)
            asc.exp(part, part, count)
            asc.reduce_sum(result, part, scratch, count)
            total = total + result.get_value(0)
            largest = new_largest
            in_queue.free_tensor(part)

        for column in range(0, columns, tile):
            count = columns - column
            if count > tile:
                count = tile
            part = load(in_queue, x_gm[row * columns + column :], count)
            out = out_queue.alloc_tensor(asc.float32)
            asc.adds(out, part, largest * -1.0, count)
            in_queue.free_tensor(part)
            asc.exp(out, out, count)
            asc.muls(out, out, 1.0 / total, count)
            out_queue.enque(out)
            out = out_queue.deque(asc.float32)
            asc.data_copy_pad(y_gm[row * columns + column :], out, asc.DataCopyExtParams(1, count * 4, 0, 0))
            out_queue.free_tensor(out)


def online_softmax(x, cores=4, tile=8192):
    y = np.empty_like(x)
    online_softmax_kernel[cores](x, y, x.shape[0], x.shape[1], tile)
    return y


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((6, 151_936), np.float32)
    exp = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(online_softmax(x), exp / exp.sum(axis=1, keepdims=True), rtol=5e-6)
    print("online softmax: right and clean")
