"""From the arguments of a vector call to its lanes and operands."""

from collections.abc import Sequence

from tilemu.emulator.checks.operands import field, within
from tilemu.emulator.chips import BLOCK, LIBRARY_SCRATCH, REPEAT
from tilemu.emulator.core import current_core, report
from tilemu.emulator.dtypes import DType
from tilemu.emulator.footprints import contiguous
from tilemu.emulator.lanes import Lanes, counted, lane_footprint, masked
from tilemu.emulator.language.datatypes import KnownTypes
from tilemu.emulator.language.local_tensor import LocalTensor, stack_tensor
from tilemu.emulator.language.registers import mask_bits
from tilemu.emulator.modes import FULL_MASK
from tilemu.emulator.records import Operand

Mask = int | list[int]
Walk = tuple[int, int]  # block stride and repeat stride

BYTE: DType = KnownTypes.uint8.dtype
MAX_COUNT = 1 << 20  # beyond every UB


def lane_width(*tensors: LocalTensor) -> int:
    """Lanes per repeat: 256 bytes of the widest operand."""
    return REPEAT // max(tensor.dtype.sizeof() for tensor in tensors)


def count_lanes(count: int, width: int) -> Lanes:
    """The count form, which leaves the mask full and in normal mode."""
    current_core().set_modes(mask=FULL_MASK, counter=None)
    return counted(within("count", count, 0, MAX_COUNT), width)


def mask_lanes(mask: Mask | None, repeats: int, width: int, repeat_bits: int = 8) -> Lanes:
    """The mask forms. Without a mask they use the register as it is; with one they leave it there."""
    core = current_core()
    if mask is not None:
        core.set_modes(mask=mask if core.modes.counter and isinstance(mask, int) else mask_bits(mask, width))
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


def vector_operand(tensor: LocalTensor, role: str, lanes: Lanes, walk: Walk | None = None) -> Operand:
    """Without a walk, the operand is contiguous."""
    itemsize = tensor.dtype.sizeof()
    walk = walk or (1, lanes.width * itemsize // BLOCK)
    return tensor.operand(role, lane_footprint(lanes, itemsize, *walk), lanes=lanes.active, walk=walk)


class Scratch:
    """The caller's temporary buffer, or without one the UB above the last `init_buffer`."""

    def __init__(self, api: str, temp_buffer: LocalTensor | None) -> None:
        self.api = api
        self.tensor = stack_tensor() if temp_buffer is None else temp_buffer
        where = self.tensor.key
        self.size = max(0, min(where.size, where.buffer.end - where.address))

    def require(self, needed: int, hint: str = "") -> bool:
        if self.size < needed:
            name = self.tensor.key.buffer.name
            summary = f"gives {self.api} {self.size} bytes of scratch ({name}), but it needs {needed}"
            report("tmp-too-small", summary, f"Make the scratch at least {needed} bytes. {hint}")
        return self.size >= needed

    def operand(self, used: int) -> Operand:
        return self.tensor.operand("scratch", (min(self.size, used),), dtype=BYTE)


def scratch_operand(tensor: LocalTensor, needed: int, call: str) -> Operand:
    """The first `needed` bytes of a scratch tensor, which must have that many."""
    scratch = Scratch(call, tensor)
    scratch.require(needed)
    return scratch.operand(needed)


def library_scratch() -> Operand:
    library = current_core().ub.library
    return Operand("scratch", library, library.start, BYTE, contiguous((LIBRARY_SCRATCH,), 1))
