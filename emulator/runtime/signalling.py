"""Cores that signal one another through words in GM: past the data cache, or by flushing it before each look.

Such a word is indivisible, so these loads race with nothing. They order the loading core after the storing one.
"""

from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from greenlet import getcurrent

from tilemu.emulator.checks.gm_races import ATOMIC, GmAccess
from tilemu.emulator.checks.operands import report_gm_bounds
from tilemu.emulator.checks.outputs import report_unwritten_use
from tilemu.emulator.machine.core import Core, Wait, current_core
from tilemu.emulator.memory.footprints import contiguous
from tilemu.emulator.memory.gm import Argument
from tilemu.emulator.records import S, ScalarOp
from tilemu.emulator.reporting import needs_data
from tilemu.emulator.runtime.tensors import GlobalTensor

_PATIENCE = 300  # a core that has looked at unchanged words this often, with next to nothing between, is waiting
_STEPS_BETWEEN_LOOKS = 8


@dataclass
class _Looks:
    """What a core has seen since it last did anything else."""

    time: int = 0
    repeats: int = 0
    seen: dict[tuple[Argument, int], bytes] = field(default_factory=dict)

    def has_news(self) -> bool:
        return any(where.bytes[at : at + len(data)].tobytes() != data for (where, at), data in self.seen.items())


def _is_inside(core: Core, word: GlobalTensor, action: str) -> bool:
    argument, end = word.view.argument, word.offset + word.view.dtype.itemsize
    core.step()
    if word.offset < 0 or end > argument.size:
        report_gm_bounds(argument, word.offset, end, action)
    return word.offset >= 0 and end <= argument.size


def _look(core: Core, word: GlobalTensor) -> Any:
    """Load a word from GM itself. A core that spins on it lets the others run until something has changed."""
    argument, dtype, at = word.view.argument, word.view.dtype, word.offset
    if not core.compute:
        needs_data("a signal from another core", core.site)
    if not _is_inside(core, word, "reads"):
        return dtype.type(0)
    core.settle_rival_stores()
    looks = core.results.get("looks")
    if looks is None or core.time - looks.time > _STEPS_BETWEEN_LOOKS:
        looks = core.results["looks"] = _Looks()
    if looks.repeats > _PATIENCE:
        core.waiting = Wait(f"another core to change {argument.describe(at, at + 1)}", core.site, looks.has_news)
        cast(Any, getcurrent().parent).switch()  # to the scheduler
        looks = core.results["looks"] = _Looks()
    if argument.has_undefined and argument.written.missing(contiguous((dtype.itemsize,), 1), at) is not None:
        report_unwritten_use(argument, at, "reads")
    data = argument.bytes[at : at + dtype.itemsize].tobytes()
    looks.repeats += looks.seen.get((argument, at)) == data
    looks.seen[argument, at], looks.time = data, core.time
    if not looks.repeats:  # how long it spins on the chip is not known
        core.trace(ScalarOp.GM_LOAD)
    return np.frombuffer(data, dtype)[0]


def store_uncached(word: GlobalTensor, value: Any) -> None:
    core, argument, dtype = current_core(), word.view.argument, word.view.dtype
    if not _is_inside(core, word, "writes"):
        return
    footprint, meetings = contiguous((dtype.itemsize,), 1), core.launch.meetings
    core.launch.arguments[argument].check(core, GmAccess(ATOMIC, S, footprint, core.site, "store"), word.offset)
    core.trace(ScalarOp.GM_STORE)
    argument.note_store(core.index, core.site, word.offset, footprint)
    if core.compute:
        if argument.backup is None:
            argument.begin_writing()
        argument.bytes[word.offset :][: dtype.itemsize] = np.array([value], dtype).view(np.uint8)
    name = ("word", argument.name, word.offset)
    count = meetings.next_round(*name)
    meetings.pop((*name, count - 1), None)
    core.post((*name, count), S)


def load_uncached(word: GlobalTensor) -> Any:
    """What follows comes after all that the storing core's scalar pipe had waited for."""
    core, name = current_core(), ("word", word.view.argument.name, word.offset)
    value, meetings = _look(core, word), core.launch.meetings
    latest = (*name, meetings.rounds(*name))
    if (meeting := meetings.get(latest)) and meetings.next_round(core.index, latest) == 1:
        core.meet(latest, "a store")
        meetings[latest] = meeting  # any number of cores may load it
    return value


def has_just_flushed(core: Core) -> bool:
    return bool(core.time - core.results.get("flushed_at", -_STEPS_BETWEEN_LOOKS) <= 2)


def poll(word: GlobalTensor) -> Any:
    """A load that a loop repeats, each time after a flush.

    Any kind of store may be the signal, so what follows is taken to come after all that other cores have done so far.
    """
    core = current_core()
    value, done = _look(core, word), [core.time] * 4
    core.clocks.other_cores = {index: done for index in range(core.launch.run.cores) if index != core.index}
    return value
