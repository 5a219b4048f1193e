"""Loads and stores of the scalar unit. `None` stands for a value that is not being computed."""

from typing import Any

import numpy as np

from tilemu.emulator.checks.gm_races import READ, WRITE, GmAccess
from tilemu.emulator.checks.operands import check_ub_bounds, report_gm_bounds
from tilemu.emulator.checks.outputs import report_unwritten_use
from tilemu.emulator.checks.suspects import report_stale_gm
from tilemu.emulator.checks.ub_races import Access
from tilemu.emulator.checks.undefined import report_undefined
from tilemu.emulator.dtypes import BYTE, DType
from tilemu.emulator.machine.core import Core
from tilemu.emulator.memory.footprints import contiguous
from tilemu.emulator.memory.gm import Argument
from tilemu.emulator.memory.ub import Buffer
from tilemu.emulator.records import Operand, S, ScalarOp
from tilemu.emulator.reporting import report

_BYTES = {size: contiguous((size,), 1) for size in (1, 2, 4, 8, 16)}
_DEFINED = {size: bytes(size) for size in _BYTES}
_UB_OPS = (ScalarOp.UB_LOAD, ScalarOp.UB_STORE)
_GM_OPS = (ScalarOp.GM_LOAD, ScalarOp.GM_STORE)


def _touch_ub(core: Core, buffer: Buffer, address: int, size: int, writes: bool) -> bool:
    outside = not buffer.start <= address <= buffer.start + buffer.size - size or not 0 <= address < core.ub.size
    if outside and not check_ub_bounds(core.ub, buffer, address, address + size, "writes" if writes else "reads"):
        return False
    core.races.check((Access(buffer, address, _BYTES[size], writes, core.site),), S, core.step())
    core.trace(_UB_OPS[writes])
    return True


def load_ub(core: Core, buffer: Buffer, address: int, dtype: DType) -> Any:
    ub, size, suspects = core.ub, dtype.itemsize, core.suspects
    if not _touch_ub(core, buffer, address, size, False):
        return dtype.type(0) if core.compute else None
    value = ub.elements[dtype][address] if core.compute else None
    if not ub.undefined.bytes.startswith(_DEFINED[size], address):
        report_undefined(ub, buffer, address, "reads as a scalar")
    elif suspects.shadows or buffer in suspects.unfilled or ub.queues_have_aliases:
        suspects.load_scalar(Operand("src", buffer, address, BYTE, _BYTES[size]), value, core.site)
    return value


def store_ub(core: Core, buffer: Buffer, address: int, dtype: DType, value: Any) -> None:
    ub, size, suspects = core.ub, dtype.itemsize, core.suspects
    if _touch_ub(core, buffer, address, size, True):
        if suspects.shadows or suspects.made_scalars or buffer in suspects.unfilled or ub.queues_have_aliases:
            suspects.store_scalar(Operand("dst", buffer, address, BYTE, _BYTES[size]), value)
        ub.undefined.memory[address : address + size] = _DEFINED[size]
        if core.compute:
            ub.elements[dtype][address] = value


def _touch_gm(core: Core, argument: Argument, offset: int, access: GmAccess, values: Any = None) -> bool:
    core.step()
    size = access.footprint.hi
    if not 0 <= offset <= argument.size - size:
        report_gm_bounds(argument, offset, offset + size, "writes" if access.kind else "reads")
        return False
    caches = core.launch.scalar_caches[argument]
    if not caches.holds(core, offset):
        core.trace(ScalarOp.GM_MISS)
    (caches.store if access.kind else caches.load)(core, access.site, offset, size)
    core.launch.arguments[argument].check(core, access, offset, values)
    core.trace(_GM_OPS[access.kind])
    return True


def load_gm(core: Core, argument: Argument, offset: int, dtype: DType) -> Any:
    footprint = _BYTES[dtype.itemsize]
    inside = _touch_gm(core, argument, offset, GmAccess(READ, S, footprint, core.site))
    in_slack = not inside and 0 <= offset <= argument.slack_end - footprint.hi
    if in_slack or (inside and argument.has_undefined and argument.written.missing(footprint, offset) is not None):
        report_unwritten_use(argument, offset, "reads")
    elif argument.fresh and argument.fresh.missing(footprint, offset) is not None:
        report_stale_gm(argument.name)
    if not core.compute:
        return None
    return np.frombuffer(argument.bytes, dtype, 1, offset)[0] if inside else dtype.type(0)


def store_gm(core: Core, argument: Argument, offset: int, dtype: DType, value: Any) -> None:
    footprint = _BYTES[dtype.itemsize]
    values = np.array([value], dtype).view(np.uint8) if core.compute else None
    if not _touch_gm(core, argument, offset, GmAccess(WRITE, S, footprint, core.site), values):
        return
    argument.note_store(core.index, core.site, offset, footprint)
    core.suspects.store_scalar_to_gm(argument.name, value)
    if core.compute:
        if argument.backup is None:
            argument.begin_writing()
        argument.bytes[offset : offset + dtype.itemsize] = values


def report_narrow_arithmetic(dtype: DType, conversion: str) -> None:
    cure = f"Convert it to float32 first: {conversion}."
    report("dtype", f"computes on a {dtype} scalar, which the scalar unit cannot", cure)
