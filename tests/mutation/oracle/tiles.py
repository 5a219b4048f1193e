"""The built-in kernels' one vector call. The plan gives its arithmetic and its scratch size."""

import numpy as np
from mutation.oracle.memory import FILLER, FLAWLESS, GIVEN, joined
from mutation.oracle.tensors import BLOCK, issue, round_up
from mutation.oracle.vector import scratch_touch, spoil

_MAX, _SUM = np.dtype(np.float32), np.dtype(np.float64)
_LOWEST = np.finfo(_MAX).min
_FRACTAL = 16


def _addresses(task, tensor, items):
    """Of these items, one in each row. In NZ a row includes its padding."""
    size, item = tensor.dtype.sizeof(), items[:, None]
    if task.plan.layout == "NZ":
        strip, column = np.divmod(np.arange(round_up(task.width, _FRACTAL)), _FRACTAL)
        return tensor.address + ((strip * task.items + item) * _FRACTAL + column) * size
    pitch = round_up(task.width * size) if task.plan.op.rows else size
    return tensor.address + item * pitch + np.arange(task.width) * size


def _gather(x, top=_LOWEST, total=0):
    x = x.astype(_MAX)
    new_top = np.maximum(top, x.max(axis=1, keepdims=True))
    return new_top, total * np.exp(top.astype(_SUM) - new_top) + np.exp(x - new_top).sum(axis=1, keepdims=True)


def _step(task, items, dst, src, statistics, scratch):
    plan, blocks = task.plan, statistics.address + items[:, None] * BLOCK
    running = [(statistics, blocks, _MAX, 8), (statistics, blocks + 8, _SUM, 8)]
    reads = [(src, _addresses(task, src, items), src.dtype.numpy, BLOCK), *running * task.phase.reads_statistics]
    writes = [(dst, _addresses(task, dst, items), dst.dtype.numpy, BLOCK)] if task.phase.has_result else running
    used = scratch_touch(scratch, plan.scratch_for(len(items)))
    touches = [
        tensor.touch(how, addresses, dtype.itemsize, align)
        for how, operands in (("write", writes), ("read", reads))
        for tensor, addresses, dtype, align in operands
    ]

    def action(state, _):
        ub = state[src.memory]
        values, flaws = zip(*(ub.load(at[:, : task.width], dtype) for _, at, dtype, _ in reads), strict=True)
        flaws = joined(np.hstack(flaws), 1, keepdims=True) & ~FILLER | GIVEN  # an operator's inf is its result
        spoil(ub, used)
        results = [plan.op.on_tile(np, plan.out_dtype, *values)] if task.phase.has_result else _gather(*values)
        for (_, at, dtype, _), result in zip(writes, results, strict=True):
            ub.store(at, dtype, 0, FLAWLESS)
            ub.store(at[:, : task.width], dtype, result, flaws)

    issue("V", [*touches, used], action)


def compute(task, dst, src, other_sources, statistics, scratch):
    for first in range(0, task.items, task.plan.step):
        _step(task, np.arange(first, min(first + task.plan.step, task.items)), dst, src, statistics, scratch)
