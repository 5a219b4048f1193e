"""Integer arithmetic: SoftMax tiling, scratch sizes, ND and NZ, and splits over cores and tiles."""

from tilemu.emulator.chips import round_up
from tilemu.tiling.layout import FRACTAL, from_nz, nz_shape, to_nz
from tilemu.tiling.movement import PadTiling, TransposeTiling, UnPadTiling, pad_tiling, transpose_tiling, unpad_tiling
from tilemu.tiling.norms import (
    LayerNormGradTiling,
    LayerNormSeparateTiling,
    LayerNormTiling,
    deepnorm_tiling,
    layernorm_grad_beta_tiling,
    layernorm_grad_tiling,
    layernorm_separate_tiling,
    layernorm_tiling,
)
from tilemu.tiling.record import SoftMaxTiling
from tilemu.tiling.reductions import ReducePattern
from tilemu.tiling.rmsnorm import RmsNormTiling, rmsnorm_tiling
from tilemu.tiling.scratch import tmp_size
from tilemu.tiling.sizes import TilingError
from tilemu.tiling.softmax import (
    is_basic_block_in_softmax,
    kernel_softmax_flash_v2_tiling,
    kernel_softmax_grad_tiling,
    kernel_softmax_tiling,
    log_softmax_tiling,
    softmax_flash_tiling,
    softmax_flash_v2_tiling,
    softmax_flash_v3_tiling,
    softmax_grad_tiling,
    softmax_tiling,
)
from tilemu.tiling.splits import Split, split
from tilemu.tiling.topk import TopKMode, TopkTiling, topk_tiling

__all__ = [
    "FRACTAL",
    "LayerNormGradTiling",
    "LayerNormSeparateTiling",
    "LayerNormTiling",
    "PadTiling",
    "ReducePattern",
    "RmsNormTiling",
    "SoftMaxTiling",
    "Split",
    "TilingError",
    "TopKMode",
    "TopkTiling",
    "TransposeTiling",
    "UnPadTiling",
    "deepnorm_tiling",
    "from_nz",
    "is_basic_block_in_softmax",
    "kernel_softmax_flash_v2_tiling",
    "kernel_softmax_grad_tiling",
    "kernel_softmax_tiling",
    "layernorm_grad_beta_tiling",
    "layernorm_grad_tiling",
    "layernorm_separate_tiling",
    "layernorm_tiling",
    "log_softmax_tiling",
    "nz_shape",
    "pad_tiling",
    "rmsnorm_tiling",
    "round_up",
    "softmax_flash_tiling",
    "softmax_flash_v2_tiling",
    "softmax_flash_v3_tiling",
    "softmax_grad_tiling",
    "softmax_tiling",
    "split",
    "tmp_size",
    "to_nz",
    "topk_tiling",
    "transpose_tiling",
    "unpad_tiling",
]
