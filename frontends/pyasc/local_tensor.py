"""LocalTensor: a typed view of the UB."""

from __future__ import annotations

import operator
from typing import Any, SupportsIndex

from tilemu.emulator.elements import bit_width
from tilemu.emulator.runtime import tensors
from tilemu.emulator.runtime.allocators import view_by_address
from tilemu.emulator.runtime.enums import TPosition
from tilemu.frontends.pyasc.datatypes import DataType, KnownTypes, data_type_of
from tilemu.frontends.pyasc.frames import here, warn_unportable
from tilemu.frontends.pyasc.params import ShapeInfo
from tilemu.frontends.pyasc.scalars import convert, element_offset, from_memory, int32, integer
from tilemu.frontends.pyasc.unsupported import Unsupported


def view_start(index: Any) -> int:
    """The first element of `t[k]` or `t[k:]`; both are views."""
    if type(index) is not slice:
        return element_offset(index)
    if index.step is not None:
        raise ValueError("a tensor view cannot have a step; give the instruction strides instead")
    if index.stop is not None:
        warn_unportable("pyasc has no slice with a stop", "Write t[k:], and give the call a count.")
    return 0 if index.start is None else element_offset(index.start)


class LocalTensor(tensors.LocalTensor):
    """`tile_size` elements laid over the UB at byte `addr`. `t[k:]` is a view from element k."""

    __slots__ = ()

    def __init__(
        self, dtype: DataType, pos: TPosition = TPosition.VECIN, addr: SupportsIndex = 0, tile_size: SupportsIndex = 0
    ) -> None:
        self.view = view_by_address(here(), pos, element_offset(addr), DataType(dtype).dtype, operator.index(tile_size))
        self.lease = tensors.Lease(self.view.buffer)

    @property
    def dtype(self) -> DataType:
        """The type of its elements."""
        return data_type_of(self.view.dtype)

    @property
    def shape(self) -> tuple[int, ...] | None:
        """What `set_shape_info` gave it."""
        return self.view.shape_info.dims if self.view.shape_info else None

    def __repr__(self) -> str:
        view = self.view
        return f"LocalTensor({view.dtype}, {view.size} bytes at UB address {view.address} in {view.buffer.name})"

    def __getitem__(self, index: Any) -> LocalTensor:
        return LocalTensor.of(self.view.at(view_start(index)), self.lease)

    __call__ = __getitem__
    print = to_file = Unsupported("LocalTensor.print or to_file", "they exist only in the vendor's CPU debugger")

    def reinterpret_cast(self, dtype: DataType) -> LocalTensor:
        """The same bytes as elements of another type."""
        return LocalTensor.of(self.view.retyped(DataType(dtype).dtype), self.lease)

    def get_value(self, index: SupportsIndex) -> Any:
        """Read one element on the scalar pipe."""
        return from_memory(self.load(here(), element_offset(index)), data_type_of(self.view.dtype))

    def set_value(self, index: SupportsIndex, value: Any) -> None:
        """Write one element on the scalar pipe."""
        self.store(here(), element_offset(index), convert(value, self.view.dtype))

    def get_size(self) -> int:
        """Its length in elements."""
        return int32(self.view.count)

    def set_size(self, size: SupportsIndex = 0) -> None:
        """Set its length in elements. As on the chip, that limits no access."""
        self.set_buffer_len(operator.index(size) * bit_width(self.view.dtype) // 8)

    def get_length(self) -> int:
        """Its length in bytes."""
        return integer(self.view.size, KnownTypes.uint32)

    def set_buffer_len(self, data_len: SupportsIndex) -> None:
        """Set its length in bytes."""
        self.view = self.view.resized(operator.index(data_len))

    def get_shape_info(self) -> ShapeInfo:
        """What `set_shape_info` gave it."""
        return ShapeInfo(*self.view.shape_info or ())

    def set_shape_info(self, shape_info: ShapeInfo) -> None:
        """Give it the shape that library calls read."""
        self.view = self.view.shaped(shape_info.plain)

    def get_phy_addr(self, offset: SupportsIndex = 0) -> int:
        """The UB byte address of element `offset`."""
        return integer(self[offset].view.address, KnownTypes.uint64)

    def get_position(self) -> int:
        """The number of its TPosition."""
        return int32(int(self.view.position))

    def get_user_tag(self) -> int:
        """What `set_user_tag` gave it."""
        return integer(self.lease.tag, KnownTypes.int32)

    def set_user_tag(self, tag: Any = 0) -> None:
        """Keep a number with the tensor, also through its queue."""
        self.lease.tag = tag

    def set_addr_with_offset(self, src: LocalTensor, offset: SupportsIndex) -> None:
        """Point it at element `offset` of src."""
        self.view, self.lease = src[offset].view.retyped(self.view.dtype), src.lease
