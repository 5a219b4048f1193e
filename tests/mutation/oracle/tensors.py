"""Tensors, and the buffers and queues that hand them out."""

from dataclasses import dataclass, replace

import numpy as np
from mutation.oracle.machine import Touch, this_core
from mutation.oracle.memory import FLAWLESS, GIVEN, STALE, UB_BYTES, bytes_of

BLOCK = 32


def round_up(size, unit=BLOCK):
    return -(-size // unit) * unit


def require(condition, kind):
    if not condition:
        this_core().machine.stop(kind)


def issue(pipe, touches, action):
    return this_core().machine.issue(this_core().index, pipe, touches, action)


def flaws_of_scalar(value):
    """A literal is a Python number; a NumPy one was read or computed by the kernel."""
    is_given = not isinstance(value, np.generic) or this_core().was_given_non_finite
    return GIVEN if is_given and not np.isfinite(value) else FLAWLESS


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

    def _access(self, how, index, action):
        """`action(state, memory, address, instruction)`"""
        core, address = this_core(), self[index].address
        touch = self.touch(how, address, self.dtype.sizeof(), align=1)

        def located(state, instruction):
            action(state, *state.seen_by_scalar_unit(core.index, self.memory, address, how == "write"), instruction)

        return core.access_through_cache(touch, located) if self.in_gm else issue("S", [touch], located)

    def get_value(self, index):
        core, dtype = this_core(), self.dtype.numpy

        def action(state, memory, address, instruction):
            value, flaws = memory.load(address, dtype)
            state.scalars[instruction] = value.tobytes()
            state.let_out(flaws, instruction.line)
            if not np.isfinite(value):
                core.was_given_non_finite = self.in_gm or flaws & GIVEN

        return np.frombuffer(core.machine.state.scalars[self._access("read", index, action)], dtype)[0]

    def set_value(self, index, value):
        flaws = flaws_of_scalar(value)
        self._access("write", index, lambda _, memory, at, __: memory.store(at, self.dtype.numpy, value, flaws))
        if self.in_gm and not np.isfinite(value) and not flaws:
            this_core().machine.lapse("non-finite")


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
    start, top, end = 0, 0, UB_BYTES

    def __init__(self, *declaration):
        self.queues = []

    def _take(self, size):
        require(size >= 0, "range")
        self.top += round_up(size)
        require(self.top <= self.end, "ub-overflow")
        return Allocation(this_core().index, range(self.top - round_up(size), self.top))

    def init_buffer(self, owner, *sizes):
        count, size = sizes if isinstance(owner, TQue) else (1, *sizes)
        require(count >= 1, "range")
        owner.buffers += [self._take(size) for _ in range(count)]
        self.queues += [owner] * isinstance(owner, TQue)

    def init_buf_pool(self, pool, size, shared=None):
        """A pool that shares another is as long as that one."""
        require(not shared or round_up(size) <= shared.end - shared.start, "ub-overflow")
        extent = range(shared.start, shared.end) if shared else self._take(size).bytes
        pool.start, pool.top, pool.end = extent.start, extent.start, extent.stop


class TBufPool(TPipe):
    end = 0

    def init_buffer(self, owner, *sizes):
        super().init_buffer(owner, *sizes)
        require(sum(len(queue.buffers) for queue in self.queues) <= 4, "range")

    def reset(self):
        for queue in self.queues:
            queue.close()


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
        this_core().machine.state[buffer.memory].flaws[buffer.bytes.start : buffer.bytes.stop] |= STALE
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
