"""The vendor's rule for which unit runs Exp, Log, Asinh and Atan."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tilemu.emulator.chips import DEFAULT_SOC, Chip, find_chip
from tilemu.emulator.dtypes import BFLOAT16, DType, as_dtype

_OPERATORS = ("exp", "log", "asinh", "atan")  # the AI Core of every chip runs them in float16 and float32


@dataclass(frozen=True, kw_only=True)
class Route:
    unit: Literal["aicore", "aicpu"]
    flavour: Literal["native", "tensorflow"] | None  # which AI CPU kernel; None on the AI Core
    out_dtype: DType
    reason: str


def dispatch(op: str, dtype: object, soc: str | Chip = DEFAULT_SOC) -> Route:
    """Where the vendor's library sends `op` for this dtype. Like the library, it refuses no dtype."""
    if not isinstance(op, str):
        raise TypeError(f"op must be a name such as 'exp', not {op!r}")
    name, given, chip = op.strip().lower(), as_dtype(dtype), find_chip(soc)
    if name not in _OPERATORS:
        raise ValueError(f"no dispatch rule for {op!r}; choose from {', '.join(_OPERATORS)}")
    taken = ["float16", "float32"] + ["bfloat16"] * (name in chip.bfloat16_operators)
    kernel = f"the AI Core {name.title()} of {chip.name} takes"
    if given.name in taken:
        return Route(unit="aicore", flavour=None, out_dtype=given, reason=f"{kernel} {given.name}")
    native = name in ("log", "atan") or (name == "exp" and given == np.complex64)
    inexact = given.kind in "fc" or given == BFLOAT16
    return Route(
        unit="aicpu",
        flavour="native" if native else "tensorflow",
        out_dtype=np.dtype(np.float32) if name == "log" and not inexact else given,
        reason=f"{kernel} only {', '.join(taken)}, not {given.name}",
    )
