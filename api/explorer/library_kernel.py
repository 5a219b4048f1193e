"""The softmax kernel that a user would write around the vendor's library, for a plan's tile, cores and buffers.

The explorer times the very Python that it prints, and the C++ makes the same calls.
"""

from __future__ import annotations

import linecache
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from tilemu import asc
from tilemu.emulator.chips import BLOCK
from tilemu.emulator.dtypes import BFLOAT16, DType
from tilemu.emulator.faults import Fault
from tilemu.emulator.run import Run
from tilemu.emulator.settings import capture
from tilemu.explorer.struct_advice import library_warnings
from tilemu.kernels.plan import Plan, with_scratch
from tilemu.tiling import SoftMaxTiling, nz_shape, round_up, softmax_defects
from tilemu.tiling.costs import LANES
from tilemu.tiling.record import counted
from tilemu.tiling.softmax_call import Api, SoftmaxCall

LANGUAGES = {"cpp": "softmax.asc.jinja", "pyasc": "softmax.py.jinja"}
_PIECE_UNIT = 2 * LANES  # columns
_FLOAT: DType = np.dtype(np.float32)
_TOLERANCES = {"float32": (1e-4, 1e-6), "float16": (2e-3, 1e-6), "bfloat16": (1e-2, 1e-6)}  # relative, absolute


@dataclass(frozen=True)
class LibraryKernel:
    plan: Plan
    avoids_log_softmax: bool = False  # which the library would compute wrongly here

    @staticmethod
    def exists_for(plan: Plan) -> bool:
        return plan.op.is_softmax and plan.dtypes[0] == plan.out_dtype

    @classmethod
    def fitted(cls, plan: Plan, is_scratch_given: bool) -> LibraryKernel:
        """The operator's plan, with shorter pieces of a row or less scratch where this kernel needs the room."""
        kernel = cls(plan)._fitted(is_scratch_given)
        if kernel.is_log and kernel.is_direct and kernel.warnings:
            return cls(plan, avoids_log_softmax=True)._fitted(is_scratch_given)
        return kernel

    def _fitted(self, is_scratch_given: bool) -> LibraryKernel:
        plan, kernel = self.plan, self
        # The operator must be able to run the same point, and it keeps its own pieces.
        least = plan.scratch if is_scratch_given else 0 if plan.splits_rows else plan.scratch_for(1)
        one_row = replace(self, plan=replace(plan, tile=1))
        if plan.splits_rows or not one_row._has_room(least):
            kernel = self._in_pieces(least)
        least = max(least, kernel.least_scratch)
        scratch = plan.scratch if is_scratch_given else max(least, min(plan.scratch, kernel.free_bytes))
        if (kernel.plan.piece, scratch) == (plan.piece, plan.scratch):
            return self
        return replace(kernel, plan=with_scratch(replace(kernel.plan, scratch=0), scratch))

    def _in_pieces(self, least_scratch: int) -> LibraryKernel:
        """With the fewest pieces that fit, of nearly equal length."""

        def cut(piece: int) -> LibraryKernel:
            return replace(self, plan=replace(self.plan, piece=piece))

        columns, lengths = (
            self.plan.columns,
            range(_PIECE_UNIT, min(self.plan.piece + 1, self.plan.columns), _PIECE_UNIT),
        )
        fitting = bisect_left(lengths, True, key=lambda piece: not cut(piece)._has_room(least_scratch))
        if not fitting:
            return self
        count = -(-columns // lengths[fitting - 1])
        return cut(round_up(-(-columns // count), _PIECE_UNIT))

    def _has_room(self, least_scratch: int) -> bool:
        fits = self.free_bytes >= max(least_scratch, self.least_scratch)
        return fits and not any(map(softmax_defects.drops_columns, self._calls()))

    @cached_property
    def warnings(self) -> tuple[Fault, ...]:
        """Those of a kernel that pastes the plan's struct into one call."""
        return library_warnings(self.plan)

    @property
    def is_log(self) -> bool:
        return self.plan.op.name == "log_softmax"

    @property
    def takes_log(self) -> bool:
        """Whether it takes the logarithm of a softmax itself."""
        return self.is_log and (self.avoids_log_softmax or self.plan.splits_rows or self.plan.out_dtype == BFLOAT16)

    @property
    def widens(self) -> bool:
        """The library has no bfloat16, and a float16 softmax is too coarse to take the logarithm of."""
        return self.plan.out_dtype == BFLOAT16 or (self.takes_log and self.plan.out_dtype != _FLOAT)

    @property
    def is_direct(self) -> bool:
        """Whether each tile is one call, with the plan's struct."""
        return not (self.plan.splits_rows or self.takes_log or self.widens)

    @property
    def _work(self) -> DType:
        return _FLOAT if self.widens else self.plan.out_dtype

    @property
    def _statistic(self) -> DType:
        return self._work if self.is_direct else _FLOAT

    @property
    def _last_call(self) -> Api:
        if self.plan.splits_rows:
            return "simple_softmax"
        return "log_softmax" if self.is_log and not self.takes_log else "softmax"

    def _calls(self) -> Iterator[SoftmaxCall]:
        plan = self.plan
        call = SoftmaxCall(
            api=self._last_call,
            chip=plan.chip,
            m=plan.tile,
            k=plan.pitch,
            ori_m=plan.tile,
            ori_k=plan.piece,
            dtype=self._work,
            stat_dtype=self._statistic,
            given=SoftMaxTiling(),
            nz=plan.layout == "NZ",
        )
        yield call
        if plan.splits_rows:
            yield replace(call, api="softmax_flash_v2", update=True)

    @property
    def least_scratch(self) -> int:
        return round_up(max(call.least_scratch() for call in self._calls()), BLOCK)

    @property
    def free_bytes(self) -> int:
        """What its other buffers leave for scratch."""
        plan = self.plan
        queues = 2 * plan.buffers * plan.buffer_bytes(plan.outputs[0])
        statistics = (3 if plan.splits_rows else 2) * plan.tile * BLOCK
        return plan.chip.ub_bytes - queues - statistics - self.widens * plan.tile * plan.pitch * _FLOAT.itemsize

    @property
    def ub_bytes(self) -> int:
        return self.plan.chip.ub_bytes - self.free_bytes + round_up(self.plan.scratch, BLOCK)

    @cached_property
    def _form(self) -> dict[str, Any]:
        """What the kernel's text depends on. Its sizes are arguments."""
        plan, nz = self.plan, self.plan.layout == "NZ"
        whole_blocks = not plan.splits_rows and plan.columns == plan.pitch
        ordinary = "One burst takes the whole tile." if whole_blocks else "A burst for each row, which starts a block."
        return {
            "dtype": plan.out_dtype.name,
            "itemsize": plan.out_dtype.itemsize,
            "work": self._work.name,
            "statistic": self._statistic.name,
            "per_block": BLOCK // self._statistic.itemsize,
            "grid": plan.grid,
            "call": self._last_call,
            "nz": nz,
            "whole_blocks": whole_blocks,
            "bursts_note": "A burst for each strip of 16 columns, in which the rows follow each other."
            if nz
            else ordinary,
            "pieces": plan.splits_rows,
            "widens": self.widens,
            "takes_log": self.takes_log,
        }

    def launch(self, spans: Sequence[range]) -> Run:
        """Run without data, with a core for each range of rows."""
        plan = self.plan
        process = _process_function(**self._form)
        struct = plan.tiling if self.is_direct and plan.tiling else SoftMaxTiling()
        sizes = (*plan.shape, plan.tile, *[plan.piece] * plan.splits_rows, plan.buffers, plan.scratch, struct)

        def kernel(x: Any, y: Any) -> None:
            rows = spans[asc.get_block_idx()]
            process(x, y, rows.start, rows.stop, *sizes)

        array = SimpleNamespace(shape=nz_shape(plan.shape) if self._form["nz"] else plan.shape, dtype=plan.out_dtype)
        with capture(ignore="portability"):
            run: Run = _launcher[len(spans)](kernel, array, array)
        return run

    def program(self, language: str, task_us: float, l2: str) -> str:
        plan = self.plan
        (rows, columns), (rtol, atol) = plan.shape, _TOLERANCES[plan.out_dtype.name]
        tiling = f"tiles of {counted(plan.tile, 'row')} on {counted(plan.cores, 'core')}"
        notes = [f"It takes {tiling}, and is predicted at {task_us:,.2f} us on {plan.chip.name} with a {l2} L2."]
        notes += [
            "As in the vendor's LogSoftMax, the logarithm is base 10: multiply by ln(10) for the natural one."
        ] * self.is_log
        notes += ["LogSoftMax itself would compute this tiling wrongly, so it calls SoftMax."] * self.avoids_log_softmax
        return _render(
            language,
            **self._form,
            **{knob: getattr(plan, knob) for knob in ("tile", "cores", "buffers", "scratch", "piece")},
            title=f"{plan.op.name} of {rows} x {columns} {plan.out_dtype} in {plan.layout}, from tilemu's explorer",
            notes=notes,
            host=True,
            jit="@asc.jit",
            name=plan.op.name,
            log=self.is_log,
            direct=self.is_direct,
            struct=plan.tiling,
            rows=rows,
            columns=columns,
            soc=plan.chip.name,
            l2=l2,
            rtol=rtol,
            atol=atol,
        )


@asc.jit
def _launcher(kernel: asc.ConstExpr[Any], x: Any, y: Any) -> None:
    kernel(x, y)


@cache
def _templates() -> Any:
    import jinja2  # slow to load, and only the softmaxes need it

    loader = jinja2.PackageLoader("tilemu.explorer")
    return jinja2.Environment(loader=loader, line_statement_prefix="%%", keep_trailing_newline=True)


def _render(language: str, **values: Any) -> str:
    return str(_templates().get_template(LANGUAGES[language]).render(values))


@cache
def _process_function(**form: Any) -> Any:
    """Without `asc.jit` its integers are plain ones, which is quicker and makes the same calls."""
    text = _render("pyasc", **form)
    variant = [form["call"], form["dtype"], *(name for name, value in form.items() if value is True)]
    filename = f"<{'_'.join(variant)}>"
    linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)  # for profiles and faults
    namespace: dict[str, Any] = {"__name__": "program"}
    exec(compile(text, filename, "exec"), namespace)
    return namespace["process"]
