"""What a core can ask about itself, and the scalar unit's bit operations."""

import operator
from typing import Any, NamedTuple, SupportsIndex

from tilemu.emulator.chips import BLOCK
from tilemu.emulator.core import current_core
from tilemu.emulator.language.datatypes import DataType, KnownTypes
from tilemu.emulator.language.global_tensor import GlobalAddress
from tilemu.emulator.language.scalars import Scalar, int32, number
from tilemu.emulator.language.unsupported import out_of_scope
from tilemu.emulator.lines import user_line

_WORD = 2**64


def get_block_idx() -> Scalar:
    return int32(current_core().index)


def get_block_num() -> Scalar:
    return int32(current_core().launch.blocks)


def get_task_ratio() -> Scalar:
    return int32(current_core().launch.per_block)


get_sub_block_num = get_task_ratio


def get_sub_block_idx() -> Scalar:
    core = current_core()
    return int32(core.index % core.launch.per_block)


def ascend_is_aiv() -> bool:
    return True


def ascend_is_aic() -> bool:
    return False


def get_arch_version(core_version: object = None) -> Scalar:
    return int32(current_core().chip.arch)


def get_data_block_size_in_bytes() -> Scalar:
    return int32(BLOCK)


def get_system_cycle() -> Scalar:
    """The launch's steps so far: it only grows, but it is not a time."""
    return number(current_core().step(), KnownTypes.int64)


def get_program_counter() -> Scalar:
    return number(user_line().lineno, KnownTypes.int64)


def trap() -> None:
    raise RuntimeError(f"{user_line()}: core {current_core().index} called trap()")


def set_sys_workspace(workspace: GlobalAddress) -> None:
    current_core().launch.notes["workspace"] = workspace


def get_sys_workspace() -> Any:
    workspace = current_core().launch.notes.get("workspace")
    return workspace or out_of_scope("an implicit workspace", "pass an array, and give it to set_sys_workspace")


def _hint(*args: Any, **kwargs: Any) -> None:
    """A hint to the caches or the profiler, which changes no result."""


icache_preload = data_cache_preload = metrics_prof_start = metrics_prof_stop = print_time_stamp = _hint


def get_icache_preload_status() -> Scalar:
    return number(0, KnownTypes.int64)


class Property(NamedTuple):
    value: int
    dtype: DataType


DEFAULT_C0_SIZE, ONE_BLK_SIZE = Property(BLOCK, KnownTypes.int32), Property(BLOCK, KnownTypes.int16)


def property(prop: Property) -> Scalar:
    return number(*prop)


def _bits(value: SupportsIndex, wanted: SupportsIndex = 1) -> int:
    """The 64-bit word, with ones wherever it holds the wanted bit."""
    return (operator.index(value) if operator.index(wanted) else ~operator.index(value)) % _WORD


def scalar_get_count_of_value(value_in: SupportsIndex, count_value: SupportsIndex) -> Scalar:
    return number(_bits(value_in, count_value).bit_count(), KnownTypes.int64)


def scalar_get_sff_value(value_in: SupportsIndex, count_value: SupportsIndex) -> Scalar:
    bits = _bits(value_in, count_value)
    return number((bits & -bits).bit_length() - 1, KnownTypes.int64)


def scalar_count_leading_zero(value_in: SupportsIndex) -> Scalar:
    return number(64 - _bits(value_in).bit_length(), KnownTypes.int64)


def count_bits_cnt_same_as_sign_bit(value_in: SupportsIndex) -> Scalar:
    unlike_sign = _bits(value_in, _bits(value_in) < _WORD // 2)
    return number(63 - unlike_sign.bit_length() if unlike_sign else -1, KnownTypes.int64)
