"""Run the operators on the JAX engine beside plain JAX, then catch a misaligned kernel."""

import argparse
import itertools
import math
import textwrap
import time
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType
from typing import Any

from tilemu.emulator.chips import DEFAULT_SOC, find_chip

SHAPE = (4096, 1024)
CASES = (("log_softmax", "ND"), ("log_softmax", "NZ"), *((name, "ND") for name in ("exp", "log", "asinh", "atan")))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dtype", default="float32", help="half, bfloat16 or float32 (the default)")
    parser.add_argument("--soc", default=DEFAULT_SOC, help="the chip (default: %(default)s)")


def main(args: argparse.Namespace) -> int:
    from tilemu.emulator.dtypes import as_dtype
    from tilemu.kernels.definitions import CORE_FLOATS

    chip, dtype = find_chip(args.soc), as_dtype(args.dtype)
    if dtype not in CORE_FLOATS:
        raise ValueError(f"--dtype must be half, bfloat16 or float32, not {args.dtype}")
    print(f"{SHAPE[0]} x {SHAPE[1]} {dtype}, tiled for {chip.name} and run tile by tile on the JAX engine.")
    print("Times are this machine's, not the chip's.")
    speedups = [_show_operator(name, layout, dtype, chip) for name, layout in CASES]
    print(f"\nGeometric mean: {math.prod(speedups) ** (1 / len(speedups)):.1f}x the speed of plain jitted JAX.")
    return _show_fault(chip)


def side_by_side(*calls: Callable[[], object], rounds: int = 8) -> Sequence[float]:
    """The least seconds that each call takes, warm. Taking turns spreads the machine's noise evenly."""
    best = [math.inf] * len(calls)
    for _ in range(rounds):
        # Three in a row, or one call could always inherit the memory that the other has just unmapped.
        for (index, call), _ in itertools.product(enumerate(calls), range(3)):
            start = time.perf_counter()
            getattr(call(), "block_until_ready", int)()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def plain_jax(name: str) -> Callable[..., Any]:
    import jax

    return getattr(jax.nn if "softmax" in name else jax.numpy, name)  # type: ignore[no-any-return]


def plain_numpy(name: str) -> Callable[..., Any]:
    import numpy as np
    from scipy import special

    return partial(getattr(special, name), axis=-1) if "softmax" in name else getattr(np, name)


def _show_operator(name: str, layout: str, dtype: Any, chip: Any) -> float:
    import jax
    import ml_dtypes
    import numpy as np

    import tilemu
    from tilemu.kernels.plan import plan

    data = np.random.default_rng(0).normal(0, 2, SHAPE)
    data = (abs(data) if name == "log" else data).astype(dtype)
    with np.errstate(divide="ignore"):
        expected = plain_numpy(name)(data.astype(np.float64))
    ours, plain = partial(getattr(tilemu, name), soc=chip), plain_jax(name)
    if layout == "NZ":
        data, expected = tilemu.tiling.to_nz(data), tilemu.tiling.to_nz(expected)
        ours, plain = partial(ours, layout="NZ"), partial(plain, axis=(0, 2))
    x = jax.numpy.asarray(data)
    info = ml_dtypes.finfo(dtype)
    size = np.maximum(abs(expected), 1 if name == "log_softmax" else float(info.tiny))
    error = np.max(abs(np.asarray(ours(x), np.float64) - expected) / 2 ** (np.floor(np.log2(size)) - info.nmant))
    seconds, plain_seconds = side_by_side(partial(ours, x), partial(jax.jit(plain), x))

    print(f"\n{name}" + f", {layout}" * (name == "log_softmax"))
    if name != "log_softmax" and (route := tilemu.dispatch(name, dtype, chip)).unit == "aicpu":
        print(f"  tiling  none, on the AI CPU: {route.reason}")
    else:
        chosen = plan(name, SHAPE, dtype, soc=chip, layout=layout)
        print(f"  tiling  {chosen}")
        print(f"  UB      {chosen.ub_bytes:,} of {chip.ub_bytes:,} bytes ({chosen.ub_bytes / chip.ub_bytes:.0%})")
    print(f"  error   {error:.2f} ULP at most, against float64")
    speedup = plain_seconds / seconds
    print(f"  time    {seconds * 1e3:.2f} ms; plain jitted JAX {plain_seconds * 1e3:.2f} ms ({speedup:.1f}x)")
    return speedup


def _show_fault(chip: Any) -> int:
    import numpy as np

    import tilemu
    from tilemu import asc

    def shifted_exp(x: Any) -> None:
        pipe, buffer, source = asc.TPipe(), asc.TBuf(asc.TPosition.VECCALC), asc.GlobalTensor()
        pipe.init_buffer(buffer, 1024)
        source.set_global_buffer(x)
        tile = buffer.get(asc.float32)
        asc.data_copy(tile, source, 128)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.exp(tile[128:], tile[3:], 64)

    # Faults pass over tilemu's own lines, so this kernel poses as a user's.
    kernel = FunctionType(shifted_exp.__code__, {"__name__": "demo"}, closure=shifted_exp.__closure__)
    print("\nA kernel that starts an operand at element 3 of its tile:\n")
    try:
        with tilemu.capture(soc=chip, ignore="portability"):  # pyasc would not see the local `asc`
            asc.jit(kernel)[1](np.ones(128, np.float32))
    except tilemu.KernelError as error:
        print(textwrap.indent(error.fault.message, "  "))
        return 0
    print("  It was not caught.")
    return 1
