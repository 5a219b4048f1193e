"""Trying one case: making its inputs, running the subject and the reference, and saying what went wrong."""

import sys
import traceback
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tilemu.checker.cases import DOMAINS, PLAIN, Case, Domain, Shape, Types, draw, spelt
from tilemu.checker.comparison import Mismatch, Tolerance, compare, widened
from tilemu.checker.subjects import Subject
from tilemu.emulator.arrays import as_numpy, is_torch
from tilemu.emulator.dtypes import Array, DType
from tilemu.emulator.faults import Fault
from tilemu.emulator.memory.gm import Store
from tilemu.emulator.run import Run
from tilemu.emulator.settings import Settings, using
from tilemu.emulator.sites import NOWHERE, Line
from tilemu.explorer.subject import fault_of
from tilemu.kernels.callers import is_library
from tilemu.tiling import TilingError

_STEPS_AFTER_ERROR = 500_000
_LIST_LENGTH = 2  # tensors for an input that takes a list


@dataclass(frozen=True, kw_only=True)
class Outcome:
    case: Case
    shapes: tuple[Shape, ...]  # of the inputs as they were made
    launches: int
    faults: tuple[Fault, ...]
    mismatch: Mismatch | None
    ran_out: bool  # of its budget of steps
    refused: bool  # the host said that it does not take this case

    @property
    def cause(self) -> Hashable:
        """What tells failures apart: the first error, from which the rest often follow. None if it passed."""
        error = next((fault for fault in self.faults if fault.severity == "error"), None)
        if error:
            return identity(error)
        return self.mismatch and (self.mismatch.output, self.mismatch.index is None, identity(self.mismatch.as_fault()))


def identity(fault: Fault) -> Hashable:
    """A gap in an output is put at whichever line stored last, which is no part of its cause."""
    return fault.kind if fault.kind == "unwritten" else (fault.kind, fault.line)


@dataclass(frozen=True, kw_only=True)
class Trial:
    subject: Subject
    reference: Callable[..., Any] | None
    generate: Callable[..., Any] | None
    seed: int
    tolerance: Tolerance
    settings: Settings

    def __call__(self, case: Case, **settings: Any) -> Outcome:
        """It stops at the first error, since a loop that has left its arrays may run for a long time."""
        try:
            inputs, expected = self.problem(case)
        except Exception as problem:
            problem.add_note(f"while making the inputs and the reference for shape {spelt(*case.shapes)}, {case.types}")
            raise
        stores: list[Store] = []
        result, runs, error = self.launch(inputs, expected, stores=stores if expected else None, **settings)
        faults, mismatch = [fault for run in runs for fault in run.faults], None
        if error is not None:
            faults += [fault] if (fault := _fault_of(error)) not in faults else []
        elif expected is not None:
            outputs = [] if result is None else [as_numpy(array) for array in flat(result)]
            if len(outputs) != len(expected):
                raise ValueError(
                    f"{self.subject.name} returns {len(outputs)} array(s) and the reference {len(expected)}; "
                    "return the output, or a tuple of all"
                )
            with np.errstate(all="ignore"):
                mismatch = compare(outputs, expected, self.tolerance, stores)
        return Outcome(
            case=case,
            shapes=tuple(np.shape(array) for array in flat(inputs)) or case.shapes,
            launches=len(runs),
            faults=tuple(faults),
            mismatch=mismatch,
            ran_out=any(run.steps >= settings.get("budget", self.settings.budget) for run in runs),
            refused=isinstance(error, TilingError),
        )

    def in_full(self, failed: Outcome) -> Outcome:
        """The same case, run on after its first error for the others and for a mismatch."""
        if not any(fault.severity == "error" for fault in failed.faults) or not failed.launches:
            return failed
        full = self(failed.case, collect=True, budget=min(_STEPS_AFTER_ERROR, self.settings.budget))
        return full if full.cause == failed.cause and not full.ran_out else failed

    def types(self, wanted: Sequence[DType] | None, count: int | None) -> list[Types]:
        with using(self.settings):
            found = self.subject.types(wanted, count)
        # A generator is told only the main dtype, and chooses the others itself.
        return list(dict.fromkeys(Types(types.main, ()) for types in found)) if self.generate else found

    def launch(
        self, inputs: Sequence[Any], expected: Sequence[Array] | None = None, **settings: Any
    ) -> tuple[Any, list[Run], Exception | None]:
        runs: list[Run] = []
        with using(replace(self.settings, observers=(runs.append,), **settings)):
            try:
                return self.subject.call(inputs, expected), runs, None
            except Exception as error:
                return None, runs, error

    def problem(self, case: Case) -> tuple[list[Any], list[Array] | None]:
        """The inputs, and what the reference makes of them."""
        if self.reference is None:
            return self.inputs(case), None
        inputs = self.inputs(case, DOMAINS[0])
        first = inputs, self._expected(inputs)
        if self.generate or _all_finite(first[1]):
            return first
        others = (self.inputs(case, domain) for domain in DOMAINS[1:])
        problems = ((inputs, self._expected(inputs)) for inputs in others)
        return next((problem for problem in problems if _all_finite(problem[1])), first)

    def inputs(self, case: Case, domain: Domain | None = PLAIN) -> list[Any]:
        """With no domain the arrays hold zeros, which cost nothing."""
        rng = case.generator(self.seed)
        if self.generate:
            made = self.generate(rng, case.entry, case.types.main)
            return list(made) if isinstance(made, tuple) else [made]
        inputs: list[Any] = []
        for index, (shape, dtype) in enumerate(zip(case.shapes, case.types.inputs, strict=False)):
            count = _LIST_LENGTH if self.subject.takes_list(index) else 1
            arrays = [draw(rng, shape, dtype, domain) if domain else np.zeros(shape, dtype) for _ in range(count)]
            inputs.append(arrays if self.subject.takes_list(index) else arrays[0])
        return inputs

    def _expected(self, inputs: Sequence[Any]) -> list[Array]:
        assert self.reference is not None
        takes_tensors = (getattr(self.reference, "__module__", None) or "").partition(".")[0] == "torch"

        def exact(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(exact, value))
            if not (isinstance(value, np.ndarray) or is_torch(value)):
                return value
            array = widened(as_numpy(value))
            return sys.modules["torch"].from_numpy(array) if takes_tensors or is_torch(value) else array

        with np.errstate(all="ignore"):
            result = self.reference(*map(exact, inputs))
        if result is None:
            raise TypeError("the reference returns None; return the expected output, or a tuple of all")
        return [as_numpy(array) for array in flat(result)]


def _fault_of(error: Exception) -> Fault:
    """An exception is put at the subject's own line, and not inside NumPy or tilemu."""
    if hasattr(error, "fault"):
        return fault_of(error)
    frames = [(frame, lineno) for frame, lineno in traceback.walk_tb(error.__traceback__) if not is_library(frame)]
    own = [Line(f.f_code.co_filename, lineno) for f, lineno in frames if f.f_globals is frames[0][0].f_globals]
    line = own[-1] if own else NOWHERE.line
    return replace(fault_of(error), filename=line.filename, lineno=line.lineno, source=line.source)


def flat(value: Any) -> list[Any]:
    """The arrays of a tuple of arguments or results, some of which may be lists of arrays."""
    if isinstance(value, tuple | list):
        return [array for item in value for array in flat(item)]
    return [] if value is None else [value]


def _all_finite(arrays: Sequence[Array]) -> bool:
    return all(np.isfinite(array).all() for array in arrays)
