"""Runs the cores once, noting every byte that each instruction touches and every rule that is broken."""

import sys
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from greenlet import getcurrent, greenlet
from mutation.oracle.cache import Stay, cache_harms
from mutation.oracle.graph import PIPES, Graph
from mutation.oracle.memory import FILLER, LINE, State

FILENAME = "<kernel>"
FULL_MASK = 2**128 - 1


class Stop(Exception):
    """The kernel cannot go on."""


class Finding(NamedTuple):
    kind: str
    line: int
    other_line: int | None = None  # the earlier end of a race


class Touch(NamedTuple):
    memory: int | str
    bytes: frozenset
    how: str  # "read", "write", or the atomic operation

    def conflicts(self, other):
        commute = self.how == other.how != "write"
        return not commute and not self.bytes.isdisjoint(other.bytes)


@dataclass(eq=False)
class Instruction:
    line: int
    action: object  # applies it to a State
    node: object = None
    stored: dict = field(default_factory=dict)  # the last value that its core gives each GM byte before a sync_all


def kernel_line():
    frame = sys._getframe()
    while frame and frame.f_code.co_filename != FILENAME:
        frame = frame.f_back
    return frame.f_lineno if frame else 0


class Machine:
    def __init__(self, arguments, roles, cores, auto_sync, omits_filler):
        self.arguments, self.roles, self.auto_sync = arguments, roles, auto_sync
        self.omits_filler, self.reduced_filler = omits_filler, False
        self.state, self.graph = State(arguments, roles), Graph()
        self.cores = [Core(self, index) for index in range(cores)]
        self.instructions = []
        self.touches = defaultdict(list)  # by memory
        self.stays = []  # of lines in the scalar caches
        self.harms, self.lapses = set(), set()  # a lapse is bad practice that leaves this launch's result alone
        self.finished = False
        self.stored = np.zeros(0)  # the elements of all arguments, once it has run
        self.rival_stores = []  # of two cores, with the bytes that they share

    def harm(self, kind, other_line=None):
        self.harms.add(Finding(kind, kernel_line(), other_line))

    def lapse(self, kind, other_line=None):
        self.lapses.add(Finding(kind, kernel_line(), other_line))

    def counts(self, flaws):
        """Which elements of these flaws enter a reduction."""
        is_real = flaws & FILLER == 0
        self.reduced_filler |= not is_real.all()
        return is_real | (not self.omits_filler)

    def stop(self, *kinds):
        for kind in kinds:
            self.harm(kind)
        raise Stop

    def run(self, body):
        """Each core runs to its next sync_all, in turn."""
        for core in self.cores:
            core.body = body
        with suppress(Stop):
            arrivals = [core.switch() for core in self.cores]
            while any(arrivals):
                if not all(arrivals):
                    self.stop("sync")
                arrivals = [core.switch(arrivals) for core in self.cores]
            self.finished = True
        for old, new, shared in self.rival_stores:
            are_equal = all(old.stored[byte] == new.stored[byte] for byte in shared)
            (self.lapses if are_equal else self.harms).add(Finding("core-race", new.line, old.line))
        for kind, line in self.state.leaks:
            (self.harms if kind == "uninitialized" else self.lapses).add(Finding(kind, line))
        self.harms |= {Finding(*harm) for harm in cache_harms(self.stays, self.touches)}
        for name, role in self.roles.items():
            written = set().union(*(touch.bytes for _, touch in self.touches[name] if touch.how != "read"))
            if self.finished and role == "output" and len(written) < len(self.arguments[name]):
                self.harm("unwritten")

    def issue(self, core, pipe, touches, action, after=()):
        new = Instruction(kernel_line(), action)
        conflicts = [
            (old, before, touch)
            for touch in touches
            for old, before in self.touches[touch.memory]
            if touch.conflicts(before)
        ]
        parents = []
        for old in {old.node for old, _, _ in conflicts if old.node.core == core}:
            if old.pipe == pipe and (pipe == "S" or (pipe == "V" and self.auto_sync)):
                parents.append(old)
            elif self.auto_sync and "S" in (old.pipe, pipe):  # the compiler's flag, set as early as it can be
                self.graph.wait(core, pipe, self.graph.drained_at(old))
        new.node = self.graph.work(core, pipe, parents, after)
        self.instructions.append(new)
        action(self.state, new)
        for touch in touches:
            self.touches[touch.memory].append((new, touch))
            if touch.memory in self.arguments and touch.how == "write":
                new.stored = self.cores[core].last_stored[touch.memory]
                new.stored |= {byte: self.state[touch.memory].data[byte] for byte in touch.bytes}
        for old, before, touch in conflicts:
            if not new.node.follows(old.node):
                self._race(old, new, before.bytes & touch.bytes)
        return new

    def _race(self, old, new, shared):
        if old.node.core == new.node.core:
            self.harm("race", old.line)
        elif old.stored and new.stored:
            self.rival_stores.append((old, new, shared))
        else:
            self.harm("core-race", old.line)


class Core(greenlet):
    def __init__(self, machine, index):
        super().__init__()
        self.machine, self.graph, self.index = machine, machine.graph, index
        self.flags = {}  # by (event, id): the moment at which it is set
        self.taken_ids = set()  # those that queues hold
        self.queues = []
        self.atomic = None
        self.mask, self.counter_mode = FULL_MASK, False
        self.pad_value = b""  # the register, which a copy that pads sets for later ones
        self.last_stored = defaultdict(dict)  # by argument, since the last sync_all
        self.cache = {}  # the Stay of each (core, argument, line)
        self.last_cached = ()  # the scalar unit uses its cache in order
        self.was_given_non_finite = False  # as a scalar

    def run(self):
        with np.errstate(all="ignore"):
            self.body()
        for queue in self.queues:
            queue.close()
        if self.flags:
            self.machine.lapse("sync")
        if self.atomic or self.counter_mode:
            self.machine.lapse("state")

    def access_through_cache(self, touch, action):
        key, after = (self.index, touch.memory, min(touch.bytes) // LINE), list(self.last_cached)
        if (
            self.machine.auto_sync
        ):  # a compiler cannot tell lines apart, so it waits for the core's stores to the tensor
            earlier = (old.node for old, _ in self.machine.touches[touch.memory])
            after += [node for node in earlier if (node.core, node.pipe) == (self.index, "MTE3")]
        instruction = self.machine.issue(self.index, "S", [touch], action, after)
        self.last_cached = [instruction.node]
        if key not in self.cache:
            self.cache[key] = Stay(*key[1:])
            self.machine.stays.append(self.cache[key])
        self.cache[key].accesses.append((instruction, touch))
        return instruction

    def flush(self, lines, tensor):
        named = self.index, tensor.memory, tensor.address // LINE
        keys = [key for key in self.cache if lines == "ENTIRE_DATA_CACHE" or key == named]
        flush = self.machine.issue(self.index, "S", [], lambda state, _: state.flush(keys), self.last_cached)
        self.graph.flushes[self.index].append(flush.node)
        for key in keys:
            self.cache.pop(key).flush = flush

    def set_flag(self, event, event_id):
        if (event, event_id) in self.flags:
            self.machine.stop("sync")
        self.flags[event, event_id] = self.graph.drained(self.index, event.split("_")[0])

    def wait_flag(self, event, event_id):
        if (event, event_id) not in self.flags:
            self.machine.stop("sync")
        self.graph.wait(self.index, event.split("_")[1], self.flags.pop((event, event_id)))

    def flag_pair(self, event):
        event_id = min({*range(9)} - {taken for name, taken in self.taken_ids if name == event})
        self.set_flag(event, event_id)
        self.wait_flag(event, event_id)

    def barrier(self, pipe):
        if pipe == "ALL":
            self.graph.wait(self.index, "S", self.graph.drained(self.index, *PIPES))
        else:
            self.graph.wait(self.index, pipe, self.graph.drained(self.index, pipe))

    def sync_all(self):
        self.last_stored = defaultdict(dict)
        arrivals = self.parent.switch(self.graph.drained(self.index, *PIPES))
        self.graph.wait(self.index, "S", *arrivals)


this_core = getcurrent
