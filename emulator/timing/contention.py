"""How much cores slow each other's copies.

When the memory system is in use for a share u of the time, copies take (1 - u**p) ** (-1 / p) times as long.
That in turn lowers u, so the two are solved together. For a kernel that only copies, the result is the p-norm
of its time alone and the memory system's time; copies that hide behind vector work stay hidden while they can.
"""

from collections.abc import Callable

_TOLERANCE = 1e-4
_MAX_ROUNDS = 12


def settle(use_at: Callable[[float], float], use: float, p: float) -> None:
    """Call `use_at(slow-down)`, which simulates the launch and returns u, until the last call is consistent."""
    slow, slack = 1.0, 1 / use  # slack is 1 / u, which is piecewise linear in the slow-down
    slope = slack
    for _ in range(_MAX_ROUNDS):
        guess = _solve(slack - slope * slow, slope, p)
        if abs(guess - slow) <= _TOLERANCE * slow:
            return
        found = 1 / use_at(guess)
        slope = max((found - slack) / (guess - slow), _TOLERANCE * found / guess)
        slow, slack = guess, found


def _solve(base: float, slope: float, p: float) -> float:
    """The slow-down f at which f**-p + slack**-p = 1, where slack = base + slope * f."""
    f = max(1.0, (1 - base) / slope)
    while True:  # Newton's method, which climbs a convex function's root from below
        slack = base + slope * f
        step: float = (f**-p + slack**-p - 1) / (p * (f ** (-p - 1) + slope * slack ** (-p - 1)))
        f += step
        if step <= 1e-9 * f:
            return f
