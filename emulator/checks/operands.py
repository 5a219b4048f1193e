"""Checks of an instruction's operands that need no history: alignment, bounds, types and field widths."""

from tilemu.emulator.chips import Chip
from tilemu.emulator.dtypes import BFLOAT16, DType
from tilemu.emulator.isa.types import types_on
from tilemu.emulator.memory.gm import Argument
from tilemu.emulator.memory.ub import Buffer, UnifiedBuffer, Use
from tilemu.emulator.records import Instruction, Op, Operand
from tilemu.emulator.reporting import report, running

WHOLE_BLOCKS = "Copy whole 32-byte blocks with `data_copy`, and let the last one overlap the one before."
_SUBSTITUTES = {
    "data_copy_pad": WHOLE_BLOCKS,
    "copy": "Use `data_copy`, or `adds` with 0.",
    "sync_all without workspaces": "Give it a zeroed workspace in GM and one in the UB, of 32 bytes for each core.",
    "pipe_barrier on PIPE_S": "Leave it out: the scalar pipe runs in order.",
}


def check_operands(ub: UnifiedBuffer, record: Instruction) -> bool:
    """Report misplaced operands, and say whether the instruction can still be carried out."""
    reachable = True
    for verb, operands in (("writes", record.writes + record.scratch), ("reads", record.reads)):
        for operand in operands:
            buffer, address, footprint = operand.buffer, operand.address, operand.footprint
            start = buffer.start
            inside = 0 <= start <= address + footprint.lo and address + footprint.hi <= start + buffer.size <= ub.reach
            if not inside or (address - operand.lead) % operand.align:
                reachable &= check_operand(ub, operand, verb)
    return reachable


def check_operand(ub: UnifiedBuffer, operand: Operand, verb: str) -> bool:
    buffer, address, footprint = operand.buffer, operand.address, operand.footprint
    named = address - operand.lead
    if named % operand.align:
        step = max(1, operand.align // operand.dtype.itemsize)
        report(
            "misaligned",
            f"{verb} {operand.role} at byte offset {named - buffer.start} of {buffer.name} (UB address "
            f"{named}), which is not a multiple of {operand.align}",
            f"Start UB operands on the {operand.align}-byte grid"
            + (f": a multiple of {step} {operand.dtype.name} elements." if operand.dtype.itemsize > 1 else "."),
            about=operand.role,
        )
    return check_ub_bounds(ub, buffer, address + footprint.lo, address + footprint.hi, f"{verb} {operand.role} at")


def check_ub_bounds(ub: UnifiedBuffer, buffer: Buffer, lo: int, hi: int, action: str) -> bool:
    if lo < buffer.start or hi > buffer.end:
        report(
            "out-of-bounds",
            f"{action} bytes {lo - buffer.start}:{hi - buffer.start} of {buffer.name}, which has {buffer.size} bytes",
            "Check the offset, count, repeats and strides, or make the buffer larger.",
            about=action,
        )
    return buffer.use is Use.REGISTER or 0 <= lo <= hi <= ub.reach


def report_gm_bounds(argument: Argument, lo: int, hi: int, verb: str) -> None:
    in_slack = lo >= 0 and hi <= argument.slack_end
    if in_slack and verb == "reads":
        return
    elements = argument.size // argument.dtype.itemsize
    cure = "Check the offset: it lies outside the argument."
    if 0 <= lo < argument.size:
        cure = f"Copy the last {elements - lo // argument.dtype.itemsize} elements with `data_copy_pad`."
        cure = WHOLE_BLOCKS if "data_copy_pad" in running.get().chip.lacks else cure
    summary = f"{verb} {argument.describe(lo, hi)}, but {argument.name} has {elements} elements"
    if in_slack:
        summary += "; the rest lands in the slack that the runtime leaves after it"
    report("out-of-bounds", summary, cure, about=argument, severity="warning" if in_slack else "error")


def require(feature: str) -> bool:
    """Whether the chip has this call, or this form of a call."""
    chip = running.get().chip
    if feature not in chip.lacks:
        return True
    name, _, form = feature.partition(" ")
    shown = f"`{name}` {form}".strip() if name.islower() else feature
    report("dtype", f"uses {shown}, which {chip.name} lacks", _SUBSTITUTES.get(feature, ""), about=feature)
    return False


def check_types(op: Op, dst: DType, *sources: DType) -> bool:
    """Whether the chip has this op for these types. All sources must be of one type."""
    chip = running.get().chip
    allowed = types_on(op.name, op.types, chip)
    src = sources[0] if sources else dst
    if (dst, src) in allowed and sources.count(src) == len(sources):
        return True
    given = " and ".join(dict.fromkeys(source.name for source in sources or [dst]))
    is_result_clear = given == dst.name and not any(source == src for _, source in allowed)
    result = "" if is_result_clear else f" to {dst.name}"
    report("dtype", f"runs `{op.name}` on {given}{result}, which {chip.name} cannot", _type_cure(op, chip, src))
    return False


def _type_cure(op: Op, chip: Chip, src: DType) -> str:
    names = sorted(s.name if d == s else f"{s.name} to {d.name}" for d, s in types_on(op.name, op.types, chip))
    advice = "Cast to float32 first, and back afterwards. " if src == BFLOAT16 and chip.bfloat16 else ""
    return f"{advice}`{op.name}` takes {', '.join(names) or 'nothing on this chip'}."


def _marked(name: str) -> str:
    """A parameter's name is spelt by the front end; a description is not."""
    return f"`{name}`" if name.isidentifier() else name


def field(name: str, value: int, bits: int) -> int:
    """The value as an unsigned hardware field holds it."""
    kept = value & (1 << bits) - 1
    if kept != value:
        report(
            "range",
            f"gives {_marked(name)} = {value}, but the field has {bits} bits, so the chip takes {kept}",
            f"Keep it within 0 to {(1 << bits) - 1}, and split the call if need be.",
            about=name,
        )
    return kept


def within(name: str, value: int, low: int, high: int) -> int:
    """The value, held to its documented range."""
    if low <= value <= high:
        return value
    report("range", f"gives {_marked(name)} = {value}", f"Keep it within {low} to {high}.", about=name)
    return min(max(value, low), high)
