"""GlobalAddress and GlobalTensor: typed pointers into a kernel's array arguments."""

from __future__ import annotations

import operator
from sys import _getframe
from typing import Any, NamedTuple, NoReturn, SupportsIndex, cast

from tilemu.emulator import scalar_pipe
from tilemu.emulator.core import current_core, report
from tilemu.emulator.gm import Argument
from tilemu.emulator.language.datatypes import DataType, KnownTypes
from tilemu.emulator.language.enums import CacheMode, CacheRwMode
from tilemu.emulator.language.local_tensor import view_start
from tilemu.emulator.language.params import ShapeInfo
from tilemu.emulator.language.scalars import Scalar, convert, element_offset, from_memory, number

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


class Target(NamedTuple):
    """All that a decoded call knows of a GlobalTensor."""

    argument: Argument
    type: DataType
    uncached: int = 0  # a CacheRwMode


class _Nowhere:
    def __getattr__(self, name: object) -> NoReturn:
        raise ValueError("this GlobalTensor points nowhere yet; call its set_global_buffer first")

    __getitem__ = __getattr__


class GlobalTensor:
    __slots__ = ("end", "key", "offset", "shape_info")

    def __init__(self) -> None:
        self.key = cast(Target, _Nowhere())
        self.offset = self.end = 0  # in bytes
        self.shape_info: ShapeInfo | None = None

    def set_global_buffer(self, buffer: GlobalAddress, buffer_size: SupportsIndex | None = None) -> None:
        """As on the chip, `buffer_size` limits nothing; accesses are checked against the argument itself."""
        if not isinstance(buffer, GlobalAddress):
            raise TypeError(f"set_global_buffer takes an array argument of the kernel, not {type(buffer).__name__}")
        self.key, self.offset = Target(buffer.argument, buffer.dtype), buffer.offset
        self.end = self.offset + operator.index(buffer_size or 0) * buffer.dtype.sizeof()

    @property
    def dtype(self) -> DataType:
        return self.key.type

    def __getitem__(self, index: Any) -> GlobalTensor:
        tensor = _new(GlobalTensor)
        tensor.key = target = self.key
        tensor.offset = self.offset + element_offset(view_start(index)) * target[1].dtype.itemsize
        tensor.end, tensor.shape_info = self.end, self.shape_info
        return tensor

    __call__ = __getitem__

    def get_value(self, offset: SupportsIndex) -> Scalar:
        core, (argument, dtype, _) = current_core(), self.key
        at = self.offset + element_offset(offset) * dtype.sizeof()
        return from_memory(scalar_pipe.load_gm(core, argument, at, dtype.dtype, core.line(_getframe(1))), dtype)

    def set_value(self, offset: SupportsIndex, value: Any) -> None:
        core, (argument, dtype, _) = current_core(), self.key
        at = self.offset + element_offset(offset) * dtype.sizeof()
        scalar_pipe.store_gm(core, argument, at, dtype.dtype, convert(value, dtype), core.line(_getframe(1)))

    def get_size(self) -> Scalar:
        return number(max(0, self.end - self.offset) // self.dtype.sizeof(), KnownTypes.uint64)

    def get_phy_addr(self, offset: SupportsIndex = 0) -> GlobalAddress:
        return GlobalAddress(self.key.argument, self.dtype, self[offset].offset)

    def get_shape_info(self) -> ShapeInfo:
        return self.shape_info or ShapeInfo()

    def set_shape_info(self, shape_info: ShapeInfo) -> None:
        self.shape_info = shape_info

    def set_l2_cache_hint(
        self, mode: CacheMode = CacheMode.CACHE_MODE_NORMAL, rw_mode: CacheRwMode = CacheRwMode.RW
    ) -> None:
        others = self.key.uncached & ~rw_mode
        self.key = self.key._replace(uncached=others | rw_mode if mode == CacheMode.CACHE_MODE_DISABLE else others)
