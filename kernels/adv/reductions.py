"""Sums and other reductions of a matrix, and running sums."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tilemu.emulator.checks.operands import within
from tilemu.emulator.chips import BLOCK, REPEAT, round_up
from tilemu.emulator.dtypes import Array, DType
from tilemu.emulator.records import Instruction
from tilemu.emulator.runtime.calls import Call, instruction
from tilemu.emulator.runtime.tensors import UbView
from tilemu.kernels.adv import sequences
from tilemu.kernels.adv.routines import InPlace, Routine, leave_mask, padded, rows_of, sizes
from tilemu.tiling import FRACTAL, ReducePattern, tmp_size
from tilemu.tiling.costs import LANES, WORD
from tilemu.tiling.reductions import folded


class SumParams(NamedTuple):
    """`outter` rows that lie `inner` elements apart, each with `n` elements of data."""

    outter: int = 1
    inner: int = 0
    n: int = 0


class CumSumInfo(NamedTuple):
    """`outter` rows of `inner` elements."""

    outter: int = 0
    inner: int = 0


class CumSumAlgorithm(IntEnum):
    """The order of the additions. Only the 950 has a choice, and tilemu always adds line by line."""

    CUMSUM_ALGORITHM_LINEBYLINE = 0
    CUMSUM_ALGORITHM_SKLANSKY = 1


class CumSumConfig(NamedTuple):
    """Whether the sums run along rows, and whether `last_row` is written."""

    is_last_axis: bool = True
    is_reuse_source: bool = False
    output_last_row: bool = False
    algorithm: CumSumAlgorithm = CumSumAlgorithm.CUMSUM_ALGORITHM_LINEBYLINE


def _sum_of_neighbours(x: Array) -> Array:
    """Each row's sum, as the chip's tree of additions rounds it."""
    while x.shape[1] > 1:
        even = x.shape[1] // 2 * 2
        x = np.concatenate([x[:, 0:even:2] + x[:, 1:even:2], x[:, even:]], axis=1)
    return x


def _mean_of_rows(x: Array, accumulator: DType) -> Array:
    return np.asarray(_sum_of_neighbours(x.astype(accumulator)) * accumulator.type(1 / x.shape[1]))


_SUM = Routine("sum", _sum_of_neighbours, neutral=0)
_MEAN = Routine("mean", _mean_of_rows, neutral=np.nan)


def _along_rows(
    routine: Routine, dst: UbView, src: UbView, params: SumParams, given: UbView | None, wide: DType | None
) -> tuple[Instruction, ...]:
    """`wide` is the type in which a mean adds."""
    rows, pitch = sizes(outter=params.outter, inner=params.inner)
    n, itemsize = within("n", params.n, 1, max(pitch, 1)), (src.dtype if wide is None else wide).itemsize
    if rows > 1:
        routine.check_rows(pitch, src.dtype)
    repeats, widens = -(-n * itemsize // REPEAT), itemsize > src.dtype.itemsize
    used = (pitch * widens + repeats * (widens or repeats > 1)) * itemsize
    flags = {} if wide is None else {"accumulator": wide}
    scratch = routine.scratch(given, (rows, n), src.dtype, used, **flags)
    steps = (
        ("cast " * widens + "whole_reduce_sum", n, rows, itemsize),
        ("whole_reduce_sum" + " muls cast whole_reduce_sum" * widens, repeats, rows * (repeats > 1), itemsize),
        ("muls", rows, wide is not None and not widens, itemsize),
    )
    writes, reads = (dst.operand("dst", (rows,)),), (rows_of(src, "src", rows, n, pitch),)
    records = routine.records(writes, reads, scratch, steps, *flags.values())
    if repeats > 1 and not widens:  # its last count stays in the register, where it now reads as lanes
        leave_mask(rows if flags else repeats if repeats * itemsize <= REPEAT else -(-repeats * itemsize // REPEAT))
    return records


def _sum(dst: UbView, src: UbView, params: SumParams, temp_buffer: UbView | None = None) -> tuple[Instruction, ...]:
    """dst[row] = the sum of the row's first `params.n` elements."""
    return _along_rows(_SUM, dst, src, params, temp_buffer, None)


@instruction
def mean(
    dst: UbView, src: UbView, params: SumParams, temp_buffer: UbView | None = None, accumulator: DType | None = None
) -> tuple[Instruction, ...]:
    """dst[row] = the mean of the row's first `params.n` elements. Half data may be added in a float `accumulator`."""
    return _along_rows(_MEAN, dst, src, params, temp_buffer, src.dtype if accumulator is None else accumulator)


def _by_halves(fold: Callable[[Array, Array], Array], scales: bool = False) -> Callable[[Array, int], Array]:
    """The library lays the end of an axis over its start, until one element is left."""

    def compute(x: Array, axis: int) -> Array:
        x, length = np.array(x.T if axis else x), x.shape[axis]
        while len(x) > 1:
            x, end = x[: folded(len(x))], x[folded(len(x)) :]
            x[: len(end)] = fold(x[: len(end)], end)
        return x * np.float32(1 / length) if scales else x

    return compute


def _by_pattern(kind: str, fold: Callable[[Array, Array], Array], step: str, types: str, neutral: float) -> Call:
    compute = _by_halves(fold, kind == "mean")
    routine = Routine(f"reduce_{kind}", compute, types, neutral=neutral, overflows=step in ("add", "mul"))

    def decode(
        dst: UbView,
        src: UbView,
        shape: tuple[int, ...],
        pattern: ReducePattern = ReducePattern.AR,
        temp_buffer: UbView | None = None,
        is_reuse_source: bool = False,
    ) -> tuple[Instruction, ...]:
        if len(shape) != 2 or pattern == ReducePattern.R:
            raise ValueError(
                f"adv.{routine.name} takes a shape of two axes with AR or RA, not {shape} with {pattern.name}"
            )
        (rows, columns), dtype = sizes(rows=shape[0], columns=shape[1]), src.dtype
        along_rows, pitch = pattern == ReducePattern.AR, padded(columns, dtype)
        used = rows * folded(columns) * WORD if step == "add" and along_rows and columns > LANES else None
        flags = {"pattern": pattern, "reuse_source": is_reuse_source}
        scratch = routine.scratch(temp_buffer, (rows, columns), dtype, None if is_reuse_source else used, **flags)
        reduce = sequences.reduce_rows if along_rows else sequences.reduce_columns
        result, source = dst.operand("dst", (rows if along_rows else columns,)), rows_of(src, "src", *shape, pitch)
        # With is_reuse_source, src stands in for the scratch that the call would need without it.
        loses = is_reuse_source and rows * columns and tmp_size(routine.name, shape, dtype, pattern=pattern)[0]
        steps = reduce(step, rows, columns, dtype.itemsize)
        return routine.records((result,), (source,), scratch, steps, int(along_rows), spoils=(source,) if loses else ())

    doc = f"The {kind} of each row (AR) or column (RA). The rows of `shape` lie on the 32-byte grid."
    return instruction(decode, name=routine.name, doc=doc)


def _running_sum(x: Array, axis: int, gives_last_row: bool) -> tuple[Array, ...]:
    sums = np.cumsum(x, axis, np.float32)
    return (sums, sums[-1])[: 1 + gives_last_row]


_CUMSUM = Routine("cumsum", _running_sum, in_place=InPlace.ALLOWED, neutral=0)


@instruction
def cumsum(
    dst: UbView,
    last_row: UbView | None,
    src: UbView,
    info: CumSumInfo,
    temp_buffer: UbView | None = None,
    config: CumSumConfig | None = None,
) -> tuple[Instruction, ...]:
    """The running sums along each row, or down each column, added in float32. `last_row` gets the last row of dst."""
    config = config or CumSumConfig(output_last_row=True)
    rows, columns = shape = sizes(outter=info.outter, inner=info.inner)
    _CUMSUM.check_rows(columns, src.dtype)
    writes = [dst.operand("dst", shape)]
    if last_row and config.output_last_row:
        writes.append(last_row.operand("last_row", (columns,)))
    scratch = _CUMSUM.scratch(temp_buffer, shape, src.dtype, last_axis=config.is_last_axis)
    steps: tuple[sequences.Steps, ...] = (("cast", rows * columns, 2 * (src.dtype.itemsize < WORD)),)
    if config.is_last_axis:
        strips = -(-rows // FRACTAL)
        transposed = "trans_data_to_5hd", columns * src.dtype.itemsize // BLOCK * LANES, 2 * strips
        steps += transposed, ("add", round_up(rows, FRACTAL), columns - 1)
    else:
        steps += (("add", columns, rows),)
    reads = (src.operand("src", shape),)
    return _CUMSUM.records(tuple(writes), reads, scratch, steps, int(config.is_last_axis), len(writes) > 1)


CALLS = (
    instruction(_sum, name="sum"),
    _by_pattern("sum", np.add, "add", "f32", 0),
    _by_pattern("mean", np.add, "add", "f16 f32", np.nan),
    _by_pattern("prod", np.multiply, "mul", "f32", 1),
    _by_pattern("max", np.maximum, "max", "f16 f32", -np.inf),
    _by_pattern("min", np.minimum, "min", "f16 f32", np.inf),
    _by_pattern("any", np.maximum, "max", "u8 f32", 0),
    _by_pattern("all", np.minimum, "min", "u8 f32", 1),
)
