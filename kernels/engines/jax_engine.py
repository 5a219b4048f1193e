"""Compiling and calling the JAX programs, on JAX arrays, tracers and host arrays."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any, TypeAlias

import jax
import numpy as np

from tilemu.emulator.dtypes import Array
from tilemu.kernels.engines import walk
from tilemu.kernels.host_arrays import is_tracer
from tilemu.kernels.problem import Problem

HostFunction: TypeAlias = Callable[[Sequence[Array]], Array]

_CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512}
_SMALL = 1 << 16  # elements
_SLAB = 4 << 20  # bytes
_STREAM_FROM = 32 << 20  # bytes; from here malloc maps fresh pages for every buffer of XLA's


def _program(problem: Problem, *shardings: Any) -> Callable[..., jax.Array]:
    """A sharding of None stands for the default device."""
    if jax.config.jax_disable_jit:  # type: ignore[attr-defined]
        return partial(walk.forward, problem)
    return _compiled(problem, jax.default_device.value, *shardings)


@lru_cache(maxsize=256)
def _compiled(problem: Problem, default: Any, *shardings: Any) -> Callable[..., jax.Array]:
    """Compiled ahead of time, since `jit` takes no options when it is called under another trace."""
    devices = next((sharding.device_set for sharding in shardings if sharding), [default or jax.devices()[0]])
    on_cpu = all(getattr(device, "platform", device) == "cpu" for device in devices)
    arguments = [
        jax.ShapeDtypeStruct(problem.shape, dtype, sharding=sharding)  # type: ignore[no-untyped-call]
        for dtype, sharding in zip(problem.dtypes, shardings, strict=True)
    ]
    program = jax.jit(partial(walk.forward, problem, one_cpu=on_cpu and len(devices) == 1))
    return program.lower(*arguments).compile(_CPU_OPTIONS if on_cpu else None)  # type: ignore[arg-type]


def on_device(problem: Problem, inputs: Sequence[Any], host: HostFunction | None) -> jax.Array:
    """The result for inputs of which some are JAX arrays. `host`, if given, computes it with NumPy."""
    if any(map(is_tracer, inputs)) or problem.op.closes_over_tracers:
        return _differentiable(problem, host)(*inputs)
    shardings = [x.sharding if getattr(x, "committed", False) else None for x in inputs]
    if host is None:
        return _program(problem, *shardings)(*inputs)
    result = host([np.asarray(x) for x in inputs])
    with jax.enable_x64(True):
        return jax.device_put(result, next(filter(None, shardings), None))  # type: ignore[no-any-return]


@lru_cache(maxsize=256)
def _differentiable(problem: Problem, host: HostFunction | None) -> Callable[..., jax.Array]:
    if problem.op.user and host is None:
        return partial(walk.forward, problem)
    if problem.op.closes_over_tracers:
        raise ValueError(f"{problem.op.name} closes over a traced value; pass it as an input, or use engine='jax'")
    traced = jax.jit(partial(walk.forward, problem)) if host is None else partial(_call_back, problem, host)

    @jax.custom_jvp
    def operator(*inputs: jax.Array) -> jax.Array:
        if any(map(is_tracer, inputs)):
            return traced(*inputs)  # type: ignore[no-any-return]
        return on_device(problem, inputs, host)

    @operator.defjvp
    def _(inputs: Any, tangents: Any) -> Any:
        return operator(*inputs), jax.jvp(partial(walk.formula, problem), inputs, tangents)[1]

    return operator


@lru_cache(maxsize=1)
def _host_thread() -> ThreadPoolExecutor:
    """XLA calls back with subnormals switched off, so the work goes to a thread that was started before."""
    pool = ThreadPoolExecutor(1, "tilemu")
    pool.submit(int).result()
    return pool


def _call_back(problem: Problem, host: HostFunction, *inputs: jax.Array) -> Any:
    thread = _host_thread()

    def compute(*arrays: Any) -> Array:
        return thread.submit(host, [np.asarray(x) for x in arrays]).result()

    result = jax.ShapeDtypeStruct(problem.shape, problem.out_dtype)  # type: ignore[no-untyped-call]
    return jax.pure_callback(compute, result, *inputs, vmap_method="sequential")


def on_host(problem: Problem, inputs: Sequence[Array], out: Array | None) -> Array:
    """The result for NumPy inputs. It may or may not be `out`."""
    size, axes, dtype = problem.size, problem.row_axes, problem.out_dtype
    large = size * dtype.itemsize >= _STREAM_FROM
    if large and axes is not None and (cut := walk.blocks(problem.shape, axes, _SLAB // dtype.itemsize)):
        return _streamed(problem, inputs, np.empty(problem.shape, dtype) if out is None else out, *cut)
    if axes == () and size <= _SMALL:
        return _padded(problem, inputs)
    result = _call(problem, inputs)
    return result.copy() if any(np.may_share_memory(result, x) for x in inputs) else _writable(result)


def _call(problem: Problem, inputs: Sequence[Array]) -> Array:
    """XLA reads an input in place if it is in C order at a multiple of 64 bytes, and copies it otherwise."""
    if problem.dtypes[0].itemsize > 4:  # JAX would cut int64 to int32
        return _call(replace(problem, dtypes=(problem.out_dtype,)), [inputs[0].astype(problem.out_dtype)])
    return np.asarray(_program(problem, *[None] * len(inputs))(*inputs))


def _padded(problem: Problem, inputs: Sequence[Array]) -> Array:
    """Small elementwise inputs share a few lengths, since compiling takes far longer than they do."""
    size, padded = problem.size, _longer(problem)
    copies = [np.ones(padded.shape, x.dtype) for x in inputs]
    for copy, x in zip(copies, inputs, strict=True):
        copy[:size] = x.ravel()
    return _call(padded, copies)[:size].reshape(problem.shape).copy()


@lru_cache(maxsize=1024)
def _longer(problem: Problem) -> Problem:
    return replace(problem, shape=(max(256, 1 << (problem.size - 1).bit_length()),))


def _writable(result: Array) -> Array:
    """A writable view of a result that nothing else holds."""
    address, _ = result.__array_interface__["data"]
    memory = {"version": 3, "shape": (result.nbytes,), "typestr": "|u1", "data": (address, False)}
    owner = SimpleNamespace(__array_interface__=memory, result=result)
    return np.ndarray(result.shape, result.dtype, np.asarray(owner), 0, result.strides)


def _streamed(problem: Problem, inputs: Sequence[Array], out: Array, axis: int, length: int) -> Array:
    """Work in slabs that stay in the cache, so that no whole array is copied or allocated."""
    shape, nd_shape = problem.shape, problem.nd_shape
    slab = replace(problem, shape=(*shape[:axis], length, *shape[axis + 1 :]))
    if nd_shape is not None:
        slab = replace(slab, nd_shape=(*nd_shape[:-2], slab.shape[-2], nd_shape[-1]))
    for start in (*range(0, shape[axis] - length, length), shape[axis] - length):
        part = (*[slice(None)] * axis, slice(start, start + length))
        out[part] = _call(slab, [x[part] for x in inputs])
    if nd_shape is not None:
        out[..., nd_shape[-2] :, :] = 0
    return out
