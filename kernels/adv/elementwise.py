"""The high-level calls that work element by element, in pieces as large as their scratch allows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tilemu.emulator.checks.operands import check_types, within
from tilemu.emulator.chips import BLOCK
from tilemu.emulator.decoders.addressing import (
    restore_mask,
)
from tilemu.emulator.dtypes import DType
from tilemu.emulator.isa.types import pairs
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.records import Instruction, Op
from tilemu.emulator.runtime.calls import Call, instruction
from tilemu.emulator.runtime.scratch import Scratch
from tilemu.emulator.runtime.tensors import UbView
from tilemu.kernels.adv import functions, sequences
from tilemu.kernels.adv.functions import FUNCTIONS, Function
from tilemu.kernels.adv.operands import element_count, forbid_in_place, in_order
from tilemu.tiling import tmp_size
from tilemu.tiling.elementwise import REUSES_SOURCE

_SPOIL = Op("the call, with is_reuse_source", lambda dst: (), taint=lambda marks, values: ())


class QuantConfig(NamedTuple):
    """With both `calc_count` and `work_local_size` set, they replace the count and the scratch size."""

    calc_count: int = 0
    offset_count: int = 0
    scale_count: int = 0
    work_local_size: int = 0


def _record(
    name: str,
    function: Function,
    dst: UbView,
    sources: dict[str, UbView],
    count: int | None,
    temp_buffer: UbView | None,
    sizes: tuple[int, int] | None = None,
    scalar_type: DType | None = None,
    params: tuple[Any, ...] = (),
    **flags: bool,
) -> Instruction:
    """`sizes` replaces the least and the most scratch that `tmp_size` gives for these flags."""
    restore_mask()
    src = next(iter(sources.values()))
    count, dtype = element_count(count, src), src.dtype
    op = Op(f"adv.{name}", function.value, pairs(function.types))
    writes = (dst.operand("dst", (count,)),)
    reads = tuple([view.operand(role, (count,)) for role, view in sources.items()])
    if not (check_types(op, dst.dtype, *[operand.dtype for operand in reads]) and count):
        return Instruction(op, writes, reads, params=params, scalar=scalar_type)
    if not function.allows_in_place:
        for operand in reads:
            forbid_in_place(op.name, writes[0], operand, harmful=dtype in function.breaks_in_place)
    scratch = Scratch(op.name, temp_buffer)
    least, most = sizes or tmp_size(name, count, dtype, current_core().chip, **flags)
    scratch.require(least)
    piece = count if scratch.size >= most else max(BLOCK, count * scratch.size // most // BLOCK * BLOCK)
    widens = dtype.itemsize == 2 and function.widens
    steps = "cast " * (len(sources) + 1) * widens + function.steps
    work = sequences.Deferred(sequences.in_pieces, steps, count, piece, 4 if widens else dtype.itemsize)
    return Instruction(op, writes, reads, scratch.operands(most), params, work, scalar=scalar_type)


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
        yield Instruction(_SPOIL, reads=record.writes, scratch=record.reads)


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


CALLS = tuple(map(_math, FUNCTIONS))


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
        yield _record("exp", functions.EXP, dst, {"src": src}, count, temp_buffer, sizes=(0, 0))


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
    return _record("power", function, dst, tensors, count, temp_buffer, scalar_type=exponent, scalar=len(tensors) == 1)


@instruction
def xor(
    dst: UbView,
    src0: UbView,
    src1: UbView,
    count: int | None = None,
    temp_buffer: UbView | None = None,
    is_reuse_source: bool = False,
) -> Instruction:
    """dst = src0 ^ src1."""
    return _record("xor", functions.XOR, dst, {"src0": src0, "src1": src1}, count, temp_buffer)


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


@instruction
def swiglu(
    dst_tensor: UbView,
    src_tensor0: UbView,
    src_tensor1: UbView,
    scalar_value: float = 1.0,
    shared_tmp_buffer: UbView | None = None,
    cal_count: int | None = None,
) -> Instruction:
    """dst = src0 * src1 * sigmoid(scalar_value * src1)."""
    sources = {"src0": src_tensor0, "src1": src_tensor1}
    beta = dst_tensor.dtype.type(scalar_value)
    return _record("swiglu", functions.SWIGLU, dst_tensor, sources, cal_count, shared_tmp_buffer, params=(beta,))


def _quant(
    dst: UbView,
    src: UbView,
    scale: float,
    offset: float,
    count: int | None = None,
    temp_buffer: UbView | None = None,
    reuse_source: bool = False,
    config: QuantConfig | None = None,
) -> Instruction:
    """dst = int8(src * scale + offset). Every step rounds to half, also for float data."""
    sizes = None
    if config and config.calc_count and config.work_local_size:
        count, sizes = config.calc_count, (config.work_local_size, config.work_local_size)
    params = (np.float16(np.float32(offset)),)
    record = _record("quant", functions.QUANT, dst, {"src": src}, count, temp_buffer, sizes, src.dtype, params)
    return in_order(record, BLOCK) if dst.address == src.address else record


power = instruction(_power, name="power", scalar="src1")
axpy = instruction(_axpy, name="axpy", scalar="scalar")
quant = instruction(_quant, name="quant", scalar="scale")
