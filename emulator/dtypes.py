"""Element types, and every way people spell them."""

from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]

BYTE: DType = np.dtype(np.uint8)
BFLOAT16: DType
INT4: DType
_EXTENSIONS = ("bfloat16", "int4")

# The vendor's `float` is float32, where NumPy's is float64.
_ALIASES = {
    "float": "float32",
    "fp16": "float16",
    "f16": "float16",
    "fp32": "float32",
    "f32": "float32",
    "fp64": "float64",
    "f64": "float64",
    "bf16": "bfloat16",
}


def as_dtype(dtype: object) -> DType:
    """The native NumPy dtype for a NumPy, JAX, torch or front-end dtype, or for a name in any letter case."""
    spelled: Any = dtype
    if isinstance(dtype, str) or type(dtype).__module__ == "torch":
        name = str(dtype).strip().lower().removeprefix("torch.").removesuffix("_t")
        spelled = _ALIASES.get(name, name)
        if spelled in _EXTENSIONS:  # ml_dtypes takes several times as long to import as NumPy
            spelled = getattr(import_module("ml_dtypes"), spelled)
    try:
        found: DType = np.dtype(spelled)
    except TypeError:
        found = np.dtype(object)
    if dtype is None or not (found.kind in "biufc" or found.name in _EXTENSIONS):
        error = ValueError if isinstance(dtype, str) else TypeError
        raise error(f"{dtype!r} is not a numeric dtype; use one such as 'half', 'bfloat16' or 'float32'")
    return found if found.isnative else found.newbyteorder("=")


def __getattr__(name: str) -> DType:
    if name.lower() not in _EXTENSIONS:
        raise AttributeError(name)
    return as_dtype(name)
