"""Copies between GM and the UB, as a list of source and destination bytes."""

from collections import namedtuple

import numpy as np
from mutation.oracle.machine import this_core
from mutation.oracle.memory import FILLER, GIVEN, STALE, UNDEFINED
from mutation.oracle.tensors import BLOCK, issue, require, round_up

DataCopyParams = namedtuple("DataCopyParams", "count length src_gap dst_gap", defaults=(1, 0, 0, 0))
DataCopyExtParams = namedtuple("DataCopyExtParams", "count length src_gap dst_gap unused", defaults=(1, 0, 0, 0, 0))
DataCopyPadExtParams = namedtuple("DataCopyPadExtParams", "dtype is_pad left right value", defaults=(False, 0, 0, 0))
_ATOMICS = {"add": np.add, "max": np.maximum, "min": np.minimum}


def _bursts(tensor, count, length, pitch):
    return tensor.address + np.arange(count)[:, None] * pitch + np.arange(length)


def _load(dst, to, src, source, start=0, fill=None):
    """Each burst lands at `start` in its row of `to`; `fill(bursts)` is the element for the rest, if any."""
    touches = [dst.touch("write", to), src.touch("read", source)]

    def action(state, _):
        ub, bursts = state[dst.memory], state[src.memory].data[source]
        ub.flaws[to] = FILLER | GIVEN if fill else UNDEFINED
        if fill and to.size:
            ub.data[to] = np.tile(fill(bursts), to.shape[1] // dst.dtype.sizeof())
        data = to[:, start : start + source.shape[1]]
        ub.data[data], ub.flaws[data] = bursts, state[src.memory].flaws[source] | GIVEN

    issue("MTE2", touches, action)


def _store(dst, to, src, source):
    """A workspace takes undefined and stale bytes, which stay so."""
    keeps_flaws = this_core().machine.roles[dst.memory] == "workspace" and not this_core().atomic
    atomic, dtype = this_core().atomic, dst.dtype.numpy
    touches = [src.touch("read", source), dst.touch(f"{atomic} {dtype}" if atomic else "write", to)]

    def action(state, instruction):
        ub, gm = state[src.memory], state[dst.memory]
        values, flaws = ub.data[source], ub.flaws[source]
        if dtype.kind == "f" and values.size:
            is_excused = flaws[:, :: dtype.itemsize] & (GIVEN | UNDEFINED) != 0
            if not np.all(np.isfinite(values.view(dtype)) | is_excused):
                state.leaks.add(("non-finite", instruction.line))
        if atomic and values.size:
            values = _ATOMICS[atomic](gm.data[to].view(dtype), values.view(dtype)).view(np.uint8)
            flaws = flaws | gm.flaws[to]
        gm.data[to], gm.flaws[to] = values, flaws & (UNDEFINED | STALE) if keeps_flaws else 0
        if not keeps_flaws:
            state.let_out(flaws, instruction.line)

    issue("MTE3", touches, action)


def data_copy(dst, src, params):
    if not isinstance(params, DataCopyParams):
        require(params >= 0, "range")
        blocks, rest = divmod(params * src.dtype.sizeof(), BLOCK)
        if rest:
            this_core().machine.lapse("truncated-copy")
        params = DataCopyParams(1, blocks)
    require(params.count < 2**12 and all(0 <= value < 2**16 for value in params), "range")
    to = _bursts(dst, params.count, params.length * BLOCK, (params.length + params.dst_gap) * BLOCK)
    source = _bursts(src, params.count, params.length * BLOCK, (params.length + params.src_gap) * BLOCK)
    (_store if dst.in_gm else _load)(dst, to, src, source)


def data_copy_pad(dst, src, params, pad=None):
    """Gaps count bytes in GM and blocks in the UB, where each burst takes whole blocks."""
    count, length, src_gap, dst_gap, _ = params
    size, pad = src.dtype.sizeof(), pad or DataCopyPadExtParams(src.dtype)
    require(min(params) >= 0 and count < 2**12 and length % size == 0, "range")
    if dst.in_gm:
        source = _bursts(src, count, length, round_up(length) + src_gap * BLOCK)
        return _store(dst, _bursts(dst, count, length, length + dst_gap), src, source)
    require(0 <= pad.left * size <= BLOCK and 0 <= pad.right * size <= BLOCK, "range")
    row = round_up(pad.left * size + length + pad.right * size) if length else 0

    core = this_core()
    if pad.is_pad:
        core.pad_value = np.array([pad.value], dst.dtype.numpy).tobytes()
    value = np.frombuffer(core.pad_value.ljust(size, b"\0")[:size], np.uint8)

    def fill(bursts):
        return value if pad.left or pad.right else bursts[:, :size]

    to, source = _bursts(dst, count, row, row + dst_gap * BLOCK), _bursts(src, count, length, length + src_gap)
    return _load(dst, to, src, source, pad.left * size, fill if core.pad_value or not (pad.left or pad.right) else None)
