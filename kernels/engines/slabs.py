"""Large NumPy and torch arrays go through JAX core by core, a slab of tiles at a time.

A slab stays in the cache, and no whole array is copied into XLA's memory or out of it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from tilemu.emulator.dtypes import Array
from tilemu.kernels.definitions import Port
from tilemu.kernels.jobs import Job
from tilemu.kernels.problem import flat_problem

Call = Callable[[Job, Sequence[Array]], Sequence[Array]]

_SLAB = 4 << 20  # bytes
_FROM = 32 << 20  # bytes; from here malloc maps fresh pages for every buffer of XLA's


def is_worthwhile(job: Job) -> bool:
    problem = job.problem
    return problem.items * _item_bytes(job) >= _FROM and (problem.axis is None or not problem.nz)


def run(call: Call, job: Job, inputs: Sequence[Array], outs: Sequence[Array | None]) -> list[Array]:
    if job.problem.axis is not None:
        return [_in_blocks(call, job, inputs[0])]
    problem, plan, slab = job.problem, job.plan, _slab(job)
    assert plan
    length, height = slab.problem.items, problem.matrix_rows
    sources = [
        (port, shared(port, x) if port.shared else problem.as_strips(np, port, x))
        for port, x in zip(plan.inputs, inputs, strict=True)
    ]
    blank = np.zeros if problem.nz else np.empty  # nothing writes the padding rows of NZ
    targets = [
        blank(problem.strips_shape(port), port.dtype) if out is None else problem.as_strips(np, port, out)
        for port, out in zip(plan.outputs, outs, strict=True)
    ]
    for span in map(plan.split.span, range(plan.cores)):
        for start in span[::length]:
            stop = min(start + length, span.stop)
            rows = np.divmod(np.arange(start, stop), height) if height < problem.items else (0, slice(start, stop))
            parts = [x if port.shared else filled(_read(x, rows, port), length) for port, x in sources]
            for target, y in zip(targets, call(slab, parts), strict=True):
                _write(target, rows, y[: stop - start])
    return [target.reshape(problem.shape(port)) for port, target in zip(plan.outputs, targets, strict=True)]


def _in_blocks(call: Call, job: Job, x: Array) -> Array:
    """Rows along another axis are rearranged a block at a time. The last block is moved back until it fits."""
    (block, axis), port = _block(job), job.problem.outputs[0]
    y, length = np.empty(x.shape, port.dtype), block.problem.shape(port)[axis]
    for start in (*range(0, x.shape[axis] - length, length), x.shape[axis] - length):
        part = (*[slice(None)] * axis, slice(start, start + length))
        y[part] = call(block, [x[part]])[0]
    return y


@lru_cache(maxsize=256)
def _block(job: Job) -> tuple[Job, int]:
    assert job.plan
    block, axis = job.problem.block(_SLAB // 4)
    return replace(job, problem=block, plan=replace(job.plan, shape=block.flat_shape)), axis


def shared(port: Port, x: Any) -> Any:
    """In the port's shape. A Python number stays one."""
    return x if port.weak else x.reshape(port.shape)


def filled(x: Array, length: int) -> Array:
    """With items of ones up to this length."""
    if len(x) == length:
        return x
    longer = np.empty((length, *x.shape[1:]), x.dtype)
    longer[: len(x)], longer[len(x) :] = x, 1
    return longer


def _read(strips: Array, rows: Any, port: Port) -> Array:
    part: Array = strips.swapaxes(1, 2)[rows]
    return part.reshape(len(part), -1)[:, : port.width].reshape(port.tile_shape(len(part)))


def _write(strips: Array, rows: Any, values: Array) -> None:
    _, count, _, width = strips.shape
    flat = values.reshape(len(values), -1)
    if padding := count * width - flat.shape[1]:
        flat = np.pad(flat, [(0, 0), (0, padding)])
    strips.swapaxes(1, 2)[rows] = flat.reshape(-1, count, width)


@lru_cache(maxsize=1024)
def _item_bytes(job: Job) -> int:
    assert job.plan
    return max(port.width * port.dtype.itemsize for port in job.plan.queued)


@lru_cache(maxsize=256)
def _slab(job: Job) -> Job:
    """The job of as many tiles of one core as fill a slab."""
    problem, plan = job.problem, job.plan
    assert plan
    items = min(len(plan.split.span(0)), plan.tile * max(1, _SLAB // (plan.tile * _item_bytes(job))))
    flat = flat_problem(problem.op, problem.inputs, problem.outputs, items)
    return replace(job, problem=flat, plan=replace(plan, shape=flat.flat_shape, cores=1, layout="ND"))
