"""Event ids: the pool from which queues and kernels draw their flags."""

from tilemu.emulator.machine.core import current_core
from tilemu.emulator.machine.flags import first_flag
from tilemu.emulator.records import PIPES
from tilemu.emulator.reporting import out_of_scope
from tilemu.emulator.runtime.calls import Int32, action
from tilemu.emulator.runtime.enums import HardEvent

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


@action
def fetch_event_id(event: HardEvent) -> Int32:
    """The lowest free id of an event, which stays free."""
    return current_core().flags.lowest_free(event_flag(event)) - event_flag(event)


@action
def alloc_event_id(event: HardEvent) -> Int32:
    """Take the lowest free id of an event."""
    core = current_core()
    flag = core.flags.lowest_free(event_flag(event))
    core.flags.taken.add(flag)
    return flag - event_flag(event)


@action
def release_event_id(id: int, event: HardEvent) -> None:
    """Give an id back."""
    current_core().flags.taken.discard(event_flag(event) + id)
