"""What the scalar caches can get wrong in any legal order. The schedules confirm it on real caches of lines."""

from dataclasses import dataclass, field

from mutation.oracle.memory import LINE


@dataclass(eq=False)
class Stay:
    """The time that one line spends in one core's cache, from the first access to the flush."""

    memory: str
    line: int
    accesses: list = field(default_factory=list)  # (instruction, touch)
    flush: object = None  # None: the line stays until the kernel ends

    @property
    def fetch(self):
        return self.accesses[0][0]

    @property
    def stored(self):
        return frozenset().union(*(stored for _, stored in self.touches("write")))

    def touches(self, how):
        return [(instruction, touch.bytes) for instruction, touch in self.accesses if touch.how == how]

    def ends_before(self, instruction):
        return self.flush is not None and instruction.node.starts_after(self.flush.node)


def cache_harms(stays, touches):
    """(kind, line, other line) for each access from outside a cache that goes wrong with a line in it."""
    stay_of = {instruction: stay for stay in stays for instruction, _ in stay.accesses}
    for stay in stays:
        in_line = frozenset(range(stay.line * LINE, (stay.line + 1) * LINE))
        for other, touch in touches[stay.memory]:
            is_own = other in stay_of and other.node.core == stay.fetch.node.core
            if not is_own and (shared := touch.bytes & in_line) and not stay.ends_before(other):
                if touch.how == "read":
                    yield from _missed_stores(stay, other, shared)
                else:
                    yield from _missed_write(stay, other, shared, stay_of.get(other))


def _missed_stores(stay, reader, read):
    for store, stored in stay.touches("write"):
        if stored & read and reader.node.follows(store.node):
            yield "scalar-cache", reader.line, store.line


def _has_landed(copy, fetch):
    return (fetch.node.starts_after if copy.node.core == fetch.node.core else fetch.node.follows)(copy.node)


def _missed_write(stay, writer, written, writers_stay):
    """Unless it has landed before the fetch, the cached line lacks a write, and a write-back undoes it."""
    if writers_stay.ends_before(stay.fetch) if writers_stay else _has_landed(writer, stay.fetch):
        return
    stores = stay.touches("write")
    for store, _ in stores if writers_stay else ():
        if not writers_stay.ends_before(store):  # both hold the line changed at once
            if stay.stored != writers_stay.stored:  # else it is a plain race, which equal values make harmless
                yield "core-race", store.line, writer.line
            return
    for instruction, touch in stay.accesses:
        is_later = instruction.node.follows(writer.node)
        if touch.how == "write" and is_later:
            written -= touch.bytes
        if written and (touch.how == "write" or (is_later and touch.bytes & written)):
            yield "scalar-cache", instruction.line, writer.line
