"""A tile function as an instruction of the emulator, with its operands in the UB and its traced cost."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache, partial
from typing import Any

import numpy as np

from tilemu.emulator.chips import BLOCK, REPEAT
from tilemu.emulator.dtypes import Array, DType
from tilemu.emulator.isa.table import OPS
from tilemu.emulator.records import Instruction, Op, Operand, Work
from tilemu.emulator.runtime.calls import instruction
from tilemu.emulator.runtime.scratch import required_scratch
from tilemu.emulator.runtime.tensors import UbView
from tilemu.kernels.definitions import FLOAT32, Operator
from tilemu.kernels.plan import Plan
from tilemu.kernels.tile_functions import LOWEST, Tile, running_exponentials
from tilemu.kernels.workload import trace
from tilemu.tiling import FRACTAL, round_up

# The running max and sum. In float32 the sum would lose an ULP for every few pieces of a row.
_STATISTICS: tuple[DType, DType] = (FLOAT32, np.dtype(np.float64))


class Phase(Enum):
    """Rows that are split are read twice: for their max and sum, then for their results."""

    WHOLE = auto()
    BEGIN = auto()
    GATHER = auto()
    FINISH = auto()

    @property
    def has_result(self) -> bool:
        return self in (Phase.WHOLE, Phase.FINISH)

    @property
    def reads_statistics(self) -> bool:
        return self in (Phase.GATHER, Phase.FINISH)


@dataclass(frozen=True, eq=False)
class Task:
    plan: Plan
    phase: Phase
    items: int
    width: int  # elements of each item


def _compute(
    task: Task,
    dst: UbView | None,
    src: UbView,
    other_sources: tuple[UbView, ...],
    statistics: UbView,
    scratch: UbView,
) -> Iterator[Instruction]:
    """One instruction for each step of the tile."""
    plan, phase = task.plan, task.phase
    op = Op(plan.op.name, partial(_in_layout, task), taint=partial(_undefined_items, task))
    for first in range(0, task.items, plan.step):
        items = min(plan.step, task.items - first)
        tile = partial(_tile_operand, task, first, items)
        sources = tuple(tile("src", *pair) for pair in zip((src, *other_sources), plan.dtypes, strict=True))
        running = tuple(
            statistics.operand(role, (items, 1), (BLOCK, 8), dtype=dtype, offset=first * BLOCK + at, align=8)
            for role, dtype, at in zip(("max", "sum"), _STATISTICS, (0, 8), strict=True)
        )
        shape = (items, task.width) if plan.op.rows else (items,)
        yield Instruction(
            op,
            writes=running if dst is None else (tile("dst", dst, plan.out_dtype),),
            reads=sources + running * phase.reads_statistics,
            scratch=required_scratch(plan.op.name, scratch, plan.scratch_for(items)),
            work=_work(plan.op, plan.dtypes, plan.out_dtype, phase, shape),
            counted=True,
        )


compute = instruction(_compute, name="compute")


def _tile_operand(task: Task, first: int, items: int, role: str, tensor: UbView, dtype: DType) -> Operand:
    size, width = dtype.itemsize, task.width
    if task.plan.layout == "NZ":
        row = FRACTAL * size
        shape, strides = (items, -(-width // FRACTAL), FRACTAL), (row, task.items * row, size)
        return tensor.operand(role, shape, strides, dtype=dtype, offset=first * row)
    if task.plan.op.rows:
        row = round_up(width * size, BLOCK)
        return tensor.operand(role, (items, width), (row, size), dtype=dtype, offset=first * row)
    return tensor.operand(role, (items,), dtype=dtype, offset=first * size)


def _in_layout(task: Task, x: Array, *others: Array) -> Any:
    plan = task.plan
    function = partial(_on_tile, plan.op, plan.out_dtype, task.phase)
    if plan.layout == "ND":
        return function(x, *others)
    result = function(x.reshape(len(x), -1)[:, : task.width], *others)
    padding = x[0].size - task.width
    return np.pad(result, [(0, 0), (0, padding)]) if padding and task.phase.has_result else result


def _on_tile(op: Operator, out_dtype: DType, phase: Phase, x: Tile, *others: Tile) -> Any:
    if phase.has_result:
        return op.on_tile(np, out_dtype, x, *others)
    top, total = others or (np.array(LOWEST, _STATISTICS[0]), np.zeros((), _STATISTICS[1]))
    return running_exponentials(np, np.astype(x, FLOAT32), top, total)[1:3]


def _undefined_items(task: Task, marks: list[Array], values: object) -> tuple[Array, ...]:
    """An undefined element spoils its own item's results. The padding of an NZ row is ignored, and written as 0."""
    rows = [mark.reshape(len(mark), -1) for mark in marks]
    spoilt = np.asarray(np.hstack([row[:, : task.width] for row in rows]).any(axis=1, keepdims=True))
    return (spoilt & (np.arange(rows[0].shape[1]) < task.width),) if task.phase.has_result else (spoilt, spoilt)


@lru_cache(maxsize=1024)
def _work(
    op: Operator, dtypes: tuple[DType, ...], out_dtype: DType, phase: Phase, shape: tuple[int, ...]
) -> tuple[Work, ...]:
    operands = [(shape, dtype) for dtype in dtypes]
    operands += [((shape[0], 1), dtype) for dtype in _STATISTICS if phase.reads_statistics]
    steps = trace(partial(_on_tile, op, out_dtype, phase), *operands).vector_calls
    return tuple(
        Work(OPS[name], itemsize, -(-elements * itemsize // (calls * REPEAT)), calls)
        for name, elements, itemsize, calls in steps
    )
