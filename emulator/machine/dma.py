"""Steps that copy between GM and the UB."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tilemu.emulator.checks import undefined
from tilemu.emulator.checks.gm_races import ATOMIC, READ, WRITE, GmAccess
from tilemu.emulator.checks.operands import report_gm_bounds
from tilemu.emulator.dtypes import BYTE, Array
from tilemu.emulator.isa.arithmetic import maximum, minimum
from tilemu.emulator.machine.core import Core
from tilemu.emulator.machine.steps import Step
from tilemu.emulator.memory.ub import POISON
from tilemu.emulator.records import MTE2, Instruction

_ATOMICS: dict[str, Callable[..., Any]] = {"add": np.add, "max": maximum, "min": minimum}


class _Copy(Step):
    """A copy between GM and the first UB operand. Both sides are bytes, in bursts of the same shape."""

    __slots__ = ("argument", "atomic", "footprint", "gm_access", "gm_races", "in_ub", "last_offset", "shift")

    def __init__(self, core: Core, record: Instruction) -> None:
        super().__init__(core, record, computes=False)
        assert record.gm is not None
        argument, footprint, self.shift, _, atomic = record.gm
        self.argument, self.footprint, self.atomic = argument, footprint, atomic
        kind = READ if record.pipe == MTE2 else ATOMIC if atomic else WRITE
        self.gm_access = GmAccess(kind, record.pipe, footprint, record.site, atomic.name if atomic else "")
        self.gm_races = core.launch.arguments[argument]
        self.last_offset = argument.size - footprint.hi
        local = (record.writes or record.reads)[0]
        self.in_ub = local.footprint.array(core.ub.bytes, local.address, BYTE)

    def _begin(self, core: Core, offset: int, values: Array | None) -> Array | None:
        """Check the copy. If it leaves its argument, return which of its bytes do not."""
        inside = None
        if not 0 <= offset <= self.last_offset:
            verb = "writes" if self.gm_access.kind else "reads"
            report_gm_bounds(self.argument, offset, offset + self.footprint.hi, verb)
            offsets = self.footprint.offsets() + offset
            inside = (offsets >= 0) & (offsets < self.argument.size)
        core.races.check(self.accesses, self.pipe, core.step())
        self.gm_races.check(core, self.gm_access, offset, values)
        core.records.append(self.record)
        core.offsets.append(offset)
        return inside


class Load(_Copy):
    """Further destinations are padding, which the op computes from the loaded bursts."""

    __slots__ = ("paddings",)

    def __init__(self, core: Core, record: Instruction) -> None:
        super().__init__(core, record)
        self.paddings = [pad.footprint.array(core.ub.bytes, pad.address, BYTE) for pad in record.writes[1:]]

    def issue(self, core: Core, offset: int) -> None:
        offset += self.shift
        inside = self._begin(core, offset, None)
        if self.defined_at != core.ub.undefined_epoch:
            self.track_undefined(core)
        if inside is not None:
            undefined.mark(core.ub, self.record.writes[0], ~inside)
            undefined.blame(core.ub, self.record.writes[0], f"{self.record.site} read outside {self.argument.name}")
        if not core.compute:
            return
        if inside is None:
            self.in_ub[...] = self.footprint.array(self.argument.bytes, offset, BYTE)
        else:
            self.in_ub[...] = POISON
            self.in_ub[inside] = self.argument.bytes[self.footprint.offsets()[inside] + offset]
        if self.paddings:
            self.record.op.compute(self.in_ub, self.paddings, *self.record.params)


class Store(_Copy):
    __slots__ = ()

    def issue(self, core: Core, offset: int) -> None:
        offset += self.shift
        inside = self._begin(core, offset, self.in_ub if core.compute else None)
        if self.defined_at != core.ub.undefined_epoch:
            self._check_defined(core, inside)
        if not core.compute:
            return
        argument, values = self.argument, self.in_ub
        if argument.backup is None:
            argument.begin_writing()
        pick: Any
        if inside is None:
            target, pick = self.footprint.array(argument.bytes, offset, BYTE), ...
        else:
            target, pick, values = argument.bytes, self.footprint.offsets()[inside] + offset, values[inside]
        if self.atomic:
            name, dtype = self.atomic
            values = _ATOMICS[name](target[pick].view(dtype), values.view(dtype)).view(BYTE)
        target[pick] = values

    def _check_defined(self, core: Core, inside: Array | None) -> None:
        ub, source = core.ub, self.record.reads[0]
        if undefined.is_defined(ub, source):
            self.defined_at = ub.undefined_epoch
        elif inside is None or undefined.marks_of(ub, source).array[inside].any():
            address = undefined.first_undefined(ub, source, inside)
            undefined.report_undefined(ub, source.buffer, address, f"stores to {self.argument.name}")
