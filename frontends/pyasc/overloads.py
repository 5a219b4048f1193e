"""Which form of a call some Python arguments mean, and how each of them becomes plain.

All of that follows from the arguments' types, so it is worked out once for each combination of types.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np

from tilemu.emulator.dtypes import as_dtype
from tilemu.emulator.elements import Float
from tilemu.emulator.runtime import tensors
from tilemu.emulator.runtime.calls import Call, Form
from tilemu.frontends.pyasc.datatypes import DataType
from tilemu.frontends.pyasc.frames import here, warn_unportable
from tilemu.frontends.pyasc.params import STANDS_FOR
from tilemu.frontends.pyasc.scalars import Scalar
from tilemu.tiling import RmsNormTiling

Converter = Callable[[Any], Any]

_PLAIN = repeat("plain")
_WHOLE = frozenset((int, bool))
_VIEWS = {tensors.LocalTensor: tensors.UbView, tensors.GlobalTensor: tensors.GmView}
_ALSO_TAKES: dict[type, type] = {float: int, bool: int, **_VIEWS}
_SHOWN_AS = {"UbView": "LocalTensor", "GmView": "GlobalTensor", "tuple": "list", "dtype": "DataType"}


class Binding:
    """One form, for arguments of given types and keywords."""

    def __init__(self, form: Form, names: Sequence[str], values: Sequence[Any]) -> None:
        """`names` are the parameters that `values` go to."""
        self.form, self.function = form, form.function
        wanted = list(form.parameters)[: max(map(list(form.parameters).index, names), default=-1) + 1]
        skipped = [name for name in wanted if name not in names]
        self._defaults = tuple(form.parameters[name].default for name in skipped)
        self._order = [[*names, *skipped].index(name) for name in wanted]
        given = dict(zip(wanted, self.in_order(values), strict=True))
        self.converters = [_converter(form, name, value) for name, value in given.items()]
        self.tensors = _positions(given.values(), tensors.LocalTensor)
        self.gm_at = next(iter(_positions(given.values(), tensors.GlobalTensor)), None)
        self.scalar_at = None if form.scalar_at in self.tensors else form.scalar_at
        if self.scalar_at is not None:
            self.converters[self.scalar_at] = _left_out

    def in_order(self, values: Sequence[Any]) -> tuple[Any, ...]:
        """The positional arguments followed by the keyword ones, in the order of the parameters."""
        return (*map((*values, *self._defaults).__getitem__, self._order),)


def bind(call: Call, args: Sequence[Any], kwargs: dict[str, Any]) -> Binding:
    values = (*args, *kwargs.values())
    for form in call.forms:
        names = [*list(form.parameters)[: len(args)], *kwargs]
        required = {name for name, parameter in form.parameters.items() if parameter.default is parameter.empty}
        fits = len(set(names)) == len(values) and required <= set(names) <= form.parameters.keys()
        if fits and all(map(_takes, map(form.accepted.__getitem__, names), values)):
            return Binding(form, names, values)
    given = [_type_name(value) for value in args] + [f"{name}={_type_name(value)}" for name, value in kwargs.items()]
    options = "".join(f"\n  {call.name}{_shown(form)}" for form in call.forms)
    raise TypeError(f"{here()}: no form of {call.name} takes ({', '.join(given)}). Its forms are:{options}")


def plain(value: Any) -> Any:
    """What the emulator is handed for a value of a kernel."""
    if isinstance(value, tensors.LocalTensor):
        return value.use(here())
    value = getattr(value, "plain", value)
    if isinstance(value, (np.generic, np.ndarray)):
        value = value.tolist() if value.dtype.kind in "biu" else value.astype(float).tolist()
    if isinstance(value, float):
        return Float(value)
    if isinstance(value, (tuple, list)):
        return _struct(value) if isinstance(value, tuple) and hasattr(value, "_fields") else tuple(map(plain, value))
    if isinstance(value, RmsNormTiling):
        return replace(value, **{name: plain(field) for name, field in vars(value).items()})
    return value


def _struct(value: tuple[Any, ...]) -> tuple[Any, ...]:
    fields = (*map(getattr, value, _PLAIN, value),)
    return tuple.__new__(type(value), fields if _WHOLE.issuperset(map(type, fields)) else map(plain, value))


def _kind(value: Any) -> type:
    """The type of `plain(value)`."""
    if isinstance(value, Scalar):
        return int if value.dtype.is_int() else float
    if isinstance(value, np.generic):
        return int if value.dtype.kind in "biu" else float
    if isinstance(value, DataType):
        return np.dtype
    if hasattr(value, "_fields") and type(value) not in STANDS_FOR:
        return type(value)
    kinds = {**_VIEWS, **STANDS_FOR, list: tuple}
    return next((kind for given, kind in kinds.items() if isinstance(value, given)), type(value))


def _takes(accepted: tuple[type, ...], value: Any) -> bool:
    kind = _kind(value)
    if np.dtype in accepted and isinstance(value, (str, type)):
        return True
    if tuple in accepted and hasattr(kind, "_fields"):  # a struct is not a list
        return False
    return issubclass(kind, (*accepted, *(_ALSO_TAKES[wanted] for wanted in accepted if wanted in _ALSO_TAKES)))


def _converter(form: Form, name: str, value: Any) -> Converter:
    """The quickest function that does what `plain` would, for values of this type."""
    kind = _kind(value)
    if kind in _VIEWS.values():
        return operator.attrgetter("view") if form.decodes else _unchanged
    if np.dtype in form.accepted[name] and value is not None:
        return operator.attrgetter("dtype") if isinstance(value, DataType) else as_dtype
    if type(value) is int and name == "repeat_times" and {"src1", "repeat_params"} <= form.parameters.keys():
        return operator.index if {"cmp_mode", "sel_mode"} & form.parameters.keys() else _constant_repeats
    if kind is int:
        return operator.attrgetter("plain") if isinstance(value, Scalar) else int
    if kind is type(value) and hasattr(value, "_fields"):
        return _struct
    return _unchanged if value is None or isinstance(value, int) else plain


def _unchanged(value: Any) -> Any:
    return value


_left_out = callable  # gives False for every number, so the key is the same whatever the scalar is


def _constant_repeats(repeat_times: int) -> int:
    if 127 < repeat_times < 256:
        summary = f"pyasc rejects a constant repeat_times of {repeat_times} in a binary call"
        warn_unportable(summary, "Keep it at most 127, or pass it as a runtime value.")
    return repeat_times


def _positions(values: Any, kind: type) -> list[int]:
    return [index for index, value in enumerate(values) if isinstance(value, kind)]


def _type_name(value: Any) -> str:
    return _kind(value).__name__ if isinstance(value, Scalar) else type(value).__name__


def _shown(form: Form) -> str:
    shown = (
        f"{name}: {' | '.join(_SHOWN_AS.get(kind.__name__, kind.__name__) for kind in form.accepted[name])}"
        + ("" if parameter.default is parameter.empty else " = ...")
        for name, parameter in form.parameters.items()
    )
    return f"({', '.join(shown)})"
