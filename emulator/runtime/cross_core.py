"""Synchronisation between cores: by the hardware's flags, or by the library's counters in a GM workspace.

Each of them is a meeting here. The counters are checked, but not written.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np

from tilemu.emulator.checks import undefined
from tilemu.emulator.checks.operands import field, report_gm_bounds, require, within
from tilemu.emulator.chips import BLOCK
from tilemu.emulator.machine.core import Core, current_core
from tilemu.emulator.memory.footprints import strided
from tilemu.emulator.reporting import out_of_scope
from tilemu.emulator.runtime.calls import action
from tilemu.emulator.runtime.enums import PipeID
from tilemu.emulator.runtime.scratch import Scratch
from tilemu.emulator.runtime.sync import pipe_index
from tilemu.emulator.runtime.tensors import GlobalTensor, LocalTensor

_COUNTER = np.dtype(np.int32)  # the first of each block of a workspace
_SYNC_ALL_FLAGS = range(11, 15)
_MAX_PENDING_SETS = 15


def _next(core: Core, what: str, *channel: Hashable) -> tuple[Any, ...]:
    """The name of the meeting that this core's next call of a kind, on a channel, belongs to."""
    return (*channel, core.launch.meetings.next_round(core.index, what, channel))


# By counters in GM


def _use_workspaces(call: str, gm: GlobalTensor, gm_bytes: int, ub: LocalTensor, ub_bytes: int, kept: int = 0) -> None:
    """The library drains all pipes, and then reads counters into all but the last `kept` bytes of the UB workspace."""
    core, argument = current_core(), gm.view.argument
    if not core.flags.has_pipe:
        core.flags.report_missing_pipe(call)
    if not 0 <= gm.offset <= argument.size - gm_bytes:
        report_gm_bounds(argument, gm.offset, gm.offset + gm_bytes, f"lets `{call}` use")
    scratch = Scratch(call, ub.use(core.site))
    scratch.require(ub_bytes)
    core.barrier(None)
    for operand in scratch.operands(ub_bytes - kept):
        if operand.address + operand.footprint.hi <= core.ub.size:
            undefined.mark(core.ub, operand, np.array(True), f"{core.site} overwrote it, as the workspace of `{call}`")


def _check_counters(call: str, gm: GlobalTensor, offset: int, count: int, in_step: bool = False) -> None:
    """They must start at zero. Counters that only need to stay `in_step` also work from any other common value."""
    core, argument = current_core(), gm.view.argument
    counters = strided((count, _COUNTER.itemsize), (BLOCK, 1), 1)
    if not 0 <= offset <= argument.size - counters.hi:
        return
    where, cure = argument.describe(offset, offset + count * BLOCK), "Zero the workspace before the launch."
    if argument.has_undefined and argument.written.missing(counters, offset) is not None:
        core.report("uninitialized", f"lets `{call}` count in {where}, which nothing has zeroed", cure)
    elif core.compute and (values := counters.array(argument.bytes, offset, np.dtype(np.uint8))).any():
        starts = values.copy().view(_COUNTER).reshape(-1)
        works = in_step and starts.min() == starts.max() > 0
        summary = f"lets `{call}` count in {where}, which starts at {starts[starts != 0][0]} and not at 0"
        effect = "" if works else ", so cores hang or pass too early"
        core.report("sync", summary + effect, cure, severity="warning" if works else "error")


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
    name = _next(core, "sync", "sync_all", cores)
    if gm_workspace and ub_workspace:
        _use_workspaces("sync_all", gm_workspace, cores * BLOCK, ub_workspace, cores * BLOCK)
        # Cores may zero the counters themselves, so the last to arrive looks at them.
        if core.index < cores and core.launch.meetings[name].posts == cores - 1:
            _check_counters("sync_all", gm_workspace, gm_workspace.offset, cores, in_step=True)
    elif require("sync_all without workspaces"):
        _use_hardware_flag(core, "sync_all", _SYNC_ALL_FLAGS[-1])
    if core.index < cores:
        core.synchronise(name, f"all {cores} cores to reach `sync_all`", cores)


def _ib_counter(call: str, gm: GlobalTensor, ub: LocalTensor, block_idx: int, event_id: int) -> int:
    """The byte offset of the counter in its argument."""
    cores = current_core().launch.run.cores
    slot = cores * event_id + within("block_idx", block_idx, 0, cores - 1)
    _use_workspaces(call, gm, (slot + 1) * BLOCK, ub, BLOCK)
    return gm.offset + slot * BLOCK


@action
def ib_set(
    gm_workspace: GlobalTensor, ub_workspace: LocalTensor, block_idx: int, event_id: int, is_aiv_only: bool = True
) -> None:
    """Set a flag in GM for another core's `ib_wait`, once its last setting has been waited for."""
    core, offset = current_core(), _ib_counter("ib_set", gm_workspace, ub_workspace, block_idx, event_id)
    channel = "ib", gm_workspace.view.argument.name, offset
    count = core.launch.meetings.next_round("set", channel)
    if count == 1:
        _check_counters("ib_set", gm_workspace, offset, 1)
    else:
        core.meet((*channel, "cleared", count - 1), f"an `ib_wait` to clear block {block_idx}, event {event_id}")
    core.post((*channel, count))


@action
def ib_wait(
    gm_workspace: GlobalTensor, ub_workspace: LocalTensor, block_idx: int, event_id: int, is_aiv_only: bool = True
) -> None:
    """Wait for the flag that `ib_set` sets in GM, and clear it."""
    core, offset = current_core(), _ib_counter("ib_wait", gm_workspace, ub_workspace, block_idx, event_id)
    channel = "ib", gm_workspace.view.argument.name, offset
    count = core.launch.meetings.next_round("wait", channel)
    core.meet((*channel, count), f"`ib_set` of block {block_idx}, event {event_id}")
    core.post((*channel, "cleared", count))


def _use_turn_workspaces(call: str, gm: GlobalTensor, ub: LocalTensor) -> None:
    """The last block of the UB workspace counts the core's turns."""
    size = current_core().launch.run.cores * BLOCK
    _use_workspaces(call, gm, size, ub, size + BLOCK, kept=BLOCK)


@action
def init_determine_compute_workspace(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Prepare the workspaces of `wait_pre_block` and `notify_next_block`."""
    _use_turn_workspaces("init_determine_compute_workspace", gm_workspace, ub_workspace)
    current_core().results["takes turns"] = True


@action
def notify_next_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Let the next core pass its `wait_pre_block`."""
    core = current_core()
    _use_turn_workspaces("notify_next_block", gm_workspace, ub_workspace)
    core.post(_next(core, "notify", "block", core.index))


@action
def wait_pre_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Wait for the previous core's `notify_next_block`. Core 0 goes first, and later follows the last core."""
    core = current_core()
    cores = core.launch.run.cores
    _use_turn_workspaces("wait_pre_block", gm_workspace, ub_workspace)
    previous = (core.index - 1) % cores
    *channel, count = _next(core, "wait", "block", previous)
    if count := count - (core.index == 0):
        core.meet((*channel, count), f"`notify_next_block` on core {previous}")
    elif "takes turns" not in core.results:
        _check_counters("wait_pre_block", gm_workspace, gm_workspace.offset, cores)


# By the hardware's flags


def _use_hardware_flag(core: Core, call: str, flag: int) -> None:
    if core.launch.vector_only:
        summary = f"calls `{call}` in a vector-only kernel (AIV_ONLY), where the manual says that it cannot work"
        cure = "Give the kernel the type MIX_AIV_1_0, which Ascend C also writes as __mix__(0, 1)."
        core.report("sync", summary, cure, severity="warning", about="kernel type")
    if flag in _SYNC_ALL_FLAGS and core.results.setdefault("user of flags 11 to 14", call) != call:
        summary = "uses both `sync_all` and cross-core flags from 11 to 14, which are those of `sync_all`"
        core.report("sync", summary, "Use other flag ids.", severity="warning", about="reserved")


def _cross_core_group(core: Core, flag: int, mode_id: int) -> tuple[tuple[Hashable, ...], int]:
    if mode_id not in (0, 1):
        out_of_scope(f"cross-core flags in mode {mode_id}")
    return (("pair", core.index // 2, flag), 2) if mode_id else (("all", flag), core.launch.run.cores)


@action
def cross_core_set_flag(flag_id: int, mode_id: int, pipe: PipeID) -> None:
    """Set a flag once `pipe` is done: in mode 0 for all cores, in mode 1 for the two of a block."""
    core, flag = current_core(), field("flag_id", flag_id, 4)
    channel, _ = _cross_core_group(core, flag, mode_id)
    _use_hardware_flag(core, "cross_core_set_flag", flag)
    if pipe in (PipeID.PIPE_S, PipeID.PIPE_ALL):
        summary = f"sets a cross-core flag on {PipeID(pipe).name}, which the manual does not support"
        core.report("sync", summary, "Name the pipe that writes the data, usually PIPE_MTE3.", severity="warning")
    core.cross_core_modes[flag] = mode_id
    name = _next(core, "set", *channel)
    if name[-1] - core.launch.meetings.rounds(core.index, "wait", channel) > _MAX_PENDING_SETS:
        summary = f"sets cross-core flag {flag} more than {_MAX_PENDING_SETS} times ahead of its waits"
        core.report("range", summary, "Its counter has 4 bits: wait for it in between.", severity="warning")
    core.post(name, pipe_index(pipe))


@action
def cross_core_wait_flag(flag_id: int, mode_id: int = 0, pipe: PipeID = PipeID.PIPE_S) -> None:
    """Wait until each core of the group has set the flag. On the Atlas A2 the flag alone says what is awaited."""
    core, flag = current_core(), field("flag_id", flag_id, 4)
    channel, cores = _cross_core_group(core, flag, core.cross_core_modes.get(flag, mode_id))
    core.meet(_next(core, "wait", *channel), f"{cores} cores to set cross-core flag {flag}", cores)
