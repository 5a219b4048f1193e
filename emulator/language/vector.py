"""Lane-by-lane vector calls. Each family is one pair of decoders, shared by all of its rows in the table."""

from collections.abc import Callable
from typing import Any

from tilemu.emulator.checks.operands import check_types, within
from tilemu.emulator.core import current_core, report
from tilemu.emulator.isa.table import OPS
from tilemu.emulator.lanes import Lanes
from tilemu.emulator.language.addressing import (
    Mask,
    Walk,
    count_lanes,
    lane_width,
    library_scratch,
    mask_lanes,
    vector_operand,
    walks,
)
from tilemu.emulator.language.calls import Call, instruction
from tilemu.emulator.language.local_tensor import LocalTensor
from tilemu.emulator.language.params import BinaryRepeatParams, CopyRepeatParams, UnaryRepeatParams
from tilemu.emulator.records import Instruction, Work

UNARY, BINARY = ("dst", "src"), ("dst", "src0", "src1")
Finish = Callable[[Instruction], None]


def lanewise(
    name: str, tensors: tuple[LocalTensor, ...], lanes: Lanes, strides: list[Walk] | None, *finishes: Finish
) -> Instruction:
    """The record for `tensors` = (dst, *sources); `strides` is None in the count form."""
    op = OPS[name]
    check_types(op, *(tensor.dtype.dtype for tensor in tensors))
    roles = BINARY if len(tensors) == 3 else UNARY
    dst, *sources = (
        vector_operand(tensor, roles[index], lanes, strides[index] if strides else None)
        for index, tensor in enumerate(tensors)
    )
    work = (Work(op, 256 // lanes.width, lanes.repeats),)
    record = Instruction(op, (dst,), tuple(sources), work=work, counted=strides is None)
    for finish in finishes:
        finish(record)
    return record


def _reads_dst(record: Instruction) -> None:
    record.reads += record.writes


def _takes_scalar(record: Instruction) -> None:
    record.scalar = (record.reads or record.writes)[0].dtype


def _converts(record: Instruction) -> None:
    record.params = (record.writes[0].dtype,)


def dequantises(record: Instruction) -> None:
    deq = current_core().modes.deq
    if deq is None or len(deq) != 1:
        report("uninitialized", f"runs {record.op.name} with no scale set", "Call set_deq_scale(scale) first.")
    record.params = deq if deq and len(deq) == 1 else (1.0,)


def _borrows_scratch(record: Instruction) -> None:
    record.scratch = (library_scratch(),)


def _unary(name: str) -> Call:
    def by_count(dst: LocalTensor, src: LocalTensor, count: int) -> Instruction:
        return lanewise(name, (dst, src), count_lanes(count, lane_width(dst, src)), None)

    def by_mask(
        dst: LocalTensor,
        src: LocalTensor,
        mask: Mask,
        repeat_times: int,
        repeat_params: UnaryRepeatParams,
        is_set_mask: bool = True,
    ) -> Instruction:
        lanes = mask_lanes(mask if is_set_mask else None, repeat_times, lane_width(dst, src))
        return lanewise(name, (dst, src), lanes, walks(repeat_params, UNARY))

    return instruction(by_count, by_mask, name=name)


def _binary(name: str, *finishes: Finish) -> Call:
    def by_count(
        dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, count: int, is_set_mask: bool = True
    ) -> Instruction:
        return lanewise(name, (dst, src0, src1), count_lanes(count, lane_width(dst, src0)), None, *finishes)

    def by_mask(
        dst: LocalTensor,
        src0: LocalTensor,
        src1: LocalTensor,
        mask: Mask,
        repeat_times: int,
        repeat_params: BinaryRepeatParams,
        is_set_mask: bool = True,
    ) -> Instruction:
        if type(repeat_times) is int and 127 < repeat_times < 256:
            summary = f"pyasc rejects a constant repeat_times of {repeat_times} in a binary call"
            report("portability", summary, "Keep it at most 127, or pass it as a runtime value.")
        lanes = mask_lanes(mask if is_set_mask else None, repeat_times, lane_width(dst, src0))
        return lanewise(name, (dst, src0, src1), lanes, walks(repeat_params, BINARY, block_bits=8), *finishes)

    return instruction(by_count, by_mask, name=name)


def _with_scalar(name: str, *finishes: Finish, shifts: bool = False) -> Call:
    def decode(dst: LocalTensor, src: LocalTensor, scalar: Any, lanes: Lanes, strides: Any) -> Instruction:
        if not shifts:
            return lanewise(name, (dst, src), lanes, strides, _takes_scalar, *finishes)
        record = lanewise(name, (dst, src), lanes, strides)
        record.params = (within("the shift", int(scalar), 0, src.dtype.bitwidth),)
        return record

    def by_count(
        dst: LocalTensor, src: LocalTensor, scalar: float, count: int, is_set_mask: bool = True
    ) -> Instruction:
        width = lane_width(dst, src)
        return decode(dst, src, scalar, count_lanes(count, width) if is_set_mask else mask_lanes(None, 1, width), None)

    def by_mask(
        dst: LocalTensor,
        src: LocalTensor,
        scalar: float,
        mask: Mask,
        repeat_times: int,
        repeat_params: UnaryRepeatParams,
        is_set_mask: bool = True,
    ) -> Instruction:
        lanes = mask_lanes(mask if is_set_mask else None, repeat_times, lane_width(dst, src))
        return decode(dst, src, scalar, lanes, walks(repeat_params, UNARY))

    return instruction(by_count, by_mask, name=name, scalar="" if shifts else "scalar")


def _duplicate_by_count(dst: LocalTensor, scalar: float, count: int, is_set_mask: bool = True) -> Instruction:
    return lanewise("duplicate", (dst,), count_lanes(count, lane_width(dst)), None, _takes_scalar)


def _duplicate_by_mask(
    dst: LocalTensor,
    scalar: float,
    mask: Mask,
    repeat_times: int,
    dst_block_stride: int,
    dst_repeat_stride: int,
    is_set_mask: bool = True,
) -> Instruction:
    lanes = mask_lanes(mask if is_set_mask else None, repeat_times, lane_width(dst))
    return lanewise("duplicate", (dst,), lanes, walks((dst_block_stride, dst_repeat_stride), UNARY), _takes_scalar)


def _vector_index(dst: LocalTensor, lanes: Lanes, strides: list[Walk] | None) -> Instruction:
    record = lanewise("create_vec_index", (dst,), lanes, strides, _takes_scalar)
    record.params = (lanes,)
    return record


def _index_by_count(dst: LocalTensor, first_value: float, count: int) -> Instruction:
    return _vector_index(dst, count_lanes(count, lane_width(dst)), None)


def _index_by_mask(
    dst: LocalTensor, first_value: float, mask: Mask, repeat_times: int, dst_blk_stride: int, dst_rep_stride: int
) -> Instruction:
    lanes = mask_lanes(mask, repeat_times, lane_width(dst))
    return _vector_index(dst, lanes, walks((dst_blk_stride, dst_rep_stride), UNARY))


def _copy(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask,
    repeat_time: int,
    repeat_params: CopyRepeatParams,
    is_set_mask: bool = True,
) -> Instruction:
    lanes = mask_lanes(mask if is_set_mask else None, repeat_time, lane_width(dst))
    if current_core().modes.counter:  # here the counter is the length of each repeat, which may be any
        repeats = within("repeat_time", repeat_time, 0, 255)
        width = within("the counter mask", lanes.total, 1, 2**16)
        lanes = Lanes(width, repeats, (1 << width) - 1, repeats * lanes.total)
    record = lanewise("copy", (dst, src), lanes, walks(repeat_params, UNARY, repeat_bits=12))
    per_repeat = -(-lanes.width // lane_width(dst))
    record.work = (Work(record.op, dst.dtype.sizeof(), lanes.repeats * per_repeat),)
    return record


CALLS: dict[str, Call] = {
    **{name: _unary(name) for name in ("abs", "relu", "exp", "ln", "sqrt", "rsqrt", "reciprocal", "bitwise_not")},
    **{name: _binary(name) for name in ("add", "sub", "mul", "div", "max", "min", "add_relu", "sub_relu")},
    **{name: _binary(name) for name in ("bitwise_and", "bitwise_or")},
    **{name: _binary(name, _reads_dst) for name in ("mul_add_dst", "fused_mul_add", "fused_mul_add_relu")},
    **{name: _binary(name, _converts) for name in ("add_relu_cast", "sub_relu_cast", "mul_cast")},
    **{name: _with_scalar(name) for name in ("adds", "muls", "maxs", "mins", "leaky_relu")},
    **{name: _with_scalar(name, shifts=True) for name in ("shift_left", "shift_right")},
    "add_deq_relu": _binary("add_deq_relu", dequantises, _borrows_scratch),
    "axpy": _with_scalar("axpy", _reads_dst),
    "copy": instruction(_copy, name="copy"),
    "duplicate": instruction(_duplicate_by_count, _duplicate_by_mask, name="duplicate", scalar="scalar"),
    "create_vec_index": instruction(_index_by_count, _index_by_mask, name="create_vec_index", scalar="first_value"),
}
