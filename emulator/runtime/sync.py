"""Flags and barriers between the pipes of one core."""

from tilemu.emulator.checks.operands import field, require
from tilemu.emulator.machine.core import Core, current_core
from tilemu.emulator.machine.flags import INSERTED_ID, first_flag
from tilemu.emulator.records import MTE2, MTE3, PIPES, S
from tilemu.emulator.reporting import out_of_scope
from tilemu.emulator.runtime.calls import action
from tilemu.emulator.runtime.enums import CacheLine, DcciDst, HardEvent, MemDsbT, PipeID
from tilemu.emulator.runtime.events import event_flag
from tilemu.emulator.runtime.tensors import GlobalTensor

_IDS_ON_EVERY_CHIP = 4
_FIRST_RESERVED_ID = 6
_PIPES = {PipeID[f"PIPE_{name}"]: index for index, name in enumerate(PIPES)} | {PipeID.PIPE_ALL: None}


def pipe_index(pipe: PipeID) -> int | None:
    """None stands for all pipes."""
    if pipe not in _PIPES:
        out_of_scope(PipeID(pipe).name)
    return _PIPES[pipe]


def _checked_id(core: Core, event_id: int, sets: bool) -> int:
    kept = field("event_id", event_id, (core.chip.event_ids - 1).bit_length())
    if sets and event_id == kept >= _FIRST_RESERVED_ID and not core.flags.has_pipe:
        summary = f"uses event id {kept} in a kernel with no TPipe, where 6 and 7 belong to the system and the compiler"
        core.report("sync", summary, "Use ids 0 to 5.", severity="warning", about="reserved")
    return kept


@action
def set_flag(event: HardEvent, event_id: int = 0) -> None:
    """For the event A_B, set a flag once pipe A has done all that came before."""
    core = current_core()
    core.flags.set(
        event_flag(event) + (event_id if 0 <= event_id < _IDS_ON_EVERY_CHIP else _checked_id(core, event_id, True))
    )


@action
def wait_flag(event: HardEvent, event_id: int = 0) -> None:
    """For the event A_B, hold pipe B until the flag is set, and clear it."""
    core = current_core()
    core.flags.wait(
        event_flag(event) + (event_id if 0 <= event_id < _IDS_ON_EVERY_CHIP else _checked_id(core, event_id, False))
    )


@action
def pipe_barrier(pipe: PipeID) -> None:
    """Let a pipe finish its earlier work before it starts more; with PIPE_ALL, all pipes together."""
    core, index = current_core(), pipe_index(pipe)
    if index == S and require("pipe_barrier on PIPE_S"):
        summary = "puts a barrier on PIPE_S, which the manual does not support and which orders nothing"
        core.report("sync", summary, "To order the scalar pipe with another, use a flag pair.", severity="warning")
    core.barrier(index)


@action
def data_sync_barrier(arg0: MemDsbT) -> None:
    """Wait until earlier memory accesses have ended: those to GM (DDR), to the UB, or ALL."""
    core = current_core()
    if arg0 == MemDsbT.DDR:
        for pipe in (MTE2, MTE3):
            core.flags.pair(first_flag(pipe, S) + INSERTED_ID)
    elif arg0 != MemDsbT.SEQ:  # every pipe works on the UB
        core.barrier(None)


def _write_back_to(entire_type: CacheLine, dcci_dst: DcciDst, dst: GlobalTensor) -> None:
    """Write this core's scalar stores back to GM: the 64-byte line at `dst`, or all lines."""
    _write_back(entire_type, dst)


def _write_back(entire_type: CacheLine, dst: GlobalTensor) -> None:
    core = current_core()
    core.results["flushed_at"] = core.step()
    if entire_type == CacheLine.ENTIRE_DATA_CACHE:
        for caches in core.launch.scalar_caches.values():
            caches.write_back(core, None)
    else:
        core.launch.scalar_caches[dst.view.argument].write_back(core, dst.offset)


data_cache_clean_and_invalid = action(_write_back_to, _write_back, name="data_cache_clean_and_invalid")
