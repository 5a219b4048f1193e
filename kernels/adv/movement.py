"""The calls that fill, spread, pad and reorder elements."""

import math
from typing import Any, NamedTuple

import numpy as np

from tilemu.emulator.checks.operands import within
from tilemu.emulator.chips import BLOCK, REPEAT, round_up
from tilemu.emulator.dtypes import Array
from tilemu.emulator.elements import to_element
from tilemu.emulator.isa.rearrange import first, moved_by
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.records import Instruction
from tilemu.emulator.reporting import out_of_scope, report
from tilemu.emulator.runtime.calls import instruction
from tilemu.emulator.runtime.enums import DataFormat, TransposeType
from tilemu.emulator.runtime.tensors import UbView
from tilemu.kernels.adv.operands import has_usual_library
from tilemu.kernels.adv.routines import MOVES, InPlace, Routine, leave_mask, padded, rows_of, sizes
from tilemu.kernels.adv.sequences import Steps
from tilemu.tiling import FRACTAL, PadTiling, TransposeTiling, UnPadTiling

_WORDS = "i16 u16 f16 bf16 i32 u32 f32"


class PadParams(NamedTuple):
    """The elements to add on each side of a row, and their value."""

    left_pad: int = 0
    right_pad: int = 0
    pad_value: int = 0


class UnPadParams(NamedTuple):
    """The elements to drop on each side of a row. The library drops none on the left."""

    left_pad: int = 0
    right_pad: int = 0


def _progression(start: Array, step: Array, count: int) -> Array:
    """The scalar unit makes one block. Each later block, then each repeat, is the one before plus a step."""
    dtype = start.dtype
    wide: Any = np.float32 if dtype.kind == "f" else np.int64
    values = (wide(start) + wide(step) * np.arange(BLOCK // dtype.itemsize, dtype=wide)).astype(dtype)
    for length in (REPEAT // dtype.itemsize, count):
        parts = np.full((-(-length // len(values)), len(values)), np.asarray(wide(step) * len(values)).astype(dtype))
        parts[0] = values
        values = np.add.accumulate(parts, dtype=dtype).reshape(-1)
    return np.asarray(values[:count])


_ARANGE = Routine("arange", _progression, "i16 i32 f16 f32")


def _arange(dst: UbView, first_value: float, diff_value: float, count: int) -> tuple[Instruction, ...]:
    """dst[i] = first_value + i * diff_value. Past one block, the count is rounded up to whole blocks."""
    dtype, (count,), modes = dst.dtype, sizes(count=count), current_core().modes
    block, lanes = BLOCK // dtype.itemsize, REPEAT // dtype.itemsize
    written = padded(count, dtype) if count > block else count
    steps = (("adds", 1, min(written - 1, lanes - 1) // block + (written - 1) // lanes),)
    step = np.asarray(to_element(diff_value, dtype), dtype)
    records = _ARANGE.records((dst.operand("dst", (written,)),), (), (), steps, step, written, scalar=dtype)
    if count <= block:
        current_core().modes = modes
    elif tail := block if count <= lanes else padded(count % lanes, dtype):
        leave_mask((1 << tail) - 1)
    return records


_BROADCAST = Routine("broadcast", np.broadcast_to, f"i8 u8 {_WORDS}", taint=moved_by(np.broadcast_to), **MOVES)


@instruction
def broadcast(
    dst: UbView, src: UbView, dst_shape: tuple[int, ...], src_shape: tuple[int, ...], temp_buffer: UbView | None = None
) -> tuple[Instruction, ...]:
    """Repeat one element, one row or one column. Shapes have one or two axes, and rows have no padding."""
    if len(dst_shape) != len(src_shape) or len(dst_shape) not in (1, 2):
        raise ValueError(f"adv.broadcast takes two shapes of one or of two axes, not {src_shape} and {dst_shape}")
    rows, columns = shape = sizes(rows=math.prod(dst_shape[:-1]), columns=dst_shape[-1])
    given: tuple[int, ...] = math.prod(src_shape[:-1]), src_shape[-1]
    count, itemsize = rows * columns, max(2, src.dtype.itemsize)
    if math.prod(given) == count:
        given = shape
    elif given[0] not in (1, rows) or given[1] not in (1, columns):
        report("range", f"broadcasts {src_shape} to {dst_shape}", "Each axis of src must be 1, or that of dst.")
        return ()
    steps: tuple[Steps, ...] = (("cast cast", count, src.dtype.itemsize == 1, 2),)  # bytes go through half
    if given in (shape, (1, 1)):
        steps = *steps, ("copy" if given == shape else "duplicate", count, 1, itemsize)
    elif given[0] == 1:
        if has_usual_library():
            _BROADCAST.check_rows(columns, np.dtype(f"u{itemsize}"))
        steps = *steps, ("duplicate", 1), ("bitwise_or", 8 * columns, -(-rows // 8), itemsize)
    else:
        repeats = rows * -(-columns * itemsize // REPEAT)
        packed = "copy gather_mask" if columns * itemsize % BLOCK else "copy"
        steps = *steps, ("brcb", rows * 8), (packed, repeats * REPEAT, 1, 1)
    scratch = _BROADCAST.scratch(temp_buffer, shape, src.dtype, src_shape=given)
    return _BROADCAST.records((dst.operand("dst", shape),), (src.operand("src", given),), scratch, steps, shape)


def _pad(x: Array, left: int, right: int, value: object) -> Array:
    return np.pad(x, ((0, 0), (left, right)), constant_values=np.asarray(value).astype(x.dtype))


_PAD = Routine(
    "pad", _pad, _WORDS, taint=lambda marks, values, left, right, value: _pad(marks[0], left, right, 0), **MOVES
)


@instruction
def pad(
    dst: UbView, src: UbView, params: PadParams, tiling: PadTiling, temp_buffer: UbView | None = None
) -> tuple[Instruction, ...]:
    """Put each row on the 32-byte grid, with `pad_value` beside it. Rows that are on it already get it on the right."""
    rows, width, data = sizes(height=tiling.src_height, width=tiling.src_width, original_width=tiling.src_ori_width)
    pitch, count = padded(width, src.dtype), rows * width
    if pitch == width:
        left, scratch = 0, _PAD.scratch(temp_buffer, (rows, width), src.dtype, 0)
        steps: tuple[Steps, ...] = ("data_copy", count, 1, src.dtype.itemsize), ("duplicate", rows * REPEAT, 1, 1)
    else:
        left, data = within("left_pad", params.left_pad, 0, pitch - width), width
        scratch = _PAD.scratch(temp_buffer, (rows, width), src.dtype)
        steps = ("brcb", count * 8), ("trans_data_to_5hd", count * 8)
    right = within("right_pad", params.right_pad, 0, max(0, pitch - data - left))
    writes, reads = (rows_of(dst, "dst", rows, left + data + right, pitch),), (rows_of(src, "src", rows, data, width),)
    return _PAD.records(writes, reads, scratch, steps, left, right, params.pad_value)


_UNPAD = Routine("unpad", first, _WORDS, taint=moved_by(first), **MOVES)


@instruction
def unpad(
    dst: UbView, src: UbView, params: UnPadParams, tiling: UnPadTiling, temp_buffer: UbView | None = None
) -> tuple[Instruction, ...]:
    """Drop the last `right_pad` elements of each row, and close the gaps."""
    rows, width = shape = sizes(height=tiling.src_height, width=tiling.src_width)
    _UNPAD.check_rows(width, src.dtype)
    within("left_pad", params.left_pad, 0, 0)
    data = width - within("right_pad", params.right_pad, 0, width)
    writes, reads = (dst.operand("dst", (rows, data)),), (rows_of(src, "src", rows, data, width),)
    steps = (("gather_mask", data, rows, src.dtype.itemsize),)
    return _UNPAD.records(writes, reads, _UNPAD.scratch(temp_buffer, shape, src.dtype), steps)


_TRANSPOSE = Routine("transpose", first, _WORDS, in_place=InPlace.HARMFUL, taint=moved_by(first), **MOVES)


@instruction
def transpose(
    dst: UbView, src: UbView, transpose_type: TransposeType, tiling: TransposeTiling, temp_buffer: UbView | None = None
) -> tuple[Instruction, ...]:
    """Swap the middle axes of [batch, first, second, last], whose matrices are in NZ, and give the result in ND."""
    if transpose_type != TransposeType.TRANSPOSE_NZ2ND_0213:
        out_of_scope(f"adv.transpose with {transpose_type.name}", "only TRANSPOSE_NZ2ND_0213 is emulated")
    batch, heads, rows, width = shape = sizes(**tiling._asdict())
    strides = heads * rows * width, FRACTAL, rows * width, rows * FRACTAL, 1
    in_result_order = batch, rows, heads, width // FRACTAL, FRACTAL
    source = src.operand("src", in_result_order, tuple([step * src.dtype.itemsize for step in strides]))
    steps = (("trans_data_to_5hd", rows * FRACTAL, 2 * batch * heads * width // FRACTAL),)
    scratch = _TRANSPOSE.scratch(temp_buffer, shape, src.dtype)
    return _TRANSPOSE.records((dst.operand("dst", in_result_order),), (source,), scratch, steps)


def _to_blocks(x: Array, order: tuple[int, ...], rows: int) -> Array:
    """From [n, c, d, hw] to its axes in `order`, with zeros up to `rows` and to whole blocks of channels."""
    n, c, d, hw = x.shape
    return (
        np.pad(x, ((0, rows - n), (0, -c % FRACTAL), (0, 0), (0, 0))).reshape(rows, -1, FRACTAL, d, hw).transpose(order)
    )


def _from_blocks(x: Array, order: tuple[int, ...], n: int, c: int) -> Array:
    rows, _, _, d, hw = (plain := x.transpose(np.argsort(order))).shape
    return np.pad(plain.reshape(rows, -1, d, hw)[:n, :c], ((0, 0), (0, 0), (0, 0), (0, -hw % FRACTAL)))


_TO_BLOCKS, _FROM_BLOCKS = (
    Routine("trans_data", move, "i16 u16 f16 bf16", in_place=InPlace.HARMFUL, taint=moved_by(move), **MOVES)
    for move in (_to_blocks, _from_blocks)
)
_ORDERS = {DataFormat.NDC1HWC0: (0, 3, 1, 4, 2), DataFormat.FRACTAL_Z_3D: (3, 1, 4, 0, 2)}  # of [n, c1, c0, d, hw]


@instruction
def trans_data(
    dst: UbView,
    src: UbView,
    src_format: DataFormat,
    dst_format: DataFormat,
    shape: tuple[int, ...],
    temp_buffer: UbView | None = None,
) -> tuple[Instruction, ...]:
    """Between NCDHW, whose h * w is padded to 16, and NDC1HWC0 or FRACTAL_Z_3D. `shape` is (n, c, d, h, w)."""
    to_blocks = src_format == DataFormat.NCDHW
    plain, blocked = (src_format, dst_format) if to_blocks else (dst_format, src_format)
    if plain != DataFormat.NCDHW or blocked not in _ORDERS:
        raise ValueError(f"adv.trans_data cannot go from {src_format.name} to {dst_format.name}")
    n, c, d, hw = sizes(n=shape[0], c=shape[1], d=shape[2], hw=math.prod(shape[3:]))
    order, pitch, fractal_z = _ORDERS[blocked], round_up(hw, FRACTAL), blocked == DataFormat.FRACTAL_Z_3D
    axes = round_up(n, FRACTAL) if fractal_z else n, -(-c // FRACTAL), FRACTAL, d, hw
    blocks = tuple([axes[axis] for axis in order])
    routine = _TO_BLOCKS if to_blocks else _FROM_BLOCKS
    scratch = routine.scratch(temp_buffer, (n, c, d, hw), src.dtype, to_blocks=to_blocks, fractal_z=fractal_z)
    steps = (("trans_data_to_5hd", pitch * FRACTAL // 4, math.prod(axes[:2]) * d), ("data_copy", math.prod(axes), 1, 2))
    if to_blocks:
        source = src.operand("src", (n, c, d, hw), (2 * c * d * pitch, 2 * d * pitch, 2 * pitch, 2))
        return routine.records((dst.operand("dst", blocks),), (source,), scratch, steps, order, axes[0])
    writes = (dst.operand("dst", (n, c, d, pitch)),)
    return routine.records(writes, (src.operand("src", blocks),), scratch, steps, order, n, c)


arange = instruction(_arange, name="arange", scalar="first_value")
