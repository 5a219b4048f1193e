"""A job is a problem with its engine and its plan. It is made once for each kind of call."""

import operator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from tilemu.emulator.chips import DEFAULT_SOC, Chip, find_chip
from tilemu.emulator.dtypes import DType
from tilemu.emulator.settings import current_settings
from tilemu.kernels import generic
from tilemu.kernels.definitions import Operator, Port
from tilemu.kernels.plan import MAX_BUFFERS, Plan, check_size, complete, knob
from tilemu.kernels.problem import Problem
from tilemu.tiling import FRACTAL, nz_shape
from tilemu.tiling.sizes import dimensions, layout_name

Knob = SupportsIndex | None


class Options(NamedTuple):
    engine: str = "jax"
    soc: str | Chip | None = None
    tile: Knob = None
    cores: Knob = None
    buffers: Knob = None
    scratch: Knob = None
    unit: str | None = None


@dataclass(frozen=True, eq=False)
class Job:
    problem: Problem
    options: Options
    engine: str  # "jax", "emulator" or "aicpu"
    plan: Plan | None = None


def job_for(problem: Problem, options: Options) -> Job:
    engine, soc, *knobs, unit = options
    engine = engine if engine == "jax" else _choice("engine", engine, "jax", "emulator")
    if soc is None:
        soc = DEFAULT_SOC if engine == "jax" else current_settings().chip
    unit = None if unit is None else _choice("unit", unit, "aicore", "aicpu")
    return _job(problem, engine, find_chip(soc), *map(_plain, knobs), unit)


@lru_cache(maxsize=1024, typed=True)
def _job(
    problem: Problem, engine: str, chip: Chip, tile: Any, cores: Any, buffers: Any, scratch: Any, unit: str | None
) -> Job:
    options, dispatched = Options(engine, chip, tile, cores, buffers, scratch, unit), problem.unit(chip)
    for port in (ports := problem.inputs + problem.outputs):
        check_size(problem.shape(port))
    if unit == "aicore" != dispatched:
        raise ValueError(f"{chip.name} has no AI Core {problem.op.name} for {problem.inputs[0].dtype}; leave unit out")
    if "aicpu" in (unit, dispatched) or not all(problem.items * port.width for port in ports):
        knob("tile", tile), knob(f"cores on {chip.name}", cores, chip.cores)
        knob("buffers", buffers, MAX_BUFFERS), knob("scratch", scratch, least=0)
        return Job(problem, options, "aicpu")
    # The kernel reads one NZ matrix whose fractal rows are whole blocks; the rest is rearranged first.
    in_nz = problem.nz_rows and len(problem.batch) == 1 and problem.inputs[0].dtype.itemsize > 1
    plan = complete(blank_plan(problem, chip), tile, cores, buffers, scratch, "NZ" if in_nz else "ND")
    if engine == "jax":
        generic.check(plan)
    return Job(problem, options, engine, plan)


def blank_plan(problem: Problem, chip: Chip) -> Plan:
    """A plan with no knobs set."""
    return Plan(op=problem.op, chip=chip, shape=problem.flat_shape, inputs=problem.inputs, outputs=problem.outputs)


def built_in_problem(op: Operator, x: Any, axis: Any, layout: str, shape: Any) -> Problem:
    """`shape` is that of an NZ array without its padding."""
    unpadded = None if shape is None else dimensions(shape)
    return _problem(op, x.shape, x.dtype, _plain(axis), layout_name(layout), unpadded)


@lru_cache(maxsize=1024, typed=True)
def _problem(
    op: Operator, shape: tuple[int, ...], dtype: DType, axis: Any, layout: str, unpadded: tuple[int, ...] | None
) -> Problem:
    dtypes = np.dtype(dtype), op.result_dtype(np.dtype(dtype))
    if not op.rows:
        if layout == "NZ":
            raise ValueError(f"{op.name} is elementwise, so it has no NZ form; use layout='ND'")
        return Problem(op, shape, (Port(dtypes[0]),), (Port(dtypes[1]),))
    nd_shape = _nd_shape(shape, layout, unpadded)
    batch = list(nd_shape or (1,))
    if type(axis) is not int:
        raise TypeError(f"axis must be an integer, not {axis}")
    if not -len(batch) <= axis < len(batch):
        raise ValueError(f"axis {axis} is out of range for shape {nd_shape}")
    axis %= len(batch)
    row = (batch.pop(axis),)
    inputs, outputs = (Port(dtypes[0], row),), (Port(dtypes[1], row),)
    return Problem(op, tuple(batch), inputs, outputs, axis if axis < len(batch) else None, layout == "NZ", not shape)


def is_nz_shape(shape: tuple[int, ...]) -> bool:
    return len(shape) >= 3 and shape[-1] == FRACTAL and shape[-2] % FRACTAL == 0


def _nd_shape(shape: tuple[int, ...], layout: str, given: tuple[int, ...] | None) -> tuple[int, ...]:
    if layout == "ND":
        if given not in (None, shape):
            raise ValueError(f"shape={given} is for layout='NZ'; an ND array has its own shape, {shape}")
        return shape
    if not is_nz_shape(shape):
        raise ValueError(f"an NZ array has the shape [..., k/16, m, 16] with m padded to 16, not {shape}; use to_nz")
    if given is None:
        return (*shape[:-3], shape[-2], shape[-3] * FRACTAL)
    found = (*shape[:-3], *given) if len(given) == 2 else given
    if nz_shape(found) != shape:
        raise ValueError(f"shape={given} is {nz_shape(found)} in NZ, but the array has shape {shape}")
    return found


def _choice(name: str, value: Any, *choices: str) -> str:
    chosen = str(value).strip().lower()
    if chosen not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return chosen


def _plain(value: Any) -> Any:
    """A NumPy or torch integer as an int. Anything else is left for the checks to name."""
    if value is None or isinstance(value, int):
        return value
    try:
        return operator.index(value)
    except TypeError:
        return value if isinstance(value, float | str) else repr(value)
