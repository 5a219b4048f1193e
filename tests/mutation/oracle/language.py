"""The part of `asc` that the subjects use, on the oracle's machine."""

from functools import partial
from types import SimpleNamespace

import numpy as np
from mutation.oracle import copies, library, tensors, tiles, vector
from mutation.oracle.machine import Machine, this_core
from mutation.oracle.tensors import Allocation, Tensor, Type, require


class _Names:
    """An enumeration whose members are their own names."""

    def __getattr__(self, name):
        return name


class Kernel:
    def __init__(self, function, machines, **options):
        self.function, self.machines, self.options = function, machines, options

    def __call__(self, *args):
        return self.function(*args)

    def __getitem__(self, cores):
        return partial(self._launch, cores)

    def _launch(self, cores, *args):
        arguments, roles, values = {}, {}, list(args)
        arrays = [getattr(argument, "array", argument) for argument in args]  # an output or workspace wraps its array
        for index, array in enumerate(arrays):
            if isinstance(array, np.ndarray):
                arguments[name := f"argument {index}"] = np.frombuffer(array.tobytes(), np.uint8)
                roles[name] = getattr(args[index], "role", None)
                values[index] = Tensor(Allocation(name, range(array.nbytes)), 0, Type(array.dtype))
        machine = Machine(arguments, roles, cores, **self.options)
        self.machines.append(machine)
        machine.run(partial(self.function, *values))
        for array, value in zip(arrays, values, strict=True):
            if isinstance(array, np.ndarray):
                array.flat = machine.state[value.memory].data.view(array.dtype)
                machine.stored = np.append(machine.stored, array)


def _flag(action, event, event_id):
    require(0 <= event_id < 8, "range")
    getattr(this_core(), action)(event, event_id)


def _set_atomic(operation, dtype=None):
    this_core().atomic = operation


def _strides(*defaults):
    return lambda *given: given + defaults[len(given) :]


_TYPES = {name: Type(name) for name in ("uint8", "int16", "int32", "uint32", "float16", "float32")}
NAMES = {
    **_TYPES,
    **vector.CALLS,
    **dict.fromkeys(("TPosition", "HardEvent", "PipeID", "RoundMode", "ReduceOrder", "CacheLine"), _Names()),
    **dict.fromkeys(("CMPMODE", "SelMode", "MaskMode", "KernelType"), _Names()),
    **{name: getattr(tensors, name) for name in ("TPipe", "TQue", "TBuf", "TBufPool", "LocalMemAllocator")},
    **{name: getattr(copies, name) for name in vars(copies) if name.startswith(("data_copy", "DataCopy"))},
    **{name: partial(_flag, name) for name in ("set_flag", "wait_flag")},
    **{f"set_atomic_{operation}": partial(_set_atomic, operation) for operation in ("add", "max", "min")},
    "set_atomic_none": partial(_set_atomic, None),
    "KnownTypes": SimpleNamespace(**_TYPES),
    "ConstExpr": list,  # anything that takes a subscript
    "GlobalTensor": Tensor,
    "LocalTensor": tensors.local_tensor,
    "UnaryRepeatParams": _strides(1, 1, 8, 8),
    "BinaryRepeatParams": _strides(1, 1, 1, 8, 8, 8),
    "CopyRepeatParams": _strides(0, 0, 0, 0),
    "BrcbRepeatParams": _strides(1, 8),
    "adv": library.adv,
    "compute": tiles.compute,
    "number": lambda value, dtype: dtype.numpy.type(value),
    "ceildiv": lambda x, y: -(-x // y),
    "get_block_idx": lambda: this_core().index,
    "get_block_num": lambda: len(this_core().machine.cores),
    "pipe_barrier": lambda pipe: this_core().barrier(pipe.removeprefix("PIPE_")),
    "sync_all": lambda: this_core().sync_all(),
    "data_cache_clean_and_invalid": lambda lines, tensor: this_core().flush(lines, tensor),
}


def oracle_language(machines, **options):
    """An `asc` whose launches append their Machine to `machines`."""

    def jit(function=None, kernel_type=None):
        return Kernel(function, machines, **options) if function else jit

    return SimpleNamespace(**NAMES, jit=jit)
