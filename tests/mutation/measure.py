"""Judges and checks mutants."""

import traceback
from typing import NamedTuple

from mutation import trial
from mutation.edits import Edit
from mutation.oracle.machine import FILENAME
from mutation.subjects import CASES, Case

HARMFUL, SUSPECT, CHANGED, SAME = VERDICTS = ("harmful", "suspect", "other function", "same result")


class Outcome(NamedTuple):
    case: Case
    edit: Edit
    verdict: str
    harms: set  # the oracle's, or else the kinds of suspect data that it finds
    reported: set  # by the emulator
    schedule_shows: bool
    disagreement: str | None

    @property
    def mutant(self):
        """The same for every case that runs this edit of this file."""
        return self.case.path, self.edit.line, self.edit.text

    def __str__(self):
        where = f"{self.case.path.name}:{self.edit.line}: {self.edit.text}, in {self.case}"
        return f"{self.disagreement}: {where}: the oracle finds {sorted(self.harms)}, tilemu {sorted(self.reported)}"


def mutants():
    return [(case, edit) for case in CASES for edit in case.edits()]


def measure(case, edit):
    """None if the kernel's own Python fails, as when a name is used before it is bound."""
    code = case.code(edit)
    try:
        judgement = case.run(trial.judge, code)
    except Exception as error:
        if traceback.extract_tb(error.__traceback__)[-1].filename == FILENAME:
            return None
        raise
    report = case.run(trial.check, code)
    harms, same = judgement.harms, trial.alike(judgement.output, case.original.output)
    suspect = judgement.lapses & trial.SUSPECT
    verdict = HARMFUL if harms else SUSPECT if suspect else SAME if same else CHANGED
    reported, wrong = report.kinds("error") or report.kinds("warning"), trial.disagreement(judgement, report)
    return Outcome(case, edit, verdict, harms or suspect, reported, judgement.schedule_shows, wrong)
