"""The high-level APIs, in pyasc's spelling: `asc.adv`."""

from typing import Any as _Any

from tilemu.emulator.language.unsupported import Unsupported as _Unsupported
from tilemu.kernels.adv.elementwise import MATH as _MATH
from tilemu.kernels.adv.elementwise import QuantConfig, axpy, exp, power, quant, swiglu, xor
from tilemu.kernels.adv.rmsnorm import rmsnorm
from tilemu.kernels.adv.softmax import (
    SoftmaxConfig,
    SoftmaxMode,
    SoftMaxShapeInfo,
    log_softmax,
    simple_softmax,
    softmax,
    softmax_flash_v2,
    softmax_grad,
    softmax_grad_front,
)
from tilemu.kernels.adv.sorting import concat, extract
from tilemu.tiling import RmsNormTiling, SoftMaxTiling

SoftmaxTiling = SoftMaxTiling

__all__ = [
    "QuantConfig",
    "RmsNormTiling",
    "SoftMaxShapeInfo",
    "SoftMaxTiling",
    "SoftmaxConfig",
    "SoftmaxMode",
    "SoftmaxTiling",
    "axpy",
    "concat",
    "exp",
    "extract",
    "log_softmax",
    "power",
    "quant",
    "rmsnorm",
    "simple_softmax",
    "softmax",
    "softmax_flash_v2",
    "softmax_grad",
    "softmax_grad_front",
    "swiglu",
    "xor",
]
__all__ += _MATH
globals().update(_MATH)

_CUBE = (
    "Matmul MatmulApiStaticTiling MatmulBatchParams MatmulConfig MatmulFuncParams MatmulQuantParams "
    "MatmulShapeParams MatmulType TCubeTiling get_basic_config get_ib_share_norm_config get_matmul_api_tiling "
    "get_mdl_config get_mm_config get_normal_config get_special_basic_config get_special_mdl_config "
    "register_matmul"
)


def __getattr__(name: str) -> _Any:
    if name in _CUBE.split():
        return _Unsupported(f"asc.adv.{name}")
    raise AttributeError(f"module 'asc.adv' has no attribute {name!r}")
