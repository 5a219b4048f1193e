"""From a case that fails to the smallest one nearby that fails in the same way."""

from functools import cache

from tilemu.checker.trial import Outcome, Trial

# A fault often needs a certain remainder, which a step of whole repeats or blocks keeps.
_STEPS = (4096, 128, 8, 1)
_ALL_BELOW = 64


def shrink(trial: Trial, failed: Outcome) -> Outcome:
    attempt = cache(trial)
    for axis in range(len(failed.case.shapes[0])):

        def fails(length: int, axis: int = axis, failed: Outcome = failed) -> bool:
            return length > 0 and attempt(failed.case.resized(axis, length)).cause == failed.cause

        length = failed.case.shapes[0][axis]
        for step in _STEPS:
            if not fails(length - step):
                continue
            bad, good = 1, -(-length // step)  # as numbers of steps back
            while good - bad > 1:
                middle = (bad + good) // 2
                bad, good = (middle, good) if fails(length - middle * step) else (bad, middle)
            length -= bad * step
        if length <= _ALL_BELOW:
            length = next(filter(fails, range(1, length)), length)
        if length < failed.case.shapes[0][axis]:
            failed = attempt(failed.case.resized(axis, length))
    return failed
