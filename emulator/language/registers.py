"""Calls that set the mask, the atomic mode and the other registers that later instructions read."""

import operator
from typing import Any, SupportsIndex

from tilemu.emulator.checks.operands import field, within
from tilemu.emulator.chips import REPEAT
from tilemu.emulator.core import current_core, report
from tilemu.emulator.language.datatypes import DataType
from tilemu.emulator.language.enums import AtomicDtype, AtomicOp, MaskMode, TPosition
from tilemu.emulator.language.scalars import NUMBERS, Scalar, Unknown, int32
from tilemu.emulator.lines import user_line
from tilemu.emulator.modes import FULL_MASK

_ATOMIC_TYPES = ("int8", "int16", "int32", "float16", "bfloat16", "float32")


def mask_bits(mask: int | list[int], width: int) -> int:
    """The mask register for a lane count, or for the words [low, high]."""
    if not isinstance(mask, list):
        return (1 << within("mask", mask, 0, width)) - 1
    if not 1 <= len(mask) <= 4:
        raise ValueError(f"a bit mask is [low 64 lanes, high 64 lanes], not a list of {len(mask)}")
    return sum(word % 2**64 << 64 * index for index, word in enumerate(mask))


def set_mask_count() -> None:
    current_core().set_modes(counter=user_line())


def set_mask_norm() -> None:
    current_core().set_modes(counter=None)


def reset_mask() -> None:
    current_core().set_modes(mask=FULL_MASK)


def set_vector_mask(*args: Any, **kwargs: Any) -> None:
    """`set_vector_mask(length, dtype, mode)` or `set_vector_mask(mask_high, mask_low, dtype, mode)`."""

    def by_length(length: SupportsIndex, dtype: DataType, mode: MaskMode = MaskMode.NORMAL) -> int:
        count = operator.index(length)
        return field("length", count, 32) if mode else mask_bits(count, REPEAT // DataType(dtype).sizeof())

    def by_words(mask_high: SupportsIndex, mask_low: SupportsIndex, dtype: object = None, mode: object = None) -> int:
        return mask_bits([operator.index(mask_low), operator.index(mask_high)], 128)

    words = "mask_low" in kwargs or (len(args) > 1 and isinstance(args[1], NUMBERS))
    current_core().set_modes(mask=by_words(*args, **kwargs) if words else by_length(*args, **kwargs))


def set_atomic_type(dtype: DataType) -> None:
    dtype = DataType(dtype)
    if dtype.name not in _ATOMIC_TYPES:
        report("dtype", f"sets atomics on {dtype}", f"They take {', '.join(_ATOMIC_TYPES)}.")
    current_core().set_modes(atomic_type=dtype.dtype)


def _set_atomic(operation: str, dtype: DataType | None) -> None:
    if dtype is not None:
        set_atomic_type(dtype)
    current_core().set_modes(atomic=(operation, user_line()))


def set_atomic_add(dtype: DataType | None = None) -> None:
    _set_atomic("add", dtype)


def set_atomic_max(dtype: DataType | None = None) -> None:
    _set_atomic("max", dtype)


def set_atomic_min(dtype: DataType | None = None) -> None:
    _set_atomic("min", dtype)


def set_atomic_none() -> None:
    current_core().set_modes(atomic=None, atomic_type=None)


def set_store_atomic_config(atomic_type: AtomicDtype, atomic_op: AtomicOp) -> None:
    """The register is kept, but no pyasc call makes the scalar atomic store that reads it."""
    current_core().set_modes(store_atomic=(int(atomic_type), int(atomic_op)))


def get_store_atomic_config() -> tuple[Scalar, ...]:
    return tuple(map(int32, current_core().modes.store_atomic))


def set_pad_value(padding_value: Any, pos: TPosition = TPosition.MAX) -> None:
    value = 0 if isinstance(padding_value, Unknown) else getattr(padding_value, "key", padding_value)
    current_core().set_modes(pad_value=value)


def init_soc_state() -> None:
    current_core().set_modes(mask=FULL_MASK, counter=None, atomic=None, atomic_type=None)
