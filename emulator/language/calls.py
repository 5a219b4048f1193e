"""From a Python call to issued instructions.

A decoder turns a call's arguments into records. It runs once for each source line, set of arguments and
set of modes; after that the call costs one dictionary lookup.
"""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from sys import _getframe
from types import FrameType, UnionType
from typing import Any

import numpy as np

from tilemu.emulator.checks.operands import check_operands
from tilemu.emulator.core import Core, current_core
from tilemu.emulator.faults import Fault
from tilemu.emulator.footprints import Window
from tilemu.emulator.language.datatypes import DataType
from tilemu.emulator.language.global_tensor import GlobalTensor
from tilemu.emulator.language.local_tensor import LocalTensor
from tilemu.emulator.language.scalars import Scalar, Unknown, convert
from tilemu.emulator.lines import is_library
from tilemu.emulator.modes import Modes
from tilemu.emulator.records import MTE2, Instruction
from tilemu.emulator.steps import Step
from tilemu.emulator.transfers import Load, Store
from tilemu.emulator.ub import remember

Decoder = Callable[..., Instruction | Iterable[Instruction]]
Call = Callable[..., None]

_KEY = repeat("key")  # tensors and runtime scalars stand in a lookup by this attribute
_ALSO_ACCEPTED: dict[Any, tuple[type, ...]] = {float: (float, int), bool: (int,)}


class RuntimeInt(int):
    """What a decoder gets for a runtime integer."""


class Form:
    """One overload of a call: a decoder, whose parameter names and annotations say what it accepts."""

    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(self.decoder).parameters)

    @cached_property
    def accepted(self) -> dict[str, tuple[type, ...]]:
        hints = typing.get_type_hints(self.decoder)
        return {name: _classes(hints.get(name, Any)) for name in self.parameters}

    @cached_property
    def required(self) -> set[str]:
        return {name for name, parameter in self.parameters.items() if parameter.default is parameter.empty}

    def match(self, args: list[Any], kwargs: dict[str, Any]) -> bool:
        bound = dict(zip(self.accepted, args, strict=False), **kwargs)
        return (
            len(bound) == len(args) + len(kwargs)
            and self.required <= bound.keys() <= self.accepted.keys()
            and all(isinstance(value, self.accepted[name]) for name, value in bound.items())
        )

    def __str__(self) -> str:
        shown = (
            f"{name}: {' | '.join(kind.__name__ for kind in kinds)}" + ("" if name in self.required else " = ...")
            for name, kinds in self.accepted.items()
        )
        return f"({', '.join(shown)})"


def _classes(hint: Any) -> tuple[type, ...]:
    if typing.get_origin(hint) in (UnionType, typing.Union):
        return tuple(kind for option in typing.get_args(hint) for kind in _classes(option))
    return (object,) if hint is Any else _ALSO_ACCEPTED.get(hint, (typing.get_origin(hint) or hint,))


@dataclass(slots=True)
class Decoded:
    steps: list[Step]
    tensors: list[int]  # where the LocalTensors are among the arguments
    remote: int | None  # where the GlobalTensor is
    faults: list[Fault]
    modes: Modes  # as the call leaves them
    scalar_type: DataType | None
    peeked: list[tuple[Window, bytes]]  # it holds only while this data is unchanged
    scalar: object = None  # the value that the steps hold

    def count_faults(self) -> None:
        for fault in self.faults:
            fault.count += 1


def instruction(*decoders: Decoder, name: str = "", scalar: str = "") -> Call:
    """Make a kernel call from its decoders; the first that fits the arguments is used.

    Decoders get plain numbers. The parameter named `scalar` is the exception: it does not affect decoding, and
    reaches `op.compute` at each issue, converted to the record's `scalar` type.
    """
    forms = [Form(decoder) for decoder in decoders]
    name = name or decoders[0].__name__
    scalar_at = next((list(form.parameters).index(scalar) for form in forms if scalar and scalar in form.parameters), 0)

    def call(*args: Any, **kwargs: Any) -> None:
        core = current_core()
        frame = _getframe(1)
        values = keyed = (*args, *kwargs.values()) if kwargs else args
        at = -1
        if scalar:
            at = len(args) + list(kwargs).index(scalar) if scalar in kwargs else scalar_at
            if (at < len(args) or scalar in kwargs) and not isinstance(values[at], LocalTensor):
                keyed = values[:at] + values[at + 1 :]
        key = (call, id(frame.f_code), frame.f_lasti, core.modes, *kwargs, *map(getattr, keyed, _KEY, keyed))
        try:
            decoded: Decoded | None = core.ub.calls.get(key)
        except TypeError:  # a list
            decoded = None
        if decoded is None:
            decoded = _find(core, frame, key, name, forms, values, list(kwargs), -1 if keyed is values else at)
        elif decoded.faults:
            decoded.count_faults()
        for index in decoded.tensors:
            if values[index].lease.ended:
                values[index].report_freed()
        if decoded.scalar_type and values[at] is not decoded.scalar:
            decoded.scalar = values[at]
            converted = convert(values[at], decoded.scalar_type)
            for step in decoded.steps:
                if step.scalar is not None and converted is not None:
                    step.scalar[()] = converted
        offset = 0 if decoded.remote is None else values[decoded.remote].offset
        for step in decoded.steps:
            step.issue(core, offset)
        core.modes = decoded.modes

    call.__name__ = call.__qualname__ = name
    call.__doc__ = decoders[0].__doc__
    call.forms = forms  # type: ignore[attr-defined]
    return call


def _find(
    core: Core,
    frame: FrameType,
    key: Hashable,
    name: str,
    forms: list[Form],
    values: tuple[Any, ...],
    keywords: list[str],
    scalar_at: int,
) -> Decoded:
    """The slow way to a decoded call: for one that is new, has lists, looks at data or comes from the library."""
    line = core.line(frame)
    key = (_frozen(key), line) if is_library(frame) else _frozen(key)
    decoded: Decoded | None = core.ub.calls.get(key) or core.ub.calls.get((key,))
    if decoded and all(window.load().tobytes() == data for window, data in decoded.peeked):
        decoded.count_faults()
        return decoded
    plain = [0 if isinstance(value, Unknown) and i == scalar_at else _plain(value) for i, value in enumerate(values)]
    first_keyword = len(values) - len(keywords)
    args, kwargs = plain[:first_keyword], dict(zip(keywords, plain[first_keyword:], strict=True))
    form = next((form for form in forms if form.match(args, kwargs)), None)
    if form is None:
        given = [type(value).__name__ for value in args] + [f"{k}={type(v).__name__}" for k, v in kwargs.items()]
        options = "".join(f"\n  {name}{form}" for form in forms)
        raise TypeError(f"{line}: no form of {name} takes ({', '.join(given)}). Its forms are:{options}")
    modes = core.modes
    faults = core.reported = []
    core.peeked = []
    try:
        made = form.decoder(*args, **kwargs)
        records = [made] if isinstance(made, Instruction) else list(made)
        modes, core.modes = core.modes, modes
        for record in records:
            record.line = line
        steps = [step for record in records if (step := _bind(core, record))]
    finally:
        core.reported = None
    if any(fault.kind == "dtype" for fault in faults):
        for step in steps:
            step.run = lambda: None
    decoded = Decoded(
        steps,
        [index for index, value in enumerate(values) if isinstance(value, LocalTensor)],
        next((index for index, value in enumerate(values) if isinstance(value, GlobalTensor)), None),
        list({id(fault): fault for fault in faults}.values()),
        modes,
        next((DataType(record.scalar) for record in records if record.scalar is not None), None),
        core.peeked,
    )
    # In a form with no scalar, the argument that the key leaves out does affect decoding.
    if scalar_at < 0 or decoded.scalar_type:
        remember(core.ub.calls, (key,) if core.peeked else key, decoded)  # the fast lookup cannot find (key,)
    return decoded


def _bind(core: Core, record: Instruction) -> Step | None:
    """The step for a record, or None if it does nothing or reaches past the UB."""
    record.scratch = tuple(operand for operand in record.scratch if operand.footprint.size)
    if not any(operand.footprint.size for operand in record.writes or record.reads) or not check_operands(record):
        return None
    return (Step if record.remote is None else Load if record.pipe == MTE2 else Store)(core, record)


def _frozen(value: Any) -> Hashable:
    """A key with its lists as tuples. The tensors in them are checked here."""
    if isinstance(value, LocalTensor):
        if value.lease.ended:
            value.report_freed()
        return value.key
    if isinstance(value, (tuple, list)):
        return tuple([_frozen(item) if isinstance(item, _NESTED) else item for item in value])
    return value.tobytes() if isinstance(value, np.ndarray) else value


_NESTED = (tuple, list, LocalTensor, np.ndarray)


def _plain(value: Any) -> Any:
    if isinstance(value, Scalar):
        return RuntimeInt(value.key) if value.dtype.is_int() else float(value.key)
    if isinstance(value, (np.generic, np.ndarray)):
        return value.tolist()
    if isinstance(value, (tuple, list)):
        items = [_plain(item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else items
    return value
