"""Where an instruction takes the marks of suspect data. Stale marks go wherever a source has a say in a result, as
undefined ones do. The others go only where the marked values make a difference.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tilemu.emulator.checks.undefined import reached
from tilemu.emulator.dtypes import Array
from tilemu.emulator.elements import integer_range, to_element
from tilemu.emulator.isa import rearrange
from tilemu.emulator.records import Instruction, Operand

STALE, PADDING, NON_FINITE = "stale", "padding", "non-finite"
FILLER = "filler"  # of a padded copy. It does no harm until it changes a reduction, whose result is then PADDING
PADDED_MAX = "padded max"  # or this, for a max: a softmax may take off any value, so that can still be harmless
FOLDED = "folded"  # filler of 0 plus a real value: a part of the row's sum, or a filler with a bias
FILLERS = (FILLER, FOLDED)
_STEPS_OF_A_FOLD = ("add", "muls", "cast")

Marks = tuple[Array, ...]  # for each result


class Outcome(NamedTuple):
    """An instruction that has just run. Its results are flat."""

    record: Instruction
    reads: tuple[Operand, ...]
    params: tuple[Any, ...]
    sources: list[Array]
    results: list[Array]

    def reached(self, marks: list[Array]) -> Marks:
        return tuple(each.reshape(-1) for each in reached(self.record, marks, self.sources))


def is_non_finite(values: Array) -> Array:
    return np.zeros(values.shape, bool) if integer_range(values.dtype) else np.ascontiguousarray(~np.isfinite(values))


def carry(kind: str, outcome: Outcome, marks: list[Array]) -> Iterator[tuple[str, Marks]]:
    """The kinds of mark that the results get, given those of one kind on each source."""
    op = outcome.record.op
    if op.compute in (rearrange.sort, rearrange.merge):
        yield from _through_sort(kind, outcome, marks)
    elif kind == NON_FINITE:
        yield kind, _still_non_finite(outcome, marks)
    elif kind == FOLDED and (op.moves or op.name in _STEPS_OF_A_FOLD):
        yield kind, outcome.reached(marks)
    elif kind in FILLERS:
        if kind == FILLER or not op.name.endswith("sum"):  # only a sum shows that it was a fold
            yield from _filler(outcome, marks)
    elif op.neutral is not None and not op.overflows:  # it picks some elements, and the losers have no say
        yield kind, _changed(outcome, marks)
    elif op.taint is None and not op.overflows:
        yield kind, _unless_passed_through(outcome, marks)
    else:
        yield kind, outcome.reached(marks)


def _still_non_finite(outcome: Outcome, marks: list[Array]) -> Marks:
    op = outcome.record.op
    holds_floats_as_bits = op.moves or op.name.startswith("bitwise")
    return tuple(
        (marked != 0) & (holds_floats_as_bits if integer_range(result.dtype) else is_non_finite(result))
        for marked, result in zip(outcome.reached(marks), outcome.results, strict=True)
    )


def _filler(outcome: Outcome, marks: list[Array]) -> Iterator[tuple[str, Marks]]:
    op = outcome.record.op
    if op.taint is None:
        filler = _unless_passed_through(outcome, marks)
        yield FILLER, filler
        if op.name == "add":
            dst, sources = outcome.record.writes[0], zip(outcome.record.reads, marks, strict=True)
            if not any(source.address == dst.address and not mark.any() for source, mark in sources):  # no accumulator
                yield FOLDED, _without(outcome.reached(marks), filler)
    elif op.neutral is None:
        real = [~mark if mark.any() else mark for mark in marks]  # of the sources that have filler
        yield FILLER, outcome.reached(marks) if op.moves else _without(outcome.reached(marks), outcome.reached(real))
    else:
        own = marks[0].reshape(-1) != 0
        filler = tuple(
            each != 0 for each in _without(outcome.reached(marks), outcome.reached([~each for each in marks]))
        )
        if filler[0].size == own.size and not op.moves:  # as in a softmax: what a filler lane gives is filler
            filler = own, *filler[1:]
        is_max = op.neutral < 0 and not op.overflows and not op.moves
        yield FILLER, filler
        yield PADDED_MAX if is_max else PADDING, _without(_changed(outcome, marks), filler)


def _without(marks: Marks, others: Marks) -> Marks:
    return tuple(own & ~other for own, other in zip(marks, others, strict=True))


def _changed(outcome: Outcome, marks: list[Array]) -> Marks:
    """The results of a reduction that would differ without the marked elements of its first source."""
    op, (source, *others) = outcome.record.op, outcome.sources
    neutral = np.array(to_element(op.neutral, source.dtype), source.dtype)
    neutralised = np.where(marks[0] != 0, neutral, source)
    if neutralised.tobytes() == source.tobytes():
        return tuple(np.zeros(result.shape, bool) for result in outcome.results)
    without = op.compute(neutralised, *others, *outcome.params)
    pairs = zip(outcome.results, without if type(without) is tuple else (without,), strict=True)
    return tuple(~_equal(result, other.reshape(-1).astype(result.dtype)) for result, other in pairs)


def _unless_passed_through(outcome: Outcome, marks: list[Array]) -> Marks:
    """Lane by lane. As in x + 0 or max(x, -inf), a clean source may come through unchanged."""
    (marked,), (result,) = outcome.reached(marks), outcome.results
    sources = list(zip(outcome.reads, marks, outcome.sources, strict=True))
    for operand, mark, values in sources[:1] if outcome.record.op.name.startswith("sub") else sources:
        # Filler plus one value for the whole row is no sum of the row: the lane is still filler.
        if values.dtype == result.dtype and not operand.footprint.repeats_bytes:
            marked &= (mark.reshape(-1) != 0) | ~_equal(values.reshape(-1), result)
    return (marked,)


def _through_sort(kind: str, outcome: Outcome, marks: list[Array]) -> Iterator[tuple[str, Marks]]:
    """A record keeps the mark of its score. Filler does harm where it ranks above a real score."""
    if outcome.record.op.compute is rearrange.sort:
        marked = rearrange.sort(outcome.sources[0], (marks[0] != 0).astype(np.uint32))[..., 1] != 0
    else:
        scores = np.concatenate(marks, axis=1)[..., 0] != 0
        marked = np.take_along_axis(scores, rearrange.merge_order(outcome.sources), axis=1)
    width = outcome.results[0].size // marked.size
    if kind in FILLERS:
        is_last = np.logical_and.accumulate(marked[..., ::-1], axis=-1)[..., ::-1]
        yield PADDING, ((marked & ~is_last).repeat(width),)
        marked = is_last
    yield kind, (marked.repeat(width),)


def _equal(a: Array, b: Array) -> Array:
    return np.asarray((a == b) | ((a != a) & (b != b)))
