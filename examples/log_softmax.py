"""The library's LogSoftMax over float16 rows, in ND and NZ. As on the chip, its logarithm is base 10.

Ascend C has this call, but pyasc does not, so its lines silence the portability warning.
"""

import numpy as np

from tilemu import asc, tiling

STRIP = 16  # columns in an NZ strip, and float16 elements in a 32-byte block


@asc.jit
def log_softmax_kernel(x, y, rows: int, columns: int, struct, scratch_bytes: int, nz: asc.ConstExpr[bool]):
    """A tile has the struct's shape. In NZ, x and y are [strips, rows, 16], and so is a tile in the UB."""
    tile_rows, pitch = struct.src_m, struct.src_k
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    pipe = asc.TPipe()
    in_queue = asc.TQue(asc.TPosition.VECIN, 1)
    out_queue = asc.TQue(asc.TPosition.VECOUT, 1)
    statistics = asc.TBuf(asc.TPosition.VECCALC)
    scratch = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(in_queue, 2, struct.src_size * 2)
    pipe.init_buffer(out_queue, 2, struct.src_size * 2)
    pipe.init_buffer(statistics, 2 * struct.out_max_size * 2)
    pipe.init_buffer(scratch, scratch_bytes)
    total = statistics.get(asc.float16)
    largest = total[struct.out_max_size :]

    for row in range(asc.get_block_idx() * tile_rows, rows, asc.get_block_num() * tile_rows):
        count = rows - row
        if count > tile_rows:
            count = asc.number(tile_rows, asc.int32)
        src = in_queue.alloc_tensor(asc.float16)
        if nz:  # a burst for each strip, stepping over the rows of other tiles
            asc.data_copy(src, x_gm[row * STRIP :], asc.DataCopyParams(pitch // STRIP, count, rows - count, 0))
        else:  # a burst for each row, padded to whole blocks
            padding = asc.DataCopyPadExtParams(asc.float16, True, 0, pitch - columns, 0)
            asc.data_copy_pad(src, x_gm[row * columns :], asc.DataCopyExtParams(count, columns * 2, 0, 0), padding)
        in_queue.enque(src)

        src = in_queue.deque(asc.float16)
        dst = out_queue.alloc_tensor(asc.float16)
        shapes = asc.adv.SoftMaxShapeInfo(count, pitch, count, columns)  # tilemu: ignore[portability]
        asc.adv.log_softmax(  # tilemu: ignore[portability]
            dst, total, largest, src, struct, scratch.get(asc.uint8), data_format_nz=nz, shape_info=shapes
        )
        out_queue.enque(dst)
        in_queue.free_tensor(src)

        dst = out_queue.deque(asc.float16)
        if nz:
            asc.data_copy(y_gm[row * STRIP :], dst, asc.DataCopyParams(pitch // STRIP, count, 0, rows - count))
        else:
            asc.data_copy_pad(y_gm[row * columns :], dst, asc.DataCopyExtParams(count, columns * 2, 0, 0))
        out_queue.free_tensor(dst)


def log_softmax(x, layout="ND", cores=8, tile_rows=16):
    """In NZ, keep `tile_rows` a multiple of 8, because the real library gets a tail chunk wrong."""
    columns = x.shape[1]
    tile_shape = tile_rows, tiling.round_up(columns, STRIP)
    least, _ = tiling.tmp_size("log_softmax", tile_shape, "half")
    scratch_bytes = 8 * least  # chunks of 8 rows
    struct = tiling.log_softmax_tiling(tile_shape, "half", scratch_bytes)
    nz = layout == "NZ"
    source = tiling.to_nz(x) if nz else x
    y = np.empty_like(source)
    log_softmax_kernel[cores](source, y, source.shape[-2], columns, struct, scratch_bytes, nz)
    return tiling.from_nz(y, x.shape) if nz else y


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((301, 1000)).astype(np.float16)
    exp = np.exp(x.astype(np.float64))
    for layout in ("ND", "NZ"):
        np.testing.assert_allclose(log_softmax(x, layout), np.log10(exp / exp.sum(axis=1, keepdims=True)), rtol=1e-3)
    print("log_softmax: right and clean")
