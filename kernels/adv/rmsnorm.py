"""RmsNorm: each row over the root of its mean square, times gamma."""

import numpy as np

from tilemu.emulator.dtypes import Array
from tilemu.emulator.records import Instruction
from tilemu.emulator.reporting import report
from tilemu.emulator.runtime.calls import instruction
from tilemu.emulator.runtime.tensors import UbView
from tilemu.kernels.adv import sequences
from tilemu.kernels.adv.operands import forbid_in_place, has_usual_library, report_defect
from tilemu.kernels.adv.routines import InPlace, Routine
from tilemu.tiling import RmsNormTiling, TilingError
from tilemu.tiling.costs import BASIC_ROW_LIMIT, BASIC_ROWS, LANES
from tilemu.tiling.rmsnorm import chunk_bytes

_NAME = "adv.rmsnorm"


def _compute(x: Array, gamma: Array, epsilon: Array, ori_h: int, reciprocal: float, sums_padding: bool) -> Array:
    x = x.astype(np.float32)
    if sums_padding and x[:, ori_h:].any():
        report_defect(_NAME, "adds the padding of a basic block to its sum", "Pad with 0, or turn basic_block off.")
    mean = np.square(x[:, :ori_h]).sum(axis=1, keepdims=True) * np.float32(reciprocal)
    return np.asarray(x / np.sqrt(mean + epsilon) * gamma)


def _taint(marks: list[Array], values: object, ori_h: int, *_: object) -> Array:
    x, gamma = (mark != 0 for mark in marks)
    return np.asarray(x | x[:, :ori_h].any(axis=1, keepdims=True) | gamma)


_RMSNORM = Routine("rmsnorm", _compute, in_place=InPlace.ALLOWED, taint=_taint, neutral=np.nan)


def _rmsnorm(
    dst: UbView,
    src: UbView,
    gamma: UbView,
    epsilon: float,
    tiling: RmsNormTiling,
    temp_buffer: UbView | None = None,
    basic_block: bool = False,
) -> tuple[Instruction, ...]:
    """dst = src / sqrt(mean(src ** 2) + epsilon) * gamma, along the last axis of the tiling's shape."""
    (rows, h), itemsize = _shape(tiling), src.dtype.itemsize
    _RMSNORM.check_rows(h, src.dtype)
    in_chunks = has_usual_library()
    if in_chunks:
        _check_path(rows, h, tiling.original_h_length, basic_block)
    out, weights = dst.operand("dst", (rows, h)), gamma.operand("gamma", (h,))
    forbid_in_place(_NAME, out, weights, harmful=False)  # only with one row, whose last step reads gamma
    return _RMSNORM.records(
        (out,),
        (src.operand("src", (rows, h)), weights),
        _RMSNORM.tiled_scratch(temp_buffer, chunk_bytes(tiling.main_bs_length, h, itemsize)),
        sequences.rmsnorm(tiling.main_bs_length, h, itemsize == 2, tiling.loop_round)
        + sequences.rmsnorm(tiling.tail_bs_length, h, itemsize == 2, 1),
        tiling.original_h_length,
        tiling.reciprocal_of_h_length,
        in_chunks and basic_block,
        scalar=src.dtype,
    )


def _check_path(rows: int, h: int, ori_h: int, basic_block: bool) -> None:
    if basic_block and (rows % BASIC_ROWS or h % LANES or h >= BASIC_ROW_LIMIT):
        report(
            "range",
            f"runs `{_NAME}` as a basic block on {rows} x {h}",
            f"That takes a multiple of {BASIC_ROWS} rows, each a multiple of {LANES} below {BASIC_ROW_LIMIT}. "
            "Turn basic_block off.",
        )
    elif ori_h == 1 and not basic_block:
        report_defect(_NAME, "writes no sum for rows of one element", "Compute src / sqrt(src * src + epsilon).")


def _shape(tiling: RmsNormTiling) -> tuple[int, int]:
    rows, h = tiling.b_length * tiling.s_length, tiling.h_length
    main, tail = tiling.main_bs_length, tiling.tail_bs_length
    if not (
        0 < tiling.original_h_length <= h
        and 0 < rows == tiling.loop_round * main + tail
        and 0 <= tail <= main <= tiling.main_bs_length_align
        and tiling.main_bsh_length == main * h
        and (not tail or (tiling.input_tail_pos, tiling.tail_bsh_length) == ((rows - tail) * h, tail * h))
    ):
        raise TilingError(
            f"the library follows an RmsNormTiling as it is, and this one does not cover its {rows} x {h} "
            "elements. Make it with tilemu.tiling.rmsnorm_tiling."
        )
    return rows, h


rmsnorm = instruction(_rmsnorm, name="rmsnorm", scalar="epsilon")
