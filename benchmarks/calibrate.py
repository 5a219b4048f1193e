"""Fit the timing model to kernels that were timed on devices, and say how well it predicts them.

    python benchmarks/calibrate.py

The timings are read from data/device_timings.csv.
"""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from device_kernels import BUILDERS, Row
from measure import print_table

from tilemu.emulator.chips import find_chip
from tilemu.emulator.dtypes import Array
from tilemu.emulator.settings import Settings, using
from tilemu.emulator.timing import Constants, Estimate

TIMINGS = Path(__file__).parents[1] / "data" / "device_timings.csv"

# Where each fitted constant starts, and what it falls back to when its rows are held out.
PRIORS = {
    # Published figures, or the middle of two.
    "copy_gap": 27,
    "miss_ns": 131,
    "miss_gbps": 84,
    "store_ns": 84,
    "store_gbps": 118,
    "gm_gbps": 1700,
    "l2_gbps": 6100,
    # Round guesses.
    "launch_floor_ns": 1000,
    "launch_ns": 1000,
    "launch_per_core_ns": 25,
    "setup": 2000,
    "scalar_float": 4,
    "scalar_ub": 8,
    "read_write_conflict": 1,
    "vector_barrier": 20,
    "write_back": 1,
    "write_back_from": 1,
    "gm_waste": 0.25,
    "crowding": 1 / 48,
    "saturation": 2,
}
# How far the logarithm of each kind of figure is expected to be off.
PRIOR_SPREAD, TIME_SPREAD, STORE_SPREAD, GAP_SPREAD = 0.5, 0.02, 0.1, 0.005
GAP_FAMILIES, SMALLEST_GAP = ("add_stream", "gm_read", "bank"), 0.05
MOST_RECORDS = 20_000  # a longer kernel is run with fewer turns


class Case:
    """A row and its kernel. A long loop is run at two short lengths, and the line through them is extended."""

    def __init__(self, row: Row) -> None:
        self.row, self.name, self.family = row, row["id"], row["family"]
        self.measured = float(row["measured_us"])
        # Store time tells of one core's store path only where no other core is in the way.
        self.store_us = float(row["mte3_us"] or 0) if row["cores"] == "1" else 0
        chip = find_chip(row["soc"].split()[0] if row["soc"].startswith("910") else "910B2")
        assert chip.clock_mhz == int(row["clock_mhz"]), self.name
        turns, build = int(row["loops"]), BUILDERS[self.family]
        # Several of the kernels race on purpose.
        with using(Settings(soc=chip, compute=False, collect=True, quiet=True)):
            short = max(1, min(128, MOST_RECORDS // max(1, build(row, 1).steps)))
            if turns <= 512:
                self.runs = [(1.0, build(row, turns))]
            else:
                self.runs = [(2 - turns / short, build(row, short)), (turns / short - 1, build(row, 2 * short))]

    def predict(self, constants: Constants) -> tuple[float, float]:
        """The row's own metric, and the time of the store pipe."""
        time = stores = 0.0
        for weight, run in self.runs:
            estimate = Estimate(run, "warm" if self.row["l2"] == "warm" else "cold", constants)
            time += weight * (estimate.task_us if self.row["metric"] == "task" else estimate.core_us)
            stores += weight * estimate.pipe_us["MTE3"]
        return time, stores

    def error(self, constants: Constants) -> float:
        return self.predict(constants)[0] / self.measured - 1


class Gap(NamedTuple):
    """How much longer one row takes than another."""

    faster: str
    slower: str
    measured: float
    predicted: float


def load_cases() -> list[Case]:
    with TIMINGS.open(encoding="utf-8") as file:
        return [Case(row) for row in csv.DictReader(file) if row["quality"] != "partial"]


def gaps(cases: Sequence[Case], constants: Constants) -> Iterator[Gap]:
    ranked = sorted((case for case in cases if case.family in GAP_FAMILIES), key=lambda case: case.measured)
    predicted = {case: case.predict(constants)[0] for case in ranked}
    for fast, slow in combinations(ranked, 2):
        if fast.family == slow.family and (gap := slow.measured / fast.measured - 1) >= SMALLEST_GAP:
            yield Gap(fast.name, slow.name, gap, predicted[slow] / predicted[fast] - 1)


def constants_at(point: Array) -> Constants:
    """A point holds the logarithm of each constant over its prior."""
    values = np.exp(point) * list(PRIORS.values())
    return replace(Constants(), **dict(zip(PRIORS, values.tolist(), strict=True)))


def misfits(cases: Sequence[Case], point: Array) -> Array:
    """What least squares makes small, in units of each figure's spread."""
    constants = constants_at(point)
    predicted, stores = np.array([case.predict(constants) for case in cases]).T
    errors = np.log(predicted / [case.measured for case in cases])
    store_errors = [np.log(us / case.store_us) for case, us in zip(cases, stores, strict=True) if case.store_us]
    # Tilings of one kernel are timed alike, so the gaps between them are known better than the times.
    gap_errors = [
        errors[i] - errors[j]
        for (i, one), (j, other) in combinations(enumerate(cases), 2)
        if one.family == other.family in GAP_FAMILIES and abs(one.measured / other.measured - 1) < SMALLEST_GAP
    ]
    parts = (errors, TIME_SPREAD), (store_errors, STORE_SPREAD), (gap_errors, GAP_SPREAD), (point, PRIOR_SPREAD)
    return np.concatenate([np.divide(values, spread) for values, spread in parts])


def fit(cases: Sequence[Case], start: Array, rounds: int, step: float = 0.01) -> Array:
    """Gauss-Newton."""
    point = start
    for _ in range(rounds):
        here = misfits(cases, point)
        slopes = [(misfits(cases, point + step * axis) - here) / step for axis in np.eye(len(point))]
        point = point - np.linalg.lstsq(np.transpose(slopes), here)[0]
    return point


def held_out_errors(cases: Sequence[Case], point: Array, held: Sequence[Case]) -> list[float]:
    """Fit again without `held`, starting from the full fit."""
    constants = constants_at(fit([case for case in cases if case not in held], point, rounds=3))
    return [case.error(constants) for case in held]


def summary(errors: Sequence[float]) -> list[str]:
    return [f"{np.median(np.abs(errors)):.1%}", f"{np.max(np.abs(errors)):.1%}"]


def main() -> None:
    cases, shipped = load_cases(), Constants()
    point = fit(cases, np.zeros(len(PRIORS)), rounds=8)
    fitted = constants_at(point)
    print_table(
        "Constants",
        ["Name", "Prior", "Fitted", "Shipped"],
        (
            [name, *(f"{v:.4g}" for v in (PRIORS[name], getattr(fitted, name), getattr(shipped, name)))]
            for name in PRIORS
        ),
    )

    families = {family: [case for case in cases if case.family == family] for family in BUILDERS}
    errors = {
        "In sample": {case: case.error(shipped) for case in cases},
        "Row left out": {case: held_out_errors(cases, point, [case])[0] for case in cases},
        "Family left out": {
            case: error
            for held in families.values()
            for case, error in zip(held, held_out_errors(cases, point, held), strict=True)
        },
    }
    print_table(
        "Error of each row",
        ["Row", *errors],
        ([case.name, *(f"{of[case]:+.1%}" for of in errors.values())] for case in cases),
    )
    print_table(
        "Median / worst error",
        ["Family", "Rows", *errors],
        (
            [family, len(rows), *(" / ".join(summary([of[case] for case in rows])) for of in errors.values())]
            for family, rows in (families | {"All": cases}).items()
        ),
    )
    kept = [gap.predicted / gap.measured for gap in gaps(cases, shipped)]
    print(
        f"\nOf {len(kept)} measured gaps of {SMALLEST_GAP:.0%} or more, {sum(share >= 0.5 for share in kept)} have the "
        f"right sign and at least half their size; predicted over measured is {min(kept):.2f} to {max(kept):.2f}."
    )


if __name__ == "__main__":
    main()
