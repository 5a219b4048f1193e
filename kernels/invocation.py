"""One call of an operator: from the caller's arrays to an engine, and back to arrays of the same kind."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tilemu.emulator.arrays import is_torch, mark_written
from tilemu.emulator.dtypes import Array
from tilemu.emulator.settings import current_settings
from tilemu.kernels import generic
from tilemu.kernels.engines import aicpu, forks, numpy_engines
from tilemu.kernels.host_arrays import as_torch, destination, is_jax, is_tracer, wants_torch_gradient
from tilemu.kernels.jobs import Job, Options, job_for
from tilemu.kernels.problem import Problem


class Finished(NamedTuple):
    job: Job
    inputs: Sequence[Any]
    results: Sequence[Any]


_watchers: ContextVar[list[Finished] | None] = ContextVar("tilemu.watchers", default=None)
within_tile: ContextVar[bool] = ContextVar("tilemu.within_tile", default=False)
"""Set while a user's tile function is traced. An operator that it calls gets a tile already, and needs no plan."""


@contextmanager
def watching() -> Iterator[list[Finished]]:
    """Append each operator call to a list. Its inputs are copies if the call wrote to `out`."""
    seen: list[Finished] = []
    token = _watchers.set(seen)
    try:
        yield seen
    finally:
        _watchers.reset(token)


def run(problem: Problem, given: Sequence[Any], inputs: Sequence[Any], options: Options, outs: Any) -> Sequence[Any]:
    """The results. `inputs` are the `given` arrays after `as_input`, and `outs` is None or one for each result."""
    if within_tile.get() or not all(type(length) is int for length in problem.batch + problem.inputs[0].shape):
        from tilemu.kernels.engines.formulas import formula

        return formula(problem, *inputs, whole=True)
    job, seen = job_for(problem, options), _watchers.get()
    kept = inputs if seen is None or outs is None else list(map(np.array, inputs))
    results = _results(job, given, inputs) if outs is None else _into(job, given, inputs, outs)
    if seen is not None:
        seen.append(Finished(job, kept, results))
    return results


@lru_cache(maxsize=1)
def _jax_engine() -> Any:
    from tilemu.kernels.engines import jax_engine  # importing JAX takes a second

    return jax_engine


def _results(job: Job, given: Sequence[Any], inputs: Sequence[Any]) -> Sequence[Any]:
    if any(map(is_jax, inputs)) or job.problem.op.closes_over_tracers:
        forks.require_jax("a JAX array")
        if job.engine == "emulator" and job.plan and any(map(is_tracer, inputs)):
            generic.check(job.plan)  # the kernel will run in a callback, from which errors come out garbled
        return _jax_engine().on_device(job, inputs)  # type: ignore[no-any-return]
    results = _on_host(job, inputs, [None] * len(job.problem.outputs))
    if any(map(wants_torch_gradient, given)):
        from tilemu.kernels.engines.torch_gradient import tracked  # it imports JAX

        return list(tracked(job.problem, given, inputs, results))
    return list(map(as_torch, results)) if any(map(is_torch, given)) else results


def _on_host(job: Job, inputs: Sequence[Array], outs: Sequence[Array | None]) -> Sequence[Array]:
    """Each result may or may not be its entry of `outs`."""
    if job.engine == "jax" and not forks.jax_is_lost():
        return _jax_engine().on_host(job, inputs, outs)  # type: ignore[no-any-return]
    return numpy_engines.run(job, inputs, outs)


def _into(job: Job, given: Sequence[Any], inputs: Sequence[Any], outs: Sequence[Any]) -> Sequence[Any]:
    problem = job.problem
    if any(map(is_tracer, inputs)) or problem.op.closes_over_tracers:
        raise TypeError("out cannot be used under jit, vmap or grad")
    if any(map(wants_torch_gradient, (*given, *outs))):
        raise TypeError("out cannot carry a gradient; leave it out, or pass x.detach()")
    if len(outs) != len(problem.outputs):
        raise ValueError(f"{problem.op.name} has {len(problem.outputs)} results, but out has {len(outs)} arrays")
    arrays = [np.asarray(x) for x in inputs]
    targets = [destination(out, port.dtype) for out, port in zip(outs, problem.outputs, strict=True)]
    direct = []
    for index, (target, port) in enumerate(zip(targets, problem.outputs, strict=True)):
        if job.options.unit is not None and job.engine == "aicpu" and problem.op.name == "atan":
            aicpu.check_atan(port.dtype, problem.items, target)
        elif target.shape != problem.shape(port):
            raise ValueError(f"out has shape {target.shape}, but the result has shape {problem.shape(port)}")
        suits = (target.dtype, target.shape) == (port.dtype, problem.shape(port)) and target.flags.c_contiguous
        alone = not any(np.may_share_memory(target, other) for other in arrays + targets[:index])
        direct.append(target if suits and alone and problem.axis is None and not problem.nz else None)
    results = _on_host(job, arrays, direct)
    if job.engine != "emulator" or current_settings().compute:
        for out, target, written, result in zip(outs, targets, direct, results, strict=True):
            if written is None or not np.may_share_memory(written, result):
                with np.errstate(all="ignore"):
                    np.copyto(target, result.reshape(target.shape), casting="unsafe")
            mark_written(out)
    return outs
