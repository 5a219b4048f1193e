"""Small kernels for the timing tests. They run without data, and many race on purpose."""

from types import SimpleNamespace

import numpy as np

import tilemu
from tilemu import asc
from tilemu.emulator.timing import Constants

K = Constants()
Event, Pipe = asc.HardEvent, asc.PipeID
MIB = 1 << 20


def run(body, cores=1, soc="910B1", **options):
    """Launch `body(core, x, y)`, where x and y are float32 GlobalTensors of 2 GiB."""

    def kernel(x, y):
        tensors = asc.GlobalTensor(), asc.GlobalTensor()
        for tensor, address in zip(tensors, (x, y), strict=True):
            tensor.set_global_buffer(address)
        body(int(asc.get_block_idx()), *tensors)

    array = SimpleNamespace(shape=(512 * MIB,), dtype=np.dtype("float32"))
    with tilemu.capture(soc=soc, compute=False, on_fault="collect"):
        return asc.jit(kernel, **options)[cores](array, array)


def local(address, length=16384, dtype=asc.float32):
    return asc.LocalTensor(dtype, asc.TPosition.VECCALC, address, length)


def cycles(us):
    return us * 1850


def order(event):
    asc.set_flag(event, 0)
    asc.wait_flag(event, 0)


def stream(total, tile, cores=1, buffers=2, calls=1, in_place=False):
    """A body that takes `total` elements through queues, with `calls` exponentials of each tile."""

    def body(core, x, y):
        pipe = asc.TPipe()
        inputs = asc.TQue(asc.TPosition.VECIN)
        outputs = asc.TQue(asc.TPosition.VECOUT)
        pipe.init_buffer(inputs, buffers, 4 * tile)
        pipe.init_buffer(outputs, buffers, 4 * tile)
        for start in range(core * total // cores, (core + 1) * total // cores, tile):
            a = inputs.alloc_tensor(asc.float32)
            asc.data_copy(a, x[start], tile)
            inputs.enque(a)
            a, b = inputs.deque(asc.float32), outputs.alloc_tensor(asc.float32)
            for _ in range(calls):
                asc.exp(b, a, tile)
            outputs.enque(b)
            inputs.free_tensor(a)
            b = outputs.deque(asc.float32)
            asc.data_copy((x if in_place else y)[start], b, tile)
            outputs.free_tensor(b)

    return body


def streamed(total, tile, cores=1, l2="cold", **options):
    return run(stream(total, tile, cores, **options), cores).estimate(l2)
