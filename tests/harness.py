"""Ways to run a few instructions without writing a whole kernel around them."""

import numpy as np

import tilemu
from tilemu import asc

VECCALC = asc.TPosition.VECCALC


def local(dtype, address, count):
    return asc.LocalTensor(dtype, VECCALC, address, count)


def on_gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def barrier():
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def sync(event, event_id=0):
    asc.set_flag(asc.HardEvent[event], event_id)
    asc.wait_flag(asc.HardEvent[event], event_id)


@asc.jit
def _launcher(body: asc.ConstExpr, *arrays):  # tilemu: ignore[portability]
    body(*arrays)


def launch(body, *arrays, cores=1, soc=None, on_fault="collect", compute=True, **options):
    """Run `body`, a plain function, as a kernel. Array arguments reach it as GlobalTensors."""

    def with_tensors(*values):
        body(*(on_gm(value) if isinstance(value, asc.GlobalAddress) else value for value in values))

    options.setdefault("kernel_type", asc.KernelType.MIX_AIV_1_0)
    with tilemu.capture(soc=soc, on_fault=on_fault, compute=compute):
        return _launcher[cores](with_tensors, *arrays, **options)


def verdict(run):
    """The faults as a set of "kind" for errors and "kind?" for warnings."""
    return {fault.kind + "?" * (fault.severity == "warning") for fault in run.faults}


def in_ub(body, *arrays, expect=(), soc=None):
    """Load each array into its own LocalTensor, call `body` on them, and return what they then hold."""
    flat = [np.array(array).reshape(-1) for array in arrays]
    blocks = [np.resize(array, -(-array.nbytes // 32) * 32 // array.itemsize) for array in flat]

    def kernel(*tensors):
        asc.TPipe()
        memory = asc.LocalMemAllocator()
        locals_ = [memory.alloc(VECCALC, gm.dtype, array.size) for gm, array in zip(tensors, blocks, strict=True)]
        for gm, tensor, array in zip(tensors, locals_, blocks, strict=True):
            asc.data_copy(tensor, gm, array.size)
        barrier()
        body(*locals_)
        barrier()
        for gm, tensor, array in zip(tensors, locals_, blocks, strict=True):
            asc.data_copy(gm, tensor, array.size)

    run = launch(kernel, *blocks, soc=soc)
    assert verdict(run) == set(expect), run
    return [padded[: array.size] for padded, array in zip(blocks, flat, strict=True)]
