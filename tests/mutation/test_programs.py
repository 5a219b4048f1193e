"""Random programs against the oracle, line by line. Set TILEMU_PROGRAMS for a longer run."""

import ast
import os
from collections import Counter
from functools import partial

from mutation import trial
from mutation.float_programs import FloatProgram
from mutation.programs import Program, drive

from tilemu.emulator.checks import gm_races, ub_races

PROGRAMS = int(os.environ.get("TILEMU_PROGRAMS", 400))


def compare(program):
    """Assert that both sides blame the same lines, and return the oracle's harms."""
    arguments = trial.compiled(ast.parse(program.source)), partial(drive, program.cores), program.auto_sync
    judgement, report = trial.judge(*arguments), trial.check(*arguments)
    machine = judgement.machine

    def found(kind):
        return {harm.line for harm in machine.harms if harm.kind == kind}

    def reported(kind, severities=("error",)):
        return {fault.lineno for fault in report.faults if fault.kind == kind and fault.severity in severities}

    assert machine.finished
    assert trial.disagreement(judgement, report) is None
    assert reported("race") == found("race")
    assert reported("overlap") == found("overlap")
    if not found("overlap"):  # after which the data is anyone's guess
        assert reported("uninitialized") == found("uninitialized")
    if not found("race") | found("core-race"):
        assert bool(reported("scalar-cache")) == bool(found("scalar-cache"))
    # Which end of a race between cores gets the blame depends on which core runs first.
    pairs = [{race.line, race.other_line} for race in machine.harms | machine.lapses if race.kind == "core-race"]
    blamed = reported("core-race", ("error", "warning"))
    assert all(pair & blamed for pair in pairs)
    assert blamed <= set().union(*pairs)
    return judgement.harms or judgement.lapses & {"stale"}


def test_random_programs(monkeypatch):
    verdicts = Counter()
    for seed in range(PROGRAMS):
        program = Program(seed)
        with monkeypatch.context() as patch:
            if seed % 2:  # take the paths that otherwise need thousands of accesses
                patch.setattr(ub_races, "_LOG_SLACK", 0)
                patch.setattr(gm_races, "_NOTE_LIMIT", 2)
                patch.setattr(gm_races, "_OCCURRENCE_SLACK", 0)
                patch.setattr(ub_races, "_LONG_SCAN", 1)
            try:
                verdicts.update(compare(program) or ["harmless"])
            except Exception as error:
                error.add_note(f"seed {seed}, {program.cores} cores, auto_sync={program.auto_sync}:\n{program.source}")
                raise
    print(verdicts)
    for verdict in ("harmless", "race", "core-race", "uninitialized", "overlap", "scalar-cache"):
        assert verdicts[verdict] >= PROGRAMS // 20


def test_random_float_programs():
    """A padded result counts once it is read as a scalar, and a made NaN even where it meets one that came in."""
    verdicts = Counter()
    for seed in range(PROGRAMS):
        program = FloatProgram(seed)
        arguments = trial.compiled(ast.parse(program.source)), program.drive, True
        judgement, report = trial.judge(*arguments), trial.check(*arguments)
        excused = {"padding"} if judgement.machine.reduced_filler else set()
        excused |= set() if program.is_given_finite_values else {"non-finite"}
        found = report.kinds("warning") | report.kinds("error")
        assert judgement.lapses <= found <= judgement.lapses | excused, f"seed {seed}:\n{program.source}"
        verdicts.update(judgement.lapses or ["clean"])
    print(verdicts)
    assert min(verdicts[verdict] for verdict in ("clean", "padding", "non-finite")) >= PROGRAMS // 100
