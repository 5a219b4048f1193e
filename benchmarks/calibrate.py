"""Fit the timing model to kernels that were timed on devices, and say how well it predicts them.

    python benchmarks/calibrate.py

The timings are read from data/device_timings.csv and data/program_timings.csv.
"""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from device_kernels import BUILDERS, Row
from measure import print_table
from program_kernels import PROGRAMS, Loop

from tilemu.emulator.chips import find_chip
from tilemu.emulator.dtypes import Array
from tilemu.emulator.settings import Settings, using
from tilemu.emulator.timing import Constants, Estimate

DATA = Path(__file__).parents[1] / "data"

# Where each fitted constant starts, and what it falls back to when its rows are held out.
PRIORS = {
    # Published figures, or the middle of two.
    "copy_gap": 27,
    "hit_ns": 107,
    "hit_bytes": 126,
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
    "setup": 500,
    "setup_per_buffer": 50,
    "cold_setup_ns": 1000,
    "scalar_float": 4,
    "scalar_load": 12,
    "scalar_store": 6,
    "flag_issue": 2,
    "scalar_wait": 20,
    "read_write_conflict": 1,
    "vector_barrier": 20,
    "write_back": 1,
    "write_back_from": 1,
    "gm_waste": 0.25,
    "load_turn_ns": 40,
    "store_turn_ns": 40,
    "saturation": 2,
}
# How far the logarithm of each kind of figure is expected to be off.
PRIOR_SPREAD, TIME_SPREAD, STORE_SPREAD, GAP_SPREAD = 0.5, 0.02, 0.1, 0.005
UNSURE, UNSURE_SPREAD = (
    ("div", "short_kernel", "reduce"),
    0.1,
)  # some of their rows leave the kernel or the chip in doubt
GAP_FAMILIES, SMALLEST_GAP = ("add_stream", "gm_read", "bank"), 0.05
MOST_RECORDS = 20_000  # a longer kernel is run with fewer turns


class Case:
    """A row and its kernel. A long loop is run at two short lengths, and the line through them is extended."""

    def __init__(self, row: Row, name: str, family: str, loop: Loop, l2: str = "warm", metric: str = "task") -> None:
        self.name, self.family, self.l2, self.metric = name, family, l2, metric
        self.measured = float(row["measured_us"])
        self.spread = UNSURE_SPREAD if family in UNSURE and row["quality"] != "full" else TIME_SPREAD
        # Store time tells of one core's store path only where no other core is in the way.
        self.store_us = float(row["mte3_us"] or 0) if row["cores"] == "1" else 0
        chip = find_chip(row["soc"].split()[0] if row["soc"].startswith("910") else "910B2")
        turns, launch = loop
        # Several of the kernels race on purpose.
        with using(Settings(soc=chip, compute=False, collect=True, quiet=True)):
            steps = max(1, launch(1).steps)
            short = max(1, min(128, MOST_RECORDS // steps))
            if turns <= 3 * short or (turns <= 512 and family not in PROGRAMS):
                self.runs = [(1.0, launch(turns))]
            else:
                self.runs = [(2 - turns / short, launch(short)), (turns / short - 1, launch(2 * short))]

    def predict(self, constants: Constants) -> tuple[float, float]:
        """The row's own metric, and the time of the store pipe."""
        time = stores = 0.0
        for weight, run in self.runs:
            estimate = Estimate(run, self.l2, constants)
            time += weight * (estimate.task_us if self.metric == "task" else estimate.core_us)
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
    cases = []
    for row in read("device_timings.csv"):
        # Of the vague rows, those with barriers are kept: hardly any other row tells what a barrier costs.
        if row["quality"] != "partial" or row["sync"] == "own_pipe_barriers":
            loop = Loop(int(row["loops"]), partial(BUILDERS[row["family"]], row))
            l2 = "warm" if row["l2"] == "warm" else "cold"
            cases.append(Case(row, row["id"], row["family"], loop, l2, row["metric"]))
    for row in read("program_timings.csv"):
        program = row["operator"]
        cases.append(Case(row, f"{program} {row['shapes'].split(';')[0]}", program, PROGRAMS[program](row)))
    return cases


def read(name: str) -> list[Row]:
    with (DATA / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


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


def misfits(cases: Sequence[Case], point: Array) -> tuple[list[str], Array]:
    """What least squares makes small, in units of each figure's spread, and the family that each comes from."""
    constants = constants_at(point)
    found = [("prior", value / PRIOR_SPREAD) for value in point]
    errors = {}
    for case in cases:
        time, stores = case.predict(constants)
        errors[case] = np.log(time / case.measured)
        found.append((case.family, errors[case] / case.spread))
        if case.store_us:
            found.append((case.family, np.log(stores / case.store_us) / STORE_SPREAD))
    # Tilings of one kernel are timed alike, so the gaps between them are known better than the times.
    for one, other in combinations(cases, 2):
        if one.family == other.family in GAP_FAMILIES and abs(one.measured / other.measured - 1) < SMALLEST_GAP:
            found.append((one.family, (errors[one] - errors[other]) / GAP_SPREAD))
    return [family for family, _ in found], np.array([value for _, value in found])


def slopes_at(cases: Sequence[Case], point: Array, step: float = 0.01) -> Array:
    here = misfits(cases, point)[1]
    return np.transpose([(misfits(cases, point + step * axis)[1] - here) / step for axis in np.eye(len(point))])


def improve(cases: Sequence[Case], point: Array, slopes: Array, held: str | None = None) -> Array:
    """A step of Gauss-Newton, without the family `held`."""
    families, here = misfits(cases, point)
    kept = np.array(families) != held
    step = np.linalg.lstsq(slopes[kept], here[kept])[0]
    for _ in range(4):  # the model has kinks, so a whole step can overshoot
        if np.linalg.norm(misfits(cases, point - step)[1][kept]) < np.linalg.norm(here[kept]):
            return np.asarray(point - step)
        step /= 2
    return point


def held_out_errors(cases: Sequence[Case], point: Array, slopes: Array, family: str) -> dict[Case, float]:
    """Fit again without a family, starting from the full fit and keeping its slopes."""
    for _ in range(3):
        point = improve(cases, point, slopes, family)
    return {case: case.error(constants_at(point)) for case in cases if case.family == family}


def shipped_point() -> Array:
    return np.log([getattr(Constants(), name) / prior for name, prior in PRIORS.items()])


def summary(errors: Sequence[float]) -> list[str]:
    return [f"{np.median(np.abs(errors)):.1%}", f"{np.max(np.abs(errors)):.1%}"]


def main() -> None:
    cases, shipped = load_cases(), Constants()
    point = shipped_point()
    for _ in range(3):
        slopes = slopes_at(cases, point)
        point = improve(cases, point, slopes)
    fitted = constants_at(point)
    print_table(
        "Constants",
        ["Name", "Prior", "Fitted", "Shipped"],
        (
            [name, *(f"{v:.4g}" for v in (PRIORS[name], getattr(fitted, name), getattr(shipped, name)))]
            for name in PRIORS
        ),
    )

    families = {family: [case for case in cases if case.family == family] for family in (*BUILDERS, *PROGRAMS)}
    groups = {"All programs": [case for case in cases if case.family in PROGRAMS], "All": cases}
    errors = {
        "In sample": {case: case.error(shipped) for case in cases},
        "Family left out": {
            case: error for held in families for case, error in held_out_errors(cases, point, slopes, held).items()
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
            for family, rows in (families | groups).items()
        ),
    )
    kept = [gap.predicted / gap.measured for gap in gaps(cases, shipped)]
    print(
        f"\nOf {len(kept)} measured gaps of {SMALLEST_GAP:.0%} or more, {sum(share >= 0.5 for share in kept)} have the "
        f"right sign and at least half their size; predicted over measured is {min(kept):.2f} to {max(kept):.2f}."
    )


if __name__ == "__main__":
    main()
