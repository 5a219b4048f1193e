"""A tile function as an instruction of the emulator, with its operands in the UB and its traced cost."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache, partial, reduce
from itertools import count
from typing import Any

import numpy as np

from tilemu.emulator.chips import BLOCK
from tilemu.emulator.dtypes import Array, DType
from tilemu.emulator.records import Instruction, Op, Operand, Work
from tilemu.emulator.runtime.calls import instruction
from tilemu.emulator.runtime.scratch import required_scratch
from tilemu.emulator.runtime.tensors import UbView
from tilemu.kernels.adv.sequences import over
from tilemu.kernels.definitions import Operator, Port
from tilemu.kernels.plan import Plan
from tilemu.kernels.tile_functions import Tile
from tilemu.kernels.workload import trace
from tilemu.tiling import FRACTAL, round_up

_STATISTIC_BYTES = 8  # each of a row's running statistics has this much of the row's block


class Phase(Enum):
    """Rows that are split are read twice: for their statistics, then for their results."""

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
    width: int  # elements of each item, where rows go in pieces
    scalars: tuple[Array, ...] = ()  # the values of the inputs that need no buffer

    def width_of(self, port: Port) -> int:
        return port.width if self.plan.op.user else self.width


def _compute(
    task: Task,
    dst: UbView | None,
    src: UbView,
    others: tuple[UbView, ...],
    statistics: UbView,
    scratch: UbView,
) -> Iterator[Instruction]:
    """One instruction for each step of the tile. `others` are a user's further sources, and then further results."""
    plan, phase = task.plan, task.phase
    op = Op(plan.op.name, partial(_in_layout, task), taint=partial(_undefined_items, task), overflows=False)
    ports = plan.buffered
    sources, results = [src, *others[: len(ports) - 1]], [dst, *others[len(ports) - 1 :]]
    for first in range(0, task.items, plan.step):
        items = min(plan.step, task.items - first)
        tile = partial(_tile_operand, task, first, items)
        running = tuple(
            statistics.operand("statistic", (items, 1), (BLOCK, _STATISTIC_BYTES), dtype=dtype, offset=at, align=8)
            for at, dtype in zip(count(first * BLOCK, _STATISTIC_BYTES), _statistic_dtypes(plan.op))
        )
        inputs = plan.inputs if plan.op.user or not plan.op.rows else (Port(plan.dtypes[0], (task.width,)),)
        yield Instruction(
            op,
            writes=running if dst is None else tuple(map(partial(tile, "dst"), results, plan.outputs)),
            reads=tuple(map(partial(tile, "src"), sources, ports)) + running * phase.reads_statistics,
            scratch=required_scratch(plan.op.name, scratch, plan.scratch_for(items)),
            work=_work(plan.op, inputs, plan.out_dtype, phase, items),
            counted=True,
        )


compute = instruction(_compute, name="compute")


def _statistic_dtypes(op: Operator) -> list[DType]:
    return [value.dtype for value in op.statistics.initial] if op.statistics else []


def _tile_operand(task: Task, first: int, items: int, role: str, tensor: Any, port: Port) -> Operand:
    """Some items of a tile, one in each row of the operand."""
    size, width = port.dtype.itemsize, task.width_of(port)
    operand: Callable[..., Operand] = partial(tensor.operand, role, dtype=port.dtype)
    if port.shared:
        return operand((1, width))
    if task.plan.layout == "NZ":
        row = FRACTAL * size
        return operand((items, -(-width // FRACTAL), FRACTAL), (row, task.items * row, size), offset=first * row)
    if task.plan.is_packed(port):
        # A reduction can write its one value a row at any element.
        return operand((items,), offset=first * size, align=size if task.plan.op.rows else BLOCK)
    row = round_up(width * size, BLOCK)
    return operand((items, width), (row, size), offset=first * row)


def _in_layout(task: Task, x: Array, *others: Array) -> Any:
    plan = task.plan
    function = partial(_on_tile, plan.op, plan.out_dtype, task.phase)
    if plan.op.user:
        return function(*_arguments(task, (x, *others)))
    if plan.layout == "ND":
        return function(x, *others)
    result = function(x.reshape(len(x), -1)[:, : task.width], *others)
    padding = x[0].size - task.width
    return np.pad(result, [(0, 0), (0, padding)]) if padding and task.phase.has_result else result


def _arguments(task: Task, sources: Sequence[Array]) -> list[Array]:
    """What a user's function takes: the sources in their own shapes, with the scalars among them."""
    arrays, scalars = iter(sources), iter(task.scalars)
    return [next(scalars) if port.is_scalar else next(arrays).reshape(port.tile_shape(-1)) for port in task.plan.inputs]


def _on_tile(op: Operator, out_dtype: DType, phase: Phase, x: Tile, *others: Tile) -> Any:
    if phase.has_result or not op.statistics:
        return op.on_tile(np, out_dtype, x, *others)
    return op.statistics.after(np, x, others)


def _undefined_items(task: Task, marks: list[Array], values: object) -> tuple[Array, ...]:
    """An undefined element spoils its own item's results. The padding of an NZ row is ignored, and written as 0."""
    plan, rows = task.plan, [mark.reshape(len(mark), -1) for mark in marks]
    used = slice(task.width if plan.layout == "NZ" else None)
    spoilt = np.asarray(reduce(np.logical_or, (row[:, used].any(axis=1, keepdims=True) for row in rows)))
    if not task.phase.has_result:
        return (spoilt,) * len(_statistic_dtypes(plan.op))
    if plan.layout == "NZ":
        return (spoilt & (np.arange(rows[0].shape[1]) < task.width),)
    return tuple(np.repeat(spoilt, task.width_of(port), axis=1) for port in plan.outputs)


@lru_cache(maxsize=1024)
def _work(op: Operator, inputs: tuple[Port, ...], out_dtype: DType, phase: Phase, items: int) -> tuple[Work, ...]:
    running = [Port(dtype, (1,)) for dtype in _statistic_dtypes(op) if phase.reads_statistics]
    workload = trace(partial(_on_tile, op, out_dtype, phase), [*inputs, *running], items)
    return tuple(
        work
        for name, elements, itemsize, calls in workload.vector_calls
        for work in over(name, -(-elements // calls), calls, itemsize)
    )
