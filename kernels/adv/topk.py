"""TopK: the largest or smallest elements of each row, with their indices."""

from typing import Any, NamedTuple

import numpy as np

from tilemu.emulator.checks.operands import within
from tilemu.emulator.dtypes import BYTE, Array
from tilemu.emulator.records import Instruction
from tilemu.emulator.reporting import report
from tilemu.emulator.runtime.calls import instruction
from tilemu.emulator.runtime.tensors import UbView
from tilemu.kernels.adv import sequences
from tilemu.kernels.adv.routines import MOVES, Routine, padded, rows_of, sizes
from tilemu.tiling import TilingError, TopKMode, TopkTiling, topk_tiling


class TopKInfo(NamedTuple):
    """`outter` rows of `inner` elements, of which `n` are data. The padding is sorted too."""

    outter: int = 1
    inner: int = 0
    n: int = 0


class _Choice(NamedTuple):
    k: int
    largest: bool
    has_indices: bool
    finished_index: int | None  # what a finished row gets as its indices, if rows can be finished

    def order(self, x: Array) -> Array:
        """NaN comes first either way, and of equal elements the earlier one."""
        return np.lexsort((-x if self.largest else x, ~np.isnan(x)))[:, : self.k]


def _compute(x: Array, *rest: Any) -> tuple[Array, Array]:
    *tensors, choice = rest
    order = choice.order(x)
    indices = np.take_along_axis(tensors[0], order, axis=1) if choice.has_indices else order
    if choice.finished_index is not None:
        indices = np.where(tensors[-1], choice.finished_index, indices)
    return np.take_along_axis(x, order, axis=1), indices


def _taint(marks: list[Array], values: list[Array] | None, choice: _Choice) -> tuple[Array, Array]:
    """One undefined score leaves its row's order undefined. An undefined index counts only if it is chosen."""
    scores = indices = np.repeat(marks[0].any(axis=1, keepdims=True), choice.k, axis=1)
    if choice.has_indices and values is None:
        indices = indices | marks[1].any(axis=1, keepdims=True)
    elif choice.has_indices and values is not None:
        indices = indices | (np.take_along_axis(marks[1], choice.order(values[0]), axis=1) != 0)
    if choice.finished_index is not None:
        indices = indices & (values is None or values[-1] == 0) | (marks[-1] != 0)
    return scores, indices


_TYPES = {"dst_index": "i32", "src_index": "i32", "finish": "u8"}
_LARGEST, _SMALLEST = (
    Routine("topk", _compute, own_types=_TYPES, taint=_taint, neutral=last, **MOVES) for last in (-np.inf, np.inf)
)


@instruction
def topk(
    dst_value: UbView,
    dst_index: UbView,
    src: UbView,
    src_index: UbView | None,
    finish: UbView | None,
    k: int,
    tiling: TopkTiling,
    info: TopKInfo,
    is_largest: bool = True,
    temp_buffer: UbView | None = None,
    mode: TopKMode = TopKMode.TOPK_NORMAL,
) -> tuple[Instruction, ...]:
    """The `k` best of each row in order, with their places in the row or their elements of `src_index`.

    A row whose byte in `finish` is set gets `info.n` as its indices. In TOPK_NORMAL, the rows of both results lie on
    the 32-byte grid, and all rows share one row of `src_index`.
    """
    (rows, inner), dtype, small = sizes(outter=info.outter, inner=info.inner), src.dtype, mode == TopKMode.TOPK_NSMALL
    k = within("k", k, 1, max(1, min(info.n, inner)))
    used = tiling.tmp_size * dtype.itemsize
    if rows and dtype.char in "ef":
        try:
            fitting = topk_tiling((rows, inner), dtype, k, bool(src_index), mode, is_largest)
        except TilingError as error:
            report("range", f"runs `adv.topk` on rows of {inner}", str(error))
            return ()
        if (tiling.inner_data_size, tiling.k_align_four_bytes) != (fitting.inner_data_size, fitting.k_align_four_bytes):
            summary = f"takes {k} from rows of {inner} with a tiling that was made for other sizes"
            report("range", summary, "The library follows its tiling: make it for this k, shape and type.")
    reads = [src.operand("src", (rows, inner))]
    if src_index:
        reads.append(rows_of(src_index, "src_index", rows, inner, inner * small))
    if finish := None if small else finish:
        reads.append(finish.operand("finish", (rows, 1), dtype=BYTE, align=1))
    writes = tuple(
        rows_of(view, role, rows, k, k if small else padded(k, view.dtype))
        for role, view in (("dst_value", dst_value), ("dst_index", dst_index))
    )
    routine = _LARGEST if is_largest else _SMALLEST
    scratch = routine.tiled_scratch(temp_buffer, used)
    choice = _Choice(k, is_largest, bool(src_index), info.n if finish else None)
    return routine.records(writes, tuple(reads), scratch, sequences.topk(rows, inner, k, small), choice)
