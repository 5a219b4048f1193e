"""Loads and stores of the scalar unit. `None` stands for a value that is not being computed."""

from typing import Any

import numpy as np

from tilemu.emulator.checks.gm_races import READ, WRITE, Site
from tilemu.emulator.checks.operands import check_ub_bounds, report_gm_bounds
from tilemu.emulator.checks.ub_races import Access
from tilemu.emulator.checks.undefined import report_undefined
from tilemu.emulator.core import Core
from tilemu.emulator.dtypes import DType
from tilemu.emulator.footprints import contiguous
from tilemu.emulator.gm import Argument
from tilemu.emulator.lines import Line
from tilemu.emulator.records import S, ScalarOp
from tilemu.emulator.ub import Buffer

_BYTES = {size: contiguous((size,), 1) for size in (1, 2, 4, 8, 16)}
_DEFINED = {size: bytes(size) for size in _BYTES}
_UB_OPS = (ScalarOp.UB_LOAD, ScalarOp.UB_STORE)
_GM_OPS = (ScalarOp.GM_LOAD, ScalarOp.GM_STORE)


def _touch_ub(core: Core, buffer: Buffer, address: int, size: int, writes: bool, line: Line) -> bool:
    outside = not buffer.start <= address <= buffer.start + buffer.size - size or not 0 <= address < core.ub.size
    if outside and not check_ub_bounds(buffer, address, address + size, "writes" if writes else "reads"):
        return False
    core.races.check((tuple.__new__(Access, (buffer, address, _BYTES[size], writes, line)),), S, core.step())
    core.records.append(_UB_OPS[writes])
    return True


def load_ub(core: Core, buffer: Buffer, address: int, dtype: DType, line: Line) -> Any:
    ub, size = core.ub, dtype.itemsize
    if not _touch_ub(core, buffer, address, size, False, line):
        return dtype.type(0) if core.compute else None
    if ub.mark_memory[address : address + size] != _DEFINED[size]:
        report_undefined(core, buffer, address, "reads as a scalar")
    return np.frombuffer(ub.memory, dtype, 1, address)[0] if core.compute else None


def store_ub(core: Core, buffer: Buffer, address: int, dtype: DType, value: Any, line: Line) -> None:
    ub, size = core.ub, dtype.itemsize
    if _touch_ub(core, buffer, address, size, True, line):
        ub.mark_memory[address : address + size] = _DEFINED[size]
        if core.compute:
            np.frombuffer(ub.memory, dtype, 1, address)[0] = value


def _touch_gm(core: Core, argument: Argument, offset: int, site: Site, values: Any = None) -> bool:
    core.step()
    if not 0 <= offset <= argument.size - site.footprint.hi:
        report_gm_bounds(argument, offset, offset + site.footprint.hi, "writes" if site.kind else "reads")
        return False
    races = core.launch.arguments[argument]
    if site.kind == WRITE:
        races.check_cache_line(core, site, offset)
    races.check(core, site, offset, values)
    core.records.append(_GM_OPS[site.kind])
    return True


def load_gm(core: Core, argument: Argument, offset: int, dtype: DType, line: Line) -> Any:
    inside = _touch_gm(core, argument, offset, Site(READ, S, _BYTES[dtype.itemsize], line))
    if not core.compute:
        return None
    return np.frombuffer(argument.bytes, dtype, 1, offset)[0] if inside else dtype.type(0)


def store_gm(core: Core, argument: Argument, offset: int, dtype: DType, value: Any, line: Line) -> None:
    values = np.array([value], dtype).view(np.uint8) if core.compute else None
    if _touch_gm(core, argument, offset, Site(WRITE, S, _BYTES[dtype.itemsize], line), values) and core.compute:
        if argument.backup is None:
            argument.begin_writing()
        argument.bytes[offset : offset + dtype.itemsize] = values
