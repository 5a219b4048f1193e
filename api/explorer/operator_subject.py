"""Exploring a built-in operator, through its plan."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from tilemu.emulator.dtypes import DType
from tilemu.emulator.faults import KernelError
from tilemu.emulator.run import Run
from tilemu.emulator.settings import using
from tilemu.explorer.space import Point, Space, is_swept
from tilemu.explorer.subject import REFUSALS, Outcome, Subject, fault_of
from tilemu.kernels import generic
from tilemu.kernels.plan import Plan, plan
from tilemu.tiling import round_up

KNOBS = ("tile", "cores", "buffers", "scratch", "layout")


@dataclass(frozen=True, kw_only=True)
class OperatorSubject(Subject):
    op: str
    shape: tuple[int, ...]
    dtype: DType

    def plan(self, point: Point) -> Plan:
        return plan(self.op, self.shape, self.dtype, soc=self.chip, **point)

    def space(self, given: Mapping[str, Any]) -> Space:
        """A space that sweeps nothing only pins values of the default one."""
        for name in given:
            if name not in KNOBS:
                raise ValueError(f"{self.op} has no parameter {name!r}; it has {', '.join(KNOBS)}")
        default = self._default_axes()
        return Space(given if any(map(is_swept, given.values())) else {**default, **given})

    def _default_axes(self) -> dict[str, Any]:
        chosen = self.plan({})
        unit = 1 if chosen.op.rows else 256
        fitting = self.chip.ub_bytes // (chosen.pitch * (self.dtype.itemsize + chosen.out_dtype.itemsize))
        share = round_up(len(chosen.split.span(0)), chosen.split.unit)
        largest = min(fitting, round_up(4 * share, unit), round_up(chosen.shape[0], unit))
        ladder = [size for power in range(32) for size in (2 * unit << power, 3 * unit << power) if size <= largest]
        most = min(self.chip.cores, chosen.split.units)
        cores = {chosen.cores, most, *(count for count in (1, 2, 4, 8, 16, 24, 32, 40) if count < most)}
        return {
            "tile": sorted({chosen.tile, *[unit, *ladder][-12:]}),
            "cores": sorted(count for count in cores if 6 * count >= chosen.cores),
            "buffers": [1, 2],
            "layout": ["ND", "NZ"] if chosen.op.rows else ["ND"],
        }

    def predict(self, point: Point) -> Outcome:
        outcome = Outcome(point=dict.fromkeys(KNOBS) | point)
        try:
            found = self.plan(point)
            given = {name: value for name, value in point.items() if value is not None and name != "layout"}
            point = {name: getattr(found, name) for name in KNOBS} | given
            outcome = Outcome(point=point, ub_bytes=found.ub_bytes, padding_waste=found.padding_waste)
            with using(self.settings):
                estimate = generic.launch(found).estimate(l2=self.l2)
        except REFUSALS as error:
            return replace(outcome, fault=fault_of(error))
        return replace(outcome, task_us=estimate.task_us, bottleneck=estimate.bottleneck)

    def runs(self, point: Point) -> list[Run]:
        runs: list[Run] = []
        with using(replace(self.settings, observers=(runs.append,))), suppress(KernelError):
            generic.launch(self.plan(point))
        return runs
