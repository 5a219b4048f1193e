"""LocalTensor: a typed view of the UB."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass
from sys import _getframe
from typing import Any, SupportsIndex

from tilemu.emulator import scalar_pipe
from tilemu.emulator.checks.operands import check_capacity
from tilemu.emulator.core import current_core, report
from tilemu.emulator.dtypes import DType
from tilemu.emulator.footprints import Footprint, contiguous, strided
from tilemu.emulator.language.datatypes import DataType, KnownTypes
from tilemu.emulator.language.enums import TPosition
from tilemu.emulator.language.params import ShapeInfo
from tilemu.emulator.language.scalars import Scalar, convert, element_offset, from_memory, int32, number
from tilemu.emulator.language.unsupported import Unsupported, out_of_scope
from tilemu.emulator.lines import Line
from tilemu.emulator.records import Operand
from tilemu.emulator.ub import Buffer, Use, remember

_new = object.__new__


@dataclass(slots=True, eq=False)
class Place:
    """All that an instruction can tell of a tensor. Equal places are one object."""

    buffer: Buffer
    address: int
    type: DataType
    size: int  # in bytes
    shape_info: ShapeInfo | None


def place(buffer: Buffer, address: int, dtype: Any, size: int, shape_info: ShapeInfo | None = None) -> Place:
    key = (address, dtype, size, shape_info)
    found: Place | None = buffer.views.get(key)
    if found is None:
        remember(buffer.views, key, found := Place(buffer, address, DataType(dtype), size, shape_info))
    return found


class Lease:
    """The right to use a buffer, from its allocation until it is freed. Views of a tensor share it."""

    __slots__ = ("ended", "line", "queued", "slot", "tag")

    def __init__(self, line: Line | None = None, slot: Any = None) -> None:
        self.line, self.slot = line, slot
        self.ended: Line | None = None
        self.queued = False
        self.tag: Any = 0


def view(where: Place, lease: Lease) -> LocalTensor:
    tensor = _new(LocalTensor)
    tensor.key, tensor.lease = where, lease
    return tensor


def ub_position(pos: TPosition) -> str:
    name = TPosition(pos).name
    if not name.startswith("VEC"):
        out_of_scope(f"tensors at TPosition.{name}")
    return name


def view_start(index: Any) -> Any:
    """The first element of `t[k]` or `t[k:]`; both are views."""
    if type(index) is not slice:
        return index
    if index.step is not None:
        raise ValueError("a tensor view cannot have a step; give the instruction strides instead")
    if index.stop is not None:
        report("portability", "pyasc has no slice with a stop", "Write t[k:], and give the call a count.")
    return 0 if index.start is None else index.start


class LocalTensor:
    """`LocalTensor(dtype, pos, addr, tile_size)` lays `tile_size` elements over the UB at byte `addr`."""

    __slots__ = ("key", "lease")
    key: Place
    lease: Lease

    def __init__(
        self, dtype: DataType, pos: TPosition = TPosition.VECIN, addr: SupportsIndex = 0, tile_size: SupportsIndex = 0
    ) -> None:
        core = current_core()
        start, size = element_offset(addr), operator.index(tile_size) * DataType(dtype).sizeof()
        buffer = core.ub.buffer(start, size, Use.PLAIN, ub_position(pos), core.line(_getframe(1)))
        if size and buffer not in core.buffers:
            core.buffers[buffer] = None
            check_capacity(buffer, buffer.end, core.ub.size, "the UB", [buffer])
        self.key, self.lease = place(buffer, start, dtype, size), Lease()

    @property
    def dtype(self) -> DataType:
        return self.key.type

    @property
    def shape(self) -> tuple[int, ...] | None:
        return self.key.shape_info.dims if self.key.shape_info else None

    def __repr__(self) -> str:
        where = self.key
        return f"LocalTensor({where.type}, {where.size} bytes at UB address {where.address} in {where.buffer.name})"

    def __getitem__(self, index: Any) -> LocalTensor:
        where = self.key
        shift = element_offset(view_start(index)) * where.type.bitwidth // 8
        size = where.size - shift
        return view(place(where.buffer, where.address + shift, where.type, size, where.shape_info), self.lease)

    __call__ = __getitem__
    print = to_file = Unsupported("LocalTensor.print or to_file", "they exist only in the vendor's CPU debugger")

    def _with(self, dtype: Any = None, size: int | None = None, shape_info: ShapeInfo | None = None) -> Place:
        old = self.key
        size = old.size if size is None else size
        return place(old.buffer, old.address, dtype or old.type, size, shape_info or old.shape_info)

    def reinterpret_cast(self, dtype: DataType) -> LocalTensor:
        return view(self._with(dtype), self.lease)

    def get_value(self, index: SupportsIndex) -> Scalar:
        core, where = current_core(), self.key
        if self.lease.ended:
            self.report_freed()
        dtype = where.type.dtype
        address = where.address + element_offset(index) * dtype.itemsize
        return from_memory(scalar_pipe.load_ub(core, where.buffer, address, dtype, core.line(_getframe(1))), where.type)

    def set_value(self, index: SupportsIndex, value: Any) -> None:
        core, where = current_core(), self.key
        if self.lease.ended:
            self.report_freed()
        dtype = where.type.dtype
        address = where.address + element_offset(index) * dtype.itemsize
        scalar_pipe.store_ub(core, where.buffer, address, dtype, convert(value, where.type), core.line(_getframe(1)))

    def report_freed(self) -> None:
        name = self.key.buffer.name
        report("lifetime", f"uses {name} after {self.lease.ended} freed it", "Free it after its last use.", about=name)

    def get_size(self) -> Scalar:
        return int32(self.key.size * 8 // self.key.type.bitwidth)

    def set_size(self, size: SupportsIndex = 0) -> None:
        self.set_buffer_len(operator.index(size) * self.key.type.bitwidth // 8)

    def get_length(self) -> Scalar:
        return number(self.key.size, KnownTypes.uint32)

    def set_buffer_len(self, data_len: SupportsIndex) -> None:
        self.key = self._with(size=operator.index(data_len))

    def get_shape_info(self) -> ShapeInfo:
        return self.key.shape_info or ShapeInfo()

    def set_shape_info(self, shape_info: ShapeInfo) -> None:
        self.key = self._with(shape_info=shape_info)

    def get_phy_addr(self, offset: SupportsIndex = 0) -> Scalar:
        return number(self[offset].key.address, KnownTypes.uint64)

    def get_position(self) -> Scalar:
        return int32(int(TPosition.__members__.get(self.key.buffer.label, TPosition.VECCALC)))

    def get_user_tag(self) -> Scalar:
        return number(self.lease.tag, KnownTypes.int32)

    def set_user_tag(self, tag: Any = 0) -> None:
        self.lease.tag = tag

    def set_addr_with_offset(self, src: LocalTensor, offset: SupportsIndex) -> None:
        self.key, self.lease = src[offset]._with(self.dtype), src.lease

    def operand(
        self,
        role: str,
        shape: tuple[int, ...] | Footprint,
        strides: tuple[int, ...] | None = None,
        *,
        dtype: DType | None = None,
        offset: int = 0,
        lead: int = 0,
        **details: Any,
    ) -> Operand:
        """Elements of this tensor as an instruction's operand. `strides`, `offset` and `lead` are in bytes."""
        dtype = dtype or self.key.type.dtype
        if not isinstance(shape, Footprint):
            shape = contiguous(shape, dtype.itemsize) if strides is None else strided(shape, strides, dtype.itemsize)
        return Operand(role, self.key.buffer, self.key.address + offset + lead, dtype, shape, lead=lead, **details)


def stack_tensor(dtype: DataType = KnownTypes.uint8) -> LocalTensor:
    """The UB above all of the TPipe's buffers, where a library call without `temp_buffer` works."""
    core = current_core()
    start = core.modes.stack
    buffer = core.ub.buffer(start, max(0, core.ub.size - start), Use.STACK, "the free UB")
    return view(place(buffer, start, dtype, buffer.size), Lease())


def tensor_at(address: int, dtype: Any) -> LocalTensor:
    """A tensor for a raw UB address, in the latest buffer declared there."""
    core = current_core()
    buffer = next((buffer for buffer in reversed(core.buffers) if buffer.start <= address < buffer.end), None)
    if buffer is None:
        core.halt("out-of-bounds", f"uses UB address {address}, which is in no buffer", "Take it from get_phy_addr.")
    return view(place(buffer, address, dtype, buffer.end - address), Lease())


def byte_size(dtype: DataType, shape: Any) -> int:
    dims = shape if hasattr(shape, "__iter__") else [shape]
    return math.prod(map(operator.index, dims)) * DataType(dtype).sizeof()
