"""Vector instructions, one repeat after another. An operand is a tensor and its lanes' addresses in each repeat."""

from copy import deepcopy
from functools import partial

import numpy as np
from mutation.oracle.machine import FULL_MASK, this_core
from mutation.oracle.memory import FILLER, FLAWLESS, UB_BYTES, UNDEFINED, Memory, bytes_of, joined, whole
from mutation.oracle.tensors import BLOCK, Type, flaws_of_scalar, issue, require, round_up

REPEAT = 256


def _counted(tensor, count, width):
    require(count >= 0, "range")
    addresses = tensor.address + np.arange(count) * tensor.dtype.sizeof()
    return tensor, [addresses[first : first + width] for first in range(0, count, width)]


def _lanes(mask, repeats, width):
    """The active lanes of each repeat. A mask goes into the register; None leaves that as it is."""
    core = this_core()
    if isinstance(mask, list):
        core.mask = mask[0] | mask[1] << 64
    elif mask is not None:
        require(mask >= 0 and (core.counter_mode or mask <= width), "range")
        core.mask = mask if core.counter_mode else 2**mask - 1
    if core.counter_mode:
        require((count := core.mask % 2**64) <= 2**20, "range")
        return [range(min(width, count - first)) for first in range(0, count, width)]
    require(0 <= repeats < 256, "range")
    lanes = [lane for lane in range(width) if core.mask >> lane & 1]
    return [lanes] * repeats if lanes else []


def _masked(tensor, mask, repeats, block_stride, repeat_stride, block_bits=16, repeat_bits=8):
    size = tensor.dtype.sizeof()
    require(0 <= block_stride < 2**block_bits and 0 <= repeat_stride < 2**repeat_bits, "range")
    block, within = np.divmod(np.arange(0, REPEAT, size), BLOCK)
    first = tensor.address + block * block_stride * BLOCK + within
    lanes = _lanes(mask, repeats, REPEAT // size)
    return tensor, [first[active] + repeat * repeat_stride * BLOCK for repeat, active in enumerate(lanes)]


def _operands(tensors, form, is_set_mask=True, **widths):
    """`form` is (count,), or (mask, repeats, all block strides and then all repeat strides)."""
    if len(form) == 1:
        this_core().mask, this_core().counter_mode = FULL_MASK, False
        return [_counted(t, *form, REPEAT // max(t.dtype.sizeof() for t in tensors)) for t in tensors]
    mask, repeats, strides = form if is_set_mask else (None, *form[1:])
    return [_masked(t, mask, repeats, *strides[i :: len(tensors)], **widths) for i, t in enumerate(tensors)]


def _touch(how, operand, align=BLOCK):
    tensor, repeats = operand
    return tensor.touch(how, np.concatenate([[], *repeats]), tensor.dtype.sizeof(), align)


def _byte_sets(operand):
    tensor, repeats = operand
    return [set(bytes_of(repeat, tensor.dtype.sizeof()).reshape(-1).tolist()) for repeat in repeats]


def _check_overlap(dst, src, in_lane, may_accumulate, changes_values):
    machine, written = this_core().machine, set()
    for writes, reads, to, source in zip(_byte_sets(dst), _byte_sets(src), dst[1], src[1], strict=True):
        if reads & written and not may_accumulate:
            (machine.harm if changes_values() else machine.lapse)("overlap")
            return
        if in_lane and reads & writes and not np.array_equal(to, source):
            machine.lapse("overlap")
        written |= writes


def _apply(function, dst, sources, before, after):
    """One repeat after another, with the sources from one memory and the results into another."""
    for repeat, to in enumerate(dst[1]):
        loaded = [before.load(addresses[repeat], tensor.dtype.numpy) for tensor, addresses in sources]
        after.store(to, dst[0].dtype.numpy, *function([each[0] for each in loaded], [each[1] for each in loaded]))


def _order_matters(function, dst, sources):
    """Whether, on random data, repeats that read earlier results give other values than if all were read first."""
    noise, rng = Memory(np.zeros(UB_BYTES, np.uint8), FLAWLESS), np.random.default_rng(1)
    for tensor, repeats in sources:
        at, dtype = np.concatenate(repeats), tensor.dtype.numpy
        noise.store(at, dtype, rng.uniform(1, 3 if dtype.kind == "f" else 250, len(at)), FLAWLESS)
    in_turn, read_first = deepcopy(noise), deepcopy(noise)
    _apply(function, dst, sources, in_turn, in_turn)
    _apply(function, dst, sources, noise, read_first)
    return not np.array_equal(in_turn.data, read_first.data)


def spoil(ub, touch):
    ub.flaws[list(touch.bytes)] = UNDEFINED


def _run(function, dst, *sources, align=BLOCK, in_lane=True, accumulates=False, scratch=(), relayed=False):
    """`function(values, flaws)` gets one array of each for every source, and returns one of each."""
    touches = [_touch("write", dst, align), *(_touch("read", source) for source in sources), *scratch]

    def changes_values():
        """Only arithmetic is tried out. Of the moves, which work on bytes, one in place is known to change nothing."""
        if dst[0].dtype.sizeof() == 1:
            return not (in_lane and all(map(np.array_equal, dst[1], sources[0][1])))
        return not in_lane or _order_matters(function, dst, sources)

    for index, source in enumerate(sources):
        if touches[0].conflicts(touches[1 + index]):
            _check_overlap(dst, source, in_lane, accumulates and index == 1, changes_values)

    def action(state, _):
        ub = state[dst[0].memory]
        # A relayed result waits in a register for the scalar pipe.
        _apply(function, dst, sources, ub, state[dst[0].memory, "register"] if relayed else ub)
        for touch in scratch:
            spoil(ub, touch)

    def store_register(state, _):
        for to in dst[1]:
            dtype = dst[0].dtype.numpy
            state[dst[0].memory].store(to, dtype, *state[dst[0].memory, "register"].load(to, dtype))

    issue("V", touches[relayed:], action)
    if relayed:
        this_core().flag_pair("V_S")
        issue("S", touches[:1], store_register)
        this_core().flag_pair("S_V")
        this_core().flag_pair("S_MTE3")


def _by_lane(function, scalar=0, keeps_flaws=True):
    of_scalar = flaws_of_scalar(scalar)
    return lambda values, flaws: (
        function(*values),
        joined(flaws, 0) | of_scalar if flaws and keeps_flaws else of_scalar,
    )


def _unary(function, dst, src, *form, scalar=0, keeps_flaws=True, **options):
    _run(_by_lane(function, scalar, keeps_flaws), *_operands((dst, src), form, **options))


def _folded_into(accumulator, function):
    """Adding to an accumulator, or taking the max with it, is a step of a reduction."""
    machine = this_core().machine

    def fold(values, flaws):
        old, new = flaws[accumulator], flaws[1 - accumulator]
        return np.where(machine.counts(new & ~old), function(*values), values[accumulator]), old | new & ~FILLER

    return fold


def _binary(function, dst, src0, src1, *form, **options):
    stays = len(form) > 1 and 0 in (form[2][3], form[2][5])
    accumulates = stays and function is not np.divide and dst.dtype.numpy.name in ("float16", "float32", "int32")
    folds = function in (np.add, np.maximum) and dst in (src0, src1)
    arithmetic = _folded_into((src0, src1).index(dst), function) if folds else _by_lane(function)
    to, *sources = _operands((dst, src0, src1), form, block_bits=8, **options)
    if (
        function is np.subtract
        and dst.dtype.numpy.kind == "i"
        and all(map(np.array_equal, *(each[1] for each in sources)))
    ):
        arithmetic = _by_lane(lambda *_: 0, keeps_flaws=False)
    _run(arithmetic, to, *sources, accumulates=accumulates)


def _with_scalar(function, dst, src, scalar, *form, **options):
    options["keeps_flaws"] = not (function is np.multiply and scalar == 0 and src.dtype.numpy.kind == "i")
    _unary(lambda x: function(x, src.dtype.numpy.type(scalar)), dst, src, *form, scalar=scalar, **options)


def duplicate(dst, scalar, *form):
    _run(_by_lane(lambda: scalar, scalar), *_operands((dst,), form if len(form) == 1 else (*form[:2], form[2:])))


def cast(dst, src, mode, count):
    _run(_by_lane(lambda x: x), *_operands((dst, src), (count,)), in_lane=False)


def _as_bytes(operand):
    """A move keeps each byte's own flaws."""
    tensor, repeats = operand
    size = tensor.dtype.sizeof()
    return tensor.reinterpret_cast(Type(np.uint8)), [bytes_of(at, size).reshape(-1) for at in repeats]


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
    machine = this_core().machine

    def reduce(values, flaws):
        counted = values[0][machine.counts(flaws[0])]
        is_filler = np.bitwise_and.reduce(flaws[0]) & FILLER
        return function(counted if counted.size else values[0]), joined(flaws[0], 0) & ~FILLER | is_filler

    _run(reduce, to, source, **options)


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


def _bits(tensor, source):
    """The bytes that hold a bit for each lane of the source."""
    bytes_in_repeat = REPEAT // source[0].dtype.sizeof() // 8
    return _counted(tensor.reinterpret_cast(Type(np.uint8)), -(-sum(map(len, source[1])) // 8), bytes_in_repeat)


def _bit_of_each_lane(count):
    return np.uint32(0x01010101) << np.arange(count, dtype=np.uint32) % 8


def compare_scalar(dst, src, scalar, mode, count):
    def compare(values, flaws):
        holds = {"GT": np.greater, "LT": np.less}[mode](values[0], src.dtype.numpy.type(scalar))
        by_bit = np.pad(flaws[0] & _bit_of_each_lane(len(holds)), (0, -len(holds) % 8))
        return np.packbits(holds, bitorder="little"), joined(by_bit.reshape(-1, 8), 1)

    source = _counted(src, count, REPEAT // src.dtype.sizeof())
    _run(compare, _bits(dst, source), source, in_lane=False)


def select(dst, choice, src, scalar, mode, count):
    of_scalar = flaws_of_scalar(scalar)

    def choose(values, flaws):
        lanes = len(values[0])
        chosen = np.unpackbits(values[1], count=lanes, bitorder="little")
        of_choice = whole(flaws[1].repeat(8)[:lanes] & _bit_of_each_lane(lanes))
        return np.where(chosen, values[0], scalar), np.where(chosen, flaws[0], of_scalar) | of_choice

    to, source = _operands((dst, src), (count,))
    _run(choose, to, source, _bits(choice, source))


def gather(dst, src, offsets, base, count):
    """The addresses are those of the run in program order."""
    machine, size = this_core().machine, src.dtype.sizeof()
    to, table = _operands((dst, offsets), (count,))
    _touch("read", table)
    loaded = [machine.state[src.memory].load(repeat, np.dtype(np.uint32)) for repeat in table[1]]
    for values, flaws in loaded:
        require(not np.any(flaws & UNDEFINED), "uninitialized")
        require(not np.any(values % size), "misaligned")
        machine.state.let_out(flaws, 0)
    source = src, [src.address + base + values.astype(int) for values, _ in loaded]
    _run(lambda values, flaws: (values[0], flaws[0]), to, source, table)


def set_vector_mask(count, dtype, mode):
    require(0 <= count < 2**32 and mode == "COUNTER", "range")
    this_core().mask = count


def scratch_touch(tensor, size):
    require(not size or tensor.address + size <= tensor.allocation.bytes.stop, "tmp-too-small")
    return tensor.touch("write", tensor.address + np.arange(size))


_BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
}
_BINARY |= {"max": np.maximum, "min": np.minimum}
CALLS = {
    **{name: partial(_binary, function) for name, function in _BINARY.items()},
    **{name: partial(_with_scalar, _BINARY[name[:-1]]) for name in ("adds", "muls", "maxs", "mins")},
    **{name: partial(_unary, function) for name, function in {"exp": np.exp, "sqrt": np.sqrt, "ln": np.log}.items()},
    **{call.__name__: call for call in (compare_scalar, select, gather, set_vector_mask)},
    "set_mask_count": lambda: setattr(this_core(), "counter_mode", True),
    "set_mask_norm": lambda: setattr(this_core(), "counter_mode", False),
    "reset_mask": lambda: setattr(this_core(), "mask", FULL_MASK),
    **{call.__name__: call for call in (duplicate, cast, copy, brcb, reduce_sum, reduce_max)},
    "whole_reduce_sum": partial(_whole_reduce, np.sum),
    "whole_reduce_max": partial(_whole_reduce, _largest),
}
