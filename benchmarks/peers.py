"""`subjects.queued` for the other interpreters. Each function returns a call that computes y from x."""

import os

import numpy as np
from subjects import TILE, TILES


def numpy_loop(x):
    def run():
        y = np.empty_like(x)
        for start in range(0, x.size, TILE):
            a = x[start : start + TILE]
            y[start : start + TILE] = np.abs((a * 2 + 1) * a) + a
        return y

    return run


def triton_interpreter(x):
    os.environ["TRITON_INTERPRET"] = "1"
    import torch
    import triton

    global tl  # the interpreter looks for it among the kernel's globals
    import triton.language as tl

    @triton.jit
    def kernel(x_pointer, y_pointer, BLOCK: tl.constexpr):
        offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        a = tl.load(x_pointer + offsets)
        tl.store(y_pointer + offsets, tl.abs((a * 2.0 + 1.0) * a) + a)

    def run():
        y = torch.empty(x.size)
        kernel[(TILES,)](torch.from_numpy(x), y, BLOCK=TILE)
        return y.numpy()

    return run


def pallas_with_race_detection(x):
    import jax
    from jax.experimental import pallas as pl
    from jax.experimental.pallas import tpu as pltpu

    def kernel(x_ref, y_ref):
        a = x_ref[...]
        y_ref[...] = abs((a * 2.0 + 1.0) * a) + a

    block = pl.BlockSpec((TILE // 128, 128), lambda i: (i, 0))
    rows = x.reshape(-1, 128)
    call = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct(rows.shape, rows.dtype),
        grid=(TILES,),
        in_specs=[block],
        out_specs=block,
        interpret=pltpu.InterpretParams(detect_races=True),
    )
    compiled = jax.jit(call)
    return lambda: np.asarray(compiled(rows)).reshape(-1)
