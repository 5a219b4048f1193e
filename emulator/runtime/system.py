"""What a core can ask about itself, and the scalar unit's bit operations."""

from tilemu.emulator.chips import BLOCK
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.reporting import spelt
from tilemu.emulator.runtime.calls import Int32, Int64, action

_WORD = 2**64


@action
def get_block_idx() -> Int32:
    """This core's index in the launch."""
    return current_core().index


@action
def get_block_num() -> Int32:
    """The number of blocks in the launch."""
    return current_core().launch.blocks


@action
def get_task_ratio() -> Int32:
    """The number of vector cores in a block."""
    return current_core().launch.per_block


get_sub_block_num = action(get_task_ratio.forms[0].function, name="get_sub_block_num")


@action
def get_sub_block_idx() -> Int32:
    """This core's index within its block."""
    core = current_core()
    return core.index % core.launch.per_block


@action
def get_arch_version(core_version: object = None) -> Int32:
    """The chip's architecture, such as 2201."""
    return current_core().chip.arch


@action
def get_data_block_size_in_bytes() -> Int32:
    """The size of a UB block: 32."""
    return BLOCK


@action
def get_system_cycle() -> Int64:
    """The launch's steps so far: it only grows, but it is not a time."""
    return current_core().step()


@action
def get_program_counter() -> Int64:
    """The number of the calling line."""
    return current_core().site.line.lineno


@action
def get_icache_preload_status() -> Int64:
    """0, since no preload is ever pending."""
    return 0


@action
def trap() -> None:
    """Stop the launch with a RuntimeError."""
    core = current_core()
    raise RuntimeError(spelt(f"{core.site}: core {core.index} called `trap()`", core.log.spell))


def _bits(value: int, wanted: int = 1) -> int:
    """The 64-bit word, with ones wherever it holds the wanted bit."""
    return (value if wanted else ~value) % _WORD


@action
def scalar_get_count_of_value(value_in: int, count_value: int) -> Int64:
    """How many of the 64 bits equal `count_value`, which is 0 or 1."""
    return _bits(value_in, count_value).bit_count()


@action
def scalar_get_sff_value(value_in: int, count_value: int) -> Int64:
    """The lowest of the 64 bits that equals `count_value`, or -1."""
    bits = _bits(value_in, count_value)
    return (bits & -bits).bit_length() - 1


@action
def scalar_count_leading_zero(value_in: int) -> Int64:
    """How many of the 64 bits are 0 before the highest 1."""
    return 64 - _bits(value_in).bit_length()


@action
def count_bits_cnt_same_as_sign_bit(value_in: int) -> Int64:
    """How many bits after the sign bit equal it, or -1 if all do."""
    unlike_sign = _bits(value_in, _bits(value_in) < _WORD // 2)
    return 63 - unlike_sign.bit_length() if unlike_sign else -1
