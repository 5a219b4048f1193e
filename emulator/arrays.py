"""Callers' arrays as NumPy sees them, without importing their libraries."""

import sys
from typing import Any

import numpy as np

from tilemu.emulator.dtypes import Array, as_dtype


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def as_numpy(value: Any) -> Array:
    """A NumPy array that shares the memory of a NumPy, JAX or CPU torch array."""
    if not is_torch(value):
        return np.asarray(value)
    if not value.is_cpu:
        raise ValueError(f"the torch tensor is on {value.device}; move it with .cpu()")
    torch = sys.modules["torch"]
    tensor = value.detach().resolve_conj().resolve_neg()
    if tensor.dtype == torch.bfloat16:
        return np.asarray(tensor.view(torch.int16).numpy()).view(as_dtype("bfloat16"))
    return np.asarray(tensor.numpy())


def takes_results(array: Array) -> bool:
    """Whether each element can be written on its own, which those of a broadcast view cannot."""
    repeats = any(n > 1 and not stride for n, stride in zip(array.shape, array.strides, strict=True))
    return array.flags.writeable and not (repeats and array.size)


def mark_written(value: object) -> None:
    """Tell torch that a tensor changed behind its back, so that a later backward pass refuses the old values."""
    if is_torch(value):
        sys.modules["torch"].autograd.graph.increment_version(value)
