"""Steps that copy between GM and the UB."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tilemu.emulator.checks import undefined
from tilemu.emulator.checks.gm_races import ATOMIC, READ, WRITE, GmAccess
from tilemu.emulator.checks.operands import report_gm_bounds
from tilemu.emulator.checks.outputs import check_atomic_target
from tilemu.emulator.checks.suspect_flow import STALE
from tilemu.emulator.dtypes import BYTE, Array
from tilemu.emulator.isa.arithmetic import maximum, minimum
from tilemu.emulator.machine.core import Core
from tilemu.emulator.machine.steps import Step
from tilemu.emulator.memory.ub import POISON
from tilemu.emulator.records import MTE2, Instruction

_ATOMICS: dict[str, Callable[..., Any]] = {"add": np.add, "max": maximum, "min": minimum}


class _Copy(Step):
    """A copy between GM and the first UB operand. Both sides are bytes, in bursts of the same shape."""

    __slots__ = ("argument", "atomic", "caches", "footprint", "gm_access", "gm_races", "in_ub", "last_offset", "shift")

    def __init__(self, core: Core, record: Instruction) -> None:
        super().__init__(core, record, computes=False)
        assert record.gm is not None
        argument, footprint, self.shift, _, atomic = record.gm
        self.argument, self.footprint, self.atomic = argument, footprint, atomic
        kind = READ if record.pipe == MTE2 else ATOMIC if atomic else WRITE
        self.gm_access = GmAccess(kind, record.pipe, footprint, record.site, atomic.name if atomic else "")
        self.gm_races, self.caches = core.launch.arguments[argument], core.launch.scalar_caches[argument]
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
        if self.caches.lines:
            self.caches.copy(core, self.gm_access, offset)
        if core.suspects.unfilled:
            core.suspects.note_use(self.record.writes + self.record.scratch, self.record.reads)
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
        inside, record, argument = self._begin(core, offset, None), self.record, self.argument
        if self.clean_at != core.ub.mark_epoch:
            self.run_with_marks(core)
        missing = argument.written.missing(self.footprint, offset) if argument.has_undefined else None
        if missing is not None:
            origin = f"{record.site} loaded it from {argument.name}, before anything wrote it there"
            undefined.mark(core.ub, record.writes[0], missing if inside is None else missing | ~inside, origin)
        elif inside is not None:
            undefined.mark(core.ub, record.writes[0], ~inside, f"{record.site} read outside {argument.name}")
        if argument.fresh and (stale := argument.fresh.missing(self.footprint, offset)) is not None:
            core.suspects.note_stale_load(record.writes[0], stale, argument.name)
        if not core.compute:
            return
        if inside is None:
            self.in_ub[...] = self.footprint.array(self.argument.bytes, offset, BYTE)
        else:
            self.in_ub[...] = POISON
            self.in_ub[inside] = self.argument.bytes[self.footprint.offsets()[inside] + offset]
        if self.paddings:
            self.record.op.compute(self.in_ub, self.paddings, *self.record.params)
            core.suspects.note_filler(record)


class Store(_Copy):
    __slots__ = ()

    def issue(self, core: Core, offset: int) -> None:
        offset += self.shift
        inside = self._begin(core, offset, self.in_ub if core.compute else None)
        argument, values = self.argument, self.in_ub
        missing = argument.written.missing(self.footprint, offset) if self.atomic and argument.has_undefined else None
        argument.note_store(core.index, self.record.site, offset, self.footprint)
        if missing is not None:
            check_atomic_target(argument, self.footprint.offsets()[missing] + offset, bool(missing.all()))
        if self.clean_at != core.ub.mark_epoch:
            self._check_marks(core, offset, inside)
        if not core.compute:
            return
        if argument.backup is None:
            argument.begin_writing()
        pick: Any
        if inside is None:
            target, pick = self.footprint.array(argument.bytes, offset, BYTE), ...
        else:
            target, pick, values = argument.bytes, self.footprint.offsets()[inside] + offset, values[inside]
        if self.atomic:
            name, dtype = self.atomic
            old, added = target[pick].view(dtype), values.view(dtype)
            values = _ATOMICS[name](old, added).view(BYTE)
            if core.suspects.saw_overflow:
                core.suspects.check_atomic(argument.name, old, added, values.view(dtype))
        target[pick] = values

    def _check_marks(self, core: Core, offset: int, inside: Array | None) -> None:
        ub, suspects, source, argument = core.ub, core.suspects, self.record.reads[0], self.argument
        action, address = f"stores to {argument.name}", ub.undefined.first(source, inside)
        if argument.role == "workspace" and not self.atomic:
            # Whole blocks go to a workspace for the sake of a few elements. The rest only matters if it is used.
            for shadow, note in (
                (ub.undefined, argument.written.remove),
                (suspects.shadows.get(STALE), argument.note_stale),
            ):
                if shadow and shadow.first(source, inside) is not None:
                    marked = shadow.window(source).array != 0
                    note(self.footprint.offsets()[marked if inside is None else marked & inside] + offset)
            suspects.check(source, action, inside, spared=STALE)
        elif address is not None:
            undefined.report_undefined(ub, source.buffer, address, action)
        elif suspects.check(source, action, inside) and inside is None:
            self.clean_at = ub.mark_epoch
