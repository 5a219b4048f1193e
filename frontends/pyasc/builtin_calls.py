"""The calls that pyasc has beside the call table, or treats in its own way."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, NamedTuple

from tilemu.emulator.chips import BLOCK
from tilemu.emulator.decoders import casts, gathers
from tilemu.emulator.reporting import out_of_scope
from tilemu.emulator.runtime import printing, registers, sync
from tilemu.emulator.runtime.calls import Call, action
from tilemu.emulator.runtime.enums import RoundMode, TPosition
from tilemu.emulator.runtime.tensors import core_at
from tilemu.frontends.pyasc.datatypes import DataType, KnownTypes
from tilemu.frontends.pyasc.frames import here, warn_unportable
from tilemu.frontends.pyasc.functions import as_function
from tilemu.frontends.pyasc.global_tensor import GlobalAddress, GlobalTensor
from tilemu.frontends.pyasc.manual import documented
from tilemu.frontends.pyasc.overloads import plain
from tilemu.frontends.pyasc.scalars import Unknown, count_step, from_memory, integer, number
from tilemu.frontends.pyasc.state import state


def _removed_by_insert_sync(call: Call) -> Callable[..., None]:
    (form,) = call.forms

    @wraps(form.function)
    def unless_removed(*args: Any) -> None:
        if not state.get().launch.policy.insert_sync:
            form.function(*args)
            return
        count_step()
        summary = "pyasc removes hand-written flags and barriers when insert_sync is on"
        warn_unportable(summary, "Leave them out, or give the kernel insert_sync=False.")

    return as_function(action(unless_removed))


set_flag, wait_flag, pipe_barrier = map(_removed_by_insert_sync, (sync.set_flag, sync.wait_flag, sync.pipe_barrier))


def _returning_its_count(call: Call) -> Callable[..., Any]:
    issue, count = as_function(call), as_function(gathers.get_gather_mask_remain_count)

    def function(*args: Any, **kwargs: Any) -> Any:
        issue(*args, **kwargs)
        return count()

    return documented(function, replace(call, doc=f"{call.doc} Returns how many."), returns=int)


gather_mask = _returning_its_count(gathers.gather_mask)


def printf(desc: str, *params: Any) -> None:
    """C's printf. A value that compute=False does not have prints as a question mark."""
    printing.printf(desc, *[None if isinstance(value, Unknown) else getattr(value, "plain", value) for value in params])


def set_pad_value(padding_value: Any, pos: TPosition = TPosition.MAX) -> None:
    """Set the value that `data_copy_pad` pads with where its parameters give none."""
    registers.set_pad_value.issue(here(), 0 if isinstance(padding_value, Unknown) else plain(padding_value), pos)


def scalar_cast(value_in: Any, dtype: DataType, round_mode: RoundMode) -> Any:
    """Convert a float32 on the scalar unit."""
    dtype, value = DataType(dtype), number(value_in, KnownTypes.float32)
    core_at(here())
    known = not isinstance(value, Unknown)
    result = casts.scalar_cast(value.plain if known else 0, dtype.dtype, RoundMode(round_mode))
    return from_memory(result if known else None, dtype)


def ascend_is_aiv() -> bool:
    """True: only vector cores are emulated."""
    return True


def ascend_is_aic() -> bool:
    """False: only vector cores are emulated."""
    return False


def set_sys_workspace(workspace: GlobalAddress) -> None:
    """Name the array that `get_sys_workspace` gives."""
    state.get().launch.workspace = workspace


def get_sys_workspace() -> GlobalAddress:
    """What `set_sys_workspace` was given."""
    workspace = state.get().launch.workspace
    return workspace or out_of_scope("an implicit workspace", "pass an array, and give it to set_sys_workspace")


def icache_preload(pre_fetch_len: int) -> None:
    """Fetch instructions ahead, in units of 2 KiB. It changes no result."""


def data_cache_preload(src: GlobalTensor, cache_offset: int) -> None:
    """Fetch the cache line at byte `cache_offset` of src ahead. It changes no result."""


def metrics_prof_start() -> None:
    """Start the chip's profiler. It changes no result."""


def metrics_prof_stop() -> None:
    """Stop the chip's profiler. It changes no result."""


def print_time_stamp(desc_id: int) -> None:
    """Mark this moment with a number, for the chip's profiler. It prints nothing here."""


class Property(NamedTuple):
    value: int
    dtype: DataType


DEFAULT_C0_SIZE, ONE_BLK_SIZE = Property(BLOCK, KnownTypes.int32), Property(BLOCK, KnownTypes.int16)


def property(prop: Property) -> int:
    """A constant of the chip, such as ONE_BLK_SIZE (bytes), as a runtime value."""
    return integer(*prop)
