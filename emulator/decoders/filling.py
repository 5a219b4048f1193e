"""Calls that fill GM with one value, through the free UB."""

from tilemu.emulator.chips import BLOCK, REPEAT
from tilemu.emulator.decoders import copies, vector
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.records import MTE3
from tilemu.emulator.runtime import events, sync
from tilemu.emulator.runtime.allocators import stack_view
from tilemu.emulator.runtime.calls import action
from tilemu.emulator.runtime.enums import HardEvent
from tilemu.emulator.runtime.params import DataCopyExtParams
from tilemu.emulator.runtime.tensors import GlobalTensor, LocalTensor

_DUPLICATE = next(call for call in vector.CALLS if call.name == "duplicate").forms[0]
_STORE = copies.data_copy_pad.forms[1]


def _fill(dst: GlobalTensor, count: int, value: float, most_bytes: int) -> None:
    core, itemsize = current_core(), dst.view.dtype.itemsize
    site, source = core.site, LocalTensor.of(stack_view(core.stack_start, dst.view.dtype))
    piece = min(source.view.size, most_bytes) // itemsize
    if not piece:
        core.halt("tmp-too-small", "fills GM, but has no free UB to do it from", "Call it before `init_buffer`.")
    _DUPLICATE.issue(site, source, value, piece)
    event_id = events.fetch_event_id.issue(site, HardEvent.V_MTE3)
    sync.set_flag.issue(site, HardEvent.V_MTE3, event_id)
    sync.wait_flag.issue(site, HardEvent.V_MTE3, event_id)
    for start in range(0, count, piece):
        part = GlobalTensor(dst.view, dst.offset + start * itemsize)
        _STORE.issue(site, part, source, DataCopyExtParams(1, min(piece, count - start) * itemsize))


@action
def init_output(dst: GlobalTensor, count: int, value: float = 0) -> None:
    """Set `count` elements of GM to `value`. The copies may still be under way when it returns."""
    _fill(dst, count, value, 255 * BLOCK)


@action
def init_global_memory(dst: GlobalTensor, count: int, value: float) -> None:
    """Set `count` elements of GM to `value`, in larger pieces than `init_output`, and before any later copy to GM."""
    _fill(dst, count, value, 255 * REPEAT)
    current_core().barrier(MTE3)
