"""The calls between floats and small or scaled integers."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tilemu.emulator.checks.operands import within
from tilemu.emulator.dtypes import BFLOAT16, INT4, Array, DType
from tilemu.emulator.isa.convert import cast
from tilemu.emulator.records import Instruction
from tilemu.emulator.reporting import out_of_scope, report
from tilemu.emulator.runtime.calls import instruction
from tilemu.emulator.runtime.tensors import UbView
from tilemu.kernels.adv import sequences
from tilemu.kernels.adv.operands import element_count
from tilemu.kernels.adv.routines import InPlace, Routine, padded, rows_of, sizes
from tilemu.tiling.costs import WORD

_FLOAT = np.dtype(np.float32)


class QuantConfig(NamedTuple):
    """With both `calc_count` and `work_local_size` set, they replace the counts and the scratch size."""

    calc_count: int = 0
    offset_count: int = 0
    scale_count: int = 0
    work_local_size: int = 0


class DeQuantMode(IntEnum):
    """With SINGLE_ROW, one row whose length is a multiple of `cal_count` counts as several rows."""

    DEQUANT_WITH_SINGLE_ROW = 0
    DEQUANT_WITH_MULTI_ROW = 1


class DequantParams(NamedTuple):
    """`m` rows of `n`, of which the first `cal_count` are converted."""

    m: int = 0
    n: int = 0
    cal_count: int = 0


class AntiQuantShapeInfo(NamedTuple):
    """The shapes of offset and scale. Where they are 0, the tensors' own are taken."""

    offset_height: int = 0
    offset_width: int = 0
    scale_height: int = 0
    scale_width: int = 0


def _quant(x: Array, scale: Array, offset: Array) -> Array:
    scale, offset = (np.resize(each.astype(np.float16), x.shape) for each in (scale, offset))
    return cast(x.astype(np.float16) * scale + offset, np.dtype(np.int8))


def _quant_taint(marks: list[Array], values: object, *offset: Array) -> Array:
    return np.asarray(np.logical_or.reduce([np.resize(mark, marks[0].shape) != 0 for mark in marks]))


_QUANT = Routine("quant", _quant, "f16>i8 f32>i8", in_place=InPlace.ALLOWED, taint=_quant_taint, runs_with=64)


def _quant_call(
    dst: UbView,
    src: UbView,
    scale: UbView | float,
    offset: UbView | float,
    count: int | None = None,
    temp_buffer: UbView | None = None,
    reuse_source: bool = False,
    config: QuantConfig | None = None,
    scale_count: int | None = None,
) -> tuple[Instruction, ...]:
    """dst = int8(src * scale + offset). Every step rounds to half, also for float data.

    A tensor as `scale` has `scale_count` elements, which repeat along src. With it, `offset` may be one too.
    """
    used = None
    if config and config.calc_count and config.work_local_size:
        count, scale_count, used = config.calc_count, config.scale_count, config.work_local_size
    count = element_count(count, src)
    reads, params = [src.operand("src", (count,))], []
    if isinstance(scale, UbView):
        reads.append(scale.operand("scale", (element_count(scale_count, scale),)))
    if not isinstance(offset, UbView):
        params.append(np.asarray(offset, np.float32))
    elif isinstance(scale, UbView):
        reads.append(offset.operand("offset", reads[1].footprint.shape))
    else:
        raise TypeError("adv.quant takes a tensor as its offset only with a tensor as its scale")
    scratch = _QUANT.scratch(temp_buffer, (count,), src.dtype, used)
    steps = ("cast", count, src.dtype == _FLOAT), *sequences.limited("muls adds cast", count, scratch, 2, 2)
    scalar = None if isinstance(scale, UbView) else _FLOAT
    return _QUANT.records((dst.operand("dst", (count,)),), tuple(reads), scratch, steps, *params, scalar=scalar)


def _dequant(x: Array, scale: Array) -> Array:
    return np.asarray(x.astype(np.float32) * scale.astype(np.float32))


def _by_broadcasting(marks: list[Array], values: object, *params: object) -> Array:
    return np.asarray(np.logical_or.reduce(np.broadcast_arrays(*marks)))


_DEQUANT = Routine(
    "dequant", _dequant, "i32>f16 i32>bf16 i32>f32", own_types={"scale": "f32 bf16"}, taint=_by_broadcasting
)


def _dequant_call(
    dst: UbView,
    src: UbView,
    scale: UbView | float,
    params: DequantParams | int | None = None,
    temp_buffer: UbView | None = None,
    mode: DeQuantMode = DeQuantMode.DEQUANT_WITH_SINGLE_ROW,
) -> tuple[Instruction, ...]:
    """dst = src * scale, with one scale or one for each column. The rows of dst lie on the 32-byte grid.

    Without `DequantParams`, a row is as long as `scale`, and `params` is a count of elements.
    """
    if not isinstance(params, DequantParams):
        if not isinstance(scale, UbView):
            raise TypeError("adv.dequant needs DequantParams with a number as its scale")
        count = element_count(params, src)
        n = min(count, scale.count) or 1
        params = DequantParams(-(-count // n), n, n)
    rows, pitch = sizes(m=params.m, n=params.n)
    columns = within("cal_count", params.cal_count, 1, max(pitch, 1))
    if (
        rows == 1
        and mode == DeQuantMode.DEQUANT_WITH_SINGLE_ROW
        and pitch % columns == 0
        and padded(columns, dst.dtype) == columns
    ):
        rows, pitch = pitch // columns, columns
    if rows > 1:
        _DEQUANT.check_rows(pitch, src.dtype)
    reads = [rows_of(src, "src", rows, columns, pitch)]
    if isinstance(scale, UbView):  # of a uint64, the low half is a float32
        is_packed = scale.dtype == np.uint64
        reads.append(scale.operand("scale", (columns,), (scale.dtype.itemsize,), dtype=_FLOAT if is_packed else None))
    return _DEQUANT.records(
        (rows_of(dst, "dst", rows, columns, padded(pitch, dst.dtype)),),
        tuple(reads),
        _DEQUANT.scratch(temp_buffer, (rows, pitch), src.dtype),
        (("cast mul" + " cast" * (dst.dtype.itemsize < WORD), columns, rows),),
        scalar=None if isinstance(scale, UbView) else _FLOAT,
    )


def _antiquant(x: Array, scale: Array, offset: Array, wide: DType) -> Array:
    return np.asarray((x.astype(wide) + offset.astype(wide)) * scale.astype(wide))


_FACTORS = dict.fromkeys(("scale", "offset"), "f16 bf16")
_ANTIQUANT = Routine("antiquant", _antiquant, "i8>f16 i8>bf16", own_types=_FACTORS, taint=_by_broadcasting)


@instruction
def antiquant(
    dst: UbView,
    src: UbView,
    offset: UbView | float | None,
    scale: UbView | float,
    k: int,
    shape_info: AntiQuantShapeInfo | None = None,
    temp_buffer: UbView | None = None,
    is_transpose: bool = False,
) -> tuple[Instruction, ...]:
    """dst = (src + offset) * scale, for all of src.

    src is [k, n], and tensors as offset and scale are [groups, n]. Transposed, they are [n, k] and [n, groups].
    """
    if src.dtype == INT4:
        out_of_scope("adv.antiquant from int4", "only int8 is emulated")
    k = within("k", k, 1, max(src.count, 1))
    n, groups, numbers = src.count // k, 1, [0.0 if offset is None else offset]
    if isinstance(scale, UbView):
        dims = (scale.shape_info.dims if scale.shape_info else ()) or (0, 0)
        height, width = (given or own for given, own in zip((shape_info or (0,) * 4)[2:], dims[:2], strict=False))
        groups = (width if is_transpose else height) or max(1, scale.count // max(n, 1))
        if k % groups:
            report("range", f"splits k = {k} into {groups} groups", "The groups of scale must divide k.")
    elif isinstance(offset, UbView):
        raise TypeError("adv.antiquant takes a tensor as its offset only with a tensor as its scale")
    else:
        numbers.insert(0, scale)
    shape, factors = (
        ((n, groups, k // groups), (n, groups, 1)) if is_transpose else ((groups, k // groups, n), (groups, 1, n))
    )
    tensors = [
        each.operand(role, factors) for role, each in (("scale", scale), ("offset", offset)) if isinstance(each, UbView)
    ]
    wide = _FLOAT if dst.dtype == BFLOAT16 else dst.dtype
    flags = {"scale_shape": factors if tensors else (), "transposed": is_transpose}
    return _ANTIQUANT.records(
        (dst.operand("dst", shape),),
        (src.operand("src", shape), *tensors),
        _ANTIQUANT.scratch(temp_buffer, (n, k) if is_transpose else (k, n), dst.dtype, **flags),
        (("cast add mul" + " cast cast" * (wide == _FLOAT), n * k, 1, wide.itemsize),),
        *[np.asarray(number).astype(dst.dtype) for number in numbers if not isinstance(number, UbView)],
        wide,
    )


quant = instruction(_quant_call, name="quant", scalar="scale")
dequant = instruction(_dequant_call, name="dequant", scalar="scale")
