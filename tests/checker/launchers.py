"""Functions that launch one small kernel, right or with a chosen flaw."""

import numpy as np

import tilemu
from tilemu import asc

TILE = 96


@asc.jit
def scale(x, y, share: int, count: int, flaw: asc.ConstExpr[str]):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    local = asc.LocalTensor(x.dtype, asc.TPosition.VECCALC, 0, TILE)
    first = asc.get_block_idx() * share
    stop = first + share if first + share < count else count
    for offset in range(first, stop, TILE):
        length = TILE if offset + TILE < stop else stop - offset
        if flaw == "zero tail" and (offset + TILE >= stop and asc.get_block_num() == 3):
            length = length % TILE
        if length:
            span = asc.DataCopyExtParams(1, length * x.dtype.sizeof(), 0, 0)
            asc.data_copy_pad(local, x_gm[offset:], span, asc.DataCopyPadExtParams(x.dtype))
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.muls(local, local, 3.0 if flaw == "second tile" and offset > first else 2.0, length)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            if flaw == "whole blocks":
                asc.data_copy(y_gm[offset:], local, (length + 15) // 16 * 16)  # whole blocks
            else:
                asc.data_copy_pad(y_gm[offset:], local, span)  # exact
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    if flaw == "scalar" and asc.get_block_idx() == 0:
        y_gm.set_value(5, 77.0)  # scalar


def double(x, flaw=""):
    if x.size > 3000:
        raise tilemu.TilingError("3000 elements at most")
    y, cores = np.zeros_like(x), 3 if x.size >= 3 * TILE else 1
    scale[cores](x, tilemu.output(y), -(-x.size // cores), x.size, flaw)
    return y


def twice(x):
    return 2 * x


def line_of(comment):
    with open(__file__) as file:
        return next(number for number, line in enumerate(file, 1) if line.endswith(f"# {comment}\n"))
