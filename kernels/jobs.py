"""One operator call: its arguments are checked and planned once, then handed to an engine."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from tilemu.emulator.arrays import is_torch
from tilemu.emulator.chips import DEFAULT_SOC, Chip, find_chip
from tilemu.emulator.dtypes import Array, DType
from tilemu.emulator.settings import current_settings
from tilemu.kernels import generic
from tilemu.kernels.definitions import Operator
from tilemu.kernels.engines import aicpu
from tilemu.kernels.host_arrays import as_torch, destination, is_jax, is_tracer, operand, wants_torch_gradient
from tilemu.kernels.plan import Plan, check_size, complete, knob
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
    layout: str = "ND"
    unit: str | None = None
    shape: Any = None
    axis: Any = None


@dataclass(frozen=True, eq=False)
class Job:
    problem: Problem
    engine: str  # "jax", "emulator", "aicpu" or "formula"
    plan: Plan | None = None

    def with_numpy(self, inputs: Sequence[Array], out: Array | None = None) -> Array:
        """The result from the emulator or the AI CPU. It may or may not be `out`."""
        problem, plan = self.problem, self.plan
        if not problem.size:
            return np.empty(problem.shape, problem.out_dtype)
        nz = plan is not None and plan.layout == "NZ"
        shape = problem.shape if nz else problem.flat_shape
        arrays = [np.ascontiguousarray(x if nz else problem.rows_last(np, x)).reshape(shape) for x in inputs]
        if out is not None and not out.flags.c_contiguous:
            out = None
        # Zeros, since the kernel skips the padding rows of NZ.
        result = np.zeros(shape, problem.out_dtype) if out is None else out.reshape(shape)
        if plan is None:
            aicpu.run(problem.op, arrays, result)
        else:
            generic.launch(plan, *arrays, result)
            if out is None and not current_settings().compute and result.dtype.kind not in "biu":
                result[...] = np.nan
        return out if out is not None else result if nz else problem.restore(np, result)


_watchers: ContextVar[list[tuple[Job, list[Any]]] | None] = ContextVar("tilemu.jobs", default=None)


@contextmanager
def watching() -> Iterator[list[tuple[Job, list[Any]]]]:
    """Append each call's job and inputs to a list."""
    seen: list[tuple[Job, list[Any]]] = []
    token = _watchers.set(seen)
    try:
        yield seen
    finally:
        _watchers.reset(token)


def call(op: Operator | Callable[..., Any], given: Sequence[Any], options: Options, out: Any = None) -> Any:
    """Run a built-in operator or a user's function. `axis` is None for an elementwise one."""
    engine, soc, tile, cores, buffers, scratch, layout, unit, shape, axis = options
    on_device = [is_jax(x) for x in given]
    inputs = [x if jax else operand(x) for x, jax in zip(given, on_device, strict=True)]
    if any(x.shape != inputs[0].shape for x in inputs[1:]):
        raise ValueError(f"the inputs must have one shape, not {' and '.join(str(x.shape) for x in inputs)}")
    if engine != "jax" and (engine := _choice("engine", engine, "jax", "emulator")) == "emulator":
        soc = current_settings().chip if soc is None else soc
    dtypes, shape = tuple([x.dtype for x in inputs]), None if shape is None else dimensions(shape)
    chip, layout = find_chip(DEFAULT_SOC if soc is None else soc), layout_name(layout)
    unit = None if unit is None else _choice("unit", unit, "aicore", "aicpu")
    knobs = map(_plain, (cores, tile, buffers, scratch))
    job = _job(op, inputs[0].shape, dtypes, chip, engine, unit, _plain(axis), layout, shape, *knobs)
    if (seen := _watchers.get()) is not None:
        seen.append((job, inputs))
    if job.engine == "formula":
        from tilemu.kernels.engines.walk import formula

        return formula(job.problem, *inputs)
    if job.engine == "emulator" and job.plan and any(map(is_tracer, inputs)):
        generic.check(job.plan)  # the kernel will run in a callback, from which errors come out garbled
    if out is not None:
        if any(map(is_tracer, inputs)):
            raise TypeError("out cannot be used under jit, vmap or grad")
        if any(map(wants_torch_gradient, given)):
            raise TypeError("out cannot carry a gradient; leave it out, or pass x.detach()")
        _into(job, [np.asarray(x) for x in inputs], destination(out, job.problem.out_dtype), unit)
        return out
    if any(on_device) or job.problem.op.closes_over_tracers:
        return _jax_engine().on_device(job.problem, inputs, None if job.engine == "jax" else job.with_numpy)
    result = _on_host(job, inputs, None)
    if any(map(wants_torch_gradient, given)):
        from tilemu.kernels.engines.torch_gradient import tracked  # it imports JAX

        return tracked(job.problem, given, result)
    return as_torch(result) if is_torch(given[0]) else result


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


@lru_cache(maxsize=1)
def _jax_engine() -> Any:
    from tilemu.kernels.engines import jax_engine  # importing JAX takes a second

    return jax_engine


def _on_host(job: Job, inputs: Sequence[Array], out: Array | None) -> Array:
    if job.engine == "jax":
        return _jax_engine().on_host(job.problem, inputs, out)  # type: ignore[no-any-return]
    return job.with_numpy(inputs, out)


def _into(job: Job, inputs: Sequence[Array], target: Array, unit: str | None) -> None:
    problem = job.problem
    if unit is not None and job.engine == "aicpu" and problem.op.name == "atan":
        aicpu.check_atan(problem.out_dtype, problem.size, target)
    elif target.shape != problem.shape:
        raise ValueError(f"out has shape {target.shape}, but the result has shape {problem.shape}")
    suits = (target.dtype, target.shape) == (problem.out_dtype, problem.shape)
    direct = suits and not any(np.may_share_memory(target, x) for x in inputs)
    result = _on_host(job, inputs, target if direct else None)
    if result is not target and (job.engine != "emulator" or current_settings().compute):
        with np.errstate(all="ignore"):
            np.copyto(target, result.reshape(target.shape), casting="unsafe")


@lru_cache(maxsize=1024, typed=True)
def _job(
    op: Operator | Callable[..., Any],
    shape: tuple[int, ...],
    dtypes: tuple[DType, ...],
    chip: Chip,
    engine: str,
    unit: str | None,
    axis: Any,
    layout: str,
    nd_shape: tuple[int, ...] | None,
    cores: Any,
    tile: Any,
    buffers: Any,
    scratch: Any,
) -> Job:
    if axis is None and layout == "NZ":
        raise ValueError("an elementwise operator has no NZ form; use layout='ND'")
    problem = _problem(op, shape, tuple(map(np.dtype, dtypes)), axis, _nd_shape(shape, layout, nd_shape))
    if not all(isinstance(length, int) for length in shape):
        return Job(problem, "formula")  # a symbolic shape has no plan; this is a call within a tile function
    check_size(shape)
    dispatched = problem.unit(chip)
    if unit == "aicore" != dispatched:
        raise ValueError(f"{chip.name} has no AI Core {problem.op.name} for {dtypes[0]}; leave unit out")
    if "aicpu" in (unit, dispatched) or not problem.size:
        knob("tile", tile), knob(f"cores on {chip.name}", cores, chip.cores)
        return Job(problem, "aicpu")
    blank = Plan(
        op=problem.op,
        chip=chip,
        shape=problem.flat_shape,
        dtypes=dtypes,
        out_dtype=problem.out_dtype,
        # The kernel reads one NZ matrix whose fractal rows are whole blocks; the rest is rearranged first.
        layout="NZ" if problem.nz_rows and len(shape) == 3 and dtypes[0].itemsize > 1 else "ND",
    )
    plan = complete(blank, tile, cores, buffers, scratch)
    if engine == "jax":
        generic.check(plan)
    return Job(problem, engine, plan)


def _problem(
    op: Operator | Callable[..., Any],
    shape: tuple[int, ...],
    dtypes: tuple[DType, ...],
    axis: Any,
    nd_shape: tuple[int, ...] | None,
) -> Problem:
    sizes = nd_shape or shape or (1,)
    if axis is not None:
        if type(axis) is not int:
            raise TypeError(f"axis must be an integer, not {axis}")
        if not -len(sizes) <= axis < len(sizes):
            raise ValueError(f"axis {axis} is out of range for shape {nd_shape or shape}")
        axis %= len(sizes)
    if isinstance(op, Operator):
        return Problem(op, shape, dtypes, op.result_dtype(dtypes[0]), axis, nd_shape)
    from tilemu.kernels.user.tracing import user_operator  # it imports JAX

    traced, out_dtype = user_operator(op, dtypes, None if axis is None else sizes[-1])
    return Problem(traced, shape, dtypes, out_dtype, axis)


def _nd_shape(shape: tuple[int, ...], layout: str, given: tuple[int, ...] | None) -> tuple[int, ...] | None:
    if layout == "ND":
        if given not in (None, shape):
            raise ValueError(f"shape={given} is for layout='NZ'; an ND array has its own shape, {shape}")
        return None
    if len(shape) < 3 or shape[-1] != FRACTAL or shape[-2] % FRACTAL:
        raise ValueError(f"an NZ array has the shape [..., k/16, m, 16] with m padded to 16, not {shape}; use to_nz")
    if given is None:
        return (*shape[:-3], shape[-2], shape[-3] * FRACTAL)
    found = (*shape[:-3], *given) if len(given) == 2 else given
    if nz_shape(found) != shape:
        raise ValueError(f"shape={given} is {nz_shape(found)} in NZ, but the array has shape {shape}")
    return found
