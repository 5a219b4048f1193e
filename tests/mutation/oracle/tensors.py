"""Tensors, and the buffers and queues that hand them out."""

from dataclasses import dataclass, replace

import numpy as np
from mutation.oracle.machine import Touch, this_core
from mutation.oracle.memory import UB_BYTES, bytes_of

BLOCK = 32


def round_up(size, unit=BLOCK):
    return -(-size // unit) * unit


def require(condition, kind):
    if not condition:
        this_core().machine.stop(kind)


def issue(pipe, touches, action):
    return this_core().machine.issue(this_core().index, pipe, touches, action)


class Type:
    def __init__(self, dtype):
        self.numpy = np.dtype(dtype)

    def sizeof(self):
        return self.numpy.itemsize


@dataclass(eq=False)
class Allocation:
    memory: int | str
    bytes: range
    state: str = "held"  # or "queued" or "freed"


@dataclass
class Tensor:
    """In the UB or in GM. An empty one is a GlobalTensor that points nowhere yet."""

    allocation: Allocation = None
    address: int = 0
    dtype: Type = None

    def set_global_buffer(self, argument):
        vars(self).update(vars(argument))

    def __getitem__(self, index):
        return replace(self, address=self.address + int(getattr(index, "start", index)) * self.dtype.sizeof())

    def reinterpret_cast(self, dtype):
        return replace(self, dtype=dtype)

    @property
    def memory(self):
        return self.allocation.memory

    @property
    def in_gm(self):
        return isinstance(self.memory, str)

    def touch(self, how, addresses, itemsize=1, align=BLOCK):
        """Check an access to the elements at these addresses, byte by byte."""
        touched = frozenset(bytes_of(addresses, itemsize).reshape(-1).tolist())
        owned = self.allocation.bytes
        rules = {
            "lifetime": self.allocation.state != "freed",
            "misaligned": not touched or self.in_gm or self.address % align == 0,
            "out-of-bounds": not touched or (min(touched) in owned and max(touched) in owned),
        }
        if broken := [kind for kind, kept in rules.items() if not kept]:
            this_core().machine.stop(*broken)
        return Touch(self.memory, touched, how)

    def get_value(self, index):
        address, dtype = self[index].address, self.dtype.numpy

        def action(state, instruction):
            value, known = state[self.memory].load(address, dtype)
            state.scalars[instruction] = value.tobytes()
            if not known:
                state.leaks.add(instruction.line)

        instruction = issue("S", [self.touch("read", address, dtype.itemsize, align=1)], action)
        return np.frombuffer(this_core().machine.state.scalars[instruction], dtype)[0]

    def set_value(self, index, value):
        address, dtype = self[index].address, self.dtype.numpy
        touch = self.touch("write", address, dtype.itemsize, align=1)
        store = issue("S", [touch], lambda state, _: state[self.memory].store(address, dtype, value, True))
        if self.in_gm:
            this_core().machine.note_scalar_store(store, self.memory, address)


def _allocate(start, size):
    require(size >= 0, "range")
    require(not size or 0 <= start <= UB_BYTES - size, "ub-overflow")
    return Allocation(this_core().index, range(start, start + size))


def local_tensor(dtype, position, address, count):
    return Tensor(_allocate(address, max(count, 0) * dtype.sizeof()), address, dtype)


class LocalMemAllocator:
    top = 0

    def alloc(self, position, dtype, count):
        self.top += count * dtype.sizeof()
        return local_tensor(dtype, position, self.top - count * dtype.sizeof(), count)


class TPipe:
    top = 0

    def init_buffer(self, owner, *sizes):
        count, size = sizes if isinstance(owner, TQue) else (1, *sizes)
        require(count >= 1 and size >= 0, "range")
        for _ in range(count):
            owner.buffers.append(_allocate(self.top, round_up(size)))
            self.top += round_up(size)


class TBuf:
    def __init__(self, position=None):
        self.buffers = []

    def get(self, dtype):
        require(self.buffers, "lifetime")
        return Tensor(self.buffers[0], self.buffers[0].bytes.start, dtype)


class TQue:
    """Buffers, and flags between the two pipes that the position implies."""

    def __init__(self, position, depth=1):
        producer, consumer = {"VECIN": ("MTE2", "V"), "VECOUT": ("V", "MTE3")}[position]
        self.filled, self.emptied = f"{producer}_{consumer}", f"{consumer}_{producer}"
        self.depth, self.buffers, self.queued = depth, [], []
        self.out, self.flags = {}, {}  # by buffer: its allocation, and the flag that it is waiting on
        this_core().queues.append(self)

    def _signal(self, buffer, event):
        core = this_core()
        free = [(event, event_id) for event_id in range(8) if (event, event_id) not in core.taken_ids]
        require(free, "sync")
        self.flags[buffer] = free[0]
        core.taken_ids.add(free[0])
        core.set_flag(*free[0])

    def _wait(self, buffer):
        if flag := self.flags.pop(buffer, None):
            this_core().wait_flag(*flag)
            this_core().taken_ids.remove(flag)

    def _give_up(self, tensor, state):
        buffer = next((buffer for buffer, out in self.out.items() if out is tensor.allocation), None)
        require(buffer and tensor.allocation.state == "held", "lifetime")
        tensor.allocation.state = state
        return buffer

    def alloc_tensor(self, dtype):
        buffer = next((buffer for buffer in self.buffers if buffer not in self.out), None)
        require(buffer, "lifetime")
        turn = self.buffers.index(buffer) + 1
        self.buffers = self.buffers[turn:] + self.buffers[:turn]
        self._wait(buffer)
        self.out[buffer] = replace(buffer)
        return Tensor(self.out[buffer], buffer.bytes.start, dtype)

    def enque(self, tensor):
        require(len(self.queued) < self.depth, "lifetime")
        self.queued.append(self._give_up(tensor, "queued"))
        self._signal(self.queued[-1], self.filled)

    def deque(self, dtype):
        require(self.queued, "lifetime")
        buffer = self.queued.pop(0)
        self._wait(buffer)
        self.out[buffer].state = "held"
        return Tensor(self.out[buffer], buffer.bytes.start, dtype)

    def free_tensor(self, tensor):
        buffer = self._give_up(tensor, "freed")
        del self.out[buffer]
        self._signal(buffer, self.emptied)

    def close(self):
        for buffer in self.buffers:
            if buffer in self.out:
                this_core().machine.lapse("lifetime")
            else:
                self._wait(buffer)
