"""Measure every mutant and print the figures of docs/mutants.md: `PYTHONPATH=tests python -m mutation`."""

import sys
import warnings
from collections import Counter
from itertools import groupby
from operator import attrgetter

from mutation.measure import VERDICTS, measure, mutants
from tqdm import tqdm

import tilemu


def print_table(heads, rows):
    print()
    for row in (heads, ["---"] + ["---:"] * (len(heads) - 1), *rows):
        print("|", " | ".join(f"{cell:,}" if isinstance(cell, int) else cell for cell in row), "|")


def counts(name, outcomes):
    verdicts, wrong = Counter(o.verdict for o in outcomes), Counter(o.disagreement for o in outcomes)
    distinct = len({outcome.mutant for outcome in outcomes})
    return [name, distinct, len(outcomes), *map(verdicts.__getitem__, VERDICTS), wrong["missed"], wrong["false alarm"]]


def print_counts(outcomes):
    key = attrgetter("edit.mutation")
    rows = [counts(name, list(group)) for name, group in groupby(sorted(outcomes, key=key), key)]
    heads = ["mutation", "mutants", "trials", *VERDICTS, "missed", "false alarms"]
    print_table([head.capitalize() for head in heads], [*rows, counts("all", outcomes)])


def print_harms(outcomes):
    harms = Counter(kind for outcome in outcomes for kind in outcome.harms)
    print("\n" + ", ".join(f"{count:,} `{kind}`" for kind, count in harms.most_common()))
    racy = [o for o in outcomes if o.harms and o.harms <= {"race", "core-race"}]
    print(f"\nOnly races: {len(racy):,} trials; another schedule changed {sum(o.schedule_shows for o in racy):,}.")


def main():
    warnings.simplefilter("ignore", tilemu.KernelWarning)
    measured = [measure(*mutant) for mutant in tqdm(mutants(), disable=None)]
    outcomes = [outcome for outcome in measured if outcome]
    print_counts(outcomes)
    print_harms(outcomes)
    print(f"Left out, as the kernel's own Python fails: {len(measured) - len(outcomes)} trials.")
    wrong = [outcome for outcome in outcomes if outcome.disagreement]
    print(f"Disagreements: {len(wrong)}.")
    for outcome in wrong:
        print(outcome)
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
