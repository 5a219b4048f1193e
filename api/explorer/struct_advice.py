"""What a softmax operator's plan means for a kernel that calls the vendor's library with the plan's struct."""

from collections.abc import Iterator
from dataclasses import replace

from tilemu.emulator.faults import Fault
from tilemu.kernels.plan import Plan
from tilemu.tiling import SoftMaxTiling, round_up, softmax_advice
from tilemu.tiling.softmax_call import SoftmaxCall

_LIBRARY_TYPES = ("float16", "float32")


def library_warnings(plan: Plan) -> tuple[Fault, ...]:
    """The `vendor-defect` warnings of those calls, on full tiles and on tails."""
    name = f"adv.{plan.op.name}"
    return tuple(
        Fault(kind=kind, severity="warning", core=0, filename=name, lineno=0, source="", summary=summary, cure=cure)
        for kind, summary, cure in _defects(plan)
    )


def struct_with_notes(plan: Plan, struct: SoftMaxTiling) -> SoftMaxTiling:
    struct = struct.for_log_softmax() if plan.op.name == "log_softmax" else struct
    return struct.with_notes(*_notes(plan, struct), *map(str, _defects(plan)))


def _notes(plan: Plan, struct: SoftMaxTiling) -> Iterator[str]:
    if plan.splits_rows:
        yield (
            f"Split the row: this struct is for pieces of {plan.piece} of its {plan.columns} columns, and "
            f"{plan.op.name} would normalise each piece on its own. {softmax_advice.JOINING_PIECES[plan.op.name]}"
        )
    if plan.out_dtype.name not in _LIBRARY_TYPES:
        yield f"The library has no {plan.out_dtype.name}. Cast to float, and make the struct for that type."
    elif not plan.splits_rows:
        yield from softmax_advice.notes(_call(plan, struct, plan.tile), plan.scratch, plan.buffers)


def _defects(plan: Plan) -> list[softmax_advice.Problem]:
    if not plan.tiling or plan.out_dtype.name not in _LIBRARY_TYPES:
        return []
    if plan.splits_rows:
        # No call gives the right result on a piece, so these are the defects of a call on whole rows.
        call = replace(_call(plan, SoftMaxTiling(), plan.tile), k=round_up(plan.columns, plan.grid))
        return softmax_advice.defects(call, call.documented_scratch())
    calls = (_call(plan, plan.tiling, rows) for rows in sorted({plan.tile, *plan.split.tile_counts}))
    return list({found.cure: found for call in calls for found in softmax_advice.defects(call, plan.scratch)}.values())


def _call(plan: Plan, struct: SoftMaxTiling, rows: int) -> SoftmaxCall:
    return SoftmaxCall(
        api="log_softmax" if plan.op.name == "log_softmax" else "softmax",
        chip=plan.chip,
        m=rows,
        k=plan.pitch,
        ori_m=rows,
        ori_k=plan.columns,
        dtype=plan.out_dtype,
        stat_dtype=plan.out_dtype,
        given=struct,
        nz=plan.layout == "NZ",
    )
