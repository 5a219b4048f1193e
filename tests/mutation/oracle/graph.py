"""Happens-before as a plain graph: an edge says that one node ends before another starts."""

from collections import defaultdict
from dataclasses import dataclass

PIPES = ("S", "V", "MTE2", "MTE3")


@dataclass(eq=False)
class Node:
    index: int
    core: int
    pipe: str
    ancestors: int  # bit i is set if there is a path from node i
    forerunners: int  # the same, with the orders that hold for the scalar cache but cure no race

    def follows(self, other):
        return bool(self.ancestors >> other.index & 1)

    def starts_after(self, other):
        return bool(self.forerunners >> other.index & 1)


class Graph:
    def __init__(self):
        self.size = 0
        self.given = defaultdict(list)  # by (core, pipe)
        self.gate = defaultdict(list)  # by (core, pipe): the wait that holds back its later work
        self.flushes = defaultdict(list)  # by core

    def add(self, core, pipe, parents, after=()):
        ancestors = 0
        for parent in parents:
            ancestors |= parent.ancestors | 1 << parent.index
        forerunners = 0
        for parent in (*parents, *after, *self.flushes[core][-1:]):
            forerunners |= parent.forerunners | 1 << parent.index
        self.size += 1
        return Node(self.size - 1, core, pipe, ancestors, forerunners)

    def work(self, core, pipe, parents=(), after=()):
        """An instruction. It may overtake earlier ones of its pipe, but not a wait."""
        node = self.add(core, pipe, [*parents, *self.gate[core, pipe]], after)
        self.given[core, pipe].append(node)
        return node

    def drained(self, core, *pipes):
        """The moment when these pipes have finished all that they were given."""
        return self.add(core, None, [node for pipe in pipes for node in self.given[core, pipe] + self.gate[core, pipe]])

    def drained_at(self, node):
        """The moment when a pipe has finished all that it was given up to `node`."""
        given = self.given[node.core, node.pipe]
        return self.add(node.core, None, given[: given.index(node) + 1])

    def wait(self, core, pipe, *moments):
        """The scalar unit issues every instruction, so its waits hold back all pipes."""
        for held in PIPES if pipe == "S" else [pipe]:
            self.gate[core, held] = [self.add(core, held, [*moments, *self.gate[core, held]])]
