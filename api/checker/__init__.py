"""Run an operator on many shapes, against a reference, and report the smallest that break it."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from tilemu.checker.cases import Case, parse_entry, spelt
from tilemu.checker.comparison import Mismatch, Tolerance
from tilemu.checker.edges import edge_cases
from tilemu.checker.result import Finding, Result
from tilemu.checker.shrinking import shrink
from tilemu.checker.subjects import as_subject
from tilemu.checker.trial import Outcome, Trial, identity
from tilemu.emulator.chips import Chip, find_chip
from tilemu.emulator.dtypes import as_dtype
from tilemu.emulator.settings import Settings, current_settings, using
from tilemu.explorer.space import is_swept
from tilemu.explorer.workers import try_all
from tilemu.tiling.sizes import whole

__all__ = ["Finding", "Mismatch", "Result", "check"]

_MOST = 100_000  # shapes or dtypes
_EDGE_BUDGET = 2_000_000  # steps; ten times what the largest default shape is chosen to take


def check(
    subject: Callable[..., Any],
    reference: Callable[..., Any] | None = None,
    shapes: Iterable[Any] | None = None,
    dtypes: object = None,
    seed: int = 0,
    *,
    attributes: Mapping[str, Any] | None = None,
    generate: Callable[..., Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    soc: str | Chip | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Result:
    """Look for faults and wrong values on many shapes. Each distinct failure is reported once for each dtype.

    Args:
        subject: An operator project, or a function that launches kernels on its inputs and returns the outputs.
        reference: Gives the right outputs; it gets float inputs as float64. Without it only faults count.
        shapes: Each is one shape for all inputs, or a tuple of one for each. The default aims at the edges of the
            subject's own tilings, and shrinks a shape that fails.
        dtypes: The default is all that a project declares, and float32 for a function.
        seed: Of the values.
        attributes: Keyword arguments for the subject.
        generate: `generate(rng, shape, dtype)` returns the input, or a tuple of all, in place of the default values.
        rtol: With `atol`, an element is right within `atol + rtol * abs(expected)`. The default suits the dtype.
        atol: The default is `rtol` times the usual size of the expected elements.
        soc: The chip. An enclosing `capture` gives its default, and `ignore` and `strict` too.
        executor: Any `concurrent.futures` executor, to spread the cases over processes or a cluster.
        progress: Whether a long check shows a bar.

    After Ctrl-C the result has the failures so far, and has not passed.
    """
    for name, function in (("reference", reference), ("generate", generate)):
        if not (function is None or callable(function)):
            raise TypeError(f"{name} must be a function, not {type(function).__name__}")
    if not all(bound is None or bound >= 0 for bound in (rtol, atol)):
        raise ValueError(f"rtol and atol must be at least 0, not {rtol} and {atol}")
    settings = _settings(soc)
    with using(settings):  # a project's definition depends on the chip
        checked = as_subject(subject, attributes or {})
    trial = Trial(
        subject=checked,
        reference=reference,
        generate=generate,
        seed=whole("seed", seed),
        tolerance=Tolerance(rtol, atol),
        settings=settings,
    )
    wanted = None if dtypes is None else list(dict.fromkeys(map(as_dtype, _values("dtypes", dtypes))))
    if shapes is None:
        brief = replace(settings, budget=min(settings.budget, _EDGE_BUDGET))
        return _Search(replace(trial, settings=brief), executor, progress).edges(wanted)
    if isinstance(shapes, tuple) and len(shapes) > 1 and all(isinstance(size, int) for size in shapes):
        raise TypeError(f"shapes is a list of shapes: write [{shapes}] for one, or {list(shapes)} for {len(shapes)}")
    cases: list[Case] = []
    for entry in dict.fromkeys(map(parse_entry, _values("shapes", shapes))):
        count = len(entry) if entry and isinstance(entry[0], tuple) and not generate else None
        cases += [Case(entry, types) for types in trial.types(wanted, count)]
    return _Search(trial, executor, progress).given(cases)


def _settings(soc: str | Chip | None) -> Settings:
    """Unseen by any capture, and the same in every thread and process."""
    outer = current_settings()
    chip = outer.chip if soc is None else find_chip(soc)
    return Settings(soc=chip, quiet=True, budget=outer.budget, ignore=outer.ignore, strict=outer.strict)


def _values(name: str, values: Any) -> Sequence[Any]:
    taken = list(islice(values, _MOST + 1)) if is_swept(values) else [values]
    if not 1 <= len(taken) <= _MOST:
        raise ValueError(f"{name} takes 1 to {_MOST:,} values, or None for the default")
    return taken


class _Search:
    def __init__(self, trial: Trial, executor: Executor | None, progress: bool) -> None:
        self.trial, self.executor, self.progress = trial, executor, progress
        self.interrupted = False

    def given(self, cases: list[Case]) -> Result:
        outcomes = self._try(self.trial, sorted(cases, key=lambda case: case.size), "case")
        return self._result(outcomes, _grouped(outcomes), [])

    def edges(self, wanted: Sequence[Any] | None) -> Result:
        plans = self._try(partial(edge_cases, self.trial), self.trial.types(wanted, None), "dtype")
        cases = sorted((case for cases, _ in plans for case in cases), key=lambda case: case.size)
        outcomes = self._try(self.trial, cases, "case")
        notes = [note for _, notes in plans for note in notes]

        # A host may refuse shapes that nobody asked for, but not all of them.
        taken = {outcome.case.types for outcome in outcomes if not outcome.refused}
        refused = [outcome for outcome in outcomes if outcome.refused and outcome.case.types in taken]
        for group in _grouped(refused):
            first = group[0]
            notes.append(
                f"the host refuses {len(group)} {first.case.types} case(s), the smallest {spelt(*first.shapes)}: "
                f"{first.faults[-1].summary}"
            )
        groups = _grouped([outcome for outcome in outcomes if outcome not in refused])
        smallest = {_key(group[0]): group for group in groups}
        for small in self._try(partial(shrink, self.trial), [group[0] for group in groups], "failure"):
            if small.case != (group := smallest[_key(small)])[0].case:
                group.insert(0, small)
        return self._result(outcomes, groups, list(dict.fromkeys(notes)))

    def _try(self, attempt: Callable[[Any], Any], points: Sequence[Any], unit: str) -> list[Any]:
        outcomes = [] if self.interrupted else try_all(attempt, points, self.executor, self.progress, unit)
        self.interrupted |= len(outcomes) < len(points)
        return outcomes

    def _result(self, outcomes: list[Outcome], failures: list[list[Outcome]], notes: list[str]) -> Result:
        for group, full in zip(
            failures, self._try(self.trial.in_full, [g[0] for g in failures], "failure"), strict=False
        ):
            group[0] = full if full.case == group[0].case else group[0]
        launches = sum(outcome.launches for outcome in outcomes)
        if not (launches or self.interrupted or any(outcome.faults for outcome in outcomes)):
            raise ValueError(
                f"{self.trial.subject.name} launched no kernel; a built-in operator needs engine='emulator'"
            )
        warned: dict[Hashable, list[Outcome]] = {}
        for outcome in outcomes:
            for key, fault in {
                identity(fault): fault for fault in outcome.faults if fault.severity == "warning"
            }.items():
                warned.setdefault((outcome.case.types, key), []).append(
                    replace(outcome, faults=(fault,), mismatch=None)
                )
        return Result(
            name=self.trial.subject.name,
            soc=self.trial.settings.chip.name,
            cases=len(outcomes),
            launches=launches,
            failures=[self._finding(*group) for group in sorted(failures, key=lambda group: group[0].case.size)],
            warnings=[self._finding(*group) for group in warned.values()],
            notes=notes,
            interrupted=self.interrupted,
        )

    def _finding(self, first: Outcome, *others: Outcome) -> Finding:
        return Finding(
            shapes=first.shapes,
            dtype=first.case.types.main,
            faults=sorted(first.faults, key=lambda fault: fault.severity != "error"),
            mismatch=first.mismatch,
            also=list(dict.fromkeys(other.shapes for other in others if other.shapes != first.shapes)),
            inputs=partial(_inputs, self.trial, first.case),
            heading=f"shape {spelt(*first.shapes)}, {first.case.types}",
        )


def _inputs(trial: Trial, case: Case) -> list[Any]:
    return trial.problem(case)[0]


def _key(outcome: Outcome) -> Hashable:
    return outcome.case.types.main, outcome.cause


def _grouped(outcomes: Iterable[Outcome]) -> list[list[Outcome]]:
    """Those that failed, by dtype and cause."""
    groups: dict[Hashable, list[Outcome]] = {}
    for outcome in outcomes:
        if outcome.cause is not None:
            groups.setdefault(_key(outcome), []).append(outcome)
    return list(groups.values())
