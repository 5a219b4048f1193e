"""What the kernels of these tests share. Each needs a TPipe, and each copy is fenced by barriers."""

from harness import barrier, launch, verdict

from tilemu import asc

F16, F32 = asc.float16, asc.float32


def tile(count=128, dtype=F32):
    buffer = asc.TBuf(asc.TPosition.VECCALC)
    asc.get_tpipe_ptr().init_buffer(buffer, count * dtype.sizeof())
    return buffer.get(dtype)


def queue(size=256):
    new = asc.TQue(asc.TPosition.VECIN, 1)
    asc.get_tpipe_ptr().init_buffer(new, 1, size)
    return new


def load(gm, count, filler=None, into=None, rows=1):
    """Rows are padded to whole blocks; without a filler the chip repeats a row's first element."""
    into, size = tile(256, gm.dtype) if into is None else into, gm.dtype.sizeof()
    padding = () if filler is None else (True, 0, -count % (32 // size), filler)
    barrier()
    asc.data_copy_pad(into, gm, asc.DataCopyExtParams(rows, size * count), asc.DataCopyPadExtParams(gm.dtype, *padding))
    barrier()
    return into


def store(gm, tensor, count, rows=1):
    barrier()
    asc.data_copy_pad(gm, tensor, asc.DataCopyExtParams(rows, gm.dtype.sizeof() * count))
    barrier()


def reduced(reduce, tensor, count):
    result = tile(16, tensor.dtype)
    reduce(result, tensor, tile(64, tensor.dtype), count)
    return result


def run(body, *arrays, **options):
    def with_pipe(*tensors):
        asc.TPipe()
        body(*tensors)

    return launch(with_pipe, *arrays, **options)


def kinds(body, *arrays, **options):
    return verdict(run(body, *arrays, **options)) - {"portability?"}
