"""printf and dump_tensor. They look at memory without touching it, so they raise no faults."""

import re
from typing import Any

import numpy as np

from tilemu.emulator.machine.core import current_core
from tilemu.emulator.runtime.calls import action
from tilemu.emulator.runtime.params import ShapeInfo
from tilemu.emulator.runtime.tensors import GlobalTensor, LocalTensor

_CONVERSION = re.compile(r"%([-+ #0]*\d*(?:\.\d+)?)[lhz]*([diuxXofeEgGscp%])")


def printf(desc: str, *params: Any) -> None:
    """C's printf. None stands for a value that compute=False does not have, and prints as a question mark."""
    remaining = list(params)

    def convert(match: re.Match[str]) -> str:
        flags, letter = match.groups()
        if letter == "%":
            return "%"
        if not remaining:
            raise TypeError(f"printf has too few values for {desc!r}")
        value = remaining.pop(0)
        if letter in "sp" or value is None:
            return "?" if value is None else str(value)
        return f"%{flags}{letter}" % (float(value) if letter in "feEgG" else int(value))

    print(_CONVERSION.sub(convert, desc), end="")


@action
def dump_tensor(
    tensor: LocalTensor | GlobalTensor, desc: int, dump_size: int, shape_info: ShapeInfo | None = None
) -> None:
    """Print the first `dump_size` elements under the number `desc`; undefined ones show as `--`."""
    _dump(tensor, desc, 0, dump_size, shape_info)


@action
def dump_acc_chk_point(tensor: LocalTensor | GlobalTensor, index: int, count_off: int, dump_size: int) -> None:
    """Like `dump_tensor`, from element `count_off`."""
    _dump(tensor, index, count_off, dump_size, None)


def _dump(tensor: LocalTensor | GlobalTensor, desc: int, first: int, count: int, shape_info: ShapeInfo | None) -> None:
    core, dtype = current_core(), tensor.view.dtype
    skipped, size = first * dtype.itemsize, count * dtype.itemsize
    if isinstance(tensor, LocalTensor):
        start = tensor.view.address + skipped
        where, span = tensor.view.buffer.name, slice(start, min(start + size, core.ub.size))
        data, undefined = core.ub.bytes[span], core.ub.undefined.marks[span]
    else:
        start = tensor.offset + skipped
        where, data = tensor.view.argument.name, tensor.view.argument.bytes[start : start + size]
        undefined = np.zeros_like(data)
    print(f"DumpTensor: desc={desc}, core={core.index}, tensor={where}, data_type={dtype.name}")
    if core.compute:
        texts = np.where(undefined.reshape(-1, dtype.itemsize).any(axis=1), "--", list(map(str, data.view(dtype))))
        width = shape_info.dims[-1] if shape_info and shape_info.dims else max(len(texts), 1)
        for start in range(0, len(texts), width):
            print(f"[{', '.join(texts[start : start + width])}]")
