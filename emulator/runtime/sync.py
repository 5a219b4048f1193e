"""Flags, barriers and synchronisation between cores."""

from collections.abc import Hashable
from typing import Any

from tilemu.emulator.checks.operands import field, report_gm_bounds, within
from tilemu.emulator.chips import BLOCK
from tilemu.emulator.machine.core import Core, current_core
from tilemu.emulator.records import PIPES
from tilemu.emulator.reporting import out_of_scope
from tilemu.emulator.runtime.calls import action
from tilemu.emulator.runtime.enums import CacheLine, DcciDst, HardEvent, MemDsbT, PipeID
from tilemu.emulator.runtime.events import event_flag
from tilemu.emulator.runtime.scratch import Scratch
from tilemu.emulator.runtime.tensors import GlobalTensor, LocalTensor

_PIPES = {PipeID[f"PIPE_{name}"]: index for index, name in enumerate(PIPES)} | {PipeID.PIPE_ALL: None}


def _pipe(pipe: PipeID) -> int | None:
    if pipe not in _PIPES:
        out_of_scope(PipeID(pipe).name)
    return _PIPES[pipe]


@action
def set_flag(event: HardEvent, event_id: int = 0) -> None:
    """For the event A_B, set a flag once pipe A has done all that came before."""
    current_core().set_flag(event_flag(event) + field("event_id", event_id, 3))


@action
def wait_flag(event: HardEvent, event_id: int = 0) -> None:
    """For the event A_B, hold pipe B until the flag is set, and clear it."""
    current_core().wait_flag(event_flag(event) + field("event_id", event_id, 3))


@action
def pipe_barrier(pipe: PipeID) -> None:
    """Let a pipe finish its earlier work before it starts more; with PIPE_ALL, all pipes together."""
    current_core().barrier(_pipe(pipe))


@action
def data_sync_barrier(arg0: MemDsbT) -> None:
    """Wait until earlier memory accesses have ended."""
    current_core().barrier(None)


def _write_back_to(entire_type: CacheLine, dcci_dst: DcciDst, dst: GlobalTensor) -> None:
    """Write this core's scalar stores back to GM: the 64-byte line at `dst`, or all lines."""
    _write_back(entire_type, dst)


def _write_back(entire_type: CacheLine, dst: GlobalTensor) -> None:
    core = current_core()
    core.step()
    if entire_type == CacheLine.ENTIRE_DATA_CACHE:
        for caches in core.launch.scalar_caches.values():
            caches.write_back(core, None)
    else:
        core.launch.scalar_caches[dst.view.argument].write_back(core, dst.offset)


data_cache_clean_and_invalid = action(_write_back_to, _write_back, name="data_cache_clean_and_invalid")


def _next(core: Core, what: str, *channel: Hashable) -> tuple[Any, ...]:
    """The name of the meeting that this core's next call of a kind, on a channel, belongs to."""
    return (*channel, core.launch.meetings.next_round(core.index, what, channel))


def _check_workspaces(call: str, gm: GlobalTensor, gm_bytes: int, ub: LocalTensor, ub_bytes: int) -> None:
    if not 0 <= gm.offset <= gm.view.argument.size - gm_bytes:
        report_gm_bounds(gm.view.argument, gm.offset, gm.offset + gm_bytes, f"lets `{call}` use")
    Scratch(call, ub.view).require(ub_bytes)


@action
def sync_all(
    gm_workspace: GlobalTensor | None = None,
    ub_workspace: LocalTensor | None = None,
    used_cores: int = 0,
    is_aiv_only: bool = True,
) -> None:
    """Wait until all cores, or the first `used_cores`, are here. Each workspace needs 32 bytes for each core."""
    core = current_core()
    cores = used_cores or core.launch.run.cores
    if gm_workspace and ub_workspace:
        _check_workspaces("sync_all", gm_workspace, cores * BLOCK, ub_workspace, cores * BLOCK)
    if core.index < cores:
        core.synchronise(_next(core, "sync", "sync_all", cores), f"all {cores} cores to reach `sync_all`", cores)


def _ib_channel(call: str, gm: GlobalTensor, ub: LocalTensor, block_idx: int, event_id: int) -> tuple[Any, ...]:
    cores = current_core().launch.run.cores
    slot = cores * event_id + within("block_idx", block_idx, 0, cores - 1)
    _check_workspaces(call, gm, (slot + 1) * BLOCK, ub, BLOCK)
    return "ib", gm.view.argument.name, gm.offset + slot * BLOCK


@action
def ib_set(
    gm_workspace: GlobalTensor, ub_workspace: LocalTensor, block_idx: int, event_id: int, is_aiv_only: bool = True
) -> None:
    """Set a flag in GM for another core's `ib_wait`, once its last setting has been waited for."""
    core, channel = current_core(), _ib_channel("ib_set", gm_workspace, ub_workspace, block_idx, event_id)
    count = core.launch.meetings.next_round("set", channel)
    if count > 1:
        core.meet((*channel, "cleared", count - 1), f"an `ib_wait` to clear block {block_idx}, event {event_id}")
    core.post((*channel, count))


@action
def ib_wait(
    gm_workspace: GlobalTensor, ub_workspace: LocalTensor, block_idx: int, event_id: int, is_aiv_only: bool = True
) -> None:
    """Wait for the flag that `ib_set` sets in GM, and clear it."""
    core, channel = current_core(), _ib_channel("ib_wait", gm_workspace, ub_workspace, block_idx, event_id)
    count = core.launch.meetings.next_round("wait", channel)
    core.meet((*channel, count), f"`ib_set` of block {block_idx}, event {event_id}")
    core.post((*channel, "cleared", count))


@action
def notify_next_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Let the next core pass its `wait_pre_block`."""
    core = current_core()
    cores = core.launch.run.cores
    _check_workspaces("notify_next_block", gm_workspace, cores * BLOCK, ub_workspace, (cores + 1) * BLOCK)
    core.post(_next(core, "notify", "block", core.index))


@action
def wait_pre_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Wait for the previous core's `notify_next_block`. Core 0 goes first, and later follows the last core."""
    core = current_core()
    previous = (core.index - 1) % core.launch.run.cores
    *channel, count = _next(core, "wait", "block", previous)
    count -= core.index == 0
    if count:
        core.meet((*channel, count), f"`notify_next_block` on core {previous}")


def _cross_core_group(core: Core, flag_id: int, mode_id: int) -> tuple[tuple[Hashable, ...], int]:
    flag = field("flag_id", flag_id, 4)
    if mode_id not in (0, 1):
        out_of_scope(f"cross-core flags in mode {mode_id}")
    return (("pair", core.index // 2, flag), 2) if mode_id else (("all", flag), core.launch.run.cores)


@action
def cross_core_set_flag(flag_id: int, mode_id: int, pipe: PipeID) -> None:
    """Set a flag once `pipe` is done: in mode 0 for all cores, in mode 1 for the two of a block."""
    core = current_core()
    channel, _ = _cross_core_group(core, flag_id, mode_id)
    core.cross_core_modes[flag_id] = mode_id
    core.post(_next(core, "set", *channel), _pipe(pipe))


@action
def cross_core_wait_flag(flag_id: int, mode_id: int = 0, pipe: PipeID = PipeID.PIPE_S) -> None:
    """Wait until each core of the group has set the flag. On the Atlas A2 the flag alone says what is awaited."""
    core = current_core()
    channel, cores = _cross_core_group(core, flag_id, core.cross_core_modes.get(flag_id, mode_id))
    core.meet(_next(core, "wait", *channel), f"{cores} cores to set cross-core flag {flag_id}", cores)
