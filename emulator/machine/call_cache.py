"""The cache of decoded calls.

A decoder turns the arguments of a call into instruction records. It runs once for each site, set of arguments and
state of the mode registers; after that the call costs one lookup. Two things may differ between such calls at no
cost: the offset in GM, and the one scalar that an instruction computes with.
"""

from collections.abc import Callable, Hashable, Iterable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, cast

import numpy as np

from tilemu.emulator.checks import undefined
from tilemu.emulator.checks.operands import check_operand, check_operands
from tilemu.emulator.dtypes import Array, DType
from tilemu.emulator.elements import to_element
from tilemu.emulator.faults import Fault
from tilemu.emulator.machine.core import Core
from tilemu.emulator.machine.dma import Load, Store
from tilemu.emulator.machine.library_steps import library_step
from tilemu.emulator.machine.modes import Modes
from tilemu.emulator.machine.steps import Step
from tilemu.emulator.memory.footprints import Footprint, Window
from tilemu.emulator.memory.ub import UnifiedBuffer, remember
from tilemu.emulator.records import MTE2, Instruction, Operand
from tilemu.emulator.reporting import NoCore, needs_data
from tilemu.emulator.sites import Site

Decoder = Callable[..., Instruction | Iterable[Instruction]]
_DATA_DEPENDENT_LIMIT = 16  # each holds an address for every element


class DecodedCall:
    """The steps of a call, what else it does, and what its decoder looked at beside the arguments."""

    __slots__ = ("faults", "modes", "peeked", "results", "scalar", "scalar_type", "stack_start", "steps", "tables")
    modes: Modes  # as the call leaves them

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.faults: tuple[Fault, ...] = ()  # each repeat counts them again
        self.results: dict[str, Any] | None = None
        self.scalar_type: DType | None = None
        self.scalar: object = None  # the value that the steps hold
        self.peeked: tuple[tuple[Window, bytes], ...] = ()
        self.tables: tuple[tuple[Operand, str], ...] = ()  # what it peeked at, and what it does with each
        self.stack_start: int | None = None

    def still_holds(self, core: Core) -> bool:
        return self.stack_start in (None, core.stack_start) and all(
            window.load().tobytes() == data for window, data in self.peeked
        )


class CallCache:
    """Steps hold views of one UB, so each UB has its own cache."""

    core: Core
    decoding: DecodedCall

    def __init__(self, ub: UnifiedBuffer) -> None:
        self.ub = ub
        self._calls: dict[Hashable, DecodedCall] = {}
        self._dependent: dict[Hashable, DecodedCall] = {}  # these are checked before each use
        self._peeking: dict[Hashable, DecodedCall] = {}  # so are these, and few of them are kept

    def serve(self, core: Core) -> None:
        self.core = core
        _serving.set(self)

    def clear(self) -> None:
        self._calls, self._dependent, self._peeking = {}, {}, {}

    def issue(
        self,
        site: Site,
        decoder: Decoder,
        args: tuple[Any, ...],
        types: Hashable,
        offset: int = 0,
        scalar: object = None,
        convert: Callable[[Any, DType], Any] = to_element,
    ) -> None:
        """Carry out `decoder(*args)`, at this byte offset in GM.

        `types` stands for the types of `args`, since Python holds values of different types equal. `convert` gives
        the scalar in the instruction's type, or None if its value is not known.
        """
        core = self.core
        core.site = site
        key = (decoder, types, site, core.modes, args)
        decoded = self._calls.get(key)
        if decoded is None:
            decoded = self._find(key, decoder, args)
            for table, action in decoded.tables:
                core.suspects.check_addresses(table, action)
        elif decoded.faults:
            _count_again(decoded.faults)
        if scalar is not decoded.scalar and decoded.scalar_type is not None:
            decoded.scalar, value = scalar, convert(scalar, decoded.scalar_type)
            for step in decoded.steps:
                if step.scalar is not None and value is not None:
                    step.scalar[()] = value
            if core.suspects.made_scalars and core.suspects.scalar_origin(value):
                core.suspects.saw_overflow = True
        for step in decoded.steps:
            step.issue(core, offset)
        core.modes = decoded.modes
        if decoded.results:
            core.results |= decoded.results

    def _find(self, key: Hashable, decoder: Decoder, args: tuple[Any, ...]) -> DecodedCall:
        if self._dependent or self._peeking:
            decoded = self._dependent.get(key) or self._peeking.get(key)
            if decoded and decoded.still_holds(self.core):
                _count_again(decoded.faults)
                return decoded
        decoded = self._decode(decoder, args)
        if decoded.peeked:
            self._dependent.pop(key, None)
            for step in decoded.steps:
                step.traced = self._outline(step.record)
            return remember(self._peeking, key, decoded, _DATA_DEPENDENT_LIMIT)
        return remember(self._calls if decoded.stack_start is None else self._dependent, key, decoded)

    def _decode(self, decoder: Decoder, args: tuple[Any, ...]) -> DecodedCall:
        core = self.core
        modes = core.modes
        decoded = self.decoding = DecodedCall()
        faults = core.overheard = []
        try:
            made = decoder(*args)
            records = (made,) if isinstance(made, Instruction) else tuple(made)
            decoded.modes, core.modes = core.modes, modes
            computes = core.compute and not (
                faults and any(fault.kind == "dtype" and fault.severity == "error" for fault in faults)
            )
            for record in records:
                if record.scalar is not None:
                    decoded.scalar_type = record.scalar
                if not _touches_anything(record) or not check_operands(core.ub, record):
                    continue
                if record.gm is None:
                    make_step = library_step if record.relay or record.clobbers else Step
                    decoded.steps.append(make_step(core, record, computes))
                else:
                    decoded.steps.append((Load if record.pipe == MTE2 else Store)(core, record))
        finally:
            core.overheard = None
        if faults:
            decoded.faults = tuple({id(fault): fault for fault in faults}.values())
        return decoded

    def _outline(self, record: Instruction) -> Instruction:
        """A record without the addresses that came from data. They take kilobytes, and timing does not use them."""
        outlines, key = self.core.launch.outlines, (record.site, record.op, record.writes[0].address, *record.work)
        if key not in outlines:
            writes, reads = (tuple(map(_unlisted, side)) for side in (record.writes, record.reads))
            outlines[key] = replace(record, writes=writes, reads=reads)
        return outlines[key]


def _count_again(faults: tuple[Fault, ...]) -> None:
    for fault in faults:
        fault.count += 1


def _touches_anything(record: Instruction) -> bool:
    for operand in record.writes or record.reads:  # noqa: SIM110
        if operand.footprint.size:
            return True
    return False


def _unlisted(operand: Operand) -> Operand:
    old = operand.footprint
    return operand if old.listed is None else replace(operand, footprint=Footprint(old.shape, old.itemsize))


_serving: ContextVar[CallCache] = ContextVar("tilemu.calls", default=cast(CallCache, NoCore()))  # noqa: B039
current_calls = _serving.get


# For decoders that need more than their arguments and the modes


def peek(operand: Operand, what: str) -> Array:
    """The data that decides an instruction's addresses or length."""
    calls = current_calls()
    ub = calls.ub
    if not calls.core.compute:
        needs_data(what, calls.core.site)
    if not check_operand(ub, operand, "reads"):
        return np.zeros(operand.footprint.shape, operand.dtype)
    data, marks, action = operand.window(ub), ub.undefined.window(operand), f"takes as {what}"
    calls.decoding.peeked += (data, data.load().tobytes()), (marks, marks.load().tobytes())
    address = ub.undefined.first(operand)
    if address is None:
        calls.decoding.tables += ((operand, action),)
        return data.load().copy()
    undefined.report_undefined(ub, operand.buffer, address, action)
    return np.where(marks.load(), operand.dtype.type(0), data.load())


def stack_start() -> int:
    """The first UB byte above all buffers of the core's pipe."""
    calls = current_calls()
    start = calls.decoding.stack_start = calls.core.stack_start
    return start


def leave_result(name: str, value: object) -> None:
    """Each issue of the call puts this into `core.results`."""
    current_calls().decoding.results = {name: value}
