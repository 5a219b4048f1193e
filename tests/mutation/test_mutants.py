"""A seeded sample of the mutants, and evidence that the comparison can fail."""

import ast
import random
from collections import defaultdict
from functools import cache
from pathlib import Path

import pytest
from mutation import oracle, trial
from mutation.measure import VERDICTS, measure, mutants
from mutation.subjects import CASES, EXAMPLES

from tilemu.emulator.checks import gm_races, scalar_cache, suspects, ub_races, undefined
from tilemu.emulator.memory import coverage

PER_MUTATION = 16


def sample():
    by_mutation, rng = defaultdict(list), random.Random(0)
    for case, edit in mutants():
        by_mutation[edit.mutation].append((case, edit))
    return [mutant for group in by_mutation.values() for mutant in rng.sample(group, min(PER_MUTATION, len(group)))]


@cache
def outcomes():
    return [outcome for mutant in sample() if (outcome := measure(*mutant))]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_unmutated_subject_is_clean_on_both_sides(case):
    report = case.run(trial.check, case.code())
    assert not case.original.harms
    assert not case.original.lapses
    assert not report.kinds("warning")
    assert trial.disagreement(case.original, report) is None


def test_every_example_is_a_subject():
    assert set(EXAMPLES.glob("*.py")) <= {case.path for case in CASES}


def test_sample_agrees_with_the_oracle():
    assert [str(outcome) for outcome in outcomes() if outcome.disagreement] == []


def test_oracle_tells_harmful_from_harmless():
    assert {outcome.verdict for outcome in outcomes()} == set(VERDICTS)
    harms = set().union(*(outcome.harms for outcome in outcomes()))
    assert harms >= {"race", "core-race", "sync", "lifetime", "uninitialized", "out-of-bounds", "misaligned"}
    # Schedules confirm the graph: they change the results of races and cache faults, and of nothing else.
    shown = [outcome for outcome in outcomes() if outcome.schedule_shows]
    assert shown
    assert all(outcome.harms & {"race", "core-race", "scalar-cache"} for outcome in shown)


@pytest.mark.parametrize(
    ("owner", "check", "harm", "subject", "mutation"),
    [
        (ub_races.UbRaces, "check", "race", "ping_pong", "drop both ends of a flag"),
        (gm_races.GmRaces, "check", "core-race", "in_place", "overlap two cores"),
        (undefined, "report_undefined", "uninitialized", "aliased", "drop an instruction"),
        (coverage.Coverage, "gaps", "unwritten", "aliased", "end a loop early"),
        (scalar_cache, "report", "scalar-cache", "tails", "drop a barrier or sync_all"),
        (suspects, "report", "stale", "lookup", "shorten a copy or count"),
        (suspects, "report", "padding", "moments", "change a filler"),
        (suspects, "report", "non-finite", "safe_log", "change a scalar"),
    ],
)
def test_a_disabled_check_shows_as_a_miss(monkeypatch, owner, check, harm, subject, mutation):
    cases = [case for case in CASES if case.subject == f"extra: {subject}"]
    measured = (measure(case, edit) for case in cases for edit in case.edits() if edit.mutation == mutation)
    harmed = next(outcome for outcome in measured if outcome.harms == {harm})
    assert harmed.disagreement is None
    monkeypatch.setattr(owner, check, lambda *args, **options: [])
    assert measure(harmed.case, harmed.edit).disagreement == "missed"


def test_oracle_imports_nothing_from_tilemu():
    for path in Path(oracle.__file__).parent.glob("*.py"):
        imports = [
            node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Import | ast.ImportFrom)
        ]
        assert not any("tilemu" in ast.unparse(node) for node in imports)
