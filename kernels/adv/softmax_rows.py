"""What each softmax API computes on [rows, k] matrices, and which of its results are undefined.

Only the first `ori_k` columns enter a reduction. A row statistic comes in as a block and goes out as a
column. Every intermediate is float32, and a half result is rounded once, on store.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tilemu.emulator.dtypes import Array, DType
from tilemu.emulator.isa.convert import cast
from tilemu.emulator.reporting import report
from tilemu.kernels import tile_functions
from tilemu.tiling import softmax_defects
from tilemu.tiling.softmax_call import SoftmaxCall

_LOG10_E = np.float32(1 / np.log(10))


@dataclass(frozen=True)
class Rows:
    """The arithmetic of one record. Its sources are the inputs and, if it keeps padding, the outputs."""

    call: SoftmaxCall
    covered: int  # the rows that the library walks
    outputs: tuple[tuple[DType, tuple[int, ...]], ...]  # the dtype and shape of each
    inputs: int

    @property
    def keeps_padding(self) -> bool:
        return self.covered < self.outputs[0][1][0] or self._columns is not None

    @property
    def _columns(self) -> int | None:
        """How many columns of dst the library writes, if not all."""
        call = self.call
        if call.api == "simple_softmax" or call.front or call.ori_k == call.k:
            return None
        masked = call.nz and not call.half and call.api != "softmax_grad"
        return call.ori_k if masked or not call.chip.softmax_in_chunks else None

    def compute(self, *sources: Array) -> tuple[Array, ...]:
        matrices = [source.reshape(len(source), -1) for source in sources]
        wide = _results(self.call, *(np.asarray(matrix, np.float32) for matrix in matrices[: self.inputs]))
        mode = self.call.chip.softmax_rounding
        stored = [
            result if dtype == result.dtype else cast(result, dtype, mode)
            for result, (dtype, _) in zip(wide, self.outputs, strict=False)
        ]
        return self._place(stored, [matrix.copy() for matrix in matrices[self.inputs :]])

    def taint(self, marks: list[Array], values: object) -> tuple[Array, ...]:
        # Padding that the library skips is still stored with its tile, and nobody may rely on its value.
        # So it counts as undefined only if it was before, and the padding of src is too.
        matrices = [mark.reshape(len(mark), -1) != 0 for mark in marks]
        after = _undefined(self.call, *matrices[: self.inputs])
        return self._place(after, [old & new for old, new in zip(matrices[self.inputs :], after, strict=False)])

    def _place(self, results: Sequence[Array], kept: list[Array]) -> tuple[Array, ...]:
        shapes = ((shape[0], math.prod(shape[1:])) for _, shape in self.outputs)
        full = [
            result if result.shape == shape else result.repeat(shape[1], axis=1)  # a row statistic fills its block
            for result, shape in zip(results, shapes, strict=False)
        ]
        for index, output in enumerate(kept):
            written = np.s_[: self.covered, : None if index else self._columns]
            output[written] = full[index][written]
        return tuple(kept or full)


def _results(call: SoftmaxCall, x: Array, *others: Array) -> Sequence[Array]:
    """dst first, then whichever the API has of sum, max, exp_max and the tile's own max."""
    if call.api == "softmax_grad":
        return (_grad(call, x, *others),)
    if call.api == "simple_softmax":
        total, top = others
        return (tile_functions.softmax(np, x, top[:, :1], total[:, :1]),)
    data, merged = x[:, : call.ori_k], []
    if call.update:
        total, top = others
        values, top, total, rescale = tile_functions.running_exponentials(np, data, top[:, :1], total[:, :1])
        merged = [rescale, tile_functions.row_max(np, data)]
    else:
        values, top, total = tile_functions.exponentials(np, data)
    if call.ori_k < call.k:
        values = np.exp(x - top)
    if call.api != "softmax_flash_v2":
        values /= total
    if call.nz:  # the library skips the padding lanes of its working copy
        values[:, call.ori_k :] = x[:, call.ori_k :]
    if call.api == "log_softmax":  # of the quotient, so it underflows to -inf as the chip does
        values = np.log(values) * _LOG10_E
    return values, total, top, *merged


def _undefined(call: SoftmaxCall, x: Array, *others: Array) -> Sequence[Array]:
    """Like `_results`, from which elements of the sources are undefined."""
    if call.api == "softmax_grad":
        lanes = x | others[0]
        _check_grad_padding(call, lanes)
        row = _any(lanes[:, : call.ori_k])
        return (row if call.front else row | lanes,)
    if call.api == "simple_softmax":
        return (x | _any(others[0]) | _any(others[1]),)
    own = _any(x[:, : call.ori_k])
    if not call.update:
        return x | own, own, own
    top = own | _any(others[1])
    return x | top, top | _any(others[0]), top, top, own


def _any(marks: Array) -> Array:
    return np.asarray(marks.any(axis=1, keepdims=True))


def _grad(call: SoftmaxCall, y: Array, grad: Array) -> Array:
    products = grad * y
    _check_grad_padding(call, products)
    total = tile_functions.row_sum(np, products[:, : call.ori_k])
    return np.asarray(total if call.front else (grad - total) * y)


def _check_grad_padding(call: SoftmaxCall, products: Array) -> None:
    for defect, cure in softmax_defects.in_padding(call):
        if products[: call.ori_m, call.ori_k :].any():
            report("vendor-defect", f"runs `{call.name}`, but the real library {defect}", cure)
