"""The operators beside plain jitted JAX, NumPy or SciPy, and torch: python benchmarks/operators.py"""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import jax
import numpy as np
from measure import in_fresh_process, print_table, side_by_side

import tilemu
from tilemu.cli.demo import plain_jax, plain_numpy
from tilemu.emulator.dtypes import Array, as_dtype

OPERATORS = ("log_softmax", "exp", "log", "asinh", "atan")
DTYPES = ("float32", "float16", "bfloat16")
SHAPES = ((4096, 1024), (1531, 1777), (24, 128256), (60013, 57), (10, 1700, 1111))

_FIRST_CALL = """
import json, time, jax, tilemu
from tilemu.cli.demo import plain_jax

def first(function, x):
    start = time.perf_counter()
    function(x).block_until_ready()
    return time.perf_counter() - start

rows = []
for name in {names}:
    row = []
    for dtype, shape, options in {cases}:
        pairs = []
        for extra in range(4):  # each a new shape; the first also pays for imports
            x = jax.numpy.ones((shape[0] + extra, shape[1]), dtype).block_until_ready()
            options = dict(options)
            if "tile" in options:
                options["tile"] = 1 if name == "log_softmax" else 64
            ours = first(lambda x: getattr(tilemu, name)(x, **options), x)
            pairs.append((ours, first(jax.jit(plain_jax(name)), x)))
        row.append([min(times) for times in zip(*pairs[1:])])
    rows.append(row)
print(json.dumps(rows))
"""

_PEAK = """
import re, numpy as np, tilemu
from tilemu.emulator.dtypes import as_dtype

dtype = as_dtype("{dtype}")
shape = (2**30 // dtype.itemsize // 1024, 1024)
if "{kind}" == "JAX":
    import jax
    x = jax.jit(lambda: jax.numpy.ones(shape, dtype))()
else:
    x = np.ones(shape, dtype)
getattr(tilemu.{name}(x, engine="{engine}"), "block_until_ready", int)()
# Linux only: the portable ru_maxrss would count the parent's peak too.
print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 / 2**31)
"""


def _sample(name: str, shape: tuple[int, ...], dtype: str) -> Array:
    values = 2 * np.random.default_rng(0).standard_normal(shape, np.float32)
    return (abs(values) if name == "log" else values).astype(as_dtype(dtype))


def _speedup(name: str, peer: Callable[[Any], object], x: Any, rounds: int = 10) -> float:
    with np.errstate(all="ignore"):
        ours, theirs = side_by_side(partial(getattr(tilemu, name), x), partial(peer, x), rounds=rounds)
    return theirs / ours


def _label(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))


def warm_calls(shapes: tuple[tuple[int, ...], ...] = SHAPES) -> None:
    found = {
        (name, dtype): [
            _speedup(name, jax.jit(plain_jax(name)), jax.numpy.asarray(_sample(name, shape, dtype))) for shape in shapes
        ]
        for name in (*OPERATORS, "softmax")
        for dtype in DTYPES
    }
    rows = [(*case, *(f"{speedup:.2f}x" for speedup in speedups)) for case, speedups in found.items()]
    print_table("Speed over plain jitted JAX, warm", ["Operator", "dtype", *map(_label, shapes)], rows)
    five = [speedup for (name, _), speedups in found.items() if name in OPERATORS for speedup in speedups]
    mean = statistics.geometric_mean(five)
    print(f"\nAll but softmax: geometric mean {mean:.2f}x, worst case {min(five):.2f}x.")


def _add_rms_norm(x: Any, residual: Any, gamma: Any) -> Any:
    total = x + residual
    return total * jax.lax.rsqrt((total * total).mean(-1, keepdims=True) + 1e-6) * gamma, total


def _rope(x: Any, cos: Any, sin: Any) -> Any:
    low, high = jax.numpy.split(x, 2, -1)
    return jax.numpy.concatenate([low * cos - high * sin, high * cos + low * sin], -1)


def _quantize(x: Any) -> Any:
    scale = abs(x).max(-1) / 127
    return jax.numpy.round(x / scale[:, None]).astype("int8"), scale


def _swiglu(gate: Any, up: Any) -> Any:
    return jax.nn.silu(gate) * up


def other_calls() -> None:
    x = jax.numpy.asarray(_sample("", (1531, 1776), "float32"))
    half, z, theirs = x[:, ::2], tilemu.tiling.to_nz(x), jax.nn.log_softmax
    cases = {
        "`log_softmax` in NZ": (partial(tilemu.log_softmax, layout="NZ"), partial(theirs, axis=(0, 2)), z),
        "`log_softmax`, `axis=0`": (partial(tilemu.log_softmax, axis=0), partial(theirs, axis=0), x),
        "`log_softmax`, `tile=1`": (partial(tilemu.log_softmax, tile=1), theirs, x),
        "`exp`, `base=2`": (partial(tilemu.exp, base=2), jax.numpy.exp2, x),
        "`tiled` SwiGLU": (tilemu.tiled(_swiglu), _swiglu, x, x),
        "`tiled` Add+RMSNorm": (tilemu.tiled(_add_rms_norm, rows=True), _add_rms_norm, x, x, x[0]),
        "`tiled` RoPE": (tilemu.tiled(_rope, rows=True), _rope, x, half, half),
        "`tiled` int8 quantisation": (tilemu.tiled(_quantize, rows=True), _quantize, x),
    }

    def row(name: str, ours: Any, plain: Any, *arrays: Any) -> list[str]:
        calls = [lambda f=f: jax.block_until_ready(f(*arrays)) for f in (ours, jax.jit(plain))]
        seconds, plain_seconds = side_by_side(*calls)
        return [name, f"{plain_seconds / seconds:.2f}x"]

    title = f"Other calls on {_label(x.shape)} float32, warm"
    print_table(title, ["Call", "Speed over plain jitted JAX"], (row(name, *case) for name, case in cases.items()))


def host_arrays() -> None:
    def cells(name: str) -> Iterator[str]:
        for dtype in DTYPES:
            yield f"{_speedup(name, plain_numpy(name), _sample(name, SHAPES[0], dtype), 2):.2f}x"
        for dtype in DTYPES if find_spec("torch") else ():
            import torch

            x = torch.tensor(_sample(name, SHAPES[0], "float32")).to(getattr(torch, dtype))
            peer = partial(torch.log_softmax, dim=-1) if name == "log_softmax" else getattr(torch, name)
            yield f"{_speedup(name, peer, x):.2f}x"

    peers = ["NumPy or SciPy"] + ["torch"] * bool(find_spec("torch"))
    header = ["Operator", *(f"{peer}, {dtype}" for peer in peers for dtype in DTYPES)]
    title = f"Speed on NumPy and torch arrays of {_label(SHAPES[0])}, over their own libraries"
    print_table(title, header, ((name, *cells(name)) for name in OPERATORS))


def small_calls() -> None:
    def row(name: str) -> list[str]:
        x, cells = _sample(name, (128,), "float32"), [name]
        for array in (jax.numpy.asarray(x), x):
            calls = partial(getattr(tilemu, name), array), partial(jax.jit(plain_jax(name)), array)
            ours, plain = side_by_side(*calls, rounds=700)
            cells.append(f"{ours * 1e6:.1f} against {plain * 1e6:.1f}")
        return cells

    title = "Microseconds of a warm call on 128 elements, against plain jitted JAX"
    print_table(title, ["Operator", "JAX array", "NumPy array"], map(row, OPERATORS))


def first_calls() -> None:
    cases = [(dtype, (4096, 1024), {}) for dtype in DTYPES]
    cases += [("float32", (1531, 1777), {}), ("float32", (4200, 1024), {"tile": 1})]
    header = ["Operator", *DTYPES, "float32, 1531 x 1777", "float32, smallest tiles"]
    found = in_fresh_process(_FIRST_CALL.format(names=OPERATORS, cases=cases))
    rows = [
        (name, *(f"{ours * 1e3:.0f} ms, {ours / plain:.1f}x" for ours, plain in row))
        for name, row in zip(OPERATORS, found, strict=True)
    ]
    print_table("First call on a new shape near 4096 x 1024, and its time over that of jax.jit", header, rows)


def peak_memory() -> None:
    routes = [("JAX", "jax"), ("NumPy", "jax"), ("NumPy", "emulator")]

    def row(name: str, dtype: str) -> list[str]:
        programs = (_PEAK.format(name=name, dtype=dtype, kind=kind, engine=engine) for kind, engine in routes)
        return [name, dtype, *(f"{in_fresh_process(program):.2f}x" for program in programs)]

    header = ["Operator", "dtype", *(f"{kind} array, {engine} engine" for kind, engine in routes)]
    cases = [("exp", "float32"), *(("log_softmax", dtype) for dtype in DTYPES)]
    print_table("Peak memory of the process on a 1 GiB input, over input and output", header, (row(*c) for c in cases))


def main() -> None:
    for table in (warm_calls, other_calls, host_arrays, small_calls, first_calls, peak_memory):
        table()


if __name__ == "__main__":
    main()
