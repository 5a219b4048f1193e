"""Compiling and calling the JAX program of a job, on JAX arrays, tracers and host arrays."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np

from tilemu.emulator.dtypes import Array
from tilemu.kernels.engines import numpy_engines, slabs
from tilemu.kernels.engines.devices import on_devices
from tilemu.kernels.engines.formulas import formula
from tilemu.kernels.host_arrays import is_tracer
from tilemu.kernels.jobs import Job, job_for
from tilemu.kernels.problem import flat_problem

_CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512}
_SMALL = 1 << 16  # elements


def _traced(job: Job, shardings: Any = None) -> Callable[..., Sequence[jax.Array]]:
    assert job.plan
    return partial(on_devices, job.problem, job.plan, shardings)


class _Program:
    """Compiled ahead of time at its first call, since `jit` takes no options when it is called under another trace."""

    def __init__(self, job: Job, default: Any, _dtype: Any, *shardings: Any) -> None:
        devices = next((sharding.device_set for sharding in shardings if sharding), [default or jax.devices()[0]])
        self.on_cpu = all(getattr(device, "platform", device) == "cpu" for device in devices)
        self.call: Callable[..., Sequence[jax.Array]] = partial(self._compile_and_call, job, shardings)

    def _compile_and_call(self, job: Job, shardings: Any, *inputs: Any) -> Sequence[jax.Array]:
        lowered = jax.jit(_traced(job, shardings)).lower(*inputs)
        self.call = lowered.compile(_CPU_OPTIONS if self.on_cpu else None)  # type: ignore[arg-type]
        return list(self.call(*inputs))


_program = lru_cache(maxsize=256)(_Program)


def _call(job: Job, inputs: Sequence[Any], shardings: Sequence[Any] = ()) -> Sequence[jax.Array]:
    """A sharding of None stands for the default device."""
    if jax.config.jax_disable_jit:  # type: ignore[attr-defined]
        return _traced(job)(*map(jax.numpy.asarray, inputs))
    dtype = getattr(inputs[0], "dtype", None)
    return _program(job, jax.default_device.value, dtype, *(shardings or [None] * len(inputs))).call(*inputs)


def on_device(job: Job, inputs: Sequence[Any]) -> Sequence[jax.Array]:
    """The results for inputs of which some are JAX arrays."""
    if job.problem.op.closes_over_tracers:
        if job.engine != "jax":
            raise ValueError(f"{job.problem.op.name} closes over a traced value; pass it as an argument")
        return _traced(job)(*map(jax.numpy.asarray, inputs))
    if any(map(is_tracer, inputs)):
        return _differentiable(job)(*inputs)
    shardings = [x.sharding if getattr(x, "committed", False) else None for x in inputs]
    if job.engine == "jax":
        return _call(job, inputs, shardings)
    results = numpy_engines.run(job, [np.asarray(x) for x in inputs])
    places = [(np.shape(x), sharding) for x, sharding in zip(inputs, shardings, strict=True) if sharding]
    with jax.enable_x64(True):
        return [jax.device_put(y, _place_for(y, places)) for y in results]


def _place_for(result: Array, places: list[tuple[tuple[int, ...], Any]]) -> Any:
    """The sharding of an input of the same shape, or else that of one on a single device."""
    return next((place for shape, place in places if shape == result.shape or len(place.device_set) == 1), None)


@lru_cache(maxsize=256)
def _differentiable(job: Job) -> Callable[..., Sequence[jax.Array]]:
    traced = _traced(job) if job.engine == "jax" else partial(_call_back, job)
    if job.engine == "jax" and not job.problem.op.user:
        # No trace of a user's function is kept: while one lives, JAX reuses its copy of a closed-over float64 array.
        traced = jax.jit(traced)

    @jax.custom_jvp
    def operator(*inputs: Any) -> Sequence[jax.Array]:
        return list(traced(*inputs) if any(map(is_tracer, inputs)) else on_device(job, inputs))

    @operator.defjvp
    def _(inputs: Any, tangents: Any) -> Any:
        return operator(*inputs), jax.jvp(partial(formula, job.problem), inputs, tangents)[1]

    return operator


@lru_cache(maxsize=1)
def _host_thread() -> ThreadPoolExecutor:
    """XLA calls back with subnormals switched off, so the work goes to a thread that was started before."""
    pool = ThreadPoolExecutor(1, "tilemu")
    pool.submit(int).result()
    return pool


def _call_back(job: Job, *inputs: jax.Array) -> Any:
    thread, problem = _host_thread(), job.problem

    def compute(*arrays: Any) -> list[Array]:
        return thread.submit(numpy_engines.run, job, [np.asarray(x) for x in arrays]).result()

    shapes = [jax.ShapeDtypeStruct(problem.shape(port), port.dtype) for port in problem.outputs]
    return jax.pure_callback(compute, shapes, *inputs, vmap_method="sequential")


def on_host(job: Job, inputs: Sequence[Array], outs: Sequence[Array | None]) -> Sequence[Array]:
    """The results for NumPy inputs. Those of `outs` that are given may take them, and must be ND arrays in C order."""
    problem = job.problem
    if slabs.is_worthwhile(job):
        return slabs.run(_host_call, job, inputs, outs)
    if (longer := _longer(job)) is None:
        results = _host_call(job, inputs)
    else:
        length, pairs = longer.problem.items, zip(problem.inputs, inputs, strict=True)
        flat = [slabs.shared(port, x) if port.shared else slabs.filled(np.ravel(x), length) for port, x in pairs]
        results = [y[: problem.items].reshape(problem.batch) for y in _host_call(longer, flat)]
    return [y.copy() if out is None else y for y, out in zip(results, outs, strict=True)]  # XLA's own is read-only


def _host_call(job: Job, inputs: Sequence[Array]) -> list[Array]:
    """XLA reads an input in place if it is in C order at a multiple of 64 bytes, and copies it otherwise."""
    if not job.problem.op.user and inputs[0].itemsize > 4:  # JAX would cut int64 to int32
        inputs = [inputs[0].astype(np.float32)]
    return list(map(np.asarray, _call(job, inputs)))


@lru_cache(maxsize=1024)
def _longer(job: Job) -> Job | None:
    """Compiling takes far longer than a small elementwise call. Those that leave the tiling open share a few sizes."""
    problem, options = job.problem, job.options
    if problem.op.rows or problem.items > _SMALL or options.tile or options.cores:
        return None
    length = max(256, 1 << (problem.items - 1).bit_length())
    return job_for(flat_problem(problem.op, problem.inputs, problem.outputs, length), options)
