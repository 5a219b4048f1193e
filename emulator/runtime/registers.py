"""Calls that set the mask, the atomic mode and the other registers that later instructions read."""

from typing import Annotated

import numpy as np

from tilemu.emulator.checks.operands import field, within
from tilemu.emulator.chips import REPEAT
from tilemu.emulator.dtypes import DType
from tilemu.emulator.isa.types import pairs, types_on
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.machine.modes import FULL_MASK
from tilemu.emulator.reporting import report
from tilemu.emulator.runtime.calls import Call, action
from tilemu.emulator.runtime.enums import AtomicDtype, AtomicOp, MaskMode, TPosition

Mask = int | tuple[int, ...]  # a number of lanes, or one bit for each lane in the words (low, high)

_ATOMIC_TYPES = pairs("i8 i16 i32 f16 bf16 f32")


def mask_bits(mask: Mask, width: int) -> int:
    """The mask register for a mask argument."""
    if isinstance(mask, int):
        return (1 << within("mask", mask, 0, width)) - 1
    if not 1 <= len(mask) <= 4:
        raise ValueError(f"a bit mask is [low 64 lanes, high 64 lanes], not a list of {len(mask)}")
    return sum([word % 2**64 << 64 * index for index, word in enumerate(mask)])


@action
def set_mask_count() -> None:
    """Switch to counter mode, in which the mask is the number of elements and repeat counts are ignored."""
    core = current_core()
    core.set_modes(counter=core.site)


@action
def set_mask_norm() -> None:
    """Switch to normal mode, in which the mask picks the lanes of each repeat."""
    current_core().set_modes(counter=None)


@action
def reset_mask() -> None:
    """Let every lane take part."""
    current_core().set_modes(mask=FULL_MASK)


def _mask_by_words(mask_high: int, mask_low: int, dtype: DType | None = None, mode: MaskMode = MaskMode.NORMAL) -> None:
    """Set the mask for calls with `is_set_mask=False`: two 64-bit words of lanes, or a number of elements."""
    current_core().set_modes(mask=mask_bits((mask_low, mask_high), 128))


def _mask_by_length(length: int, dtype: DType, mode: MaskMode = MaskMode.NORMAL) -> None:
    current_core().set_modes(mask=field("length", length, 32) if mode else mask_bits(length, REPEAT // dtype.itemsize))


set_vector_mask = action(_mask_by_words, _mask_by_length, name="set_vector_mask")


def _set_atomic_type(dtype: DType) -> None:
    """Set the element type of atomic stores."""
    chip = current_core().chip
    names = sorted(each.name for each, _ in types_on("atomics", _ATOMIC_TYPES, chip))
    if dtype.name not in names:
        report("dtype", f"sets atomics on {dtype}", f"On {chip.name} they take {', '.join(names)}.")
    current_core().set_modes(atomic_type=dtype)


def _atomic(operation: str) -> Call:
    def switch_on(dtype: DType | None = None) -> None:
        if dtype is not None:
            _set_atomic_type(dtype)
        core = current_core()
        core.set_modes(atomic=(operation, core.site))

    doc = f"Let later copies to GM combine with what is there, by {operation}, until `set_atomic_none`."
    return action(switch_on, name=f"set_atomic_{operation}", doc=doc)


set_atomic_type = action(_set_atomic_type, name="set_atomic_type")
set_atomic_add, set_atomic_max, set_atomic_min = map(_atomic, ("add", "max", "min"))


@action
def set_atomic_none() -> None:
    """Let later copies to GM overwrite it."""
    current_core().set_modes(atomic=None, atomic_type=None)


@action
def set_store_atomic_config(atomic_type: AtomicDtype, atomic_op: AtomicOp) -> None:
    """Set the register for the scalar unit's atomic stores. It is kept, but no such store is emulated."""
    current_core().set_modes(store_atomic=(int(atomic_type), int(atomic_op)))


@action
def get_store_atomic_config() -> Annotated[tuple[int, ...], np.dtype(np.int32)]:
    """The type and the operation that `set_store_atomic_config` set."""
    return current_core().modes.store_atomic


@action
def set_pad_value(padding_value: float, pos: TPosition = TPosition.MAX) -> None:
    """Set the value that `data_copy_pad` pads with where its parameters give none."""
    current_core().set_modes(pad_value=padding_value)


def reset_modes() -> None:
    """Put the mask and the atomic mode back as a kernel finds them."""
    current_core().set_modes(mask=FULL_MASK, counter=None, atomic=None, atomic_type=None)


init_soc_state = action(reset_modes, name="init_soc_state")
