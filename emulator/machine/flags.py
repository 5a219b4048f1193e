"""The flags by which one pipe waits for another. An event is a pair of pipes, and it has eight flags."""

from itertools import product

from tilemu.emulator.records import PIPES, Flag

EVENT_IDS = 8
INSERTED_ID = EVENT_IDS  # a compiler's own flags take none of the user's ids
_IDS = EVENT_IDS + 1
_FLAGS = list(product(range(4), range(4), range(_IDS)))

# The records, by the number of the flag.
SETS = [Flag(False, *flag) for flag in _FLAGS]
WAITS = [Flag(True, *flag) for flag in _FLAGS]


def first_flag(source: int, target: int) -> int:
    """The number of an event's flag with id 0; those of its other ids follow."""
    return (source * 4 + target) * _IDS


def id_of(flag: int) -> int:
    return flag % _IDS


def event_name(flag: int) -> str:
    source, target, _ = _FLAGS[flag]
    return f"{PIPES[source]}_{PIPES[target]}"
