"""A binding carries out one form of a call, for arguments of given types and keywords.

It is written out as a few lines of Python, as a dataclass's __init__ is: a general loop over the arguments would
take as long as the instruction. For `adds(dst, src, 1.0, count=n)` with a runtime `n`, it comes to

    def binding(site, arg0, arg1, arg2, count):
        if arg0.lease.freed_at or arg1.lease.freed_at:
            arg0.use(site), arg1.use(site)
        calls().issue(site, function, (arg0.view, arg1.view, 0, count.plain), binding, 0, arg2, convert)
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilemu.emulator.dtypes import as_dtype
from tilemu.emulator.machine.call_cache import current_calls
from tilemu.emulator.runtime.calls import Form
from tilemu.emulator.runtime.tensors import GlobalTensor, LocalTensor, core_at
from tilemu.frontends.pyasc.datatypes import DataType
from tilemu.frontends.pyasc.frames import warn_unportable
from tilemu.frontends.pyasc.overloads import kind_of, plain, plain_struct
from tilemu.frontends.pyasc.scalars import Scalar, convert, from_memory

Binding = Callable[..., Any]


def make_binding(form: Form, args: Sequence[Any], kwargs: dict[str, Any]) -> Binding:
    variables = [*(f"arg{index}" for index in range(len(args))), *kwargs]
    names = [*list(form.parameters)[: len(args)], *kwargs]
    given = dict(zip(names, zip(variables, (*args, *kwargs.values()), strict=True), strict=True))
    arguments = [
        _plain(form, name, *given[name]) if name in given else f"defaults[{name!r}]" for name in form.parameters
    ]
    if form.decodes:
        body = _issue(form, given, arguments)
    else:
        body = ["core_at(site)", f"return result(function({', '.join(arguments)}))"]
    scope: dict[str, Any] = _HELPERS | {
        "function": form.function,
        "defaults": {name: parameter.default for name, parameter in form.parameters.items()},
        "result": _unchanged if form.decodes or form.result_type is None else _as_scalars(DataType(form.result_type)),
    }
    exec("\n    ".join([f"def binding(site, {', '.join(variables)}):", *body]), scope)
    binding: Binding = scope["binding"]
    return binding


def _issue(form: Form, given: dict[str, tuple[str, Any]], arguments: list[str]) -> list[str]:
    tensors = [variable for variable, value in given.values() if isinstance(value, LocalTensor)]
    offset = next((f"{variable}.offset" for variable, value in given.values() if isinstance(value, GlobalTensor)), "0")
    scalar = "None"
    if form.scalar_at is not None:
        name = list(form.parameters)[form.scalar_at]
        variable = given[name][0] if name in given else arguments[form.scalar_at]
        if variable not in tensors:
            scalar, arguments[form.scalar_at] = variable, "0"
    issue = f"calls().issue(site, function, ({', '.join(arguments)},), binding, {offset}, {scalar}, convert)"
    any_freed = " or ".join(f"{tensor}.lease.freed_at" for tensor in tensors)
    return [f"if {any_freed}:", "    " + ", ".join(f"{t}.use(site)" for t in tensors), issue] if tensors else [issue]


def _plain(form: Form, name: str, variable: str, value: Any) -> str:
    """The quickest expression that does what `plain` would, for values of this type."""
    if isinstance(value, (LocalTensor, GlobalTensor)):
        return f"{variable}.view" if form.decodes else variable
    if np.dtype in form.accepted[name] and value is not None:
        return f"{variable}.dtype" if isinstance(value, DataType) else f"as_dtype({variable})"
    if type(value) is int and name == "repeat_times" and _is_binary(form):
        return f"constant_repeats({variable})"
    if value is None or isinstance(value, int):
        return variable
    if isinstance(value, Scalar) and kind_of(value) is int:
        return f"{variable}.plain"
    if hasattr(value, "_fields"):
        return f"plain_struct({variable}.plain)" if hasattr(value, "plain") else f"plain_struct({variable})"
    return f"plain({variable})"


def _is_binary(form: Form) -> bool:
    names = form.parameters.keys()
    return {"src1", "repeat_params"} <= names and not {"cmp_mode", "sel_mode"} & names


def _constant_repeats(repeat_times: int) -> int:
    if 127 < repeat_times < 256:
        summary = f"pyasc rejects a constant repeat_times of {repeat_times} in a binary call"
        warn_unportable(summary, "Keep it at most 127, or pass it as a runtime value.")
    return repeat_times


def _unchanged(value: Any) -> Any:
    return value


def _as_scalars(dtype: DataType) -> Callable[[Any], Any]:
    def result(value: Any) -> Any:
        return tuple(map(result, value)) if type(value) is tuple else from_memory(value, dtype)

    return result


_HELPERS: dict[str, Any] = {
    "__name__": __name__,  # so that its frames count as tilemu's
    "calls": current_calls,
    "constant_repeats": _constant_repeats,
    **{helper.__name__: helper for helper in (as_dtype, convert, core_at, plain, plain_struct)},
}
