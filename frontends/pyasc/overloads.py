"""Which form of a call some Python arguments mean, and how each of them becomes plain."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np

from tilemu.emulator.elements import Float
from tilemu.emulator.runtime import tensors
from tilemu.emulator.runtime.calls import Call, Form
from tilemu.frontends.pyasc.datatypes import DataType
from tilemu.frontends.pyasc.frames import here
from tilemu.frontends.pyasc.params import STANDS_FOR
from tilemu.frontends.pyasc.scalars import Scalar
from tilemu.tiling import RmsNormTiling

_PLAIN = repeat("plain")
_WHOLE = frozenset((int, bool))
_VIEWS = {tensors.LocalTensor: tensors.UbView, tensors.GlobalTensor: tensors.GmView}
_ALSO_TAKES: dict[type, type] = {float: int, bool: int, **_VIEWS}
_SHOWN_AS = {"UbView": "LocalTensor", "GmView": "GlobalTensor", "tuple": "list", "dtype": "DataType"}


def choose_form(call: Call, args: Sequence[Any], kwargs: dict[str, Any]) -> Form:
    values = (*args, *kwargs.values())
    for form in call.forms:
        names = [*list(form.parameters)[: len(args)], *kwargs]
        required = {name for name, parameter in form.parameters.items() if parameter.default is parameter.empty}
        fits = len(set(names)) == len(values) and required <= set(names) <= form.parameters.keys()
        if fits and all(map(_takes, map(form.accepted.__getitem__, names), values)):
            return form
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
        return (
            plain_struct(value) if isinstance(value, tuple) and hasattr(value, "_fields") else tuple(map(plain, value))
        )
    if isinstance(value, RmsNormTiling):
        return replace(value, **{name: plain(field) for name, field in vars(value).items()})
    return value


def plain_struct(value: tuple[Any, ...]) -> tuple[Any, ...]:
    if _WHOLE.issuperset(map(type, value)):
        return value
    fields = (*map(getattr, value, _PLAIN, value),)
    return tuple.__new__(type(value), fields if _WHOLE.issuperset(map(type, fields)) else map(plain, value))


def kind_of(value: Any) -> type:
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
    kind = kind_of(value)
    if np.dtype in accepted and isinstance(value, (str, type)):
        return True
    if tuple in accepted and hasattr(kind, "_fields"):  # a struct is not a list
        return False
    return issubclass(kind, (*accepted, *(_ALSO_TAKES[wanted] for wanted in accepted if wanted in _ALSO_TAKES)))


def _type_name(value: Any) -> str:
    return kind_of(value).__name__ if isinstance(value, Scalar) else type(value).__name__


def _shown(form: Form) -> str:
    shown = (
        f"{name}: {' | '.join(_SHOWN_AS.get(kind.__name__, kind.__name__) for kind in form.accepted[name])}"
        + ("" if parameter.default is parameter.empty else " = ...")
        for name, parameter in form.parameters.items()
    )
    return f"({', '.join(shown)})"
