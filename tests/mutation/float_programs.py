"""Random pipelines on one padded row of floats. They are in order and in bounds, so the values decide."""

import random

import numpy as np

_TILES = ("a", "b", "c")
_HEAD = """\
from tilemu import asc
@asc.jit
def kernel(*arrays):
    x, y = tensors = [asc.GlobalTensor() for _ in arrays]
    for tensor, array in zip(tensors, arrays):
        tensor.set_global_buffer(array)
    pipe, memory = asc.TPipe(), asc.LocalMemAllocator()
    a, b, c, result, scratch = (memory.alloc(asc.TPosition.VECCALC, asc.float32, 64) for _ in range(5))
    bits = memory.alloc(asc.TPosition.VECCALC, asc.uint8, 32)"""


class FloatProgram:
    def __init__(self, seed):
        self.pick = random.Random(seed).choice
        self.length = self.pick([57, 61, 64])
        barrier, store = "asc.pipe_barrier(asc.PipeID.PIPE_ALL)", f"asc.data_copy_pad(y, a, {self._bursts()})"
        steps = [self.pick([self._by_lane] * 3 + [self._reduction])() for _ in range(self.pick([1, 2, 4, 7]))]
        self.source = "\n    ".join([_HEAD, *map(self._load, _TILES), barrier, *steps, barrier, store])
        rng = np.random.default_rng(seed)
        self.x = rng.normal(rng.choice([-5, 0, 5]), 1, 192).astype(np.float32)
        self.x[rng.integers(192, size=2)] = rng.choice([0, 100, 1e30, -np.inf, np.nan, 1, 1], 2)
        self.is_given_finite_values = np.isfinite(self.x).all() and "inf" not in self.source

    def _bursts(self):
        return f"asc.DataCopyExtParams(1, {4 * self.length})"

    def drive(self, module):
        module.kernel[1](self.x, y := np.zeros(64, np.float32))
        return y

    def _load(self, tile):
        filler = self.pick(["0.0", "0.0", "1.0", "float('-inf')"])
        padding = f"asc.DataCopyPadExtParams(asc.float32, True, 0, {self.pick([0, 64 - self.length])}, {filler})"
        return f"asc.data_copy_pad({tile}, x[{64 * _TILES.index(tile)}:], {self._bursts()}, {padding})"

    def _by_lane(self):
        pick, (dst, src, other) = self.pick, (self.pick(("a", *_TILES)) for _ in range(3))
        test = f"asc.compare_scalar(bits, {other}, 0.5, asc.CMPMODE.{pick(['GT', 'LT'])}, 64)"
        return pick(
            [
                f"asc.{pick(['exp', 'ln', 'sqrt'])}({dst}, {src}, 64)",
                f"asc.{pick(['add', 'sub', 'mul', 'div'])}({dst}, {src}, {other}, 64)",
                f"asc.{pick(['adds', 'muls', 'maxs', 'mins'])}({dst}, {src}, {pick([2.0, -3.0, 1e20])}, 64)",
                f"{test}; asc.select({dst}, bits, {src}, 0.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 64)",
            ]
        )

    def _reduction(self):
        pick = self.pick
        reduce = f"asc.reduce_{pick(['sum', 'max'])}(result, {pick(_TILES)}, scratch, {pick([self.length, 64])})"
        scalar = pick(["{}", "1.0 / {}"]).format("result.get_value(0)")
        return f"{reduce}; asc.{pick(['adds', 'muls'])}({pick(('a', *_TILES))}, {pick(_TILES)}, {scalar}, 64)"
