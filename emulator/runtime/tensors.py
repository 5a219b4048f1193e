"""Tensors: typed views of the UB and of GM. Offsets and indices count elements, and addresses and sizes bytes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any, Final, NamedTuple, Self

from tilemu.emulator.chips import BLOCK
from tilemu.emulator.dtypes import DType
from tilemu.emulator.elements import bit_width
from tilemu.emulator.machine import scalar_pipe
from tilemu.emulator.machine.core import Core, current_core
from tilemu.emulator.memory.footprints import Footprint, contiguous, strided
from tilemu.emulator.memory.gm import Argument
from tilemu.emulator.memory.ub import CACHE_LIMIT, Buffer
from tilemu.emulator.records import Operand
from tilemu.emulator.reporting import report
from tilemu.emulator.runtime.enums import CacheMode, CacheRwMode, TPosition
from tilemu.emulator.runtime.params import ShapeInfo
from tilemu.emulator.sites import Site

_new = object.__new__


@dataclass(slots=True, eq=False)
class UbView:
    """All that a decoder can tell of a LocalTensor. Make one with `ub_view`, so that equal views are one object."""

    buffer: Final[Buffer]
    address: Final[int]
    dtype: Final[DType]
    size: Final[int]
    shape_info: Final[ShapeInfo | None]
    fence: Final[int] = 0  # the address at which its part of a shared buffer ends; 0 where it has the whole

    @property
    def count(self) -> int:
        return self.size * 8 // bit_width(self.dtype)

    @property
    def position(self) -> TPosition:
        return TPosition.__members__.get(self.buffer.label, TPosition.VECCALC)

    def at(self, offset: int) -> "UbView":
        shift = offset * bit_width(self.dtype) // 8
        return ub_view(self.buffer, self.address + shift, self.dtype, self.size - shift, self.shape_info, self.fence)

    def retyped(self, dtype: DType) -> "UbView":
        return ub_view(self.buffer, self.address, dtype, self.size, self.shape_info, self.fence)

    def resized(self, size: int) -> "UbView":
        return ub_view(self.buffer, self.address, self.dtype, size, self.shape_info, self.fence)

    def shaped(self, shape_info: ShapeInfo) -> "UbView":
        return ub_view(self.buffer, self.address, self.dtype, self.size, shape_info, self.fence)

    def check_fence(self, role: str, end: int) -> None:
        """The chip allows it, but the bytes beyond usually belong to another tensor. Past the buffer is an error."""
        if self.fence < end <= self.buffer.end:
            summary = f"takes {role} {end - self.fence} bytes past the size that `get_with_offset` gave it"
            cure = f"Ask for more elements, and keep the next tensor of {self.buffer.name} clear of them."
            report("out-of-bounds", summary, cure, severity="warning", about=role)

    def operand(
        self,
        role: str,
        shape: tuple[int, ...] | Footprint,
        strides: tuple[int, ...] | None = None,
        *,
        dtype: DType | None = None,
        offset: int = 0,
        lanes: int = 0,
        walk: tuple[int, int] = (1, 8),
        align: int = BLOCK,
        lead: int = 0,
    ) -> Operand:
        """Elements of this view as an instruction's operand. `strides`, `offset` and `lead` are in bytes."""
        dtype = self.dtype if dtype is None else dtype
        if not isinstance(shape, Footprint):
            shape = contiguous(shape, dtype.itemsize) if strides is None else strided(shape, strides, dtype.itemsize)
        if self.fence and shape.size:
            self.check_fence(role, self.address + offset + lead + shape.hi)
        return Operand(role, self.buffer, self.address + offset + lead, dtype, shape, lanes, walk, align, lead)


ub_view = lru_cache(maxsize=CACHE_LIMIT)(UbView)


class Lease:
    """The right to use a buffer, from its allocation until it is freed. A tensor and its views share one."""

    __slots__ = ("buffer", "freed_at", "is_queued", "site", "tag")

    def __init__(self, buffer: Buffer, site: Site | None = None) -> None:
        self.buffer, self.site = buffer, site
        self.freed_at: Site | None = None
        self.is_queued = False
        self.tag: Any = 0  # the kernel's own


class LocalTensor:
    __slots__ = ("lease", "view")
    view: UbView
    lease: Lease

    @classmethod
    def of(cls, view: UbView, lease: Lease | None = None) -> Self:
        tensor = _new(cls)
        tensor.view, tensor.lease = view, lease or Lease(view.buffer)
        return tensor

    @classmethod
    def whole(cls, lease: Lease, dtype: DType) -> Self:
        tensor, buffer = _new(cls), lease.buffer
        tensor.view, tensor.lease = ub_view(buffer, buffer.start, dtype, buffer.size, None, 0), lease
        return tensor

    def use(self, site: Site) -> UbView:
        """The view, for a call that reads or writes it."""
        if freed_at := self.lease.freed_at:
            name, cure = self.view.buffer.name, "Free it after its last use."
            report("lifetime", f"uses {name} after {freed_at} freed it", cure, site=site, about=name)
        return self.view

    def load(self, site: Site, index: int) -> Any:
        """One element, or None under compute=False."""
        view = self.use(site) if self.lease.freed_at else self.view
        if view.fence:
            _check_element(site, view, index)
        return scalar_pipe.load_ub(core_at(site), view.buffer, view.address + index * view.dtype.itemsize, view.dtype)

    def store(self, site: Site, index: int, value: Any) -> None:
        view = self.use(site) if self.lease.freed_at else self.view
        if view.fence:
            _check_element(site, view, index)
        scalar_pipe.store_ub(core_at(site), view.buffer, view.address + index * view.dtype.itemsize, view.dtype, value)


def _check_element(site: Site, view: UbView, index: int) -> None:
    core_at(site)
    view.check_fence("an element", view.address + (index + 1) * view.dtype.itemsize)


class GmView(NamedTuple):
    """All that a decoder can tell of a GlobalTensor. The offset is left out, so a loop reuses the decoded call."""

    argument: Argument
    dtype: DType
    uncached: int = 0  # a CacheRwMode
    shape_info: ShapeInfo | None = None

    def hinted(self, mode: CacheMode, rw_mode: CacheRwMode) -> "GmView":
        others = self.uncached & ~rw_mode
        return self._replace(uncached=others | rw_mode if mode == CacheMode.CACHE_MODE_DISABLE else others)


class GlobalTensor:
    __slots__ = ("offset", "view")

    def __init__(self, view: GmView, offset: int = 0) -> None:
        self.view, self.offset = view, offset  # in bytes

    def load(self, site: Site, index: int) -> Any:
        """One element, or None under compute=False."""
        argument, dtype, _, _ = self.view
        return scalar_pipe.load_gm(core_at(site), argument, self.offset + index * dtype.itemsize, dtype)

    def store(self, site: Site, index: int, value: Any) -> None:
        argument, dtype, _, _ = self.view
        scalar_pipe.store_gm(core_at(site), argument, self.offset + index * dtype.itemsize, dtype, value)


def core_at(site: Site) -> Core:
    """The running core, told where its next call comes from."""
    core = current_core()
    core.site = site
    return core


def view_at(address: int, dtype: DType, undeclared: Iterable[Buffer] = ()) -> UbView:
    """A view from a raw UB address, in the latest buffer declared there, or else in one of the others."""
    core = current_core()
    buffers = chain(reversed(core.buffers), undeclared)
    buffer = next((buffer for buffer in buffers if buffer.start <= address < buffer.end), None)
    if buffer is None:
        core.halt("out-of-bounds", f"uses UB address {address}, which is in no buffer", "Take it from `get_phy_addr`.")
    return ub_view(buffer, address, dtype, buffer.end - address, None)
