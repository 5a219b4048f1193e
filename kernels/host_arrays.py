"""Callers' arrays on their way into an operator, and results on their way back."""

import sys
from typing import Any

import numpy as np

from tilemu.emulator.arrays import as_numpy, is_torch, takes_results
from tilemu.emulator.dtypes import BFLOAT16, Array, DType
from tilemu.kernels.plan import check_size


def is_jax(value: object) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(value, jax.Array)


def is_tracer(value: object) -> bool:
    return is_jax(value) and isinstance(value, sys.modules["jax"].core.Tracer)


def wants_torch_gradient(value: Any) -> bool:
    return is_torch(value) and value.requires_grad and bool(sys.modules["torch"].is_grad_enabled())


def as_input(value: Any) -> Any:
    """A JAX array as it is, and anything else as a NumPy array in native byte order. Only a swap copies it."""
    if is_jax(value):
        return value
    if hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask; pass x.filled(value)")
    if isinstance(value, range):
        check_size((len(value),))
    x = as_numpy(value)
    if x.dtype.kind not in "biufc" and x.dtype != BFLOAT16:
        raise TypeError(f"expected standard numbers or bfloat16, not {type(value).__name__} of dtype {x.dtype}")
    if x.dtype.isnative:
        return x
    check_size(x.shape)
    return x.astype(x.dtype.newbyteorder("="))


def destination(out: Any, dtype: DType) -> Array:
    """`out` as a NumPy array that can take results of this dtype."""
    if not (isinstance(out, np.ndarray) or is_torch(out)):
        raise TypeError(f"out must be a NumPy array or a torch tensor, not {type(out).__name__}")
    target = as_numpy(out)
    if not takes_results(target) or (is_torch(out) and (out.is_conj() or out.is_neg())):
        raise ValueError("out is read-only, or a view that cannot be written")
    kind = "f" if target.dtype == BFLOAT16 else target.dtype.kind
    if kind not in ("c" if dtype.kind == "c" else "fc") and target.dtype != dtype:
        raise TypeError(f"out has dtype {target.dtype}, which cannot hold {dtype} results")
    return target


def as_torch(result: Array) -> Any:
    """A tensor that shares the array's memory."""
    torch = sys.modules["torch"]
    if result.dtype == BFLOAT16:
        return torch.from_numpy(result.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(result)
