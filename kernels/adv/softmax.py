"""The calls of the softmax family. They only bind arguments."""

import math
from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from tilemu.emulator.machine.core import current_core
from tilemu.emulator.records import Instruction
from tilemu.emulator.runtime.calls import instruction
from tilemu.emulator.runtime.params import ShapeInfo
from tilemu.emulator.runtime.tensors import UbView
from tilemu.kernels.adv.operands import spoiling
from tilemu.kernels.adv.softmax_record import record
from tilemu.tiling import SoftMaxTiling
from tilemu.tiling.softmax_call import Api, SoftmaxCall


class SoftMaxShapeInfo(NamedTuple):
    """The padded and the original shape. If `src_m` or `src_k` is 0, both come from the src tensor."""

    src_m: int = 0
    src_k: int = 0
    ori_src_m: int = 0
    ori_src_k: int = 0


class SoftmaxMode(IntEnum):
    """Whether each row's max and sum fill a 32-byte block, or one element."""

    SOFTMAX_NORMAL = 0
    SOFTMAX_OUTPUT_WITHOUT_BRC = 1  # the tensors with one value a row are [m, 1]


class SoftmaxConfig(NamedTuple):
    """Compile-time options of a softmax. The lengths count elements."""

    check_tiling: bool = True
    src_m: int = 0  # with src_k, the original shape as constants
    src_k: int = 0
    mode: SoftmaxMode = SoftmaxMode.SOFTMAX_NORMAL


_USUAL = SoftmaxConfig()
Shapes = SoftMaxShapeInfo | ShapeInfo | None


def shape_of(api: str, src: UbView, shapes: Shapes) -> SoftMaxShapeInfo:
    if isinstance(shapes, SoftMaxShapeInfo) and shapes.src_m and shapes.src_k:
        return shapes
    info = shapes if isinstance(shapes, ShapeInfo) else src.shape_info or ShapeInfo()
    if not (info.dims and info.original_dims):
        raise ValueError(
            f"adv.{api} does not know the shape of src, and the tiling does not stand in for it; "
            "call src.set_shape_info(), or pass a SoftMaxShapeInfo"
        )
    (*rows, k), (*ori_rows, ori_k) = info.dims, info.original_dims
    return SoftMaxShapeInfo(math.prod(rows), k, math.prod(ori_rows), ori_k)


def _call(api: Api, src: UbView, stats: UbView, shapes: Shapes, **options: Any) -> SoftmaxCall:
    m, k, ori_m, ori_k = map(int, shape_of(api, src, shapes))
    chip = current_core().chip
    return SoftmaxCall(
        api=api, chip=chip, m=m, k=k, ori_m=ori_m, ori_k=ori_k, dtype=src.dtype, stat_dtype=stats.dtype, **options
    )


def _configured(call: SoftmaxCall, config: SoftmaxConfig | None) -> SoftmaxCall:
    """A shape that is given as constants takes the place of the original shape."""
    if config is None or config == _USUAL:
        return call
    ori_k = config.src_k if config.src_m and config.src_k and not (call.narrow or call.nz) else call.ori_k
    return replace(call, ori_k=ori_k, check_tiling=call.check_tiling and config.check_tiling)


def plain_softmax(
    dst: UbView,
    sum: UbView | None,
    max: UbView | None,
    src: UbView,
    tiling: SoftMaxTiling,
    temp_buffer: UbView | None = None,
    reuse_source: bool = False,
    basic_block: bool = False,
    data_format_nz: bool = False,
    shape_info: Shapes = None,
    config: SoftmaxConfig | None = None,
) -> Instruction:
    """dst = exp(x - max) / sum along each row. In ND, sum and max may both be None."""
    options = {"given": tiling, "nz": data_format_nz, "basic_block": basic_block}
    call = _configured(_call("softmax", src, sum or src, shape_info, **options), config)
    if sum and max:
        return record(call, {"dst": dst, "sum": sum, "max": max}, {"src": src}, temp_buffer)
    if sum or max or data_format_nz:
        raise ValueError("adv.softmax takes both sum and max, or in ND neither")
    if not (call.trusts_tiling and tiling.reduce_k == 16):  # the statistics stay in scratch
        call = replace(call, stat_dtype=np.dtype(np.float32))
    return record(call, {"dst": dst}, {"src": src}, temp_buffer)


softmax = instruction(plain_softmax, name="softmax")


@instruction
def log_softmax(
    dst: UbView,
    sum: UbView,
    max: UbView,
    src: UbView,
    tiling: SoftMaxTiling,
    temp_buffer: UbView | None = None,
    reuse_source: bool = False,
    data_format_nz: bool = False,
    shape_info: Shapes = None,
) -> Instruction:
    """The base-10 logarithm of `softmax`. As on the chip, the tiling is not used."""
    call = _call("log_softmax", src, sum, shape_info, given=tiling, nz=data_format_nz)
    return record(call, {"dst": dst, "sum": sum, "max": max}, {"src": src}, temp_buffer)


@instruction
def simple_softmax(
    dst: UbView,
    sum: UbView,
    max: UbView,
    src: UbView,
    tiling: SoftMaxTiling,
    temp_buffer: UbView | None = None,
    reuse_source: bool = False,
    basic_block: bool = False,
    data_format_nz: bool = False,
    shape_info: Shapes = None,
    config: SoftmaxConfig | None = None,
) -> Instruction:
    """dst = exp(x - max) / sum, for a given sum and max."""
    options = {"given": tiling, "nz": data_format_nz, "basic_block": basic_block}
    call = _configured(_call("simple_softmax", src, sum, shape_info, **options), config)
    return record(call, {"dst": dst}, {"src": src, "in_sum": sum, "in_max": max}, temp_buffer)


@instruction
def softmax_flash_v2(
    dst_tensor: UbView,
    exp_sum_tensor: UbView,
    max_tensor: UbView,
    src_tensor: UbView,
    exp_max_tensor: UbView | None,
    in_exp_sum_tensor: UbView | None,
    in_max_tensor: UbView | None,
    tiling: SoftMaxTiling,
    softmax_shape_info: Shapes = None,
    shared_tmp_buffer: UbView | None = None,
    out_reduce_max: UbView | None = None,
    is_update: bool = False,
    is_reuse_source: bool = False,
    is_basic_block: bool = False,
    is_data_format_nz: bool = False,
    config: SoftmaxConfig | None = None,
) -> tuple[Instruction, ...]:
    """dst = exp(x - max), not divided. With `is_update`, max and sum go on from those of earlier columns."""
    config = config or _USUAL
    narrow = config.mode == SoftmaxMode.SOFTMAX_OUTPUT_WITHOUT_BRC
    if (narrow and is_data_format_nz) or (out_reduce_max and not narrow):
        raise ValueError("SOFTMAX_OUTPUT_WITHOUT_BRC is for ND only, and out_reduce_max needs that mode")
    call = _call(
        "softmax_flash_v2",
        src_tensor,
        exp_sum_tensor,
        softmax_shape_info,
        given=tiling,
        nz=is_data_format_nz,
        basic_block=is_basic_block,
        update=is_update,
        narrow=narrow,
        check_tiling=not out_reduce_max,
    )
    call = _configured(call, config)
    outputs, inputs = {"dst": dst_tensor, "sum": exp_sum_tensor, "max": max_tensor}, {"src": src_tensor}
    if is_update:
        if not (exp_max_tensor and in_exp_sum_tensor and in_max_tensor):
            raise ValueError("is_update needs exp_max_tensor, in_exp_sum_tensor and in_max_tensor")
        inputs |= {"in_sum": in_exp_sum_tensor, "in_max": in_max_tensor}
        outputs |= {"exp_max": exp_max_tensor} | ({"reduce_max": out_reduce_max} if out_reduce_max else {})
    made = record(call, outputs, inputs, shared_tmp_buffer)
    rescales_in_place = is_update and call.takes_basic_path and not (call.half or narrow)
    return made, *spoiling(made, made.reads[1:2] * rescales_in_place)


@instruction
def softmax_grad(
    dst: UbView,
    grad: UbView,
    src: UbView,
    tiling: SoftMaxTiling,
    temp_buffer: UbView | None = None,
    is_front: bool = False,
    reuse_source: bool = False,
    data_format_nz: bool = False,
    shape_info: Shapes = None,
) -> Instruction:
    """dst = (grad - s) * src, where s is a row's sum of grad * src. With `is_front`, dst = s."""
    call = _call("softmax_grad", src, src, shape_info, given=tiling, nz=data_format_nz, front=is_front)
    return record(call, {"dst": dst}, {"src": src, "grad": grad}, temp_buffer)


@instruction
def softmax_grad_front(
    dst: UbView,
    grad: UbView,
    src: UbView,
    tiling: SoftMaxTiling,
    temp_buffer: UbView | None = None,
    basic_block: bool = False,
    data_format_nz: bool = False,
    shape_info: Shapes = None,
) -> Instruction:
    """Each row's sum of grad * src, repeated over a block."""
    options = {"given": tiling, "nz": data_format_nz, "basic_block": basic_block, "front": True}
    call = _call("softmax_grad", src, src, shape_info, **options)
    return record(call, {"dst": dst}, {"src": src, "grad": grad}, temp_buffer)
