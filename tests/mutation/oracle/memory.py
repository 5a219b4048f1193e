"""Memories as bytes, each with its flaws."""

import numpy as np

UB_BYTES = 192 * 1024
LINE = 64

# A byte's flaws are one word, which has a byte for each flaw, and so a flag for each bit.
UNDEFINED = np.uint32(0xFF)
STALE = np.uint32(0xFF << 8)  # older than its buffer's allocation
FILLER = np.uint32(0xFF << 16)  # of a padded copy
GIVEN = np.uint32(0xFF << 24)  # if it is an inf or NaN, the kernel did not make it
FLAWLESS = np.uint32(0)


def bytes_of(addresses, itemsize):
    """One row of byte addresses for each element."""
    return np.asarray(addresses, int)[..., None] + np.arange(itemsize)


def joined(flaws, axis, **options):
    return np.bitwise_or.reduce(flaws, axis=axis, **options)


def whole(flaws):
    """A flaw of any bit becomes one of all eight."""
    flags = np.ascontiguousarray(flaws, np.uint32).view(np.uint8) != 0
    return (flags * np.uint8(0xFF)).view(np.uint32).reshape(np.shape(flaws))


class Memory:
    def __init__(self, data, flaws):
        self.data, self.flaws = data, np.full(len(data), flaws, np.uint32)

    def load(self, addresses, dtype):
        """The elements at these byte addresses, and the flaws of each. Single bytes keep those of each bit."""
        where = bytes_of(addresses, dtype.itemsize)
        values, flaws = self.data[where].view(dtype)[..., 0], joined(self.flaws[where], -1)
        if dtype.kind == "f":
            flaws = np.where(np.isfinite(values), flaws & ~GIVEN, flaws)
        return values, flaws if dtype.itemsize == 1 else whole(flaws)

    def store(self, addresses, dtype, values, flaws):
        where = bytes_of(addresses, dtype.itemsize)
        elements = np.empty(where.shape[:-1], dtype)
        elements[...] = values
        self.data[where] = elements[..., None].view(np.uint8)
        self.flaws[where] = np.asarray(flaws)[..., None]


class State(dict):
    """The memories of one execution: a UB under each core's index, a GM argument under its name."""

    def __init__(self, arguments, roles, has_caches=False):
        super().__init__(
            {name: Memory(data.copy(), UNDEFINED if roles[name] else FLAWLESS) for name, data in arguments.items()}
        )
        self.arguments = list(arguments)
        self.scalars = {}  # what each get_value read
        self.leaks = set()  # (kind, line) where flawed data reached GM, a scalar or an address
        self.has_caches = has_caches  # without them, scalar accesses go straight to GM
        self.cached, self.dirty = {}, set()  # by (core, argument, line)

    def __missing__(self, core):
        return self.setdefault(core, Memory(np.zeros(UB_BYTES, np.uint8), UNDEFINED))

    def let_out(self, flaws, line):
        for kind, flaw in (("uninitialized", UNDEFINED), ("stale", STALE)):
            if np.any(flaws & flaw):
                self.leaks.add((kind, line))

    def seen_by_scalar_unit(self, core, memory, address, writes=False):
        """The Memory that a scalar access reaches, and its address there."""
        if not self.has_caches or memory not in self.arguments:
            return self[memory], address
        key, where = (core, memory, address // LINE), slice(start := address // LINE * LINE, start + LINE)
        if key not in self.cached:
            self.cached[key] = Memory(self[memory].data[where].copy(), self[memory].flaws[where])
        if writes:
            self.dirty.add(key)
        return self.cached[key], address % LINE

    def flush(self, keys):
        for key in [key for key in keys if key in self.cached]:
            line, (_, memory, index) = self.cached.pop(key), key
            if key in self.dirty:
                self.dirty.remove(key)
                where = slice(index * LINE, (index + 1) * LINE)
                self[memory].data[where], self[memory].flaws[where] = line.data, line.flaws

    def result(self):
        self.flush(self.cached)
        undefined = {line for kind, line in self.leaks if kind == "uninitialized"}
        return [self[name].data.tobytes() for name in self.arguments], self.scalars, undefined
