"""The registers that change what an instruction means."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from tilemu.emulator.dtypes import DType
from tilemu.emulator.lines import Line

FULL_MASK = (1 << 128) - 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Modes:
    """Equal modes are one object, so a decoded call is looked up by identity."""

    mask: int = FULL_MASK  # one bit for each lane, or in counter mode the number of elements
    counter: Line | None = None  # the line that switched counter mode on
    atomic: tuple[str, Line] | None = None  # "add", "max" or "min", and the line that switched it on
    atomic_type: DType | None = None
    store_atomic: tuple[int, int] = (0, 0)
    pad_value: float | None = None
    deq: tuple[Any, ...] | None = None  # the arguments of set_deq_scale
    merged: tuple[int, ...] = (0, 0, 0, 0)  # what the last merge sort took from each list
    gathered: int = 0  # what the last gather_mask kept
    stack: int = 0  # the first UB byte above all buffers of the TPipe


@lru_cache(maxsize=4096)
def changed(modes: Modes, **changes: Any) -> Modes:
    return _canonical(tuple(vars(replace(modes, **changes)).items()))


@lru_cache(maxsize=4096)
def _canonical(fields: tuple[tuple[str, Any], ...]) -> Modes:
    return Modes(**dict(fields))


DEFAULT_MODES = changed(Modes())
