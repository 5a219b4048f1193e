"""The part of `asc` that the subjects use, on the oracle's machine."""

from functools import partial
from types import SimpleNamespace

import numpy as np
from mutation.oracle import copies, tensors, tiles, vector
from mutation.oracle.machine import Machine, this_core
from mutation.oracle.tensors import Allocation, Tensor, Type, require


class _Names:
    """An enumeration whose members are their own names."""

    def __getattr__(self, name):
        return name


class Kernel:
    def __init__(self, function, auto_sync, machines):
        self.function, self.auto_sync, self.machines = function, auto_sync, machines

    def __call__(self, *args):
        return self.function(*args)

    def __getitem__(self, cores):
        return partial(self._launch, cores)

    def _launch(self, cores, *args):
        arguments, values = {}, list(args)
        for index, array in enumerate(args):
            if isinstance(array, np.ndarray):
                arguments[name := f"argument {index}"] = np.frombuffer(array.tobytes(), np.uint8)
                values[index] = Tensor(Allocation(name, range(array.nbytes)), 0, Type(array.dtype))
        machine = Machine(arguments, cores, self.auto_sync)
        self.machines.append(machine)
        machine.run(partial(self.function, *values))
        for array, value in zip(args, values, strict=True):
            if isinstance(array, np.ndarray):
                array.flat = machine.state[value.memory].data.view(array.dtype)


def _flag(action, event, event_id):
    require(0 <= event_id < 8, "range")
    getattr(this_core(), action)(event, event_id)


def _set_atomic(operation, dtype=None):
    this_core().atomic = operation


def _strides(*defaults):
    return lambda *given: given + defaults[len(given) :]


_TYPES = {name: Type(name) for name in ("uint8", "int16", "int32", "float16", "float32")}
NAMES = {
    **_TYPES,
    **vector.CALLS,
    **dict.fromkeys(("TPosition", "HardEvent", "PipeID", "RoundMode", "ReduceOrder", "CacheLine"), _Names()),
    **{name: getattr(tensors, name) for name in ("TPipe", "TQue", "TBuf", "LocalMemAllocator")},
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
    "compute": tiles.compute,
    "number": lambda value, dtype: dtype.numpy.type(value),
    "ceildiv": lambda x, y: -(-x // y),
    "get_block_idx": lambda: this_core().index,
    "get_block_num": lambda: len(this_core().machine.cores),
    "pipe_barrier": lambda pipe: this_core().barrier(pipe.removeprefix("PIPE_")),
    "sync_all": lambda: this_core().sync_all(),
    "data_cache_clean_and_invalid": lambda entire, tensor: this_core().machine.write_back(this_core().index),
}


def oracle_language(auto_sync, machines):
    """An `asc` whose launches append their Machine to `machines`."""
    return SimpleNamespace(**NAMES, jit=partial(Kernel, auto_sync=auto_sync, machines=machines))
