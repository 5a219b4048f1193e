"""The library's rows of the call table."""

from tilemu import tiling
from tilemu.emulator.table import calls_in
from tilemu.kernels.adv import (
    elementwise,
    masking,
    movement,
    norms,
    quantisation,
    reductions,
    rmsnorm,
    softmax,
    softmax_flash,
    sorting,
    topk,
    welford,
)

LIBRARY = calls_in(
    *(elementwise, softmax, softmax_flash, reductions, movement, masking),
    *(rmsnorm, norms, welford, quantisation, sorting, topk),
)

# The structs and enums that they take, by the names that Python kernels use.
TYPES: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        *(softmax.SoftMaxShapeInfo, softmax.SoftmaxConfig, softmax.SoftmaxMode, softmax_flash.SoftMaxParams),
        *(reductions.SumParams, reductions.CumSumInfo, reductions.CumSumConfig, movement.PadParams),
        *(movement.UnPadParams, norms.LayerNormPara, welford.WelfordUpdateParam, welford.WelfordFinalizePara),
        *(quantisation.QuantConfig, quantisation.DequantParams, quantisation.AntiQuantShapeInfo, topk.TopKInfo),
        *(reductions.CumSumAlgorithm, quantisation.DeQuantMode),
        *(tiling.SoftMaxTiling, tiling.RmsNormTiling, tiling.ReducePattern, tiling.TopKMode, masking.MaskShapeInfo),
    )
} | {"SoftmaxTiling": tiling.SoftMaxTiling}
