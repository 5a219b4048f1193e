"""The high-level APIs, in pyasc's spelling: `asc.adv`."""

from typing import Any as _Any

from tilemu.frontends.pyasc.functions import as_function as _as_function
from tilemu.frontends.pyasc.unsupported import Unsupported as _Unsupported
from tilemu.kernels.adv.table import LIBRARY as _LIBRARY
from tilemu.kernels.adv.table import TYPES as _TYPES

__all__ = sorted(_TYPES)
__all__ += _LIBRARY
globals().update(_TYPES | {name: _as_function(call) for name, call in _LIBRARY.items()})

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
