"""The vector instructions that a high-level call stands for, which the timing model prices.

They follow the library's routines for architecture 2201 in kind and number, without its scalar work.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

from tilemu.emulator.chips import BLOCK, REPEAT
from tilemu.emulator.isa.table import OPS
from tilemu.emulator.records import Operand, Work
from tilemu.tiling import FRACTAL, SoftMaxTiling
from tilemu.tiling.costs import LANES, WORD
from tilemu.tiling.softmax_call import SoftmaxCall

Steps = tuple[Any, ...]  # the arguments of `over`

_PER_BLOCK = 8  # float32 elements
_LONG_ROW = 192  # from here on the library takes one row a call, and below it one block of columns
_GROUPED = _PER_BLOCK * LANES  # the first 512 of a longer row are reduced in groups of 8


class Deferred:
    """The work of `sequence(*args)`, which is only worked out if the launch is timed."""

    def __init__(self, sequence: Callable[..., tuple[Work, ...]], *args: Any) -> None:
        self._sequence, self._args = sequence, args

    @cached_property
    def _work(self) -> tuple[Work, ...]:
        return self._sequence(*self._args)

    def __iter__(self) -> Iterator[Work]:
        return iter(self._work)


def over(steps: str, elements: int, calls: int = 1, itemsize: int = WORD) -> Iterator[Work]:
    """`calls` calls of each instruction named in `steps`, each on this many elements."""
    repeats = -(-elements * itemsize // REPEAT)
    if repeats > 0 and calls > 0:
        for name, times in Counter(steps.split()).items():
            yield Work(OPS[name], itemsize, repeats, times * calls)


def listed(*steps: Steps) -> tuple[Work, ...]:
    """Several names in one entry are a chain, in which each call waits for the one before."""
    return tuple(
        work._replace(barriers=work.calls) if " " in each[0].strip() else work for each in steps for work in over(*each)
    )


def in_pieces(steps: str, count: int, piece: int, itemsize: int = WORD) -> tuple[Work, ...]:
    return listed((steps, piece, count // piece, itemsize), (steps, count % piece, 1, itemsize))


def limited(
    steps: str, count: int, scratch: tuple[Operand, ...], element_bytes: int, itemsize: int = WORD
) -> tuple[Steps, ...]:
    """In pieces as large as the scratch allows, if each element takes `element_bytes` of it."""
    piece = max(BLOCK, scratch[0].footprint.size // element_bytes // BLOCK * BLOCK) if scratch else max(count, 1)
    return (steps, piece, count // piece, itemsize), (steps, count % piece, 1, itemsize)


def softmax(call: SoftmaxCall, tiling: SoftMaxTiling) -> tuple[Work, ...]:
    if not call.row_scratch():  # with no scratch to share, there are no chunks
        return tuple(_chunk(call, call.m))
    chunks, tail = _chunk(call, tiling.split_m), _chunk(call, tiling.tail_m)
    return *_times(chunks, tiling.range_m), *tail


def flash(m: int, k: int, chunk: int, everywhere: str) -> tuple[Steps, ...]:
    rows = min(m, max(chunk, 1))
    chunks = -(-m // max(rows, 1))
    return (
        (everywhere, rows * k, chunks),
        ("whole_reduce_max whole_reduce_sum", rows * LANES, chunks * -(-k // LANES)),
        ("brcb brcb max sub sub exp exp mul mul add div div", rows * _PER_BLOCK, chunks),
    )


def rmsnorm(rows: int, h: int, half: bool, chunks: int) -> tuple[Steps, ...]:
    return (
        ("cast mul cast" if half else "mul", rows * h, chunks),
        *((step, h, rows * chunks) for step in ("whole_reduce_sum", "muls", "mul")),
        ("whole_reduce_sum", -(-h // LANES), rows * chunks * (h > LANES)),
        ("muls adds ln muls exp", rows, chunks),
        ("cast", h, half * chunks * bool(rows)),
    )


def layernorm(
    rows: int, h: int, chunk: int, itemsize: int, before: str = "", has_moments: bool = True
) -> tuple[Steps, ...]:
    chunks = -(-rows // max(chunk, 1))
    everywhere = before + "cast cast " * (itemsize < WORD) + "muls mul muls sub " * has_moments + "mul"
    return (
        (everywhere, -(-rows // max(chunks, 1)) * h, chunks),
        ("add", h - LANES, 2 * rows * has_moments),
        ("whole_reduce_sum whole_reduce_sum" * has_moments, min(rows, chunk) * LANES, chunks),
        ("adds ln muls exp brcb brcb", min(rows, chunk) * _PER_BLOCK, chunks),
        ("select", h, 2 * rows),
        ("mul add", h, rows),
    )


def reduce_rows(fold: str, rows: int, columns: int, itemsize: int) -> tuple[Steps, ...]:
    """Fold each row into one repeat, and reduce that."""
    lanes, kind = REPEAT // itemsize, "sum" if fold == "add" else fold
    if fold == "mul":  # there is no such reduction, so each row is folded on its own
        return ("mul", columns, rows), ("brcb adds" + " mul" * max(3, (columns - 1).bit_length() - 1), 1, rows)
    if columns * itemsize <= BLOCK:
        return ((f"block_reduce_{kind}", rows * columns, 1, itemsize),)
    if columns <= lanes:
        return ((f"whole_reduce_{kind}", rows * lanes, 1, itemsize),)
    return (
        (fold, rows * lanes, -(-columns // lanes), itemsize),
        (f"block_reduce_{kind}", rows * lanes, 1, itemsize),
        (f"block_reduce_{kind}", rows * _PER_BLOCK, 1, itemsize),
    )


def reduce_columns(fold: str, rows: int, columns: int, itemsize: int) -> tuple[Steps, ...]:
    """Lay the lower rows over the upper, until one is left."""
    return tuple((fold, columns << level, 1, itemsize) for level in range(max(1, (rows - 1).bit_length())))


def topk(rows: int, inner: int, k: int, small: bool) -> tuple[Steps, ...]:
    """Sort groups of 32, and merge them four at a time. A repeat of either is 32 elements."""
    if small:
        return ("sort32 gather_mask gather_mask", rows * LANES), ("adds", inner)
    merges = (max(inner // 32, 1) - 1).bit_length() + 1 >> 1
    return ("sort32 data_copy " + "mrg_sort data_copy " * merges, 2 * inner, rows), ("gather_mask", 2 * k, 2 * rows)


def _times(work: Iterable[Work], factor: int) -> tuple[Work, ...]:
    return tuple(item._replace(calls=item.calls * factor, barriers=item.barriers * factor) for item in work if factor)


def _chunk(call: SoftmaxCall, rows: int) -> Iterator[Work]:
    if not rows:
        return
    statistics = rows * _PER_BLOCK
    # Half is widened into scratch and narrowed back; float NZ is gathered there and scattered back.
    move = "cast " if call.half else "copy " if call.nz else ""
    if call.api == "softmax_grad":
        yield from _every_element(call, rows, f"{move * 2} mul")
        yield from _reduce(call, rows, "add", "sum") if call.nz else _sum_by_repeats(rows, call.ori_k)
        if call.nz and not call.front:
            yield from _with_statistic(call, rows, "sub")
        elif not call.front:  # the sums are first spread over whole rows, a block of columns a repeat
            yield from over("copy", call.k // _PER_BLOCK * LANES * -(-rows // _PER_BLOCK))
            yield from _every_element(call, rows, "sub")
        yield from _every_element(call, rows, f"mul {move}" * (not call.front))
        return
    yield from _every_element(call, rows, f"{move * 2} exp")
    yield from _with_statistic(call, rows, "sub" if call.api == "softmax_flash_v2" else "sub div")
    if call.api != "simple_softmax":
        yield from _reduce(call, rows, "max", "max")
        yield from _reduce(call, rows, "add", "sum")
    if call.api == "log_softmax":
        yield from _with_statistic(call, rows, "ln muls")
    if call.update:
        yield from over("max sub exp mul add", statistics)
    if call.stat_dtype.itemsize == 2:
        yield from over("cast", 2 * statistics, 5 if call.update else 2)


def _every_element(call: SoftmaxCall, rows: int, steps: str) -> Iterator[Work]:
    return over(steps, rows * FRACTAL, call.k // FRACTAL) if call.nz else over(steps, rows * call.k)


def _with_statistic(call: SoftmaxCall, rows: int, steps: str) -> Iterator[Work]:
    """Instructions that take one value a row, so a call covers a row or a band of columns."""
    if call.nz or call.takes_basic_path or call.k < _LONG_ROW:
        band = FRACTAL if call.nz else LANES if call.takes_basic_path else _PER_BLOCK
        return over(steps, rows * band, call.k // band)
    return over(steps, call.k, rows)


def _reduce(call: SoftmaxCall, rows: int, fold: str, kind: str) -> Iterator[Work]:
    """Fold each row into a few lanes, reduce those, and spread the result over a block."""
    length, blocks = call.ori_k, f"block_reduce_{kind}"
    if call.nz:
        yield from over(fold, rows * FRACTAL, call.k // FRACTAL)
        yield from over(f"{fold} {blocks} brcb", rows * _PER_BLOCK)
    elif length < LANES:
        yield from over(f"whole_reduce_{kind}", rows * LANES)
    else:
        if length >= _GROUPED and not call.takes_basic_path:
            yield from over(blocks, _GROUPED, rows)
            yield from over(fold, length - _GROUPED, rows)
        else:
            yield from over(fold, rows * LANES, max(1, (length - 1) // LANES))
        yield from over(blocks, rows * LANES)
        yield from over(blocks, rows * _PER_BLOCK)
    yield from over("brcb", rows * _PER_BLOCK)


def _sum_by_repeats(rows: int, length: int) -> Iterator[Work]:
    """Grad's older way: reduce each repeat of a row on its own, and then add up the results."""
    repeats = -(-length // LANES)
    yield from over("whole_reduce_sum", rows * LANES, repeats)
    yield from over("add", rows * _PER_BLOCK, repeats - 1)
    yield from over("data_copy brcb", rows * _PER_BLOCK)
