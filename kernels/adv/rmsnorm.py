"""RmsNorm: each row over the root of its mean square, times gamma."""

import numpy as np

from tilemu.emulator.checks.operands import check_types
from tilemu.emulator.chips import BLOCK
from tilemu.emulator.decoders.addressing import (
    restore_mask,
)
from tilemu.emulator.dtypes import Array
from tilemu.emulator.isa.types import pairs
from tilemu.emulator.records import Instruction, Op
from tilemu.emulator.reporting import report
from tilemu.emulator.runtime.calls import instruction
from tilemu.emulator.runtime.scratch import Scratch
from tilemu.emulator.runtime.tensors import UbView
from tilemu.kernels.adv import sequences
from tilemu.kernels.adv.operands import forbid_in_place
from tilemu.tiling import RmsNormTiling, TilingError, round_up
from tilemu.tiling.rmsnorm import chunk_bytes


def _compute(x: Array, gamma: Array, epsilon: Array, ori_h: int, reciprocal: float) -> Array:
    x = x.astype(np.float32)
    mean = np.square(x[:, :ori_h]).sum(axis=1, keepdims=True) * np.float32(reciprocal)
    return np.asarray(x / np.sqrt(mean + epsilon) * gamma)


def _taint(marks: list[Array], values: object, ori_h: int, reciprocal: float) -> Array:
    x, gamma = (mark != 0 for mark in marks)
    return np.asarray(x | x[:, :ori_h].any(axis=1, keepdims=True) | gamma)


_OP = Op("adv.rmsnorm", _compute, pairs("f16 f32"), taint=_taint, neutral=0)


def _rmsnorm(
    dst: UbView,
    src: UbView,
    gamma: UbView,
    epsilon: float,
    tiling: RmsNormTiling,
    temp_buffer: UbView | None = None,
    basic_block: bool = False,
) -> Instruction:
    """dst = src / sqrt(mean(src ** 2) + epsilon) * gamma, along the last axis of the tiling's shape."""
    restore_mask()
    itemsize = src.dtype.itemsize
    rows, h = _shape(tiling)
    check_types(_OP, dst.dtype, src.dtype, gamma.dtype)
    if h * itemsize % BLOCK:
        summary = f"runs `{_OP.name}` on rows of {h * itemsize} bytes, which is not a multiple of {BLOCK}"
        report("misaligned", summary, f"Pad the rows to {round_up(h, BLOCK // itemsize)} elements.")
    out, weights = dst.operand("dst", (rows, h)), gamma.operand("gamma", (h,))
    forbid_in_place(_OP.name, out, weights, harmful=False)  # only with one row, whose last step reads gamma
    scratch, needed = Scratch(_OP.name, temp_buffer), chunk_bytes(tiling.main_bs_length, h, itemsize)
    scratch.require(needed, "Or make the tiling for the scratch that there is.")
    return Instruction(
        _OP,
        (out,),
        (src.operand("src", (rows, h)), weights),
        scratch.operands(needed),
        params=(tiling.original_h_length, tiling.reciprocal_of_h_length),
        work=sequences.rmsnorm(tiling.main_bs_length, h, itemsize == 2, tiling.loop_round)
        + sequences.rmsnorm(tiling.tail_bs_length, h, itemsize == 2, 1),
        scalar=src.dtype,
    )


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
