"""Integer arithmetic: SoftMax tiling, scratch sizes, ND and NZ, and splits over cores and tiles."""

from tilemu.emulator.chips import round_up
from tilemu.tiling.layout import FRACTAL, from_nz, nz_shape, to_nz
from tilemu.tiling.record import SoftMaxTiling
from tilemu.tiling.rmsnorm import RmsNormTiling, rmsnorm_tiling
from tilemu.tiling.scratch import tmp_size
from tilemu.tiling.sizes import TilingError
from tilemu.tiling.softmax import (
    is_basic_block_in_softmax,
    kernel_softmax_flash_v2_tiling,
    kernel_softmax_grad_tiling,
    kernel_softmax_tiling,
    log_softmax_tiling,
    softmax_flash_v2_tiling,
    softmax_grad_tiling,
    softmax_tiling,
)
from tilemu.tiling.splits import Split, split

__all__ = [
    "FRACTAL",
    "RmsNormTiling",
    "SoftMaxTiling",
    "Split",
    "TilingError",
    "from_nz",
    "is_basic_block_in_softmax",
    "kernel_softmax_flash_v2_tiling",
    "kernel_softmax_grad_tiling",
    "kernel_softmax_tiling",
    "log_softmax_tiling",
    "nz_shape",
    "rmsnorm_tiling",
    "round_up",
    "softmax_flash_v2_tiling",
    "softmax_grad_tiling",
    "softmax_tiling",
    "split",
    "tmp_size",
    "to_nz",
]
