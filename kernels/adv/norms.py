"""LayerNorm with its gradients and its relatives. All work in float32, along rows that may end in padding."""

from typing import NamedTuple

import numpy as np

from tilemu.emulator.checks.operands import within
from tilemu.emulator.dtypes import Array
from tilemu.emulator.records import Instruction, Operand
from tilemu.emulator.reporting import report
from tilemu.emulator.runtime.calls import instruction
from tilemu.emulator.runtime.tensors import UbView
from tilemu.kernels.adv import sequences
from tilemu.kernels.adv.operands import has_usual_library, report_defect
from tilemu.kernels.adv.routines import InPlace, Routine, rows_of, sizes
from tilemu.tiling import LayerNormGradTiling, LayerNormSeparateTiling, LayerNormTiling
from tilemu.tiling.costs import WORD
from tilemu.tiling.norms import gradient_buffers

_WEIGHTS = dict.fromkeys(("gamma", "beta"), "f16 f32")
_STATISTICS = dict.fromkeys(("mean", "variance", "rstd"), "f32")


class LayerNormPara(NamedTuple):
    """`a_length` rows of `r_length` elements of data."""

    a_length: int = 0
    r_length: int = 0
    r_length_with_padding: int = 0


def _wide(*arrays: Array) -> list[Array]:
    return [np.asarray(array, np.float32) for array in arrays]


def _row_mean(x: Array, length: int) -> Array:
    return np.asarray(x[:, :length].sum(axis=1, keepdims=True) * np.float32(1 / length))


def _moments(x: Array, length: int) -> tuple[Array, Array]:
    mean = _row_mean(x, length)
    return mean, _row_mean(np.square(x - mean), length)


def _rstd(variance: Array, epsilon: float) -> Array:
    return np.asarray(1 / np.sqrt(variance + np.float32(epsilon)))


def _layernorm(x: Array, gamma: Array, beta: Array, epsilon: float, length: int) -> tuple[Array, ...]:
    x, gamma, beta = _wide(x, gamma, beta)
    mean, variance = _moments(x, length)
    return (x - mean) * _rstd(variance, epsilon) * gamma + beta, mean, variance


def _deepnorm(x: Array, gx: Array, gamma: Array, beta: Array, alpha: float, epsilon: float, length: int) -> object:
    return _layernorm(np.multiply(x, alpha, dtype=np.float32) + gx, gamma, beta, epsilon, length)


def _normalize(x: Array, mean: Array, variance: Array, *rest: Array) -> tuple[Array, Array]:
    """`rest` is whichever it has of gamma and beta, then epsilon, then what to do with each of those."""
    *weights, epsilon, uses = rest
    y = (x - mean) * (rstd := _rstd(variance, float(epsilon)))
    for use, weight in zip(uses, weights, strict=True):
        y = use(y, weight)
    return y, rstd


def _layernorm_with_rstd(x: Array, *rest: Array) -> tuple[Array, ...]:
    mean, variance = _moments(np.asarray(x, np.float32), x.shape[1])
    y, rstd = _normalize(x, mean, variance, *rest)
    return y, mean, rstd


def _gradient(dy: Array, x: Array, variance: Array, mean: Array, gamma: Array, epsilon: float, length: int) -> object:
    dy, x, variance, mean, gamma = _wide(dy, x, variance, mean, gamma)
    scaled, centred, rstd = dy * gamma, x - mean, _rstd(variance, epsilon)
    of_variance = -0.5 * rstd**3 * _row_mean(scaled * centred, length)  # both over the length
    of_mean = -rstd * _row_mean(scaled, length) - 2 * of_variance * _row_mean(centred, length)
    return scaled * rstd + 2 * of_variance * centred + of_mean, centred * rstd


def _weight_gradients(normalised: Array, dy: Array) -> tuple[Array, Array]:
    normalised, dy = _wide(normalised, dy)
    return (normalised * dy).sum(axis=0), dy.sum(axis=0)


_LAYERNORM = Routine("layernorm", _layernorm, in_place=InPlace.ALLOWED, neutral=np.nan)
_WITH_RSTD = Routine("layernorm", _layernorm_with_rstd, own_types=_WEIGHTS | _STATISTICS, neutral=np.nan)
_NORMALIZE = Routine("normalize", _normalize, own_types=_WEIGHTS | _STATISTICS)
_DEEPNORM = Routine("deepnorm", _deepnorm, in_place=InPlace.ALLOWED, neutral=np.nan)
_GRAD = Routine("layernorm_grad", _gradient, in_place=InPlace.ALLOWED)
_GRAD_BETA = Routine("layernorm_grad_beta", _weight_gradients, in_place=InPlace.ALLOWED)


def _operands(shape: tuple[int, ...], **views: UbView | None) -> tuple[Operand, ...]:
    return tuple([view.operand(role, shape) for role, view in views.items() if view])


def _shape(routine: Routine, tiling: LayerNormTiling | LayerNormGradTiling, src: UbView) -> tuple[int, int, int]:
    """The rows, and their length with and without padding. The library follows a tiling as it is."""
    rows, h = sizes(rows=tiling.b_length * tiling.s_length, h_length=tiling.h_length)
    if not rows * h:
        report("range", f"runs `{routine.op.name}` with an empty tiling", "Make the tiling on the host.")
    routine.check_rows(h, src.dtype)
    return rows, h, within("original_h_length", tiling.original_h_length, min(h, 1), h)


def _in_chunks(
    routine: Routine,
    writes: tuple[UbView, UbView, UbView],
    reads: dict[str, UbView],
    weights: dict[str, UbView],
    numbers: tuple[float, ...],
    tiling: LayerNormTiling,
    given: UbView | None,
    reuses: bool,
) -> tuple[Instruction, ...]:
    (dst, mean, variance), src = writes, reads["src"]
    rows, h, length = _shape(routine, tiling, src)
    used = WORD * (tiling.first_tmp_start_pos + tiling.number_of_tmp_buf * tiling.one_tmp_size)
    sources = _operands((rows, h), **reads)
    return routine.records(
        _operands((rows, h), dst=dst) + _operands((rows, 1), mean=mean, variance=variance),
        sources + _operands((h,), **weights),
        routine.tiled_scratch(given, used),
        sequences.layernorm(rows, h, tiling.bs_cur_length, src.dtype.itemsize, "muls add " * ("gx" in reads)),
        *[src.dtype.type(number) for number in numbers],
        length,
        spoils=sources[:1] * (reuses and src.dtype.itemsize == WORD),
    )


def _with_variance(
    output: UbView,
    output_mean: UbView,
    output_variance: UbView,
    input_x: UbView,
    gamma: UbView,
    beta: UbView,
    epsilon: float,
    tiling: LayerNormTiling,
    temp_buffer: UbView | None = None,
    is_reuse_source: bool = False,
) -> tuple[Instruction, ...]:
    """output = (x - mean) / sqrt(variance + epsilon) * gamma + beta, along each row.

    With a `LayerNormPara`, the third result is 1 / sqrt(variance + epsilon), and gamma or beta may be None.
    """
    if tiling.original_h_length < tiling.h_length and has_usual_library():
        cure = "Use the form that takes a LayerNormPara, which leaves padding out."
        report_defect(_LAYERNORM.op.name, "counts the padding of a row in its variance, even if it is 0", cure)
    writes, weights = (output, output_mean, output_variance), {"gamma": gamma, "beta": beta}
    return _in_chunks(_LAYERNORM, writes, {"src": input_x}, weights, (epsilon,), tiling, temp_buffer, is_reuse_source)


@instruction
def deepnorm(
    dst: UbView,
    mean: UbView,
    variance: UbView,
    src: UbView,
    gx: UbView,
    beta: UbView,
    gamma: UbView,
    alpha: float,
    epsilon: float,
    tiling: LayerNormTiling,
    temp_buffer: UbView | None = None,
    is_reuse_source: bool = False,
) -> tuple[Instruction, ...]:
    """The `layernorm` of alpha * src + gx."""
    tensors = (dst, mean, variance), {"src": src, "gx": gx}, {"gamma": gamma, "beta": beta}
    return _in_chunks(_DEEPNORM, *tensors, (alpha, epsilon), tiling, temp_buffer, is_reuse_source)


def _by_para(
    routine: Routine,
    dst: UbView,
    src: UbView,
    results: dict[str, UbView],
    given_statistics: dict[str, UbView],
    weights: dict[str, UbView | None],
    epsilon: float,
    para: LayerNormPara,
    scratch: tuple[Operand, ...],
) -> tuple[Instruction, ...]:
    rows, pitch = sizes(a_length=para.a_length, r_length_with_padding=para.r_length_with_padding)
    length = within("r_length", para.r_length, 0, pitch)
    routine.check_rows(pitch, src.dtype)
    return routine.records(
        (rows_of(dst, "dst", rows, length, pitch), *_operands((rows, 1), **results)),
        (
            rows_of(src, "src", rows, length, pitch),
            *_operands((rows, 1), **given_statistics),
            *_operands((length,), **weights),
        ),
        scratch,
        sequences.layernorm(rows, pitch, rows, src.dtype.itemsize, has_moments=not given_statistics),
        epsilon,
        tuple([use for use, weight in zip((np.multiply, np.add), weights.values(), strict=True) if weight]),
    )


def _with_rstd(
    output: UbView,
    output_mean: UbView,
    output_rstd: UbView,
    input_x: UbView,
    gamma: UbView | None,
    beta: UbView | None,
    epsilon: float,
    para: LayerNormPara,
    tiling: LayerNormSeparateTiling,
    temp_buffer: UbView | None = None,
) -> tuple[Instruction, ...]:
    scratch = _WITH_RSTD.scratch(temp_buffer, para[:2], input_x.dtype, rstd=True)
    results, weights = {"mean": output_mean, "rstd": output_rstd}, {"gamma": gamma, "beta": beta}
    return _by_para(_WITH_RSTD, output, input_x, results, {}, weights, epsilon, para, scratch)


@instruction
def normalize(
    output: UbView,
    output_rstd: UbView,
    input_mean: UbView,
    input_variance: UbView,
    input_x: UbView,
    gamma: UbView | None,
    beta: UbView | None,
    epsilon: float,
    para: LayerNormPara,
    temp_buffer: UbView | None = None,
) -> tuple[Instruction, ...]:
    """`layernorm` for a given mean and variance."""
    scratch = _NORMALIZE.scratch(temp_buffer, para[:2], input_x.dtype, gamma_dtype=(gamma or beta or input_x).dtype)
    statistics, weights = {"mean": input_mean, "variance": input_variance}, {"gamma": gamma, "beta": beta}
    return _by_para(_NORMALIZE, output, input_x, {"rstd": output_rstd}, statistics, weights, epsilon, para, scratch)


@instruction
def layernorm_grad(
    output_pd_x: UbView,
    res_for_gamma: UbView,
    input_dy: UbView,
    input_x: UbView,
    input_variance: UbView,
    input_mean: UbView,
    input_gamma: UbView,
    epsilon: float,
    tiling: LayerNormGradTiling,
    temp_buffer: UbView | None = None,
    is_reuse_source: bool = False,
) -> tuple[Instruction, ...]:
    """The gradient of x. `res_for_gamma` gets x normalised, for `layernorm_grad_beta`."""
    (rows, h, length), dtype = _shape(_GRAD, tiling, input_x), input_x.dtype
    used = WORD * (tiling.one_cal_size * (gradient_buffers(dtype.itemsize, is_reuse_source) - 1))
    sources = _operands((rows, h), dy=input_dy, src=input_x)
    return _GRAD.records(
        _operands((rows, h), pd_x=output_pd_x, res_for_gamma=res_for_gamma),
        sources + _operands((rows, 1), variance=input_variance, mean=input_mean) + _operands((h,), gamma=input_gamma),
        _GRAD.tiled_scratch(temp_buffer, used + WORD * min(tiling.one_cal_size, rows * h)),
        2 * sequences.layernorm(rows, h, tiling.one_cal_size // max(h, 1), dtype.itemsize),
        dtype.type(epsilon),
        length,
        spoils=sources * (is_reuse_source and dtype.itemsize == WORD),
    )


@instruction
def layernorm_grad_beta(
    output_pd_gamma: UbView,
    output_pd_beta: UbView,
    res_for_gamma: UbView,
    input_dy: UbView,
    tiling: LayerNormGradTiling,
    temp_buffer: UbView | None = None,
) -> tuple[Instruction, ...]:
    """The gradients of gamma and beta: the sums over all rows of dy * res_for_gamma, and of dy."""
    (rows, h, _), half = _shape(_GRAD_BETA, tiling, input_dy), input_dy.dtype.itemsize < WORD
    used = WORD * (2 * (h + tiling.one_cal_size) if half else tiling.one_cal_size)
    return _GRAD_BETA.records(
        _operands((h,), pd_gamma=output_pd_gamma, pd_beta=output_pd_beta),
        _operands((rows, h), res_for_gamma=res_for_gamma, dy=input_dy),
        _GRAD_BETA.tiled_scratch(temp_buffer, used),
        (("cast cast " * half + "mul", rows * h), ("add add", h, rows)),
    )


layernorm = instruction(_with_variance, _with_rstd, name="layernorm")
