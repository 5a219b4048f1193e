"""GlobalAddress and GlobalTensor: typed pointers into a kernel's array arguments."""

from __future__ import annotations

import operator
from typing import Any, NoReturn, SupportsIndex, cast

from tilemu.emulator.memory.gm import Argument
from tilemu.emulator.runtime import tensors
from tilemu.emulator.runtime.enums import CacheMode, CacheRwMode
from tilemu.emulator.runtime.tensors import GmView
from tilemu.frontends.pyasc.datatypes import DataType, KnownTypes, data_type_of
from tilemu.frontends.pyasc.frames import here, report
from tilemu.frontends.pyasc.local_tensor import view_start
from tilemu.frontends.pyasc.params import ShapeInfo
from tilemu.frontends.pyasc.scalars import convert, element_offset, from_memory, integer

_new = object.__new__


class GlobalAddress:
    """What a kernel gets for an array argument. Adding to it counts elements."""

    def __init__(self, argument: Argument, dtype: DataType, offset: int = 0) -> None:
        self.argument, self.dtype, self.offset = argument, dtype, offset

    def __add__(self, elements: SupportsIndex) -> GlobalAddress:
        count = element_offset(elements)
        if not -(2**31) <= count < 2**31:
            cure = "Index a GlobalTensor instead, which takes 64-bit offsets."
            report("range", f"adds {count} to an address, but that offset goes through int32", cure)
        # The offset passes through uint32, so a negative one points far away.
        return GlobalAddress(self.argument, self.dtype, self.offset + count % 2**32 * self.dtype.sizeof())

    def __repr__(self) -> str:
        return f"GlobalAddress({self.argument.name} + {self.offset // self.dtype.sizeof()}, {self.dtype})"


class _Nowhere:
    def __getattr__(self, name: object) -> NoReturn:
        raise ValueError("this GlobalTensor points nowhere yet; call its set_global_buffer first")

    __getitem__ = __getattr__


_NOWHERE = cast(GmView, _Nowhere())


class GlobalTensor(tensors.GlobalTensor):
    """A pointer into an array argument, once `set_global_buffer` is called. `t[k:]` is a view from element k."""

    __slots__ = ("_end", "_shape_info")

    def __init__(self) -> None:
        self.view, self.offset, self._end = _NOWHERE, 0, 0
        self._shape_info: ShapeInfo | None = None

    def set_global_buffer(self, buffer: GlobalAddress, buffer_size: SupportsIndex | None = None) -> None:
        """Point it at an address. As on the chip, `buffer_size` (elements) limits nothing; the argument's size does."""
        if not isinstance(buffer, GlobalAddress):
            raise TypeError(f"set_global_buffer takes an array argument of the kernel, not {type(buffer).__name__}")
        self.view, self.offset = GmView(buffer.argument, buffer.dtype.dtype), buffer.offset
        if self._shape_info:
            self.set_shape_info(self._shape_info)
        self._end = self.offset + operator.index(buffer_size or 0) * buffer.dtype.sizeof()

    @property
    def dtype(self) -> DataType:
        """The type of its elements."""
        return data_type_of(self.view.dtype)

    def __getitem__(self, index: Any) -> GlobalTensor:
        tensor = _new(GlobalTensor)
        tensor.view = view = self.view
        tensor.offset = self.offset + view_start(index) * view.dtype.itemsize
        tensor._end, tensor._shape_info = self._end, self._shape_info
        return tensor

    __call__ = __getitem__

    def get_value(self, offset: SupportsIndex) -> Any:
        """Read one element on the scalar pipe."""
        return from_memory(self.load(here(), element_offset(offset)), data_type_of(self.view.dtype))

    def set_value(self, offset: SupportsIndex, value: Any) -> None:
        """Write one element on the scalar pipe, into this core's cache."""
        self.store(here(), element_offset(offset), convert(value, self.view.dtype))

    def get_size(self) -> int:
        """The elements that are left of `buffer_size`."""
        return integer(max(0, self._end - self.offset) // self.view.dtype.itemsize, KnownTypes.uint64)

    def get_phy_addr(self, offset: SupportsIndex = 0) -> GlobalAddress:
        """The address of element `offset`."""
        return GlobalAddress(self.view.argument, self.dtype, self[offset].offset)

    def get_shape_info(self) -> ShapeInfo:
        """What `set_shape_info` gave it."""
        return self._shape_info or ShapeInfo()

    def set_shape_info(self, shape_info: ShapeInfo) -> None:
        """Keep a shape with the tensor."""
        self._shape_info = shape_info
        if self.view is not _NOWHERE:
            self.view = self.view._replace(shape_info=shape_info.plain)

    def set_l2_cache_hint(
        self, mode: CacheMode = CacheMode.CACHE_MODE_NORMAL, rw_mode: CacheRwMode = CacheRwMode.RW
    ) -> None:
        """With CACHE_MODE_DISABLE its copies bypass L2, which changes only their time."""
        self.view = self.view.hinted(mode, rw_mode)
