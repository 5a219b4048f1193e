"""Exploring an operator, through its plan."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from tilemu.emulator.chips import REPEAT, Chip
from tilemu.emulator.run import Run
from tilemu.emulator.settings import using
from tilemu.explorer.library_kernel import LibraryKernel
from tilemu.explorer.space import Point, Space, is_swept
from tilemu.explorer.struct_advice import library_warnings
from tilemu.explorer.subject import REFUSALS, Outcome, Subject, fault_of
from tilemu.explorer.unrolling import unrolled_run
from tilemu.kernels import generic
from tilemu.kernels.jobs import blank_plan
from tilemu.kernels.plan import Plan, blank_of, check_size, complete
from tilemu.tiling import round_up
from tilemu.tiling.sizes import dimensions

KNOBS = ("tile", "cores", "buffers", "scratch", "layout")
_CORES, _BUFFERS, _RUNGS = (1, 2, 4, 8, 16, 24, 32, 40), (1, 2), 9  # of the default space


@dataclass(frozen=True, kw_only=True)
class OperatorSubject(Subject):
    blank: Plan  # with no knobs set

    @classmethod
    def of(cls, operator: Any, shape: Any, dtype: Any, chip: Chip, **conditions: Any) -> Self:
        """For a built-in operator's name, or a function from `tiled`."""
        if isinstance(operator, str):
            blank = blank_of(operator, shape, dtype, chip)
            arrays = [(dimensions(shape, 1) or (1,), blank.dtypes[0])]
        else:
            problem = operator.problem_of(shape, dtype)
            if problem.unit(chip) == "aicpu":
                raise ValueError(f"{problem.op.name} runs 64-bit types on the AI CPU, which has no tiling")
            blank = blank_plan(problem, chip)
            arrays = [(problem.shape(port), port.dtype) for port in blank.buffered]
        check_size(blank.shape)
        name = f"{blank.op.name} of " + ", ".join(f"{' x '.join(map(str, sizes))} {kind}" for sizes, kind in arrays)
        return cls(name=name, blank=blank, chip=chip, **conditions)

    def _plan(self, point: Point) -> Plan:
        return complete(self.blank, **point)

    def space(self, given: Mapping[str, Any]) -> Space:
        """A space that sweeps nothing only pins values of the default one."""
        for name in given:
            if name not in KNOBS:
                raise ValueError(f"{self.blank.op.name} has no parameter {name!r}; it has {', '.join(KNOBS)}")
        default = self._default_axes()
        return Space(given if any(map(is_swept, given.values())) else {**default, **given})

    def _default_axes(self) -> dict[str, Any]:
        chosen = self._plan({})
        most = min(self.chip.cores, -(-chosen.shape[0] // (1 if chosen.op.rows else chosen.grid)))
        cores = {chosen.cores, most, *(count for count in _CORES if chosen.cores <= 4 * count < 4 * most)}
        layouts = ["ND", "NZ"] if chosen.op.rows and not chosen.op.user else ["ND"]
        return {"tile": self._default_tiles(chosen), "cores": sorted(cores), "buffers": _BUFFERS, "layout": layouts}

    def _default_tiles(self, chosen: Plan) -> list[int]:
        """A ladder of sizes up to what the UB or the tensor allows, and the sizes most likely to win."""
        unit, share = 1 if chosen.op.rows else REPEAT, len(chosen.split.span(0))
        one = replace(chosen, tile=unit)
        fitting = unit * self.chip.ub_bytes // sum(map(one.buffer_bytes, one.queued))
        most = min(fitting, chosen.shape[0], 4 * share)
        sizes = range(unit, most + unit, unit)
        ladder = sorted({size * unit << power for size in (1, 3) for power in range(20)}.intersection(sizes))
        tiles = {chosen.tile, *ladder[-_RUNGS:]}
        for buffers in _BUFFERS:
            if count := bisect_left(sizes, True, key=partial(self._needs_steps, buffers)):
                # The largest tile that is computed at once, and the one that evens out its tail.
                largest = sizes[count - 1]
                tiles |= {largest, round_up(-(-share // -(-share // largest)), unit)}
        return sorted(tiles)

    def _needs_steps(self, buffers: int, tile: int) -> bool:
        found = self._plan({"tile": tile, "buffers": buffers})
        return found.step < tile or found.ub_bytes > self.chip.ub_bytes

    def predict(self, point: Point) -> Outcome:
        outcome = Outcome(point=dict.fromkeys(KNOBS) | point)
        try:
            plan, kernel = self._plan(point), None
            if LibraryKernel.exists_for(plan):
                kernel = LibraryKernel.fitted(plan, is_scratch_given=point.get("scratch") is not None)
                plan = kernel.plan
            given = {name: value for name, value in point.items() if value is not None and name != "layout"}
            outcome = Outcome(
                point={name: getattr(plan, name) for name in KNOBS} | given,
                ub_bytes=(kernel or plan).ub_bytes,
                padding_waste=plan.padding_waste,
                plan=plan,
                kernel=kernel,
            )
            with using(self.settings):
                run = unrolled_run(plan, partial(_launch, outcome))
                if kernel and plan.scratch < plan.scratch_for(1):
                    generic.check(self._plan(outcome.point))  # a legal point is one that the operator takes too
            estimate = run.estimate(l2=self.l2)
        except REFUSALS as error:
            return replace(outcome, fault=fault_of(error))
        warnings = kernel.warnings if kernel else library_warnings(plan)
        return replace(outcome, task_us=estimate.task_us, bottleneck=estimate.bottleneck_name, warnings=warnings)

    def runs(self, outcome: Outcome) -> list[Run]:
        if not (plan := outcome.plan):
            return []
        with using(replace(self.settings, collect=True)):
            return [replace(_launch(outcome, list(map(plan.split.span, range(plan.cores)))), kernel=plan.op.name)]


def _launch(outcome: Outcome, spans: Sequence[range]) -> Run:
    """A softmax runs as a user would write it, and any other operator as tilemu's own kernel."""
    if outcome.kernel:
        return outcome.kernel.launch(spans)
    plan = outcome.plan
    assert plan
    return generic.launch_tiles(plan, [[(at, min(plan.tile, s.stop - at)) for at in s[:: plan.tile]] for s in spans])
