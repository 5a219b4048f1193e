"""data_copy and data_copy_pad. Every form comes down to bursts of bytes, with a stride on each side."""

from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any

import numpy as np

from tilemu.emulator.checks.operands import field, within
from tilemu.emulator.chips import BLOCK, REPEAT, round_up
from tilemu.emulator.core import current_core, report
from tilemu.emulator.footprints import strided
from tilemu.emulator.isa.arithmetic import maximum, minimum
from tilemu.emulator.isa.table import OPS
from tilemu.emulator.language.addressing import BYTE
from tilemu.emulator.language.calls import instruction
from tilemu.emulator.language.datatypes import DataType, KnownTypes
from tilemu.emulator.language.enums import CacheRwMode
from tilemu.emulator.language.global_tensor import GlobalTensor
from tilemu.emulator.language.local_tensor import LocalTensor
from tilemu.emulator.language.params import (
    DataCopyEnhancedParams,
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyPadParams,
    DataCopyParams,
    Nd2NzParams,
    Nz2NdParamsFull,
    SliceInfo,
)
from tilemu.emulator.language.scalars import convert
from tilemu.emulator.language.unsupported import out_of_scope
from tilemu.emulator.records import MTE2, MTE3, Instruction, Remote, Work

Tensor = LocalTensor | GlobalTensor
Dims = tuple[int, ...]

_ATOMICS: dict[str, Callable[..., Any]] = {"add": np.add, "max": maximum, "min": minimum}
_MAX_BURSTS = 4095
_FRACTAL = 16


def _bursts(
    dst: Tensor,
    src: Tensor,
    shape: Dims,
    dst_strides: Dims = (),
    src_strides: Dims = (),
    dst_offset: int = 0,
    src_offset: int = 0,
    lead: int = 0,
) -> Instruction:
    """`shape` ends with the bytes of one burst; the strides, in bytes, are those of the axes before it."""
    if dst.dtype is not src.dtype:
        report("dtype", f"copies {src.dtype} to {dst.dtype}", "A copy does not convert; use cast or reinterpret_cast.")
    op, modes = OPS["data_copy"], current_core().modes
    to, source = strided(shape, (*dst_strides, 1), 1), strided(shape, (*src_strides, 1), 1)
    record = Instruction(op)
    if isinstance(dst, LocalTensor):
        record.writes = (dst.operand("dst", to, dtype=BYTE, offset=dst_offset, lead=lead, lanes=REPEAT),)
    if isinstance(src, LocalTensor):
        record.reads = (src.operand("src", source, dtype=BYTE, offset=src_offset, lanes=REPEAT),)
    if isinstance(dst, GlobalTensor) and isinstance(src, GlobalTensor):
        raise TypeError("there is no copy from GM to GM; go through a LocalTensor")
    if isinstance(src, GlobalTensor):
        cached = not src.key.uncached & CacheRwMode.READ
        record.pipe, record.remote = MTE2, Remote(src.key.argument, source, src_offset, cached)
    elif isinstance(dst, GlobalTensor):
        cached = not dst.key.uncached & CacheRwMode.WRITE
        atomic = modes.atomic and (_ATOMICS[modes.atomic[0]], modes.atomic_type or dst.dtype.dtype)
        if atomic and atomic[1] != dst.dtype.dtype:
            report("dtype", f"stores {dst.dtype} under atomics set for {atomic[1]}", f"Set them for {dst.dtype}.")
            atomic = None
        record.pipe, record.remote = MTE3, Remote(dst.key.argument, to, dst_offset, cached, atomic)
    else:
        record.work = (Work(op, 1, -(-to.size // REPEAT)),)
    return record


def _by_count(dst: Tensor, src: Tensor, count: int) -> Instruction:
    itemsize = src.dtype.sizeof()
    blocks, dropped = divmod(within("count", count, 0, 65535 * BLOCK // itemsize) * itemsize, BLOCK)
    if dropped:
        report(
            "truncated-copy",
            f"copies {count} {src.dtype} elements, but data_copy moves whole 32-byte blocks: "
            f"{blocks * BLOCK // itemsize} move and {dropped // itemsize} do not",
            "Use data_copy_pad, which takes any length.",
        )
    return _bursts(dst, src, (blocks * BLOCK,))


def _fields(params: DataCopyParams | DataCopyExtParams) -> Dims:
    """The number of bursts, their length, and the gaps between them in the source and the destination."""
    widths = (16, 16, 16, 16) if isinstance(params, DataCopyParams) else (16, 21, 32, 32)
    count, *rest = map(field, params._fields, params, widths)
    return within("block_count", count, 0, _MAX_BURSTS), *rest


def _by_blocks(
    dst: Tensor, src: Tensor, repeat_params: DataCopyParams, enhanced_params: DataCopyEnhancedParams | None = None
) -> Instruction:
    """The enhanced parameters act only on the cube core's routes."""
    count, length, src_gap, dst_gap = _fields(repeat_params)
    return _bursts(dst, src, (count, length * BLOCK), ((length + dst_gap) * BLOCK,), ((length + src_gap) * BLOCK,))


def _by_enhanced_blocks(
    dst: Tensor, src: Tensor, intri_params: DataCopyParams, enhanced_params: DataCopyEnhancedParams
) -> Instruction:
    return _by_blocks(dst, src, intri_params)


def _by_slices(
    dst: Tensor, src: Tensor, slice_list1: list[SliceInfo], slice_list2: list[SliceInfo], dim_value: int
) -> Instruction:
    """The first list describes the destination, the second the source; both start with the innermost axis."""
    itemsize, dims = src.dtype.sizeof(), within("dim_value", dim_value, 1, 8)

    def side(slices: list[SliceInfo]) -> tuple[Dims, Dims, int]:
        shape: Dims = (slices[0].burst_len * BLOCK,)
        strides: Dims = ()
        offset, pitch = 0, itemsize
        for axis, (start, end, gap, burst_len, extent) in enumerate(slices[:dims]):
            step = gap + (1 if axis else burst_len * BLOCK // itemsize)
            shape, strides = ((end - start + 1 + gap) // step, *shape), (step * pitch, *strides)
            offset, pitch = offset + start * pitch, pitch * extent
        return shape, strides, offset

    (dst_shape, dst_strides, dst_offset), (shape, src_strides, src_offset) = (side(slice_list1), side(slice_list2))
    if dst_shape != shape:
        raise ValueError(f"the destination slices hold {dst_shape} (bytes last), but the source slices {shape}")
    return _checked_grid(_bursts(dst, src, shape, dst_strides, src_strides, dst_offset, src_offset))


def _checked_grid(record: Instruction) -> Instruction:
    """For the forms whose UB strides count elements."""
    footprint = (record.writes or record.reads)[0].footprint
    for count, stride in zip(footprint.shape[:-1], footprint.strides, strict=False):
        if count > 1 and stride % BLOCK:
            report("misaligned", f"copies UB rows that are {stride} bytes apart", "Keep them on the 32-byte grid.")
    return record


def _columns(width: int, strip: int) -> Iterator[tuple[int, int, int]]:
    """The whole strips of a matrix, then the narrower rest: (first strip, strips, columns in each)."""
    yield 0, width // strip, strip
    yield width // strip, 1, width % strip


def _nd_to_nz(dst: LocalTensor, src: Tensor, intri_params: Nd2NzParams) -> Iterator[Instruction]:
    if isinstance(src, LocalTensor):
        out_of_scope("an ND to NZ copy from the UB, which goes to L1")
    params = Nd2NzParams(
        *map(
            within,
            Nd2NzParams._fields,
            intri_params,
            repeat(0),
            (4095, 16384, 65535, 65535, 65535, 16384, 16384, 65535),
        )
    )
    itemsize = src.dtype.sizeof()
    # The library cuts float32 into strips of 16, which need two blocks a row; the manual says 32 bytes.
    floats = src.dtype is KnownTypes.float32
    strip = _FRACTAL if floats and params.dst_nz_n_stride > 1 else BLOCK // itemsize
    _warn_of_nd_to_nz_defects(params, strip, floats)
    size, pitch = strip * itemsize, params.dst_nz_c0_stride * BLOCK
    dst_strides = (params.dst_nz_matrix_stride * itemsize, pitch, params.dst_nz_n_stride * BLOCK)
    src_strides = (params.src_nd_matrix_stride * itemsize, size, params.src_d_value * itemsize)
    for first, strips, columns in _columns(params.d_value, strip):
        shape = (params.nd_num, strips, params.n_value, columns * itemsize)
        record = _checked_grid(_bursts(dst, src, shape, dst_strides, src_strides, first * pitch, first * size))
        yield _padded(record, dst, 0, size - columns * itemsize, bytes(itemsize), True)


def _warn_of_nd_to_nz_defects(params: Nd2NzParams, strip: int, floats: bool) -> None:
    defects = {
        "adds the matrix strides once, to every matrix": params.nd_num > 1
        or params.src_nd_matrix_stride
        or params.dst_nz_matrix_stride,
        "needs dst_nz_n_stride = 2 for float32, whose strips are 16 wide": floats and params.dst_nz_n_stride == 1,
        "ignores dst_nz_n_stride": not floats and params.dst_nz_n_stride > 1,
        "pads the last strip with other values than 0": params.d_value % strip,
        "steps by d_value, not src_d_value, after 255 rows": params.n_value > 255
        and params.src_d_value != params.d_value,
    }
    for defect in filter(defects.get, defects):
        report(
            "vendor-defect", f"copies ND to NZ, where the real library {defect}", "Use strided copies.", about=defect
        )


def _nz_to_nd(dst: GlobalTensor, src: LocalTensor, intri_params: Nz2NdParamsFull) -> Iterator[Instruction]:
    params = Nz2NdParamsFull(
        *map(within, Nz2NdParamsFull._fields, intri_params, repeat(0), (4095, 8192, 8192, 512, 4096, 65535, 65535))
    )
    itemsize = src.dtype.sizeof()
    size = _FRACTAL * itemsize
    pitch = params.src_n_stride * size
    dst_strides = (params.dst_nd_matrix_stride * itemsize, size, params.dst_d_stride * itemsize)
    src_strides = (params.src_nd_matrix_stride * _FRACTAL * size, pitch, size)
    for first, strips, columns in _columns(params.d_value, _FRACTAL):
        shape = (params.nd_num, strips, params.n_value, columns * itemsize)
        yield _bursts(dst, src, shape, dst_strides, src_strides, first * size, first * pitch)


data_copy = instruction(_by_count, _by_blocks, _by_enhanced_blocks, _by_slices, _nd_to_nz, _nz_to_nd, name="data_copy")


def _padded(
    record: Instruction, dst: LocalTensor, left: int, right: int, value: bytes | None, defined: bool
) -> Instruction:
    """Add the bytes on either side of each burst. Defined padding without a value repeats the first element."""
    data = record.writes[0]
    *outer, length = data.footprint.shape
    start = data.address - dst.key.address
    pads = tuple(
        dst.operand("padding", (*outer, size), data.footprint.strides, dtype=BYTE, offset=start + shift, align=1)
        for shift, size in ((-left, left), (length, right))
        if size and data.footprint.size
    )
    if defined:
        record.op, record.writes = OPS["data_copy_pad"], (data, *pads)
        record.params = (value, tuple(pad.footprint.shape[-1] for pad in pads), dst.dtype.sizeof())
    else:
        record.scratch = pads
    return record


def _element(value: float, dtype: DataType) -> bytes:
    return np.array(convert(value, dtype), dtype.dtype).tobytes()


def _pad_fields(params: DataCopyParams | DataCopyExtParams, dtype: DataType) -> Dims:
    count, length, src_gap, dst_gap = _fields(params)
    if length % dtype.sizeof():
        report("range", f"copies bursts of {length} bytes of {dtype}", "block_len counts bytes, of whole elements.")
    return count, length - length % dtype.sizeof(), src_gap, dst_gap


def _load_padded(
    dst: LocalTensor,
    src: GlobalTensor,
    data_copy_params: DataCopyExtParams | DataCopyParams,
    pad_params: DataCopyPadExtParams | DataCopyPadParams | None = None,
) -> Instruction:
    pad, dtype = pad_params or DataCopyPadParams(), dst.dtype
    count, length, src_gap, dst_gap = _pad_fields(data_copy_params, dtype)
    most = BLOCK // dtype.sizeof()
    left = within("left_padding", pad.left_padding, 0, most) * dtype.sizeof()
    right = within("right_padding", pad.right_padding, 0, most) * dtype.sizeof()
    row = round_up(left + length + right)
    value, register = None, current_core().modes.pad_value
    if (left or right) and pad.is_pad:
        as_bits = isinstance(pad, DataCopyPadParams)
        value = _element(pad.padding_value, DataType(f"uint{dtype.bitwidth}") if as_bits else dtype)
    elif (left or right) and register is not None:
        value = _element(register, dtype)
    record = _bursts(dst, src, (count, length), (row + dst_gap * BLOCK,), (length + src_gap,), lead=left)
    return _padded(record, dst, left, row - left - length, value, value is not None or not (left or right))


def _store_unaligned(
    dst: GlobalTensor, src: LocalTensor, data_copy_params: DataCopyExtParams | DataCopyParams
) -> Instruction:
    count, length, src_gap, dst_gap = _pad_fields(data_copy_params, src.dtype)
    return _bursts(dst, src, (count, length), (length + dst_gap,), (round_up(length) + src_gap * BLOCK,))


def _to_l1(dst: LocalTensor, src: LocalTensor, data_copy_params: Any, nd2nz_params: Nd2NzParams) -> Instruction:
    out_of_scope("data_copy_pad from the UB to L1")


data_copy_pad = instruction(_load_padded, _store_unaligned, _to_l1, name="data_copy_pad")
