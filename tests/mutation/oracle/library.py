"""The softmax calls of `asc.adv`, each as one instruction. The size of their scratch is not judged."""

from collections import namedtuple
from itertools import combinations, product
from types import SimpleNamespace

import numpy as np
from mutation.oracle.machine import this_core
from mutation.oracle.memory import FILLER, joined
from mutation.oracle.tensors import BLOCK, issue

SoftMaxShapeInfo = namedtuple("SoftMaxShapeInfo", "rows pitch real_rows columns")
_STRIP = 16


def _matrix(tensor, shapes, nz=False):
    row, column = np.ogrid[: shapes.rows, : shapes.pitch]
    index = (column // _STRIP * shapes.rows + row) * _STRIP + column % _STRIP if nz else row * shapes.pitch + column
    return tensor, tensor.address + index * tensor.dtype.sizeof()


def _blocks(shapes, *tensors):
    """A row's statistic fills a block."""
    return [_matrix(tensor, shapes._replace(pitch=BLOCK // tensor.dtype.sizeof())) for tensor in tensors if tensor]


def _call(function, writes, reads):
    """`function(values, flaws)` gets one matrix of each for every source, and returns (values, flaws) pairs."""
    written, read = (
        [tensor.touch(how, at, tensor.dtype.sizeof()) for tensor, at in side]
        for how, side in (("write", writes), ("read", reads))
    )
    across = product(enumerate(written), enumerate(read))  # a result may only take the place of its own source
    pairs = [
        *combinations(written, 2),
        *((dst, src) for (i, dst), (j, src) in across if i != j or dst.bytes != src.bytes),
    ]
    if any(one.conflicts(other) for one, other in pairs):
        this_core().machine.harm("overlap")

    def action(state, _):
        ub = state[reads[0][0].memory]
        values, flaws = zip(*(ub.load(at, tensor.dtype.numpy) for tensor, at in reads), strict=True)
        results = function([matrix.astype(np.float64) for matrix in values], flaws)
        for (tensor, at), result in zip(writes, results, strict=False):
            ub.store(at, tensor.dtype.numpy, *result)

    issue("V", written + read, action)


def _row_flaws(flaws):
    return joined(flaws, 1, keepdims=True) & ~FILLER


def _running_softmax(shapes, finish):
    """exp(x - max), sum, max and the factor for the old sum; the later sources are an earlier sum and max."""
    machine = this_core().machine

    def function(values, flaws):
        x, old_total, old_top = *values, *(np.zeros((1, 1)), np.full((1, 1), -np.inf))[len(values) - 1 :]
        own = flaws[0][:, : shapes.columns]
        counted = np.where(machine.counts(own), x[:, : shapes.columns], -np.inf)
        top = np.maximum(old_top[:, :1], counted.max(axis=1, keepdims=True))
        rescale = np.exp(old_top[:, :1] - top)
        total = old_total[:, :1] * rescale + np.exp(counted - top).sum(axis=1, keepdims=True)
        of_top, of_total = _row_flaws(np.hstack([own, *flaws[2:]])), _row_flaws(np.hstack([own, *flaws[1:]]))
        return (finish(np.exp(x - top), total), flaws[0] | of_top), (total, of_total), (top, of_top), (rescale, of_top)

    return function


def log_softmax(dst, total, top, src, tiling, scratch, data_format_nz, shape_info):
    dst, src = (_matrix(tensor, shape_info, data_format_nz) for tensor in (dst, src))
    function = _running_softmax(shape_info, lambda values, total: np.log10(values / total))
    _call(function, [dst, *_blocks(shape_info, total, top)], [src])


def softmax_flash_v2(dst, total, top, src, rescale, old_total, old_top, tiling, shapes, scratch, is_update=False):
    writes = [_matrix(dst, shapes), *_blocks(shapes, total, top, rescale)]
    reads = [_matrix(src, shapes), *_blocks(shapes, old_total, old_top)]
    _call(_running_softmax(shapes, lambda values, total: values), writes, reads)


def simple_softmax(dst, total, top, src, tiling, scratch, shape_info):
    def function(values, flaws):
        x, total, top = values
        return [(np.exp(x - top[:, :1]) / total[:, :1], flaws[0] | _row_flaws(np.hstack(flaws[1:])))]

    _call(function, [_matrix(dst, shape_info)], [_matrix(src, shape_info), *_blocks(shape_info, total, top)])


adv = SimpleNamespace(**{x.__name__: x for x in (SoftMaxShapeInfo, log_softmax, softmax_flash_v2, simple_softmax)})
