"""Steps that copy between GM and the UB."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilemu.emulator.checks import undefined
from tilemu.emulator.checks.gm_races import ATOMIC, READ, WRITE, Site
from tilemu.emulator.checks.operands import report_gm_bounds
from tilemu.emulator.core import Core
from tilemu.emulator.dtypes import Array
from tilemu.emulator.records import MTE2, Instruction
from tilemu.emulator.steps import Step
from tilemu.emulator.ub import POISON

_BYTE = np.dtype(np.uint8)


class Transfer(Step):
    """A copy between GM and the first UB operand. Both sides are bytes, in bursts of the same shape."""

    def __init__(self, core: Core, record: Instruction) -> None:
        super().__init__(core, record)
        assert record.remote is not None
        self.argument, self.footprint, self.shift, _, self.atomic = record.remote
        kind = READ if record.pipe == MTE2 else ATOMIC if self.atomic else WRITE
        self.site = Site(kind, record.pipe, self.footprint, record.line)
        self.gm_races = core.launch.arguments[self.argument]
        self.last_offset = self.argument.size - self.footprint.hi
        self.local = (self.parts[0].dst or self.parts[0].src)[0].array

    def _begin(self, core: Core, offset: int, values: Array | None) -> Array | None:
        """Check the copy. If it leaves its argument, return which of its bytes do not."""
        inside = None
        if not 0 <= offset <= self.last_offset:
            report_gm_bounds(self.argument, offset, offset + self.footprint.hi, "writes" if self.site.kind else "reads")
            offsets = self.footprint.offsets() + offset
            inside = (offsets >= 0) & (offsets < self.argument.size)
        core.races.check(self.accesses, self.pipe, core.step())
        self.gm_races.check(core, self.site, offset, values)
        core.records.append(self.record)
        core.offsets.append(offset)
        return inside

    def _remote(self, offset: int) -> Array:
        return np.ndarray(self.footprint.shape, _BYTE, self.argument.bytes, offset, self.footprint.strides)


class Load(Transfer):
    """Further destinations are padding, which the op computes from the loaded bursts."""

    def issue(self, core: Core, offset: int) -> None:
        offset += self.shift
        inside = self._begin(core, offset, None)
        if self.clean_at != core.ub.losses:
            undefined.track(core, self)
        if inside is not None:
            undefined.mark(core.ub, self.dst_marks[0], ~inside)
            undefined.blame(core.ub, self.record.writes[0], f"{self.record.line} read outside {self.argument.name}")
        if not core.compute:
            return
        if inside is None:
            self.local[...] = self._remote(offset)
        else:
            self.local[...] = POISON
            self.local[inside] = self.argument.bytes[self.footprint.offsets()[inside] + offset]
        if len(self.dst_marks) > 1:
            paddings = self.record.op.compute(self.local, *self.params)
            for window, padding in zip(self.parts[0].dst[1:], paddings, strict=True):
                window.array[...] = padding


class Store(Transfer):
    def issue(self, core: Core, offset: int) -> None:
        offset += self.shift
        inside = self._begin(core, offset, self.local if core.compute else None)
        if self.clean_at != core.ub.losses:
            self._check_defined(core, inside)
        if not core.compute:
            return
        argument, values = self.argument, self.local
        if argument.backup is None:
            argument.begin_writing()
        pick: Any
        if inside is None:
            target, pick = self._remote(offset), ...
        else:
            target, pick, values = argument.bytes, self.footprint.offsets()[inside] + offset, values[inside]
        if self.atomic:
            combine, dtype = self.atomic
            values = combine(target[pick].view(dtype), values.view(dtype)).view(_BYTE)
        target[pick] = values

    def _check_defined(self, core: Core, inside: Array | None) -> None:
        operand, window = self.src_marks[0]
        if np.count_nonzero(window.array if inside is None else window.array[inside]):
            address = undefined.first_undefined(core.ub, operand, inside)
            undefined.report_undefined(core, operand.buffer, address, f"stores to {self.argument.name}")
        elif inside is None:
            self.clean_at = core.ub.losses
