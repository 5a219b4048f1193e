"""Global memory (GM): the caller's arrays, which a failed launch leaves as they were."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from tilemu.emulator.arrays import as_numpy, mark_written, takes_results
from tilemu.emulator.chips import BLOCK, round_up
from tilemu.emulator.dtypes import Array, as_dtype
from tilemu.emulator.memory.coverage import Coverage
from tilemu.emulator.memory.footprints import Footprint
from tilemu.emulator.sites import Site

MAX_ARGUMENT_BYTES = 64 << 30  # the memory of the largest A2 card


@dataclass(frozen=True)
class Marked:
    """An array, with what the host knows about it. A launch takes it in place of the array."""

    array: Any
    role: Literal["output", "workspace"] | None = None
    """Both start undefined, and an output must be written in full."""
    slack: bool = False
    """Whether the runtime allocated it, which rounds the size up to 32 bytes and adds 32 more."""
    written: Coverage | None = None
    """For device memory that started undefined and outlives a launch: what it holds so far. A launch adds to it."""

    @property
    def shape(self) -> Any:
        return self.array.shape

    @property
    def dtype(self) -> Any:
        return self.array.dtype


def output(array: Any) -> Marked:
    """Mark a kernel's argument as an output: it starts undefined, and the launch must write all of it."""
    return _with_role(array, "output")


def workspace(array: Any) -> Marked:
    """Mark a kernel's argument as a workspace: it starts undefined, whatever the array holds."""
    return _with_role(array, "workspace")


def _with_role(array: Any, role: Literal["output", "workspace"]) -> Marked:
    if not (hasattr(array, "shape") and hasattr(array, "dtype")) or isinstance(array, np.generic):
        raise TypeError(f"{role} takes a NumPy array or a torch tensor, not {type(array).__name__}")
    return replace(array, role=role) if isinstance(array, Marked) else Marked(array, role)


class Store(NamedTuple):
    """Who wrote which bytes of a caller's array."""

    array: Array
    name: str  # of the kernel's argument
    core: int
    site: Site
    offset: int
    footprint: Footprint

    def covers(self, byte: int) -> bool:
        inside = self.footprint.lo <= byte - self.offset < self.footprint.hi
        return inside and (self.footprint.dense or byte - self.offset in self.footprint.offsets())


class Argument:
    """One array argument. Without `compute` it needs only a shape and a dtype."""

    def __init__(self, name: str, value: Any, compute: bool, before_write: Callable[[Array], object] | None) -> None:
        self.name, self.before_write = name, before_write
        marked = value if isinstance(value, Marked) else Marked(value)
        value, self.role = marked.array, marked.role
        self.dtype = as_dtype(value.dtype)
        self.size = math.prod(map(int, value.shape)) * self.dtype.itemsize
        if self.size > MAX_ARGUMENT_BYTES:
            raise ValueError(f"{name} takes {self.size:,} bytes; the limit is {MAX_ARGUMENT_BYTES >> 30} GiB")
        if compute and not hasattr(value, "__array__"):
            raise TypeError(f"{name} holds no data; pass an array, or launch under capture(compute=False)")
        self.slack_end = round_up(self.size) + BLOCK if marked.slack else self.size
        self.kept_written = marked.written
        self.written = marked.written if marked.written and not self.role else Coverage(self.size)
        self.has_undefined = bool(self.role or (marked.written and len(marked.written.gaps())))
        self.fresh: Coverage | None = None  # once a workspace has been given stale bytes: all the others
        self.last_store: tuple[int, Site] | None = None  # its core and site
        self.stores: list[Store] | None = None  # where each is to be added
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

    def note_store(self, core: int, site: Site, offset: int, footprint: Footprint) -> None:
        self.written.add(footprint, offset)
        self.last_store = core, site
        if self.fresh:
            self.fresh.add(footprint, offset)
        if self.stores is not None:
            self.stores.append(Store(self.source, self.name, core, site, offset, footprint))

    def note_stale(self, offsets: Array) -> None:
        if self.fresh is None:
            self.fresh = Coverage(self.size)
            self.fresh.add_range(0, self.size)
        self.fresh.remove(offsets)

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
        if keep and self.role and self.kept_written:
            self.kept_written.include(self.written)
        if self.backup is not None and keep:
            mark_written(self.given)
        if self.backup is not None and keep and self.staged:
            # Only what changed: another argument may have written the same array.
            changed = (self.bytes != self.backup).reshape(*self.source.shape, self.dtype.itemsize).any(axis=-1)
            np.copyto(self.source, self.bytes.view(self.dtype).reshape(self.source.shape), where=changed)
        elif self.backup is not None and not keep:
            self.bytes[:] = self.backup
        self.source = self.bytes = np.empty(0, np.uint8)
        self.given = self.backup = None

    def describe(self, lo: int, hi: int) -> str:
        """A byte range as a slice of elements."""
        itemsize = self.dtype.itemsize
        return f"{self.name}[{lo // itemsize}:{-(-hi // itemsize)}]"
