"""printf and dump_tensor. They look at memory without touching it, so they raise no faults."""

import operator
import re
from typing import Any, SupportsIndex

import numpy as np

from tilemu.emulator.core import current_core
from tilemu.emulator.language.global_tensor import GlobalTensor
from tilemu.emulator.language.local_tensor import LocalTensor
from tilemu.emulator.language.params import ShapeInfo
from tilemu.emulator.language.scalars import Unknown

_CONVERSION = re.compile(r"%([-+ #0]*\d*(?:\.\d+)?)[lhz]*([diuxXofeEgGscp%])")


def printf(desc: str, *params: Any) -> None:
    """C's printf. A value that compute=False does not have prints as a question mark."""
    remaining = list(params)

    def convert(match: re.Match[str]) -> str:
        flags, letter = match.groups()
        if letter == "%":
            return "%"
        if not remaining:
            raise TypeError(f"printf has too few values for {desc!r}")
        value = remaining.pop(0)
        if letter in "sp" or isinstance(value, Unknown):
            return str(value)
        return f"%{flags}{letter}" % (float(value) if letter in "feEgG" else int(value))

    print(_CONVERSION.sub(convert, desc), end="")


def dump_tensor(
    tensor: LocalTensor | GlobalTensor,
    desc: SupportsIndex,
    dump_size: SupportsIndex,
    shape_info: ShapeInfo | None = None,
) -> None:
    """Print the first `dump_size` elements; undefined ones show as `--`."""
    core, dtype = current_core(), tensor.dtype.dtype
    size = operator.index(dump_size) * dtype.itemsize
    if isinstance(tensor, LocalTensor):
        where, span = (tensor.key.buffer.name, slice(tensor.key.address, min(tensor.key.address + size, core.ub.size)))
        data, undefined = core.ub.bytes[span], core.ub.marks[span]
    else:
        where, data = (tensor.key.argument.name, tensor.key.argument.bytes[tensor.offset : tensor.offset + size])
        undefined = np.zeros_like(data)
    print(f"DumpTensor: desc={desc}, core={core.index}, tensor={where}, data_type={dtype.name}")
    if core.compute:
        texts = np.where(undefined.reshape(-1, dtype.itemsize).any(axis=1), "--", list(map(str, data.view(dtype))))
        width = shape_info.dims[-1] if shape_info and shape_info.dims else max(len(texts), 1)
        for start in range(0, len(texts), width):
            print(f"[{', '.join(texts[start : start + width])}]")


def dump_acc_chk_point(
    tensor: LocalTensor | GlobalTensor, index: SupportsIndex, count_off: SupportsIndex, dump_size: SupportsIndex
) -> None:
    dump_tensor(tensor[count_off], index, dump_size)
