"""The signatures and the docstring of each row of the call table, as a Python kernel sees it."""

import inspect
import operator
import typing
from collections.abc import Callable, Sequence
from functools import reduce
from types import UnionType
from typing import Any

import numpy as np

from tilemu.emulator.runtime import tensors
from tilemu.emulator.runtime.calls import Call, Form
from tilemu.frontends.pyasc.datatypes import DataType
from tilemu.frontends.pyasc.global_tensor import GlobalTensor
from tilemu.frontends.pyasc.glossary import meaning
from tilemu.frontends.pyasc.local_tensor import LocalTensor
from tilemu.frontends.pyasc.params import STANDS_FOR
from tilemu.frontends.pyasc.portability import api

_OURS: dict[Any, Any] = {
    **dict.fromkeys((tensors.UbView, tensors.LocalTensor), LocalTensor),
    **dict.fromkeys((tensors.GmView, tensors.GlobalTensor), GlobalTensor),
    **{plain: ours for ours, plain in STANDS_FOR.items()},
    np.dtype: DataType,
}


def documented(function: Any, call: Call, returns: type | None = None) -> Callable[..., Any]:
    """Give a function the call's name and manual. `inspect` knows one signature, so it gets the first form's."""
    function.__name__ = function.__qualname__ = call.name
    function.call, function.signatures = call, [_signature(form, returns) for form in call.forms]
    function.__doc__ = docstring(call) + "\n\npyasc has no such call." * (api.name_of(function) not in api.NAMES)
    function.__signature__ = function.signatures[0]
    return function  # type: ignore[no-any-return]


def _annotation(hint: Any) -> Any:
    origin, options = typing.get_origin(hint), typing.get_args(hint)
    if origin in (UnionType, typing.Union):
        return reduce(operator.or_, map(_annotation, options))
    if origin is tuple:
        return Sequence[_annotation(options[0])]  # type: ignore[misc]
    return _OURS.get(origin or hint, hint)


def _signature(form: Form, returns: Any) -> inspect.Signature:
    """Runtime scalars stand wherever it says int or float."""
    parameters = [
        parameter.replace(
            annotation=_annotation(form.hints[name]),
            default=DataType(parameter.default) if isinstance(parameter.default, np.dtype) else parameter.default,
        )
        for name, parameter in form.parameters.items()
    ]
    if not form.decodes and form.result_type is not None:
        returns = typing.get_args(form.hints["return"])[0]
    return inspect.Signature(parameters, return_annotation=returns)


def _outline(form: Form) -> str:
    """Such as "(dst, src, count, is_set_mask=True)"."""
    shown = (
        name if parameter.default is parameter.empty else f"{name}={spelt(parameter.default)}"
        for name, parameter in form.parameters.items()
    )
    return f"({', '.join(shown)})"


def spelt(default: Any) -> str:
    """A default value as a kernel would write it."""
    if hasattr(type(default), "__members__"):
        return f"{type(default).__name__}.{default.name}"
    return str(default) if isinstance(default, np.dtype) else repr(default)


def docstring(call: Call) -> str:
    """What it does, its forms if it has several, and what the parameters count."""
    forms = dict.fromkeys(f"    {call.name}{_outline(form)}" for form in call.forms)
    names = dict.fromkeys(name for form in call.forms for name in form.parameters)
    meanings = [f"    {name}: {text}" for name in names if (text := meaning(call.name, name))]
    sections = {"Forms:": list(forms) if len(forms) > 1 else [], "Args:": meanings}
    return "\n\n".join([call.doc, *("\n".join([title, *lines]) for title, lines in sections.items() if lines)])
