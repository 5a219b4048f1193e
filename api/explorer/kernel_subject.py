"""Exploring a user's kernel, through the function that launches it."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from threading import RLock
from typing import Any

from tilemu.emulator.chips import BLOCK
from tilemu.emulator.dtypes import Array
from tilemu.emulator.faults import Fault, KernelError, NeedsData
from tilemu.emulator.records import Instruction
from tilemu.emulator.run import Run
from tilemu.emulator.settings import Settings, using
from tilemu.explorer.space import Point
from tilemu.explorer.subject import REFUSALS, Outcome, Subject, fault_of
from tilemu.tiling import round_up

_user_arrays = RLock()  # threads share them, so only one point at a time may write them


@dataclass(frozen=True, kw_only=True)
class KernelSubject(Subject):
    launch: Callable[..., Any]
    compute: bool | None  # None: only for a point that turns out to need data

    def predict(self, point: Point) -> Outcome:
        runs, error = self._attempt(point, self.settings)
        faults = [fault for run in runs for fault in run.faults]
        outcome = Outcome(
            point=point,
            ub_bytes=max((run.ub_bytes for run in runs if run.buffers or not run.errors), default=None),
            fault=_first_error(runs, error),
            warnings=tuple(fault for fault in faults if fault.severity == "warning"),
        )
        if outcome.fault:
            return outcome
        try:
            estimates = [run.estimate(l2=self.l2) for run in runs if run.cores]
        except ValueError as refusal:
            return replace(outcome, fault=fault_of(refusal))
        return replace(
            outcome,
            task_us=sum(estimate.task_us for estimate in estimates),
            padding_waste=_padding_waste(runs),
            bottleneck=max(estimates, key=lambda estimate: estimate.task_us).bottleneck_name,
        )

    def runs(self, outcome: Outcome) -> list[Run]:
        return self._attempt(outcome.point, replace(self.settings, collect=True))[0]

    def _attempt(self, point: Point, settings: Settings) -> tuple[list[Run], Exception | None]:
        runs, error = self._launch(point, replace(settings, compute=bool(self.compute)))
        # Host code that fails after a launch, such as a check of the result, was also waiting for data.
        if self.compute is None and runs and error and not isinstance(error, KernelError):
            return self._launch(point, replace(settings, compute=True))
        # Some warnings come only with data, so a strict sweep needs it for every point that seems clean.
        if self.compute is None and (any(run.guessed for run in runs) or (self.strict and not error)):
            with suppress(TypeError):  # the arguments have only a shape and a dtype
                return self._launch(point, replace(settings, compute=True))
        if isinstance(error, NeedsData):
            raise error
        return runs, error

    def _launch(self, point: Point, settings: Settings) -> tuple[list[Run], Exception | None]:
        runs: list[Run] = []
        with _undoing_writes() if settings.compute else nullcontext() as save:
            try:
                with using(replace(settings, observers=(runs.append,), before_write=save)):
                    self.launch(**point)
                if not any(run.cores for run in runs):
                    raise ValueError("no kernel was launched (an operator launches one with engine='emulator')")
            except REFUSALS as error:
                return runs, error
            except Exception as error:
                error.add_note(f"while exploring the point {point}")
                raise
        return runs, None


def _first_error(runs: list[Run], raised: Exception | None) -> Fault | None:
    """Stores of two cores that overlap count as an error too, if there was no data to show that they agree."""
    if isinstance(raised, KernelError):
        return raised.fault
    for run in runs:
        for fault in run.faults:
            if fault.severity == "error" or (run.guessed and fault.kind == "core-race"):
                return fault
    return fault_of(raised) if raised else None


@contextmanager
def _undoing_writes() -> Iterator[Callable[[Array], None]]:
    """Gives a function that saves an array. The launches of one point see each other's results; the next does not."""
    saved: list[tuple[Array, Array]] = []
    with _user_arrays:
        try:
            yield lambda array: saved.append((array, array.copy()))
        finally:
            for array, before in reversed(saved):
                array[...] = before


def _padding_waste(runs: list[Run]) -> float:
    """In the UB, each burst of a copy takes whole blocks."""
    moved = taken = 0
    issued = Counter(record for run in runs for trace in run.traces or () for record in trace.records)
    for record, times in issued.items():
        if isinstance(record, Instruction) and record.gm and (size := record.gm.footprint.size):
            burst = record.gm.footprint.shape[-1]
            moved += times * size
            taken += times * size // burst * round_up(burst, BLOCK)
    return 1 - moved / taken if taken else 0.0
