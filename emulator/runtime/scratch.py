"""The scratch that a call overwrites: the caller's, the free UB, or the library's own."""

from tilemu.emulator.dtypes import BYTE
from tilemu.emulator.machine.call_cache import stack_start
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.memory.footprints import contiguous
from tilemu.emulator.records import Operand
from tilemu.emulator.reporting import report
from tilemu.emulator.runtime.allocators import stack_view
from tilemu.emulator.runtime.tensors import UbView


class Scratch:
    """The caller's temporary buffer, or without one the UB above the pipe's buffers."""

    def __init__(self, call: str, given: UbView | None) -> None:
        self.call = call
        self.view = view = stack_view(stack_start(), BYTE) if given is None else given
        self.size = max(0, min(view.size, view.buffer.end - view.address))

    def require(self, needed: int, hint: str = "") -> bool:
        if self.size < needed:
            summary = (
                f"gives `{self.call}` {self.size} bytes of scratch ({self.view.buffer.name}), but it needs {needed}"
            )
            report("tmp-too-small", summary, f"Make the scratch at least {needed} bytes. {hint}")
        return self.size >= needed

    def operands(self, used: int) -> tuple[Operand, ...]:
        """For a record's `scratch`: the first `used` bytes, as far as there are any."""
        size = min(self.size, used)
        return (self.view.operand("scratch", (size,), dtype=BYTE),) if size else ()


def required_scratch(call: str, given: UbView | None, needed: int) -> tuple[Operand, ...]:
    """The first `needed` bytes of a scratch tensor, which must have that many."""
    scratch = Scratch(call, given)
    scratch.require(needed)
    return scratch.operands(needed)


def library_scratch(call: str, size: int) -> tuple[Operand, ...]:
    """The first `size` bytes of the UB's top 8 KiB, on the chips whose library uses them for this call."""
    core = current_core()
    library = core.ub.library
    footprint = contiguous((min(size, library.size),), 1)
    return (Operand("scratch", library, library.start, BYTE, footprint),) if call in core.chip.staged_calls else ()
