"""Random multi-core programs. They keep to bounds and alignment, so order, overlap and flawed data decide."""

import random

import numpy as np
from mutation.oracle.graph import PIPES

GM_ELEMENTS = 2048
_SIZES = {"int32": 4, "int16": 2, "float32": 4}
_BUFFER_BLOCKS = 64
_HEAD = f"""\
from tilemu import asc
@asc.jit
def kernel(*arrays):  # tilemu: ignore[portability]
    core = asc.get_block_idx()
    int32_0, int32_1, int16_0 = tensors = [asc.GlobalTensor() for _ in arrays]
    for tensor, array in zip(tensors, arrays):
        tensor.set_global_buffer(array)
    pipe, queue = asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 1)
    pipe.init_buffer(queue, 1, {_BUFFER_BLOCKS * 32})"""


def drive(cores, module):
    rng = np.random.default_rng(0)
    arrays = [rng.integers(-30_000, 30_000, GM_ELEMENTS).astype(dtype) for dtype in ("int32", "int32", "int16")]
    module.kernel[cores](*arrays)
    return np.concatenate(arrays)


class Program:
    """Each has its own habits, so that some are nearly right and turn on a single access."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.pick = pick = rng.choice
        self.cores, self.auto_sync = pick([1, 1, 2, 3]), rng.random() < 0.6
        self.care = pick([0.3, 0.8, 0.95, 1])  # how often an instruction is ordered after the one before
        self.sharing = pick([0, 0.2, 1])  # how often cores use the same part of GM
        self.spread = pick([1, 4, 16])  # how many places an operand can start at
        self.buffers = pick([2, 3, 6])
        kinds = [self._vector, self._load, self._store, self._scalar, self._atomic, self._cached, self._reallocation]
        self.kinds = rng.choices(kinds, [4, 3, 4, 2, 1, 2, 1], k=pick([3, 6, 12]))
        self.pipe, self.open_flags = "V", []
        self.lines = _HEAD.splitlines()
        self._declare()
        for _ in range(pick([1, 2, 4])):
            self._segment()
        self.lines.append(f"    queue.free_tensor({self.queued})")
        self.source = "\n".join(self.lines)

    def _chance(self, probability):
        return self.rng.random() < probability

    def _declare(self):
        pitch, filled = self.pick([_BUFFER_BLOCKS, _BUFFER_BLOCKS, 24, 4]), self.pick([0.5, 1, 1])
        starts = [index * pitch * 32 for index in range(self.buffers)]
        for index, start in enumerate(self.rng.sample(starts, len(starts))):
            elements = _BUFFER_BLOCKS * 8
            declaration = f"asc.LocalTensor(asc.int32, asc.TPosition.VECCALC, {start}, {elements})"
            if not start:
                self.queued, declaration = f"ub{index}", "queue.alloc_tensor(asc.int32)"
            self.lines.append(f"    ub{index} = {declaration}")
            if self._chance(filled):
                # Through an alias of its own, the buffer's first use stays in the program proper.
                self.lines.append(f"    fill = asc.LocalTensor(asc.int32, asc.TPosition.VECIN, {start}, {elements})")
                self.lines.append(f"    asc.data_copy(fill, int32_0[{index}:], {elements})")
                self.lines.append("    asc.pipe_barrier(asc.PipeID.PIPE_ALL)")
        self.lines.append("    asc.sync_all()")

    def _segment(self):
        """A loop, which issues the same decoded calls again."""
        self.lines.append(f"    for turn in range({self.pick([1, 1, 2, 3])}):")
        for _ in range(self.pick([1, 2, 4, 6])):
            pipe, statement = self.pick(self.kinds)()
            only = f"if core == {self.rng.randrange(self.cores)}: " * self._chance(0.2)
            self.lines += [f"        {line}" for line in (*self._order(pipe), only + statement)]
            self.pipe = pipe
        self.lines += [f"        asc.wait_flag({self.open_flags.pop()})" for _ in range(len(self.open_flags))]
        self.lines += [f"        {line}" for line in self._strong_order() if self._chance(self.care)]

    def _order(self, pipe):
        if self.open_flags and self._chance(0.5):
            yield f"asc.wait_flag({self.open_flags.pop(0)})"
        if self._chance(0.2) and len(self.open_flags) < 7:
            free = min(set(range(1, 8)) - {int(flag[-1]) for flag in self.open_flags})
            self.open_flags.append(f"asc.HardEvent.{'_'.join(self.rng.sample(PIPES, 2))}, {free}")
            yield f"asc.set_flag({self.open_flags[-1]})"
        if not self._chance(self.care) or (self.auto_sync and "S" in (pipe, self.pipe) and self._chance(0.7)):
            return
        if self._chance(0.15):
            yield from self._strong_order()
        elif pipe != self.pipe:
            yield from (f"asc.{call}(asc.HardEvent.{self.pipe}_{pipe}, 0)" for call in ("set_flag", "wait_flag"))
        elif pipe != "S":
            yield f"asc.pipe_barrier(asc.PipeID.PIPE_{pipe})"

    def _strong_order(self):
        if self._chance(0.4):
            yield "asc.data_cache_clean_and_invalid(asc.CacheLine.ENTIRE_DATA_CACHE, int32_0)"
        yield self.pick(["asc.sync_all()", "asc.pipe_barrier(asc.PipeID.PIPE_ALL)"])

    def _ub(self, dtype):
        start = self.rng.randrange(self.spread) * 32 // _SIZES[dtype]
        return f"ub{self.rng.randrange(self.buffers)}.reinterpret_cast(asc.{dtype})[{start}:]"

    def _gm(self, dtype):
        per_core = self.pick([0, 1, 8, 16, 24]) if self._chance(self.sharing) else 600
        start, per_turn = self.rng.randrange(self.spread) * self.pick([1, 8]), self.pick([0, 0, 4, 8, 32])
        name = self.pick(["int32_0", "int32_1"]) if dtype == "int32" else "int16_0"
        return f"{name}[{start} + core * {per_core} + turn * {per_turn} :]"

    def _type(self):
        return self.pick(["int32", "int32", "int16"])

    def _lanes(self, dtype):
        width, bits = 256 // _SIZES[dtype], self.rng.getrandbits
        sparse = [bits(64) & bits(64) | 1, bits(64) if width > 64 else 0]
        mask = self.pick([width, width // 2, width // 8, self.rng.randint(1, width), sparse, [0xFF00, 0]])
        return f"{mask}, {self.pick([1, 2, 3])}"

    def _strides(self, operands):
        blocks, repeats = [1, 1, 1, 2, 0], [8, 8, 8, 16, 4, 1, 0]
        return ", ".join(str(self.pick(choices)) for choices in (blocks, repeats) for _ in range(operands))

    def _vector(self):
        dtype = self._type()
        dst, a, b = (self._ub(dtype) for _ in range(3))
        a = dst if self._chance(0.2) else a
        lanes, count = self._lanes(dtype), self.pick([1, 8, 13, 64, 150])
        floats = f"{self._ub('float32')}, {self._ub('float32')}, {self._lanes('float32')}"
        calls = [
            f"add({dst}, {a}, {b}, {count})",
            f"sub({dst}, {b}, {a}, {lanes}, asc.BinaryRepeatParams({self._strides(3)}))",
            f"muls({dst}, {a}, 3, {count})",
            f"adds({dst}, {a}, 1, {lanes}, asc.UnaryRepeatParams({self._strides(2)}))",
            f"duplicate({dst}, {self.pick([0, 7])}, {count})",
            f"duplicate({dst}, {self.pick([0, 7])}, {lanes}, {self._strides(1)})",
            f"copy({dst}, {a}, {lanes}, asc.CopyRepeatParams({self._strides(2)}))",
            f"brcb({dst}, {b}, {self.pick([1, 2])}, asc.BrcbRepeatParams({self.pick([1, 2])}, {self.pick([8, 16])}))",
            f"whole_reduce_max({floats}, {self.pick([1, 8])}, {self._strides(1)}, asc.ReduceOrder.ORDER_ONLY_VALUE)",
        ]
        return "V", f"asc.{self.pick(calls)}"

    def _copy(self, dtype, loads):
        pick, size, gm, ub = self.pick, _SIZES[dtype], self._gm(dtype), self._ub(dtype)
        tensors, bursts = f"{ub}, {gm}" if loads else f"{gm}, {ub}", pick([1, 2, 4])
        gaps = [pick([0, 1, 8, 24]) * size, pick([0, 1, 2])][:: 1 if loads else -1]
        padding = (
            f"asc.DataCopyPadExtParams(asc.{dtype}, {pick([True, False])}, {pick([0, 0, 2])}, {pick([0, 0, 3])}, 9)"
        )
        uneven = f"asc.DataCopyExtParams({bursts}, {pick([1, 4, 8, 11]) * size}, {gaps[0]}, {gaps[1]})"
        calls = [
            f"data_copy({tensors}, {pick([1, 2, 8]) * 32 // size})",
            f"data_copy({tensors}, asc.DataCopyParams({bursts}, {pick([1, 2])}, {pick([0, 1, 2])}, {pick([0, 1, 2])}))",
            f"data_copy_pad({tensors}, {uneven}{f', {padding}' * loads})",
        ]
        return f"asc.{pick(calls)}"

    def _load(self):
        return "MTE2", self._copy(self._type(), loads=True)

    def _store(self):
        return "MTE3", self._copy(self._type(), loads=False)

    def _atomic(self):
        mode, store = self.pick(["add", "add", "max"]), self._copy("int32", loads=False)
        return "MTE3", f"asc.set_atomic_{mode}(asc.int32); {store}; asc.set_atomic_none()"

    def _scalar(self, place=None):
        tensor, index = (place or self._ub)(self._type()), self.pick([0, 0, 1, 9])
        return "S", tensor + self.pick([f".get_value({index})", f".set_value({index}, {self.pick([0, 7])})"])

    def _cached(self):
        flush = f"asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, {self._gm(self._type())})"
        return ("S", flush) if self._chance(0.2) else self._scalar(self._gm)

    def _reallocation(self):
        """It makes the buffer's data stale, also under the names of its aliases."""
        return self.pipe, f"queue.free_tensor({self.queued}); {self.queued} = queue.alloc_tensor(asc.int32)"
