"""Scalar loads and stores that go past the data cache, straight to GM. Cores signal one another with them.

Such a store is one indivisible word, so these accesses do not race with each other. A core that loads the word is
ordered after all that the storing core's scalar pipe had waited for.
"""

from typing import Any

import numpy as np

from tilemu.emulator.checks.gm_races import ATOMIC, GmAccess
from tilemu.emulator.checks.operands import report_gm_bounds
from tilemu.emulator.checks.outputs import report_unwritten_use
from tilemu.emulator.machine.core import Core, current_core
from tilemu.emulator.memory.footprints import contiguous
from tilemu.emulator.records import S, ScalarOp
from tilemu.emulator.reporting import needs_data
from tilemu.emulator.runtime.tensors import GlobalTensor

_POLLS = 1000  # after this many loads of an unchanged word, with next to nothing between, the core is waiting for it
_STEPS_IN_A_POLL = 4


def _is_inside(core: Core, word: GlobalTensor, action: str) -> bool:
    argument, end = word.view.argument, word.offset + word.view.dtype.itemsize
    core.step()
    if word.offset < 0 or end > argument.size:
        report_gm_bounds(argument, word.offset, end, action)
    return word.offset >= 0 and end <= argument.size


def store_uncached(word: GlobalTensor, value: Any) -> None:
    core, (argument, dtype, *_) = current_core(), word.view
    if not _is_inside(core, word, "writes"):
        return
    footprint, meetings = contiguous((dtype.itemsize,), 1), core.launch.meetings
    core.launch.arguments[argument].check(core, GmAccess(ATOMIC, S, footprint, core.site, "store"), word.offset)
    core.trace(ScalarOp.GM_STORE)
    argument.written.add(footprint, word.offset)
    argument.last_store = core.index, core.site
    if core.compute:
        if argument.backup is None:
            argument.begin_writing()
        argument.bytes[word.offset :][: dtype.itemsize] = np.array([value], dtype).view(np.uint8)
    name = ("word", argument.name, word.offset)
    count = meetings.next_round(*name)
    meetings.pop((*name, count - 1), None)
    core.post((*name, count), S)


def load_uncached(word: GlobalTensor) -> Any:
    core, (argument, dtype, *_) = current_core(), word.view
    if not core.compute:
        needs_data("a load past the cache", core.site)
    if not _is_inside(core, word, "reads"):
        return dtype.type(0)
    name, meetings = ("word", argument.name, word.offset), core.launch.meetings
    seen, time, polls = core.results.get("load_uncached", (None, 0, 0))
    polls = polls + 1 if seen == (*name, meetings.rounds(*name)) and core.time - time <= _STEPS_IN_A_POLL else 0
    what = f"another core to store {argument.describe(word.offset, word.offset + 1)}"
    if polls > _POLLS:
        _meet(core, (*name, meetings.rounds(*name) + 1), what)
    latest = (*name, meetings.rounds(*name))
    if latest != seen and latest in meetings:
        _meet(core, latest, what)
    if argument.has_undefined and argument.written.missing(contiguous((dtype.itemsize,), 1), word.offset) is not None:
        report_unwritten_use(argument, word.offset, "reads")
    core.trace(ScalarOp.GM_LOAD)
    core.results["load_uncached"] = latest, core.time, polls
    return np.frombuffer(argument.bytes, dtype, 1, word.offset)[0]


def _meet(core: Core, name: tuple[Any, ...], what: str) -> None:
    """Any number of cores may load one store, so its meeting stays open."""
    meeting = core.launch.meetings[name]
    core.meet(name, what)
    core.launch.meetings[name] = meeting
