"""data_copy and data_copy_pad. Every form comes down to bursts of bytes, with a stride on each side."""

import math
from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

import numpy as np

from tilemu.emulator.checks.operands import WHOLE_BLOCKS, field, within
from tilemu.emulator.chips import BLOCK, REPEAT, round_up
from tilemu.emulator.dtypes import BYTE, DType
from tilemu.emulator.elements import to_element
from tilemu.emulator.isa.table import OPS
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.memory.footprints import UNSIGNED, Footprint, strided
from tilemu.emulator.records import MTE2, MTE3, Atomic, GmOperand, Instruction, Work
from tilemu.emulator.reporting import out_of_scope, report
from tilemu.emulator.runtime.calls import Form, instruction
from tilemu.emulator.runtime.enums import CacheRwMode
from tilemu.emulator.runtime.params import (
    DataCopyEnhancedParams,
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyPadParams,
    DataCopyParams,
    Nd2NzParams,
    Nz2NdParamsFull,
    SliceInfo,
)
from tilemu.emulator.runtime.tensors import GmView, UbView

View = UbView | GmView
Dims = tuple[int, ...]

_MAX_BURSTS = 4095
_MAX_SLICE_ROWS = 1536
_FRACTAL = 16
_NO_PADDING = DataCopyPadParams()
_READ, _WRITE = int(CacheRwMode.READ), int(CacheRwMode.WRITE)


class _Padding(NamedTuple):
    """The bytes on either side of each burst that a load also writes."""

    left: int
    right: int
    value: bytes | None  # None: the burst's first element
    defined: bool = True


def _bursts(
    dst: View,
    src: View,
    shape: Dims,
    dst_strides: Dims = (),
    src_strides: Dims = (),
    dst_offset: int = 0,
    src_offset: int = 0,
    padding: _Padding | None = None,
) -> Instruction:
    """`shape` ends with the bytes of one burst; the strides, in bytes, are those of the axes before it."""
    if dst.dtype != src.dtype:
        cure = "A copy does not convert; use `cast` or `reinterpret_cast`."
        report("dtype", f"copies {src.dtype} to {dst.dtype}", cure)
    op, to, source = OPS["data_copy"], strided(shape, (*dst_strides, 1), 1), strided(shape, (*src_strides, 1), 1)
    if isinstance(src, GmView):
        if isinstance(dst, GmView):
            raise TypeError("there is no copy from GM to GM; go through a LocalTensor")
        gm = GmOperand(src.argument, source, src_offset, not src.uncached & _READ)
        return _load(dst, to, dst_offset, gm, padding)
    reads = (src.operand("src", source, dtype=BYTE, offset=src_offset, lanes=REPEAT),)
    if isinstance(dst, GmView):
        gm = GmOperand(dst.argument, to, dst_offset, not dst.uncached & _WRITE, _atomic(dst.dtype))
        return Instruction(op, reads=reads, pipe=MTE3, gm=gm)
    writes = (dst.operand("dst", to, dtype=BYTE, offset=dst_offset, lanes=REPEAT),)
    return Instruction(op, writes, reads, work=(Work(op, 1, -(-to.size // REPEAT)),))


def _load(dst: UbView, bursts: Footprint, offset: int, gm: GmOperand, padding: _Padding | None) -> Instruction:
    data = dst.operand("dst", bursts, dtype=BYTE, offset=offset, lanes=REPEAT, lead=padding.left if padding else 0)
    if padding is None:
        return Instruction(OPS["data_copy"], (data,), pipe=MTE2, gm=gm)
    (left, right, value, defined), outer, length = padding, bursts.shape[:-1], bursts.shape[-1]
    pads = [
        dst.operand("padding", (*outer, size), bursts.strides, dtype=BYTE, offset=offset + start, align=1)
        for start, size in ((0, left), (left + length, right))
        if size and bursts.size
    ]
    if not defined:
        return Instruction(OPS["data_copy"], (data,), scratch=tuple(pads), pipe=MTE2, gm=gm)
    return Instruction(OPS["data_copy_pad"], (data, *pads), params=(value, dst.dtype.itemsize), pipe=MTE2, gm=gm)


def _atomic(dtype: DType) -> Atomic | None:
    modes = current_core().modes
    if not modes.atomic:
        return None
    if modes.atomic_type is not None and modes.atomic_type != dtype:
        report("dtype", f"stores {dtype} under atomics set for {modes.atomic_type}", f"Set them for {dtype}.")
        return None
    return Atomic(modes.atomic[0], dtype)


def _by_count(dst: View, src: View, count: int) -> Instruction:
    """Copy whole 32-byte blocks between GM and the UB, or within the UB. A count is rounded down to whole blocks."""
    itemsize = src.dtype.itemsize
    blocks, dropped = divmod(within("count", count, 0, 65535 * BLOCK // itemsize) * itemsize, BLOCK)
    if dropped:
        report(
            "truncated-copy",
            f"copies {count} {src.dtype} elements, but `data_copy` moves whole 32-byte blocks: "
            f"{blocks * BLOCK // itemsize} move and {dropped // itemsize} do not",
            WHOLE_BLOCKS
            if "data_copy_pad" in current_core().chip.lacks
            else "Use `data_copy_pad`, which takes any length.",
        )
    return _bursts(dst, src, (blocks * BLOCK,))


def _fields(params: DataCopyParams | DataCopyExtParams) -> Dims:
    """The number of bursts, their length, and the gaps between them in the source and the destination."""
    widths = (16, 16, 16, 16) if isinstance(params, DataCopyParams) else (16, 21, 32, 32)
    count, *rest = map(field, params._fields, params, widths)
    return within("block_count", count, 0, _MAX_BURSTS), *rest


def _by_blocks(
    dst: View, src: View, repeat_params: DataCopyParams, enhanced_params: DataCopyEnhancedParams | None = None
) -> Instruction:
    """The enhanced parameters act only on the cube core's routes."""
    count, length, src_gap, dst_gap = _fields(repeat_params)
    return _bursts(dst, src, (count, length * BLOCK), ((length + dst_gap) * BLOCK,), ((length + src_gap) * BLOCK,))


def _by_enhanced_blocks(
    dst: View, src: View, intri_params: DataCopyParams, enhanced_params: DataCopyEnhancedParams
) -> Instruction:
    return _by_blocks(dst, src, intri_params)


def _by_slices(
    dst: View, src: View, slice_list1: tuple[SliceInfo, ...], slice_list2: tuple[SliceInfo, ...], dim_value: int
) -> Instruction:
    """The first list describes the destination, the second the source; both start with the innermost axis."""
    itemsize, dims = src.dtype.itemsize, within("dim_value", dim_value, 1, 8)

    def side(view: View, slices: tuple[SliceInfo, ...]) -> tuple[Dims, Dims, int]:
        extents = [each.shape_value for each in slices]
        if not slice_list2[0].shape_value:  # the source's first 0 makes both sides take their tensor's shape
            extents = list(view.shape_info.dims if view.shape_info else ())
        if min(len(extents), len(slices) - 1) < dims - 1:
            summary = f"copies slices of {dims} axes, but has {len(slices)} slices and a shape of {len(extents)} axes"
            current_core().halt("range", summary, "Give each slice a `shape_value`, or call `set_shape_info`.")
        shape: Dims = (slices[0].burst_len * BLOCK,)
        strides: Dims = ()
        offset, pitch = 0, itemsize
        for axis, (start, end, gap, burst_len, _) in enumerate(slices[:dims]):
            pitch *= extents[axis - 1] if axis else 1
            step = gap + (1 if axis else burst_len * BLOCK // itemsize)
            shape, strides = ((end - start + 1 + gap) // step, *shape), (step * pitch, *strides)
            offset += start * pitch
        return shape, strides, offset

    (dst_shape, dst_strides, dst_offset), (shape, src_strides, src_offset) = (
        side(dst, slice_list1),
        side(src, slice_list2),
    )
    if dst_shape != shape:
        raise ValueError(f"the destination slices hold {dst_shape} (bytes last), but the source slices {shape}")
    if (rows := math.prod(shape[:-2])) > _MAX_SLICE_ROWS:
        summary = f"copies slices of {rows} rows, but the real library lists them in an array of {_MAX_SLICE_ROWS}"
        report("vendor-defect", summary, "Split the copy.")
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


def _nd_to_nz(dst: UbView, src: View, intri_params: Nd2NzParams) -> Iterator[Instruction]:
    if isinstance(src, UbView):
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
    itemsize = src.dtype.itemsize
    # The library cuts float32 into strips of 16, which need two blocks a row; the manual says 32 bytes.
    defective = not current_core().chip.vector_functions
    floats = defective and src.dtype == np.float32
    strip = _FRACTAL if floats and params.dst_nz_n_stride > 1 else BLOCK // itemsize
    if defective:
        _warn_of_nd_to_nz_defects(params, strip, floats)
    size, pitch = strip * itemsize, params.dst_nz_c0_stride * BLOCK
    dst_strides = (params.dst_nz_matrix_stride * itemsize, pitch, params.dst_nz_n_stride * BLOCK)
    src_strides = (params.src_nd_matrix_stride * itemsize, size, params.src_d_value * itemsize)
    for first, strips, columns in _columns(params.d_value, strip):
        shape = (params.nd_num, strips, params.n_value, columns * itemsize)
        zeros = _Padding(0, size - columns * itemsize, bytes(itemsize))
        yield _checked_grid(_bursts(dst, src, shape, dst_strides, src_strides, first * pitch, first * size, zeros))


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


def _nz_to_nd(dst: GmView, src: UbView, intri_params: Nz2NdParamsFull) -> Iterator[Instruction]:
    params = Nz2NdParamsFull(
        *map(within, Nz2NdParamsFull._fields, intri_params, repeat(0), (4095, 8192, 8192, 512, 4096, 65535, 65535))
    )
    itemsize = src.dtype.itemsize
    size = _FRACTAL * itemsize
    pitch = params.src_n_stride * size
    dst_strides = (params.dst_nd_matrix_stride * itemsize, size, params.dst_d_stride * itemsize)
    src_strides = (params.src_nd_matrix_stride * _FRACTAL * size, pitch, size)
    for first, strips, columns in _columns(params.d_value, _FRACTAL):
        shape = (params.nd_num, strips, params.n_value, columns * itemsize)
        yield _bursts(dst, src, shape, dst_strides, src_strides, first * size, first * pitch)


data_copy = instruction(_by_count, _by_blocks, _by_enhanced_blocks, _by_slices, _nd_to_nz, _nz_to_nd, name="data_copy")


def _element(value: float, dtype: DType) -> bytes:
    return np.array(to_element(value, dtype), dtype).tobytes()


def _filler(register: float | bytes | None, dtype: DType) -> bytes | None:
    """The element that a copy makes of the pad register."""
    if register is None:
        return None
    bits = register.ljust(dtype.itemsize, b"\0") if isinstance(register, bytes) else _element(register, dtype)
    if dtype.itemsize < 8:
        return bits[: dtype.itemsize]
    if bits[:4] != bits[4:]:
        summary = f"pads {dtype} with {np.frombuffer(bits, dtype)[0]}, but the chip repeats its low 32 bits"
        report("range", summary, "Pad 64-bit data with 0.")
    return bits[:4] * 2


def _pad_fields(params: DataCopyParams | DataCopyExtParams, dtype: DType) -> Dims:
    count, length, src_gap, dst_gap = _fields(params)
    if length % dtype.itemsize:
        report("range", f"copies bursts of {length} bytes of {dtype}", "`block_len` counts bytes, of whole elements.")
    return count, length - length % dtype.itemsize, src_gap, dst_gap


def _load_padded(
    dst: UbView,
    src: GmView,
    data_copy_params: DataCopyExtParams | DataCopyParams,
    pad_params: DataCopyPadExtParams | DataCopyPadParams | None = None,
) -> Instruction:
    """Copy bursts of any length in bytes between GM and the UB. In the UB each starts on a 32-byte block."""
    pad, dtype = pad_params or _NO_PADDING, dst.dtype
    core, step_back = current_core(), 0
    if core.chip.vector_functions and -data_copy_params.block_len <= data_copy_params.src_stride < 0:
        step_back, data_copy_params = data_copy_params.src_stride, data_copy_params._replace(src_stride=0)
    count, length, src_gap, dst_gap = _pad_fields(data_copy_params, dtype)
    most = BLOCK // dtype.itemsize
    left = within("left_padding", pad.left_padding, 0, most) * dtype.itemsize
    right = within("right_padding", pad.right_padding, 0, most) * dtype.itemsize
    row = round_up(left + length + right)
    if pad.is_pad:
        as_bits = isinstance(pad, DataCopyPadParams)
        bits = _element(pad.padding_value, UNSIGNED[dtype.itemsize] if as_bits else dtype)
        if core.modes.pad_value != bits:
            core.set_modes(pad_value=bits)
    value = _filler(core.modes.pad_value, dtype) if left or right else None
    padding = _Padding(left, row - left - length, value, defined=value is not None or not (left or right))
    return _bursts(
        dst, src, (count, length), (row + dst_gap * BLOCK,), (length + src_gap + step_back,), padding=padding
    )


def _store_unaligned(dst: GmView, src: UbView, data_copy_params: DataCopyExtParams | DataCopyParams) -> Instruction:
    count, length, src_gap, dst_gap = _pad_fields(data_copy_params, src.dtype)
    return _bursts(dst, src, (count, length), (length + dst_gap,), (round_up(length) + src_gap * BLOCK,))


def _to_l1(
    dst: UbView, src: UbView, data_copy_params: DataCopyExtParams | DataCopyParams, nd2nz_params: Nd2NzParams
) -> Instruction:
    out_of_scope("data_copy_pad from the UB to L1")


data_copy_pad = instruction(_load_padded, _store_unaligned, _to_l1, name="data_copy_pad")
# For tilemu's own kernel, on every chip. On one without `data_copy_pad` they stand for copies of overlapping blocks.
load_padded, store_unaligned = Form(_load_padded, decodes=True), Form(_store_unaligned, decodes=True)
