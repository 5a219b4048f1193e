"""Element types, and every way people spell them."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]

BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)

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
    """The native NumPy dtype for a NumPy, JAX, torch or `asc` dtype, or for a name in any letter case."""
    spelled: Any = dtype
    if isinstance(dtype, str) or type(dtype).__module__ == "torch":
        name = str(dtype).strip().lower().removeprefix("torch.").removesuffix("_t")
        spelled = _ALIASES.get(name, name)
    try:
        found: DType = np.dtype(spelled)
    except TypeError:
        found = np.dtype(object)
    if dtype is None or not (found.kind in "biufc" or found in (BFLOAT16, ml_dtypes.int4)):
        error = ValueError if isinstance(dtype, str) else TypeError
        raise error(f"{dtype!r} is not a numeric dtype; use one such as 'half', 'bfloat16' or 'float32'")
    return found.newbyteorder("=") if not found.isnative else found
