"""Event ids: the pool from which queues and kernels draw their flags."""

from tilemu.emulator.checks.order import EVENT_IDS, event_name, first_flag
from tilemu.emulator.core import Core
from tilemu.emulator.language.enums import HardEvent
from tilemu.emulator.language.unsupported import out_of_scope
from tilemu.emulator.records import PIPES

_FIRST_FLAGS = {
    event: first_flag(*map(PIPES.index, pipes))
    for event in HardEvent
    if set(pipes := event.name.split("_")) <= set(PIPES)
}


def event_flag(event: HardEvent) -> int:
    """The flag number of an event's id 0."""
    if event not in _FIRST_FLAGS:
        out_of_scope(f"the event {HardEvent(event).name}")
    return _FIRST_FLAGS[event]


def free_flag(core: Core, first: int) -> int:
    flag = first
    while flag in core.taken_flags:
        flag += 1
    if flag == first + EVENT_IDS:
        summary = f"needs one more {event_name(first)} id, but all {EVENT_IDS} are taken"
        core.halt("sync", summary, "Each queued or freed buffer holds one id: use fewer buffers, or release ids.")
    return flag
