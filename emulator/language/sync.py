"""Flags, barriers and synchronisation between cores."""

import operator
from collections.abc import Hashable
from sys import _getframe
from typing import Any, SupportsIndex

from tilemu.emulator.checks.operands import field, report_gm_bounds, within
from tilemu.emulator.chips import BLOCK
from tilemu.emulator.core import Core, current_core
from tilemu.emulator.language.addressing import scratch_operand
from tilemu.emulator.language.enums import CacheLine, HardEvent, MemDsbT, PipeID
from tilemu.emulator.language.events import event_flag
from tilemu.emulator.language.global_tensor import GlobalTensor
from tilemu.emulator.language.local_tensor import LocalTensor
from tilemu.emulator.language.unsupported import out_of_scope
from tilemu.emulator.records import PIPES

_PIPES = {PipeID[f"PIPE_{name}"]: index for index, name in enumerate(PIPES)} | {PipeID.PIPE_ALL: None}


def _pipe(pipe: PipeID) -> int | None:
    if pipe not in _PIPES:
        out_of_scope(PipeID(pipe).name)
    return _PIPES[pipe]


def _warn_of_removal(core: Core) -> None:
    core.step()
    summary = "pyasc removes hand-written flags and barriers when insert_sync is on"
    core.report("portability", summary, "Leave them out, or give the kernel insert_sync=False.")


def _flag(event: HardEvent, event_id: SupportsIndex) -> int:
    return event_flag(event) + field("event_id", operator.index(event_id), 3)


def set_flag(event: HardEvent, event_id: SupportsIndex = 0) -> None:
    core = current_core()
    if core.launch.insert_sync:
        _warn_of_removal(core)
    else:
        core.order.set(_flag(event, event_id), core.line(_getframe(1)))


def wait_flag(event: HardEvent, event_id: SupportsIndex = 0) -> None:
    core = current_core()
    if core.launch.insert_sync:
        _warn_of_removal(core)
    else:
        core.order.wait(_flag(event, event_id))


def pipe_barrier(pipe: PipeID) -> None:
    core = current_core()
    if core.launch.insert_sync:
        _warn_of_removal(core)
    else:
        core.order.barrier(_pipe(pipe))


def data_sync_barrier(arg0: MemDsbT) -> None:
    current_core().order.barrier(None)


def data_cache_clean_and_invalid(*args: Any, **kwargs: Any) -> None:
    """`(entire_type, dcci_dst, dst)` or `(entire_type, dst)`: write back this core's scalar stores to GM."""
    core, given = current_core(), (*args, *kwargs.values())
    dst = next((value for value in given if isinstance(value, GlobalTensor)), None)
    if dst is None:
        raise TypeError("data_cache_clean_and_invalid needs a GlobalTensor")
    core.step()
    if any(value is CacheLine.ENTIRE_DATA_CACHE for value in given):
        for races in core.launch.arguments.values():
            races.write_back(core, None)
    else:
        core.launch.arguments[dst.key.argument].write_back(core, dst.offset)


def _next(core: Core, action: str, *channel: Hashable) -> tuple[Any, ...]:
    """The name of the meeting that this core's next `action` on a channel belongs to."""
    rounds, key = core.launch.rounds, (core.index, action, channel)
    rounds[key] += 1
    return (*channel, rounds[key])


def _check_workspaces(call: str, gm: GlobalTensor, gm_bytes: int, ub: LocalTensor, ub_bytes: int) -> None:
    if not 0 <= gm.offset <= gm.key.argument.size - gm_bytes:
        report_gm_bounds(gm.key.argument, gm.offset, gm.offset + gm_bytes, f"lets {call} use")
    scratch_operand(ub, ub_bytes, call)


def sync_all(
    gm_workspace: Any = None,
    ub_workspace: LocalTensor | None = None,
    used_cores: SupportsIndex = 0,
    is_aiv_only: bool = True,
) -> None:
    """`sync_all()`, or with workspaces, for the first `used_cores` cores."""
    core = current_core()
    cores = operator.index(used_cores) or core.launch.run.cores
    if ub_workspace is not None:
        _check_workspaces("sync_all", gm_workspace, cores * BLOCK, ub_workspace, cores * BLOCK)
    if core.index < cores:
        name = _next(core, "sync", "sync_all", cores)
        core.order.post(name)
        core.order.meet(name, f"all {cores} cores to reach sync_all", cores)


def _ib_channel(
    gm: GlobalTensor, ub: LocalTensor, block_idx: SupportsIndex, event_id: SupportsIndex
) -> tuple[Any, ...]:
    cores = current_core().launch.run.cores
    block = within("block_idx", operator.index(block_idx), 0, cores - 1)
    slot = cores * operator.index(event_id) + block
    _check_workspaces("ib_set and ib_wait", gm, (slot + 1) * BLOCK, ub, BLOCK)
    return "ib", gm.key.argument.name, gm.offset + slot * BLOCK


def ib_set(
    gm_workspace: GlobalTensor,
    ub_workspace: LocalTensor,
    block_idx: SupportsIndex,
    event_id: SupportsIndex,
    is_aiv_only: bool = True,
) -> None:
    core, channel = current_core(), _ib_channel(gm_workspace, ub_workspace, block_idx, event_id)
    core.launch.rounds["set", channel] += 1
    count = core.launch.rounds["set", channel]
    if count > 1:
        core.order.meet((*channel, "cleared", count - 1), f"an ib_wait to clear block {block_idx}, event {event_id}")
    core.order.post((*channel, count))


def ib_wait(
    gm_workspace: GlobalTensor,
    ub_workspace: LocalTensor,
    block_idx: SupportsIndex,
    event_id: SupportsIndex,
    is_aiv_only: bool = True,
) -> None:
    core, channel = current_core(), _ib_channel(gm_workspace, ub_workspace, block_idx, event_id)
    core.launch.rounds["wait", channel] += 1
    count = core.launch.rounds["wait", channel]
    core.order.meet((*channel, count), f"ib_set of block {block_idx}, event {event_id}")
    core.order.post((*channel, "cleared", count))


def notify_next_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    core = current_core()
    cores = core.launch.run.cores
    _check_workspaces("notify_next_block", gm_workspace, cores * BLOCK, ub_workspace, (cores + 1) * BLOCK)
    core.order.post(_next(core, "notify", "block", core.index))


def wait_pre_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Core 0 goes first; from the second round on it follows the last core."""
    core = current_core()
    previous = (core.index - 1) % core.launch.run.cores
    *channel, count = _next(core, "wait", "block", previous)
    count -= core.index == 0
    if count:
        core.order.meet((*channel, count), f"notify_next_block on core {previous}")


def _cross_core_group(core: Core, flag_id: SupportsIndex, mode_id: SupportsIndex) -> tuple[tuple[Hashable, ...], int]:
    flag, mode = field("flag_id", operator.index(flag_id), 4), operator.index(mode_id)
    if mode not in (0, 1):
        out_of_scope(f"cross-core flags in mode {mode}")
    return (("pair", core.index // 2, flag), 2) if mode else (("all", flag), core.launch.run.cores)


def cross_core_set_flag(flag_id: SupportsIndex, mode_id: SupportsIndex, pipe: PipeID) -> None:
    core = current_core()
    channel, _ = _cross_core_group(core, flag_id, mode_id)
    core.launch.notes["mode", core.index, operator.index(flag_id)] = mode_id
    core.order.post(_next(core, "set", *channel), _pipe(pipe))


def cross_core_wait_flag(flag_id: SupportsIndex, mode_id: SupportsIndex = 0, pipe: PipeID = PipeID.PIPE_S) -> None:
    """On the Atlas A2 the flag alone says what is awaited."""
    core = current_core()
    mode = core.launch.notes.get(("mode", core.index, operator.index(flag_id)), mode_id)
    channel, cores = _cross_core_group(core, flag_id, mode)
    core.order.meet(_next(core, "wait", *channel), f"{cores} cores to set cross-core flag {flag_id}", cores)
