"""Runs one call between a copy in and a copy out."""

import warnings
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

import tilemu
from tilemu import asc
from tilemu.emulator.chips import find_chip
from tilemu.tiling import round_up


@asc.jit
def _kernel(body: asc.ConstExpr, *addresses):  # tilemu: ignore[portability]
    body(addresses)


def fresh(shape, dtype):
    """An output that is not loaded, so its buffer starts undefined."""
    return SimpleNamespace(array=np.zeros(shape, dtype))


def launch(call, *, store=None, tmp=32768, undefined=None, soc="910B1", compute=True, **tensors):
    """Give `call` a buffer for each array, and `tmp` if it has a size; return the arrays and the faults.

    `undefined` maps a name to the elements that are to be left unwritten. `store` names what is copied
    out: by default, everything.
    """
    arrays = {name: np.array(getattr(value, "array", value), order="C") for name, value in tensors.items()}

    def body(addresses):
        pipe, local, remote = asc.TPipe(), {}, {}

        def allocate(size, dtype):
            buffer = asc.TBuf(asc.TPosition.VECCALC)
            pipe.init_buffer(buffer, round_up(size, 32))
            return buffer.get(dtype)

        for (name, array), address in zip(arrays.items(), addresses, strict=True):
            remote[name] = asc.GlobalTensor()
            remote[name].set_global_buffer(address)
            local[name] = allocate(array.nbytes, address.dtype)
            local[name].set_size(array.size)
            local[name].set_shape_info(asc.ShapeInfo(array.shape))
            if name in (undefined or {}):
                for index in np.flatnonzero(~undefined[name]):
                    local[name].set_value(int(index), array.flat[index])
            elif isinstance(tensors[name], np.ndarray):
                asc.data_copy_pad(local[name], remote[name], whole(array), asc.DataCopyPadExtParams(address.dtype))
        scratch = None if tmp is None else allocate(tmp, asc.uint8)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        call(SimpleNamespace(**local, tmp=scratch))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        for name in arrays if store is None else store:
            asc.data_copy_pad(remote[name], local[name], whole(arrays[name]))

    chip = replace(find_chip(soc), lacks=find_chip(soc).lacks - {"data_copy_pad"})  # for the copies above
    with tilemu.capture(soc=chip, on_fault="collect", compute=compute), warnings.catch_warnings():
        warnings.simplefilter("ignore", tilemu.KernelWarning)
        run = _kernel[1](body, *arrays.values())
    kinds = [fault.kind if fault.severity == "error" else f"{fault.kind} warning" for fault in run.faults]
    return SimpleNamespace(**arrays, run=run, kinds=kinds, text="\n".join(map(str, run.faults)))


def clean(call, **options):
    result = launch(call, **options)
    assert not result.kinds, result.text
    return result


def whole(array):
    return asc.DataCopyExtParams(1, array.nbytes, 0, 0, 0)


def undefined_elements(tensor, shape):
    """Which elements of a tensor the checker holds to be undefined; for use inside `call`."""
    from tilemu.emulator.machine.core import current_core

    return current_core().ub.undefined.window(tensor.view.operand("", shape)).load() != 0


def mask_after(call, **options):
    from tilemu.emulator.machine.core import current_core

    masks = []
    clean(lambda t: (call(t), masks.append(current_core().modes.mask)), **options)
    return masks[0]


def random(shape, dtype, scale=3.0, seed=0):
    return (np.random.default_rng(seed).standard_normal(shape) * scale).astype(dtype)


def assert_close(got, exact, ulps, floor=0.0):
    """Within `ulps` of the float64 values, with the unit taken at no less than `floor`."""
    exact = np.broadcast_to(exact, got.shape)
    with np.errstate(all="ignore"):
        rounded = exact.astype(got.dtype)
        unit = np.spacing(np.maximum(np.abs(rounded), got.dtype.type(floor))).astype(np.float64)
        good = (np.abs(got - exact) <= ulps * unit) | (got == rounded) | (np.isnan(got) & np.isnan(exact))
    assert good.all(), f"{got[~good][:5]} should be {exact[~good][:5]}"
