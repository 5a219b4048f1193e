"""The memory of torch's "npu" tensors: what has been written of it, and how a kernel sees it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from tilemu.emulator.machine.launch import Launch
from tilemu.emulator.memory.coverage import Coverage
from tilemu.emulator.memory.gm import Marked
from tilemu.emulator.reporting import FaultLog
from tilemu.emulator.run import Run
from tilemu.emulator.settings import current_settings
from tilemu.emulator.sites import Line, Site
from tilemu.frontends.pyasc.datatypes import DataType
from tilemu.frontends.pyasc.global_tensor import GlobalAddress

_HOST = -1  # in place of a core

# Each function here takes plain tensors. The record of an empty one lives on its storage, which its views share.


def start_undefined(tensor: Any) -> None:
    storage = tensor.untyped_storage()
    if storage.nbytes():
        storage.written = Coverage(storage.nbytes())


def _written(tensor: Any) -> Coverage | None:
    """None if all of it is defined."""
    with suppress(NotImplementedError):  # a sparse tensor has no storage
        written: Coverage | None = getattr(storage := tensor.untyped_storage(), "written", None)
        return written if written and written.size == storage.nbytes() else None
    return None


def _span(tensor: Any) -> tuple[int, int]:
    """The bytes of its storage from its first element to its last."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    first = tensor.storage_offset()
    return first * tensor.itemsize, (first + (last + 1 if tensor.numel() else 0)) * tensor.itemsize


def note_write(tensor: Any) -> None:
    """torch has written it, or some of it."""
    if (written := _written(tensor)) and tensor.numel():
        written.add_range(*_span(tensor))


def check_read(tensor: Any, line: Line) -> None:
    """The host looks at its values. The warning goes out in a Run with no cores."""
    if not (written := _written(tensor)) or not len(gaps := written.gaps()):
        return
    undefined = torch.zeros(written.size // tensor.itemsize, dtype=torch.bool)
    for start, end in gaps.tolist():
        undefined[start // tensor.itemsize : -(-end // tensor.itemsize)] = True
    missing = np.flatnonzero(undefined.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).numpy())
    if not missing.size:
        return
    settings = current_settings()
    log, run = FaultLog(settings, str), Run(kernel="copy to the host", chip=settings.chip, cores=0)
    summary = (
        f"the host copies back what nothing has written: {missing.size:,} of the tensor's {tensor.numel():,} elements, "
        f"between {missing[0]:,} and {missing[-1]:,}"
    )
    try:
        log.add("unwritten", "warning", _HOST, Site(line), summary, "Let the kernel write all of it.", None)
    finally:
        run.faults = list(log.faults.values())
        for observer in settings.observers if run.faults else ():
            observer(run)


def _copy_ranges(source: Coverage, target: Coverage, shift: int) -> None:
    edges = np.clip(np.array([0, *source.gaps().reshape(-1), source.size]) + shift, 0, target.size)
    for start, end in edges.reshape(-1, 2).tolist():
        if start < end:
            target.add_range(start, end)


class DeviceArguments:
    """The npu tensors of one launch. Nothing is copied: a kernel gets an address, and knows no strides."""

    def __init__(self, launch: Launch, given: dict[str, Marked]) -> None:
        self.addresses: dict[str, GlobalAddress] = {}
        self._coverages: list[tuple[Coverage, Coverage, int]] = []
        plain = {name: marked.array.as_subclass(torch.Tensor).detach() for name, marked in given.items()}
        for names in _overlapping(plain):
            tensors = [plain[name] for name in names]
            starts, ends = zip(*map(_span, tensors), strict=True)
            start, end, first = min(starts), max(ends), tensors[0]
            storage, kept, written = first.untyped_storage(), _written(first), None
            if all(tensor.dtype == first.dtype for tensor in tensors):
                memory = first.as_strided([(end - start) // first.itemsize], [1], start // first.itemsize)
            else:
                memory = torch.empty(0, dtype=torch.uint8).set_(storage, start, [end - start])
            if kept and start < end:
                _copy_ranges(kept, written := Coverage(end - start), -start)
                self._coverages.append((written, kept, start))
            role = given[names[0]].role if len(names) == 1 and first.nbytes == end - start else None
            marked = Marked(memory, role, slack=end == storage.nbytes(), written=written)
            argument = launch.argument(names[0], marked)
            for name, tensor, own_start in zip(names, tensors, starts, strict=True):
                dtype = DataType("int8" if tensor.dtype == torch.bool else tensor.dtype)
                self.addresses[name] = GlobalAddress(argument, dtype, own_start - start)

    def keep_writes(self) -> None:
        for written, kept, start in self._coverages:
            _copy_ranges(written, kept, start)


def _overlapping(tensors: dict[str, Any]) -> Iterator[list[str]]:
    """Tensors that share bytes are one memory. Other views of one storage keep their own bounds."""
    groups: list[list[str]] = []
    reach: tuple[int, int] | None = None
    for place, (start, end), name in sorted((t.untyped_storage().data_ptr(), _span(t), n) for n, t in tensors.items()):
        if reach and reach[0] == place and start < reach[1]:
            groups[-1].append(name)
            reach = place, max(end, reach[1])
        else:
            groups.append([name])
            reach = place, end
    return (sorted(names, key=list(tensors).index) for names in groups)
