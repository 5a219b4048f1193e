"""Welford's running mean and variance, for rows that are too long for one tile."""

from typing import NamedTuple

import numpy as np

from tilemu.emulator.checks.operands import within
from tilemu.emulator.dtypes import Array
from tilemu.emulator.records import Instruction
from tilemu.emulator.reporting import report
from tilemu.emulator.runtime.calls import instruction
from tilemu.emulator.runtime.tensors import UbView
from tilemu.kernels.adv import sequences
from tilemu.kernels.adv.routines import InPlace, Routine, sizes
from tilemu.tiling.costs import WORD


class WelfordUpdateParam(NamedTuple):
    """One row of `ab_length`, whose first `ab_compute_length` lanes take their nth value. `n_rec` is 1 / n."""

    rn_length: int = 1
    ab_length: int = 0
    ab_compute_length: int = 0
    n_rec: float = 0.0


class WelfordFinalizePara(NamedTuple):
    """Each of `ab_length` lanes has seen `rn_length` values, or with a tail, `head_count` or `tail_count`.

    `ab_rec` is 1 / ab_length, and `r_rec` is 1 over the number of all values.
    """

    rn_length: int = 0
    ab_length: int = 0
    head_count: int = 0
    head_count_length: int = 0
    tail_count: int = 0
    tail_count_length: int = 0
    ab_rec: float = 0.0
    r_rec: float = 0.0


def _update(x: Array, mean: Array, squares: Array, n_rec: float) -> tuple[Array, Array]:
    new_mean, new_squares, taken = mean.copy(), squares.copy(), slice(len(x))
    new_mean[taken] += (x - mean[taken]) * np.float32(n_rec)
    new_squares[taken] += (x - mean[taken]) * (x - new_mean[taken])
    return new_mean, new_squares


def _finalize(means: Array, squares: Array, counts: Array, r_rec: float, ab_rec: float | None) -> tuple[Array, ...]:
    counts = counts.astype(np.float32)
    mean = (means * (counts * r_rec if ab_rec is None else ab_rec)).sum(keepdims=True)
    return mean, ((squares + counts * np.square(means - mean)) * r_rec).sum(keepdims=True)


_STATE = dict.fromkeys(("variance", "in_mean", "in_variance"), "f32")
_UPDATE = Routine("welford_update", _update, "f32 f16>f32", own_types=_STATE, in_place=InPlace.ALLOWED, spreads=True)
_FINALIZE = Routine("welford_finalize", _finalize, "f32", own_types={"counts": "i32"}, spreads=True)


@instruction
def welford_update(
    output_mean: UbView,
    output_variance: UbView,
    input_mean: UbView,
    input_variance: UbView,
    input_x: UbView,
    para: WelfordUpdateParam,
    temp_buffer: UbView | None = None,
    is_reuse_source: bool = False,
    is_inplace: bool = False,
) -> tuple[Instruction, ...]:
    """Take one more value into each lane's mean and sum of squares. With `is_inplace`, other lanes are copied."""
    within("rn_length", para.rn_length, 1, 1)
    (length,), dtype = sizes(ab_length=para.ab_length), input_x.dtype
    taken = within("ab_compute_length", para.ab_compute_length, 1, max(length, 1))
    _UPDATE.check_rows(length, dtype)
    shape, x = (length if is_inplace else taken,), input_x.operand("src", (taken,))
    return _UPDATE.records(
        (output_mean.operand("mean", shape), output_variance.operand("variance", shape)),
        (x, input_mean.operand("in_mean", shape), input_variance.operand("in_variance", shape)),
        scratch := _UPDATE.scratch(temp_buffer, (1, length), dtype, reuse_source=is_reuse_source),
        sequences.limited("cast " * (dtype.itemsize < WORD) + "sub muls add sub mul add", taken, scratch, 2 * WORD),
        para.n_rec,
        spoils=(x,) * (is_reuse_source and dtype.itemsize == WORD),
    )


@instruction
def welford_finalize(
    output_mean: UbView,
    output_variance: UbView,
    input_mean: UbView,
    input_variance: UbView,
    para: WelfordFinalizePara,
    counts: UbView | None = None,
    temp_buffer: UbView | None = None,
) -> tuple[Instruction, ...]:
    """Merge the lanes into one mean and one variance. `counts` says how many values each lane has seen."""
    length, head = sizes(ab_length=para.ab_length, head_count_length=para.head_count_length)
    _FINALIZE.check_rows(length, input_mean.dtype)
    tensors = {"in_mean": input_mean, "in_variance": input_variance}
    params: tuple[object, ...] = (para.r_rec, None)
    if counts:
        tensors["counts"] = counts
    elif para.tail_count and para.tail_count_length:
        if head + para.tail_count_length != length:
            summary = f"gives {head} head lanes and {para.tail_count_length} tail lanes, but there are {length}"
            report("range", summary, "Make head_count_length and tail_count_length add up to ab_length.")
        params = np.where(np.arange(length) < head, para.head_count, para.tail_count), *params
    else:
        params = np.asarray(para.rn_length), para.r_rec, para.ab_rec
    return _FINALIZE.records(
        (output_mean.operand("mean", (1,)), output_variance.operand("variance", (1,))),
        tuple([view.operand(role, (length,)) for role, view in tensors.items()]),
        scratch := _FINALIZE.scratch(temp_buffer, (length,), input_mean.dtype),
        sequences.limited(
            "muls muls adds select sub mul muls add muls" + " add whole_reduce_sum" * 2, length, scratch, 4 * WORD
        ),
        *params,
    )
