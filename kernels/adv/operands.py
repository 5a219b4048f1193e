"""What every high-level call does with its operands."""

from tilemu.emulator.checks.operands import within
from tilemu.emulator.core import current_core, report
from tilemu.emulator.language.addressing import MAX_COUNT
from tilemu.emulator.language.local_tensor import LocalTensor
from tilemu.emulator.modes import FULL_MASK
from tilemu.emulator.records import Operand


def element_count(count: int | None, src: LocalTensor) -> int:
    """Without a count, a call takes all of its source."""
    return within("count", src.key.size // src.dtype.sizeof() if count is None else count, 0, MAX_COUNT)


def reset_mask() -> None:
    """The library sets its own masks, and leaves the register full and in normal mode."""
    current_core().set_modes(mask=FULL_MASK, counter=None)


def forbid_in_place(api: str, dst: Operand, src: Operand, *, harmful: bool) -> None:
    """The machine allows an operand to be overwritten exactly in place; most of the library does not."""
    if dst.address == src.address and 0 < dst.footprint.hi == src.footprint.hi:
        effect = (
            f", and the library overwrites {src.role} before it has finished reading it"
            if harmful
            else "; the manual forbids it, though here it does no harm"
        )
        report(
            "overlap",
            f"runs {api} with {dst.role} in place of {src.role} ({src.buffer.name}){effect}",
            f"Give {dst.role} its own bytes.",
            severity="error" if harmful else "warning",
        )
