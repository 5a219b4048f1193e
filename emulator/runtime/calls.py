"""The rows of the call table: each call of the API with its forms, for every front end to read.

A form is a function whose annotations say what it takes. Arguments are plain: int, `Float`, bool, a NumPy dtype, a
member of an enum, a parameter struct, a tuple of these, or a tensor.
"""

import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from types import UnionType
from typing import Annotated, Any

import numpy as np

from tilemu.emulator.checks.operands import require
from tilemu.emulator.chips import CHIPS
from tilemu.emulator.dtypes import DType
from tilemu.emulator.elements import Float
from tilemu.emulator.machine.call_cache import Decoder, current_calls
from tilemu.emulator.runtime.tensors import GlobalTensor, LocalTensor, core_at
from tilemu.emulator.sites import Site

# What an action returns, with the type that the chip gives it.
Int32 = Annotated[int, np.dtype(np.int32)]
Int64 = Annotated[int, np.dtype(np.int64)]
UInt32 = Annotated[int, np.dtype(np.uint32)]
UInt64 = Annotated[int, np.dtype(np.uint64)]


class Form:
    """One overload of a call."""

    def __init__(self, function: Callable[..., Any], decodes: bool, scalar: str = "") -> None:
        self.function, self.decodes, self._scalar = function, decodes, scalar

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(self.function).parameters)

    @cached_property
    def hints(self) -> dict[str, Any]:
        return typing.get_type_hints(self.function, include_extras=True)

    @cached_property
    def accepted(self) -> dict[str, tuple[type, ...]]:
        """The classes that each parameter takes."""
        return {name: _classes(self.hints[name]) for name in self.parameters}

    @cached_property
    def scalar_at(self) -> int | None:
        """The position of the number that comes with each issue, and that the decoder does not see."""
        return list(self.parameters).index(self._scalar) if self._scalar in self.parameters else None

    @cached_property
    def result_type(self) -> DType | None:
        """The element type of the number, or the numbers, that an action returns."""
        return next(iter(getattr(self.hints["return"], "__metadata__", ())), None)

    def issue(self, site: Site, *args: Any) -> Any:
        """Carry out the call on the running core. Pass tensors where a decoder takes their views."""
        if not self.decodes:
            core_at(site)
            return self.function(*map(exact, args))
        offset = next((arg.offset for arg in args if isinstance(arg, GlobalTensor)), 0)
        plain, scalar, at = [as_seen_by_decoder(site, arg) for arg in args], None, self.scalar_at
        if at is not None and not isinstance(args[at], LocalTensor):
            scalar, plain[at] = args[at], 0
        return current_calls().issue(site, self.function, tuple(plain), tuple(map(type, plain)), offset, scalar)


@dataclass(frozen=True, eq=False)
class Call:
    name: str
    forms: tuple[Form, ...]
    doc: str

    def issue(self, site: Site, *args: Any) -> Any:
        """For a call with one form."""
        (form,) = self.forms
        return form.issue(site, *args)


def instruction(*decoders: Decoder, name: str = "", scalar: str = "", doc: str = "") -> Call:
    """A call whose forms are decoders. A front end takes the first that fits the arguments.

    The parameter named `scalar` does not affect decoding. Its value reaches `op.compute` at each issue, converted to
    the record's `scalar` type.
    """
    name = name or decoders[0].__name__
    forms = tuple(Form(_where_present(name, decoder), True, scalar) for decoder in decoders)
    return Call(name, forms, doc or inspect.getdoc(decoders[0]) or "")


def action(*functions: Callable[..., Any], name: str = "", doc: str = "") -> Call:
    """A call that makes no instruction record, such as one that sets a register. Its function runs each time."""
    name = name or functions[0].__name__
    forms = tuple(Form(_where_present(name, function), False) for function in functions)
    return Call(name, forms, doc or inspect.getdoc(functions[0]) or "")


def _where_present(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, with a fault on the chips that lack the call."""

    @wraps(function)
    def checked(*args: Any) -> Any:
        require(name)
        return function(*args)

    return checked if any(name in chip.lacks for chip in CHIPS) else function


def exact(value: Any) -> Any:
    """The value with each float in it as a `Float`, so that it can be part of a cache's key."""
    if isinstance(value, (float, np.floating)):
        return Float(value)
    return tuple.__new__(type(value), map(exact, value)) if isinstance(value, tuple) else value


def as_seen_by_decoder(site: Site, value: Any) -> Any:
    if type(value) is int:
        return value
    if isinstance(value, LocalTensor):
        return value.use(site)
    if isinstance(value, GlobalTensor):
        return value.view
    return tuple([as_seen_by_decoder(site, item) for item in value]) if type(value) is tuple else exact(value)


def _classes(hint: Any) -> tuple[type, ...]:
    if typing.get_origin(hint) in (UnionType, typing.Union):
        return tuple(kind for option in typing.get_args(hint) for kind in _classes(option))
    return (typing.get_origin(hint) or hint,)
