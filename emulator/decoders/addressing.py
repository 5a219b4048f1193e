"""From the arguments of a vector call to its lanes and operands."""

from collections.abc import Sequence

from tilemu.emulator.checks.operands import field, within
from tilemu.emulator.chips import BLOCK, REPEAT
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.machine.modes import FULL_MASK, INHERITED_MASK
from tilemu.emulator.memory.lanes import Lanes, counted, lane_footprint, masked
from tilemu.emulator.records import Operand
from tilemu.emulator.reporting import report
from tilemu.emulator.runtime.registers import Mask, mask_bits
from tilemu.emulator.runtime.tensors import UbView

Walk = tuple[int, int]  # block stride and repeat stride

MAX_COUNT = 1 << 20  # beyond every UB


def lane_width(view: UbView, other: UbView | None = None) -> int:
    """Lanes per repeat: 256 bytes of the widest operand."""
    return REPEAT // (view.dtype.itemsize if other is None else max(view.dtype.itemsize, other.dtype.itemsize))


def restore_mask() -> None:
    """The count forms and the library leave the mask full and in normal mode."""
    core = current_core()
    if (core.modes.counter or core.modes.mask != FULL_MASK) and not core.chip.vector_functions:
        core.set_modes(mask=FULL_MASK, counter=None)


def leave_mask(bits: int) -> None:
    """The mask of a library call's last instruction, where it restores none."""
    core = current_core()
    if core.modes.mask != bits and not core.chip.vector_functions:
        core.set_modes(mask=bits)


def first_lanes(count: int) -> int:
    return (1 << count) - 1


def split_count_lanes(name: str, count: int, width: int) -> Lanes:
    """For the count forms that the library makes of mask forms, without leaving counter mode first."""
    core = current_core()
    if core.modes.counter and not core.chip.vector_functions:
        summary = f"runs `{name}` in counter mode, where the real library takes its own lane masks for counts"
        report("vendor-defect", summary, "Call `set_mask_norm()` first.")
    return counted(within("count", count, 0, MAX_COUNT), width)


def count_lanes(count: int, width: int) -> Lanes:
    restore_mask()
    return counted(within("count", count, 0, MAX_COUNT), width)


def mask_lanes(mask: Mask | None, repeats: int, width: int, repeat_bits: int = 8) -> Lanes:
    """The mask forms. Without a mask they use the register as it is; with one they leave it there."""
    core = current_core()
    if mask is not None:
        core.set_modes(mask=mask if core.modes.counter and isinstance(mask, int) else mask_bits(mask, width))
    elif core.modes.mask == INHERITED_MASK:
        summary = "uses the mask register before anything has set it, so it holds what the previous kernel left"
        report("state", summary, "Make a TPipe, or call `init_soc_state()` or `set_vector_mask`, first.")
        return masked(FULL_MASK, field("repeat_times", repeats, repeat_bits), width)
    if core.modes.counter:
        return counted(within("the counter mask", core.modes.mask % 2**64, 0, MAX_COUNT), width)
    return masked(core.modes.mask, field("repeat_times", repeats, repeat_bits), width)


def walks(strides: Sequence[int], roles: Sequence[str], block_bits: int = 16, repeat_bits: int = 8) -> list[Walk]:
    """Each operand's walk, from all block strides followed by all repeat strides."""
    half = len(strides) // 2
    return [
        (field(f"{role} block stride", block, block_bits), field(f"{role} repeat stride", step, repeat_bits))
        for role, block, step in zip(roles, strides[:half], strides[half:], strict=False)
    ]


def vector_operand(view: UbView, role: str, lanes: Lanes, walk: Walk | None = None) -> Operand:
    """Without a walk, the operand is contiguous."""
    dtype = view.dtype
    walk = walk or (1, lanes.width * dtype.itemsize // BLOCK)
    footprint = lane_footprint(lanes, dtype.itemsize, *walk)
    if view.fence and lanes.total:
        view.check_fence(role, view.address + footprint.hi)
    return Operand(role, view.buffer, view.address, dtype, footprint, lanes.mask.bit_count(), walk)
