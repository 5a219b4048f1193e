"""Global memory (GM): the caller's arrays, which a failed launch leaves as they were."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tilemu.emulator.arrays import as_numpy, mark_written, takes_results
from tilemu.emulator.dtypes import Array, as_dtype

MAX_ARGUMENT_BYTES = 64 << 30  # the memory of the largest A2 card


class Argument:
    """One array argument. Without `compute` it needs only a shape and a dtype."""

    def __init__(self, name: str, value: Any, compute: bool, before_write: Callable[[Array], object] | None) -> None:
        self.name, self.before_write = name, before_write
        self.dtype = as_dtype(value.dtype)
        self.size = math.prod(map(int, value.shape)) * self.dtype.itemsize
        if self.size > MAX_ARGUMENT_BYTES:
            raise ValueError(f"{name} takes {self.size:,} bytes; the limit is {MAX_ARGUMENT_BYTES >> 30} GiB")
        if compute and not hasattr(value, "__array__"):
            raise TypeError(f"{name} holds no data; pass an array, or launch under capture(compute=False)")
        self.given = value
        self.source: Array = as_numpy(value) if compute else np.empty(0, self.dtype)
        self._use(np.ascontiguousarray(self.source, self.dtype))
        self.backup: Array | None = None

    def _use(self, array: Array) -> None:
        self.bytes: Array = array.reshape(-1).view(np.uint8)
        self.staged = not np.may_share_memory(array, self.source)

    def unshare(self) -> None:
        """Work on a copy, so that another argument in the same array does not see the writes."""
        if not self.staged:
            self._use(self.source.copy())

    def begin_writing(self) -> None:
        if not takes_results(self.source):
            raise ValueError(
                f"the kernel writes {self.name}, which is read-only (a list, a JAX array or a broadcast view "
                "cannot take results); pass a writable NumPy array or torch tensor"
            )
        if self.before_write:
            self.before_write(self.source)
        # A fresh output is all zeros, and those need no memory.
        self.backup = self.bytes.copy() if self.bytes.max(initial=0) else np.zeros(self.size, np.uint8)

    def finish(self, keep: bool) -> None:
        """Keep or undo the writes, and let go of the data."""
        if self.backup is not None and keep:
            mark_written(self.given)
        if self.backup is not None and keep and self.staged:
            # Only what changed: another argument may have written the same array.
            changed = (self.bytes != self.backup).reshape(*self.source.shape, -1).any(axis=-1)
            np.copyto(self.source, self.bytes.view(self.dtype).reshape(self.source.shape), where=changed)
        elif self.backup is not None and not keep:
            self.bytes[:] = self.backup
        self.source = self.bytes = np.empty(0, np.uint8)
        self.given = self.backup = None

    def describe(self, lo: int, hi: int) -> str:
        """A byte range as a slice of elements."""
        itemsize = self.dtype.itemsize
        return f"{self.name}[{lo // itemsize}:{-(-hi // itemsize)}]"
