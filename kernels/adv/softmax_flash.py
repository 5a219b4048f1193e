"""The first and third FlashSoftMax, and the call that repairs fully masked rows. FlashV2 is in `softmax.py`."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from tilemu.emulator.checks.operands import within
from tilemu.emulator.chips import BLOCK
from tilemu.emulator.decoders.addressing import restore_mask
from tilemu.emulator.dtypes import Array
from tilemu.emulator.isa.arithmetic import bits_of
from tilemu.emulator.isa.convert import cast
from tilemu.emulator.isa.table import OPS
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.records import Instruction, Operand
from tilemu.emulator.reporting import needs_data, report
from tilemu.emulator.runtime.calls import action, instruction
from tilemu.emulator.runtime.scratch import Scratch
from tilemu.emulator.runtime.tensors import LocalTensor, UbView
from tilemu.kernels import tile_functions
from tilemu.kernels.adv import sequences
from tilemu.kernels.adv.routines import InPlace, Routine, padded
from tilemu.kernels.adv.softmax import Shapes, SoftMaxShapeInfo, plain_softmax, shape_of
from tilemu.tiling import FRACTAL, SoftMaxTiling, costs
from tilemu.tiling.costs import BASIC_ROWS, LANES, WORD

_PARTS = 8  # FlashV3 keeps a mean for each eighth of a row
_SHORTEST_V3_ROW = 512


class SoftMaxParams(NamedTuple):
    """The shapes, the number of this tile counting from 1, and how much of its mean was taken from the scores."""

    src_m: int = 0
    src_k: int = 0
    ori_src_m: int = 0
    ori_src_k: int = 0
    loop_cnt: int = 1
    split_mean_cnt: int = _PARTS
    alpha: float = 0.9375


def _blocks(rows: int, **views: UbView | None) -> tuple[Operand, ...]:
    """Tensors with one value a row, repeated over a block."""
    if not all(views.values()):
        raise ValueError(f"is_update needs {', '.join(views)}")
    return tuple([view.operand(role, (rows, BLOCK // view.dtype.itemsize)) for role, view in views.items() if view])


def _stored(results: tuple[Array, ...], writes: tuple[Operand, ...], rounding: str) -> tuple[Array, ...]:
    return tuple(
        np.broadcast_to(result if out.dtype == result.dtype else cast(result, out.dtype, rounding), out.footprint.shape)
        for result, out in zip(results, writes, strict=False)
    )


def _flash(x: Array, in_sum: Array, in_max: Array, length: int, *storing: Any) -> tuple[Array, ...]:
    x, in_sum, in_max = (np.asarray(each, np.float32) for each in (x, in_sum[:, :1], in_max[:, :1]))
    _, top, total, rescale = tile_functions.running_exponentials(np, x[:, :length], in_max, in_sum)
    return _stored((np.exp(x - top) / total, total, top, rescale * in_sum / total), *storing)


def _flash_v3(x: Array, *rest: Any) -> tuple[Array, ...]:
    *earlier, params, writes, rounding = rest
    parts, gain = x.astype(np.float32).reshape(len(x), _PARTS, -1), np.float32(params.alpha / (1 - params.alpha))
    # The library sums runs of 64 in the first 512 columns, and of 8 in the rest, and takes them for the eighths.
    head, tail = np.split(parts.reshape(x.shape), [_SHORTEST_V3_ROW], axis=1)
    sums = head.reshape(len(x), _PARTS, LANES).sum(axis=2) + tail.reshape(
        len(x), tail.shape[1] // LANES, _PARTS, _PARTS
    ).sum(axis=(1, 3))
    part_means = sums[..., None] / parts.shape[2]
    own_mean = part_means.mean(axis=1)
    x = (parts - (own_mean[..., None] - part_means) * gain).reshape(x.shape)
    own_top = x.max(axis=1, keepdims=True)
    if not earlier:
        values = np.exp(x - own_top)
        return _stored((values, own_mean, values.sum(axis=1, keepdims=True), own_top), writes, rounding)
    in_mean, in_sum, in_max = (each[:, :1] for each in earlier)
    mean = (in_mean * (params.loop_cnt - 1) + own_mean) / params.loop_cnt
    shift, earlier_top = (own_mean - mean) * gain, in_max + (in_mean - mean) * gain
    top = np.maximum(own_top + shift, earlier_top)
    values, rescale = np.exp(x - (top - shift)), np.exp(earlier_top - top)
    return _stored((values, mean, rescale * in_sum + values.sum(axis=1, keepdims=True), top, rescale), writes, rounding)


_STATISTICS = ("sum", "max", "in_sum", "in_max")
_FLASH = Routine(
    "softmax_flash", _flash, own_types=dict.fromkeys(_STATISTICS, "f16 f32"), in_place=InPlace.ALLOWED, neutral=-np.inf
)
_V3_TYPES = dict.fromkeys((*_STATISTICS, "mean", "in_mean"), "f32")
_FLASH_V3 = Routine("softmax_flash_v3", _flash_v3, "f16", own_types=_V3_TYPES, in_place=InPlace.ALLOWED)


@instruction
def softmax_flash(
    dst: UbView,
    sum: UbView,
    max: UbView,
    src: UbView,
    exp_max: UbView | None,
    in_sum: UbView | None,
    in_max: UbView | None,
    tiling: SoftMaxTiling,
    is_update: bool = False,
    shape_info: Shapes = None,
    temp_buffer: UbView | None = None,
    basic_block: bool = False,
) -> tuple[Instruction, ...]:
    """`softmax`. With `is_update` it counts earlier columns too, and `exp_max` rescales their results."""
    if not is_update:
        return (plain_softmax(dst, sum, max, src, tiling, temp_buffer, basic_block=basic_block, shape_info=shape_info),)
    m, k, _, length = shape_of("softmax_flash", src, shape_info)
    _FLASH.check_rows(k, src.dtype)
    writes = dst.operand("dst", (m, k)), *_blocks(m, sum=sum, max=max, exp_max=exp_max)
    reads = src.operand("src", (m, k)), *_blocks(m, in_sum=in_sum, in_max=in_max)
    given = None if sum.dtype.itemsize < WORD else temp_buffer  # with half statistics it always takes the free UB
    scratch = _FLASH.scratch(given, (m, padded(k, src.dtype)), src.dtype, update=True)
    rows = Scratch(_FLASH.op.name, temp_buffer).size // (WORD * costs.flash_v1_row(k, src.dtype.itemsize))
    steps = sequences.flash(m, k, rows, "cast cast " * (src.dtype.itemsize < WORD) + "copy copy sub exp copy mul")
    return _FLASH.records(writes, reads, scratch, steps, length, writes, current_core().chip.softmax_rounding)


@instruction
def softmax_flash_v3(
    dst: UbView,
    mean: UbView,
    exp_sum: UbView,
    max: UbView,
    src: UbView,
    exp_max: UbView | None,
    in_mean: UbView | None,
    in_exp_sum: UbView | None,
    in_max: UbView | None,
    tiling: SoftMaxTiling,
    params: SoftMaxParams,
    temp_buffer: UbView | None = None,
    is_update: bool = False,
) -> tuple[Instruction, ...]:
    """`softmax_flash_v2` for half scores from which `alpha` times their mean was taken, to keep them in range."""
    m, k, _, length = shape_of("softmax_flash_v3", src, SoftMaxShapeInfo(*params[:4]))
    within("split_mean_cnt", params.split_mean_cnt, _PARTS, _PARTS)
    params = params._replace(loop_cnt=within("loop_cnt", params.loop_cnt, 1, 2**32 - 1))
    if k < _SHORTEST_V3_ROW or k % LANES or length != k or m % BASIC_ROWS or params.alpha == 1:
        cure = (
            f"It takes a multiple of {BASIC_ROWS} rows without padding, each a multiple of {LANES} "
            f"from {_SHORTEST_V3_ROW} on, and an alpha below 1."
        )
        report("range", f"runs `{_FLASH_V3.op.name}` on {m} x {length} with alpha = {params.alpha}", cure)
        return ()
    if (covered := (tiling.range_m * tiling.split_m + tiling.tail_m, tiling.src_k)) != (m, k):
        summary = f"runs `{_FLASH_V3.op.name}` on {m} x {k} with a tiling that covers {covered[0]} x {covered[1]}"
        report("range", summary, "The library follows its tiling: make it for this shape.")
    writes = dst.operand("dst", (m, k)), *_blocks(m, mean=mean, sum=exp_sum, max=max)
    reads: tuple[Operand, ...] = (src.operand("src", (m, k)),)
    if is_update:
        writes += _blocks(m, exp_max=exp_max)
        reads += _blocks(m, in_mean=in_mean, in_sum=in_exp_sum, in_max=in_max)
    used = WORD * (tiling.split_m * (costs.flash_v3_row(k) - k - BLOCK // WORD * (2 - is_update)) + k)
    scratch = _FLASH_V3.tiled_scratch(temp_buffer, used)
    steps = sequences.flash(m, k, tiling.split_m, "cast add copy sub sub exp cast")
    return _FLASH_V3.records(writes, reads, scratch, steps, params, writes, current_core().chip.softmax_rounding)


def _fill_row(result: UbView, row: int, value: float, m: int, k: int, nz: bool) -> Instruction:
    itemsize, width = result.dtype.itemsize, FRACTAL if nz else k
    shape, strides = (k // width, width), (m * width * itemsize, itemsize)
    operand = result.operand("dst", shape, strides, offset=row * width * itemsize)
    work = sequences.listed(("duplicate", width, k // width, itemsize))
    return Instruction(OPS["duplicate"], (operand,), work=work, scalar=result.dtype)


(_FILL_ROW,) = instruction(_fill_row, scalar="value").forms  # not a call of its own


@action
def adjust_softmax_res(
    result: LocalTensor,
    max: LocalTensor,
    from_bits: int,
    to: float,
    shape_info: SoftMaxShapeInfo,
    data_format_nz: bool = False,
    step_size_mode: int = 0,
) -> Annotated[bool, np.dtype(bool)]:
    """Fill each row whose max has the bits `from_bits` with `to`, and say whether there was one.

    With a `step_size_mode`, max holds one element a row, not a block.
    """
    site, dtype, (m, k, *_) = current_core().site, max.view.dtype, shape_info
    if not current_core().compute:
        needs_data("which rows `adv.adjust_softmax_res` fills", site)
    restore_mask()
    step, wanted = 1 if step_size_mode else BLOCK // dtype.itemsize, from_bits % (1 << 8 * dtype.itemsize)
    tops = np.array([max.load(site, row * step) for row in range(m)], dtype)
    rows = np.flatnonzero(bits_of(tops) == wanted).tolist()
    for row in rows:
        _FILL_ROW.issue(site, result, row, to, m, k, data_format_nz)
    return bool(rows)
