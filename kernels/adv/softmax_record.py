"""From a softmax call and its tensors to one checked instruction record."""

from itertools import combinations, product

import numpy as np

from tilemu.emulator.checks.operands import check_types
from tilemu.emulator.chips import BLOCK
from tilemu.emulator.decoders.addressing import restore_mask
from tilemu.emulator.isa.types import pairs
from tilemu.emulator.memory.footprints import first_shared_byte
from tilemu.emulator.records import Instruction, Op, Operand
from tilemu.emulator.reporting import report
from tilemu.emulator.runtime.scratch import Scratch
from tilemu.emulator.runtime.tensors import UbView
from tilemu.kernels.adv import sequences
from tilemu.kernels.adv.operands import forbid_in_place, in_order, report_defect
from tilemu.kernels.adv.routines import leave_mask
from tilemu.kernels.adv.softmax_rows import Rows
from tilemu.tiling import FRACTAL, SoftMaxTiling, round_up, softmax_defects
from tilemu.tiling.costs import BASIC_ROWS, LANES
from tilemu.tiling.softmax_call import SoftmaxCall

Tensors = dict[str, UbView]  # by role

_FLOATS = pairs("f16 f32")
_NEUTRAL = {"softmax": -np.inf, "log_softmax": -np.inf, "softmax_flash_v2": -np.inf, "softmax_grad": 0}
_IN_SRC_TYPE = ("dst", "src", "grad", "exp_max")
_MAY_BE_IN_PLACE = {("dst", "src"), ("dst", "grad"), ("sum", "in_sum"), ("max", "in_max")}


def record(call: SoftmaxCall, outputs: Tensors, inputs: Tensors, temp_buffer: UbView | None) -> Instruction:
    restore_mask()
    call.check_shape()
    scratch = Scratch(call.name, temp_buffer)
    tiling = None
    if _check_types(call, outputs | inputs) and _check_rows(call, inputs["src"]):
        call.check_options()
        if call.falls_back_on_free_ub and scratch.size < call.least_scratch():
            scratch = Scratch(call.name, None)
        tiling = _tiling(call, scratch)
    covered = tiling.range_m * tiling.split_m + tiling.tail_m if tiling else call.ori_m
    writes, reads = _operands(call, outputs, call.m), _operands(call, inputs, call.m)
    if covered < call.m and not _have_room(writes, reads):
        writes, reads = _operands(call, outputs, covered), _operands(call, inputs, covered)
    for dst, src in product(writes, reads):
        allowed = (dst.role, src.role) in _MAY_BE_IN_PLACE
        if not allowed or call.api == "log_softmax":
            forbid_in_place(call.name, dst, src, harmful=not allowed)
    rows = Rows(call, covered, tuple([(out.dtype, out.footprint.shape) for out in writes]), len(reads))
    used, work = 0, sequences.Deferred(sequences.softmax, call, tiling) if tiling else ()
    if tiling:
        used = call.chunk_scratch(tiling.split_m) if call.chip.softmax_in_chunks else call.least_scratch()
    op, kept = (
        Op(call.name, rows.compute, taint=rows.taint, neutral=_NEUTRAL.get(call.api), extent=(call.ori_m, call.ori_k)),
        writes if rows.keeps_padding else (),
    )
    if tiling and not call.half:
        _leave_mask(call, tiling)
    result = Instruction(op, writes, reads + kept, scratch.operands(used), work=work)
    return in_order(result) if call.front and writes[0].address in (reads[0].address, reads[1].address) else result


def _leave_mask(call: SoftmaxCall, tiling: SoftMaxTiling) -> None:
    """Two of the routines for float end without making the mask full again."""
    if call.nz and call.api == "softmax":
        leave_mask((1 << LANES) - 1)
    elif call.front and not (call.nz or call.basic_block) and (tiling.tail_m or tiling.split_m) % BASIC_ROWS:
        leave_mask((1 << BASIC_ROWS) - 1)


def _check_types(call: SoftmaxCall, tensors: Tensors) -> bool:
    like_src = (tensor.dtype for role, tensor in tensors.items() if role in _IN_SRC_TYPE)
    if not check_types(Op(call.name, Rows.compute, _FLOATS), *like_src):
        return False
    found = {tensor.dtype for role, tensor in tensors.items() if role not in _IN_SRC_TYPE}
    fitting = {call.dtype} if call.api == "log_softmax" else {call.dtype, np.dtype(np.float32)}
    if len(found) > 1 or not found <= fitting:
        statistics, allowed = (sorted(dtype.name for dtype in dtypes) for dtypes in (found, fitting))
        summary = f"runs `{call.name}` on {call.dtype.name} with {' and '.join(statistics)} sum and max"
        report("dtype", summary, f"Make them all {', or all '.join(allowed)}.")
        return False
    return True


def _check_rows(call: SoftmaxCall, src: UbView) -> bool:
    itemsize = call.dtype.itemsize
    lengths = [(call.k, FRACTAL if call.nz else BLOCK // itemsize)]
    if (
        call.api == "log_softmax" and src.shape_info and src.shape_info.dims
    ):  # it asserts this whatever the shape argument says
        lengths.append((src.shape_info.dims[-1], BLOCK // itemsize))
    for k, grid in lengths:
        if k % grid:
            report(
                "misaligned",
                f"runs `{call.name}` on rows of {k} {call.dtype.name} ({k * itemsize} bytes), which is not a "
                f"multiple of {grid * itemsize} bytes",
                f"Pad the rows to {round_up(k, grid)} elements, and give {k} as the original length.",
            )
            return False
    return True


def _tiling(call: SoftmaxCall, scratch: Scratch) -> SoftMaxTiling | None:
    needed, documented = call.least_scratch(), call.documented_scratch()
    if not scratch.require(needed, f"The vendor's documented minimum is {documented}." * (documented > needed)):
        return None
    tiling = call.walked_tiling(scratch.size)
    for defect, cure in softmax_defects.find(call, tiling, scratch.size):
        report_defect(call.name, defect, cure)
    return tiling


def _operands(call: SoftmaxCall, tensors: Tensors, rows: int) -> tuple[Operand, ...]:
    return tuple(_operand(call, role, tensor, rows) for role, tensor in tensors.items())


def _operand(call: SoftmaxCall, role: str, tensor: UbView, rows: int) -> Operand:
    """The elements in row order, whatever the layout."""
    itemsize = tensor.dtype.itemsize
    if role not in ("src", "grad") and (role != "dst" or call.front):
        return tensor.operand(role, (rows, 1 if call.narrow else BLOCK // itemsize))
    if not call.nz or call.k % FRACTAL:
        return tensor.operand(role, (rows, call.k))
    width = FRACTAL * itemsize
    return tensor.operand(role, (rows, call.k // FRACTAL, FRACTAL), (width, call.m * width, itemsize))


def _have_room(writes: tuple[Operand, ...], reads: tuple[Operand, ...]) -> bool:
    """Whether the tensors also hold the padding rows, which the library skips and so does not need."""
    return all(operand.address + operand.footprint.hi <= operand.buffer.end for operand in writes + reads) and all(
        a.address == b.address or first_shared_byte(a.footprint, a.address, b.footprint, b.address) is None
        for a, b in combinations(writes + reads, 2)
    )
