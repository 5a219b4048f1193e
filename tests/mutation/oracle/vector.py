"""Vector instructions, one repeat after another. An operand is a tensor and its lanes' addresses in each repeat."""

from functools import partial

import numpy as np
from mutation.oracle.machine import this_core
from mutation.oracle.memory import bytes_of
from mutation.oracle.tensors import BLOCK, issue, require, round_up

REPEAT = 256


def _counted(tensor, count, width):
    require(count >= 0, "range")
    addresses = tensor.address + np.arange(count) * tensor.dtype.sizeof()
    return tensor, [addresses[first : first + width] for first in range(0, count, width)]


def _masked(tensor, mask, repeats, block_stride, repeat_stride, block_bits=16, repeat_bits=8):
    size = tensor.dtype.sizeof()
    require(0 <= repeats < 256 and 0 <= block_stride < 2**block_bits and 0 <= repeat_stride < 2**repeat_bits, "range")
    if isinstance(mask, list):
        lanes = [lane for lane in range(REPEAT // size) if mask[lane // 64] >> lane % 64 & 1]
    else:
        require(0 <= mask <= REPEAT // size, "range")
        lanes = range(mask)
    offsets = np.array([lane * size // BLOCK * block_stride * BLOCK + lane * size % BLOCK for lane in lanes], int)
    return tensor, [tensor.address + repeat * repeat_stride * BLOCK + offsets for repeat in range(repeats) if lanes]


def _operands(tensors, form, **widths):
    """`form` is (count,), or (mask, repeats, all block strides and then all repeat strides)."""
    if len(form) == 1:
        return [_counted(t, *form, REPEAT // max(t.dtype.sizeof() for t in tensors)) for t in tensors]
    mask, repeats, strides = form
    return [_masked(t, mask, repeats, *strides[i :: len(tensors)], **widths) for i, t in enumerate(tensors)]


def _touch(how, operand, align=BLOCK):
    tensor, repeats = operand
    return tensor.touch(how, np.concatenate([[], *repeats]), tensor.dtype.sizeof(), align)


def _byte_sets(operand):
    tensor, repeats = operand
    return [set(bytes_of(repeat, tensor.dtype.sizeof()).reshape(-1).tolist()) for repeat in repeats]


def _check_overlap(dst, src, in_lane, may_accumulate):
    machine, written = this_core().machine, set()
    for writes, reads, to, source in zip(_byte_sets(dst), _byte_sets(src), dst[1], src[1], strict=True):
        if reads & written and not may_accumulate:
            machine.harm("overlap")
        elif in_lane and reads & writes and not np.array_equal(to, source):
            machine.lapse("overlap")
        written |= writes


def spoil(ub, touch):
    ub.known[list(touch.bytes)] = False


def _run(function, dst, *sources, align=BLOCK, in_lane=True, accumulates=False, scratch=(), relayed=False):
    """`function(values, known)` gets one array of each for every source, and returns one of each."""
    touches = [_touch("write", dst, align), *(_touch("read", source) for source in sources), *scratch]
    for index, source in enumerate(sources):
        if touches[0].conflicts(touches[1 + index]):
            _check_overlap(dst, source, in_lane, accumulates and index == 1)

    held = []  # a result on its way to the scalar pipe

    def action(state, _):
        ub = state[dst[0].memory]
        for repeat, to in enumerate(dst[1]):
            loaded = [ub.load(addresses[repeat], tensor.dtype.numpy) for tensor, addresses in sources]
            results = function([values for values, _ in loaded], [known for _, known in loaded])
            for touch in scratch:
                spoil(ub, touch)
            (held.append if relayed else partial(store, ub))((to, dst[0].dtype.numpy, *results))

    def store(ub, result):
        ub.store(*result)

    issue("V", touches[relayed:], action)
    if relayed:
        this_core().flag_pair("V_S")
        issue("S", touches[:1], lambda state, _: held and store(state[dst[0].memory], held.pop()))
        this_core().flag_pair("S_V")
        this_core().flag_pair("S_MTE3")


def _by_lane(function):
    return lambda values, known: (function(*values), np.all(known, axis=0))


def _unary(function, dst, src, *form):
    _run(_by_lane(function), *_operands((dst, src), form))


def _binary(function, dst, src0, src1, *form):
    stays = len(form) > 1 and 0 in (form[2][3], form[2][5])
    accumulates = stays and function is not np.divide and dst.dtype.numpy.name in ("float16", "float32", "int32")
    _run(_by_lane(function), *_operands((dst, src0, src1), form, block_bits=8), accumulates=accumulates)


def _with_scalar(function, dst, src, scalar, *form):
    _unary(lambda x: function(x, src.dtype.numpy.type(scalar)), dst, src, *form)


def duplicate(dst, scalar, *form):
    _run(_by_lane(lambda: scalar), *_operands((dst,), form if len(form) == 1 else (*form[:2], form[2:])))


def cast(dst, src, mode, count):
    _run(_by_lane(lambda x: x), *_operands((dst, src), (count,)), in_lane=False)


def _as_bytes(operand):
    """A move keeps each byte's own definedness."""
    tensor, repeats = operand
    size = tensor.dtype.sizeof()
    return tensor.reinterpret_cast(type(tensor.dtype)(np.uint8)), [bytes_of(at, size).reshape(-1) for at in repeats]


def copy(dst, src, *form):
    _run(_by_lane(lambda x: x), *map(_as_bytes, _operands((dst, src), form, repeat_bits=12)))


def brcb(dst, src, repeats, strides):
    require(strides[0] > 0, "range")
    size = dst.dtype.sizeof()
    to, source = _masked(dst, REPEAT // size, repeats, *strides, repeat_bits=16), _counted(src, 8 * repeats, 8)
    if _touch("write", to).conflicts(_touch("read", source)):
        this_core().machine.lapse("overlap")
    spread = src, [addresses.repeat(BLOCK // size) for addresses in source[1]]
    _run(_by_lane(lambda x: x), _as_bytes(to), _as_bytes(spread))


def _reduce(function, dst, source, dst_stride=0, scratch=()):
    size = dst.dtype.sizeof()
    to = dst, [np.array([dst.address + repeat * dst_stride * size]) for repeat in range(len(source[1]))]
    options = {"align": size, "in_lane": False, "scratch": scratch, "relayed": bool(scratch)}
    _run(lambda values, known: (function(values[0]), known[0].all()), to, source, **options)


def _whole_reduce(function, dst, src, mask, repeats, dst_stride, block_stride, repeat_stride, order=None):
    require(0 <= dst_stride < 2**16, "range")
    _reduce(function, dst, _masked(src, mask, repeats, block_stride, repeat_stride, repeat_bits=16), dst_stride)


def _largest(values):
    return values[values.argmax()]


def reduce_sum(dst, src, scratch, count):
    """The count form sums its repeats in a register, so it leaves the scratch alone."""
    _reduce(np.sum, dst, _counted(src, count, max(count, 1)), scratch=[scratch_touch(scratch, 0)])


def reduce_max(dst, src, scratch, count):
    """The scratch takes a value and an index for each repeat."""
    size, source = src.dtype.sizeof(), _counted(src, count, max(count, 1))
    _reduce(_largest, dst, source, scratch=[scratch_touch(scratch, round_up(2 * size * -(-count * size // REPEAT)))])


def scratch_touch(tensor, size):
    require(not size or tensor.address + size <= tensor.allocation.bytes.stop, "tmp-too-small")
    return tensor.touch("write", tensor.address + np.arange(size))


_BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "max": np.maximum}
CALLS = {
    **{name: partial(_binary, function) for name, function in _BINARY.items()},
    **{name: partial(_with_scalar, _BINARY[name[:-1]]) for name in ("adds", "muls")},
    **{name: partial(_unary, getattr(np, name)) for name in ("exp", "sqrt")},
    **{call.__name__: call for call in (duplicate, cast, copy, brcb, reduce_sum, reduce_max)},
    "whole_reduce_sum": partial(_whole_reduce, np.sum),
    "whole_reduce_max": partial(_whole_reduce, _largest),
}
