"""Memories as bytes, each either known or undefined."""

import numpy as np

UB_BYTES = 192 * 1024


def bytes_of(addresses, itemsize):
    """One row of byte addresses for each element."""
    return np.asarray(addresses, int)[..., None] + np.arange(itemsize)


class Memory:
    def __init__(self, data, known):
        self.data, self.known = data, np.full(len(data), known)

    def load(self, addresses, dtype):
        """The elements at these byte addresses, and whether each is wholly known."""
        where = bytes_of(addresses, dtype.itemsize)
        return self.data[where].view(dtype)[..., 0], self.known[where].all(axis=-1)

    def store(self, addresses, dtype, values, known):
        where = bytes_of(addresses, dtype.itemsize)
        elements = np.empty(where.shape[:-1], dtype)
        elements[...] = values
        self.data[where] = elements[..., None].view(np.uint8)
        self.known[where] = np.asarray(known)[..., None]


class State(dict):
    """The memories of one execution: a UB under each core's index, a GM argument under its name."""

    def __init__(self, arguments):
        super().__init__({name: Memory(data.copy(), True) for name, data in arguments.items()})
        self.arguments = list(arguments)
        self.scalars = {}  # what each get_value read
        self.leaks = set()  # the lines at which undefined data reached GM or a scalar

    def __missing__(self, core):
        return self.setdefault(core, Memory(np.zeros(UB_BYTES, np.uint8), False))

    def result(self):
        return [self[name].data.tobytes() for name in self.arguments], self.scalars, self.leaks
