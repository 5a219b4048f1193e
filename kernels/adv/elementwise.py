"""The high-level calls that work element by element, in pieces as large as their scratch allows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tilemu.emulator.checks.operands import check_types, within
from tilemu.emulator.chips import BLOCK, REPEAT
from tilemu.emulator.decoders.addressing import restore_mask
from tilemu.emulator.dtypes import BYTE, DType
from tilemu.emulator.isa.types import pairs
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.records import Instruction, Op, Operand
from tilemu.emulator.runtime.calls import Call, instruction
from tilemu.emulator.runtime.scratch import Scratch
from tilemu.emulator.runtime.tensors import UbView
from tilemu.kernels.adv import functions, sequences
from tilemu.kernels.adv.functions import FUNCTIONS, Function, Layout
from tilemu.kernels.adv.operands import element_count, forbid_in_place, has_usual_library, require_scratch, spoiling
from tilemu.tiling import tmp_size
from tilemu.tiling.costs import WORD
from tilemu.tiling.elementwise import REUSES_SOURCE


def _record(
    name: str,
    function: Function,
    dst: UbView,
    sources: dict[str, UbView],
    count: int | None,
    temp_buffer: UbView | None,
    scalar_type: DType | None = None,
    **flags: bool,
) -> Instruction:
    restore_mask()
    src = next(iter(sources.values()))
    count, dtype = element_count(count, src), src.dtype
    op = Op(f"adv.{name}", function.value, pairs(function.types))
    writes = (dst.operand("dst", (count,)),)
    reads = tuple([view.operand(role, (count,)) for role, view in sources.items()])
    if not (check_types(op, dst.dtype, *[operand.dtype for operand in reads]) and count):
        return Instruction(op, writes, reads, scalar=scalar_type)
    if not function.allows_in_place:
        for operand in reads:
            forbid_in_place(op.name, writes[0], operand, harmful=dtype in function.breaks_in_place)
    widens = dtype.itemsize == 2 and function.widens
    itemsize = WORD if widens else dtype.itemsize
    piece, scratch = _pieces(name, function, count, dtype, itemsize, temp_buffer, flags)
    steps = "cast " * (len(sources) + 1 + (name == "axpy")) * widens + function.steps
    work = sequences.Deferred(sequences.in_pieces, steps, count, piece, itemsize)
    return Instruction(op, writes, reads, scratch, work=work, scalar=scalar_type)


def _pieces(
    name: str, function: Function, count: int, dtype: DType, itemsize: int, given: UbView | None, flags: dict[str, bool]
) -> tuple[int, tuple[Operand, ...]]:
    """The length of a piece, and the scratch that it overwrites."""
    chip, is_float = current_core().chip, dtype.itemsize == WORD
    least, most = tmp_size(name, count, dtype, chip, **flags)
    counted = least // REPEAT if function.buffers is None else function.buffers[is_float]
    if not counted:
        return count, ()
    scratch = Scratch(f"adv.{name}", given)
    if not has_usual_library():
        scratch.require(least)
        return count, scratch.operands(most)
    # For half, the vendor counts the buffers of exp and log2 in float32.
    buffers = counted if name in ("exp", "log2") else -(-counted * dtype.itemsize // itemsize)
    grain = max(function.grain * itemsize, BLOCK)
    if not require_scratch(scratch, min(buffers * grain, least), least):
        return count, ()
    pitch = max(grain, scratch.size // buffers // grain * grain)
    piece, used = min(count, pitch // itemsize), buffers - function.idle * is_float
    if function.layout is not Layout.SPREAD or not used:
        return piece, scratch.operands(scratch.size if function.layout is Layout.ANYWHERE else used * piece * itemsize)
    return piece, (scratch.view.operand("scratch", (used, piece * itemsize), (pitch, 1), dtype=BYTE),)


def _unary(
    name: str,
    function: Function,
    dst: UbView,
    src: UbView,
    count: int | None,
    temp_buffer: UbView | None,
    reuse: bool,
) -> Iterator[Instruction]:
    if reuse and name in ("sin", "cos") and src.dtype == np.float16:
        raise ValueError(f"adv.{name} can reuse only a float32 source; leave is_reuse_source out")
    record = _record(name, function, dst, {"src": src}, count, temp_buffer, reuse_source=reuse)
    yield record
    if reuse and name in REUSES_SOURCE and src.dtype == np.float32:
        yield from spoiling(record, record.reads)


def _math(name: str) -> Call:
    def decode(
        dst: UbView,
        src: UbView,
        count: int | None = None,
        temp_buffer: UbView | None = None,
        is_reuse_source: bool = False,
    ) -> Iterator[Instruction]:
        return _unary(name, FUNCTIONS[name], dst, src, count, temp_buffer, is_reuse_source)

    return instruction(decode, name=name, doc=f"dst = {name}(src), for the first `count` elements or for all.")


def _binary(name: str, doc: str) -> Call:
    def decode(
        dst: UbView,
        src0: UbView,
        src1: UbView,
        count: int | None = None,
        temp_buffer: UbView | None = None,
        is_reuse_source: bool = False,
    ) -> Instruction:
        return _record(name, functions.BINARY[name], dst, {"src0": src0, "src1": src1}, count, temp_buffer)

    return instruction(decode, name=name, doc=doc)


def _gelu(name: str, doc: str) -> Call:
    def decode(
        dst: UbView,
        src: UbView,
        count: int | None = None,
        temp_buffer: UbView | None = None,
        high_precision: bool = False,
        high_performance: bool = False,
    ) -> Instruction:
        function = functions.GELUS[name]
        if high_precision and function.buffers:  # half goes through float32, in one more buffer
            function = function._replace(widens=True, buffers=(2 * function.buffers[0] + 2, function.buffers[1]))
        if high_performance:
            function = function._replace(steps=function.steps.replace("div", "reciprocal mul"))
        return _record(name, function, dst, {"src": src}, count, temp_buffer)

    return instruction(decode, name=name, doc=doc)


def _clamp(name: str, doc: str) -> Call:
    def decode(
        dst: UbView, src: UbView, scalar: float, count: int | None = None, temp_buffer: UbView | None = None
    ) -> Instruction:
        return _record(name, functions.CLAMPS[name], dst, {"src": src}, count, temp_buffer, src.dtype)

    return instruction(decode, name=name, scalar="scalar", doc=doc)


CALLS = (
    *map(_math, FUNCTIONS),
    _binary("fmod", "dst = src0 - trunc(src0 / src1) * src1."),
    _binary("geglu", "dst = src0 * gelu(src1)."),
    _binary("reglu", "dst = src0 * max(src1, 0)."),
    _binary("xor", "dst = src0 ^ src1."),
    _gelu("gelu", "dst = gelu(src), in its form with tanh."),
    _gelu("faster_gelu", "dst = src * sigmoid(1.702 * src)."),
    _gelu("faster_gelu_v2", "dst = gelu(src), with a parabola in the place of erf."),
    _clamp("clamp_max", "dst = min(src, scalar)."),
    _clamp("clamp_min", "dst = max(src, scalar)."),
)


@instruction
def exp(
    dst: UbView,
    src: UbView,
    count: int | None = None,
    taylor_expand_level: int = 0,
    temp_buffer: UbView | None = None,
    is_reuse_source: bool = False,
) -> Iterator[Instruction]:
    """dst = e ** src. Level 0 is the basic instruction and needs no scratch; any other sums that many Taylor terms."""
    if level := within("taylor_expand_level", taylor_expand_level, 0, 255):
        yield from _unary("exp", functions.exp_by_series(level), dst, src, count, temp_buffer, is_reuse_source)
    else:
        yield _record("exp", functions.EXP, dst, {"src": src}, count, temp_buffer)


def _power(
    dst: UbView,
    src0: UbView | float,
    src1: UbView | float,
    count: int | None = None,
    temp_buffer: UbView | None = None,
    is_reuse_source: bool = False,
) -> Instruction:
    """dst = src0 ** src1. One of the two may be a number."""
    tensors = {role: src for role, src in (("src0", src0), ("src1", src1)) if isinstance(src, UbView)}
    if not tensors:
        raise TypeError("adv.power needs a tensor as its base, its exponent or both")
    function = functions.POWER
    if not isinstance(src0, UbView):
        base = np.array(src0).astype(dst.dtype)
        function = function._replace(value=lambda exponent: functions.POWER.value(base, exponent))
    exponent = None if "src1" in tensors else dst.dtype
    return _record("power", function, dst, tensors, count, temp_buffer, exponent, scalar=len(tensors) == 1)


def _axpy(
    dst: UbView,
    src: UbView,
    scalar: float,
    count: int | None = None,
    temp_buffer: UbView | None = None,
    is_reuse_source: bool = False,
) -> Instruction:
    """dst += scalar * src, in float32."""
    record = _record("axpy", functions.AXPY, dst, {"src": src}, count, temp_buffer, scalar_type=src.dtype)
    return replace(record, reads=record.reads + record.writes)


def _swish(dst: UbView, src: UbView, count: int, scalar_value: float) -> Instruction:
    """dst = src * sigmoid(scalar_value * src)."""
    return _record("swish", functions.SWISH, dst, {"src": src}, count, None, src.dtype)


@instruction
def swiglu(
    dst_tensor: UbView,
    src_tensor0: UbView,
    src_tensor1: UbView,
    scalar_value: float = 1.0,
    shared_tmp_buffer: UbView | None = None,
    cal_count: int | None = None,
) -> Instruction:
    """dst = src0 * src1 * sigmoid(scalar_value * src1), where scalar_value is a float32 for half data too."""
    sources = {"src0": src_tensor0, "src1": src_tensor1}
    record = _record("swiglu", functions.SWIGLU, dst_tensor, sources, cal_count, shared_tmp_buffer)
    return replace(record, params=(np.float32(scalar_value),))


power = instruction(_power, name="power", scalar="src1")
axpy = instruction(_axpy, name="axpy", scalar="scalar")
swish = instruction(_swish, name="swish", scalar="scalar_value")
