"""The rows of the call table as Python functions."""

from collections.abc import Callable, Hashable
from operator import call as apply
from typing import Any

import numpy as np

from tilemu.emulator.machine.call_cache import current_calls
from tilemu.emulator.runtime.calls import Call
from tilemu.emulator.runtime.tensors import core_at
from tilemu.frontends.pyasc.datatypes import DataType
from tilemu.frontends.pyasc.frames import here, in_kernel
from tilemu.frontends.pyasc.manual import documented
from tilemu.frontends.pyasc.overloads import Binding, bind
from tilemu.frontends.pyasc.scalars import convert, from_memory


def as_function(call: Call) -> Callable[..., Any]:
    return documented(_instruction(call) if call.forms[0].decodes else _action(call), call)


class _Bindings(dict[Hashable, Binding]):
    """By the types of the arguments, and then the keywords."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def find(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Binding, tuple[Any, ...]]:
        """Also gives the arguments in the order of the form's parameters."""
        values = (*args, *kwargs.values())
        key = (*map(type, values), *kwargs)
        if key not in self:
            if np.ndarray in key:  # its type does not say whether it is a number or a list
                listed = [value.tolist() if type(value) is np.ndarray else value for value in values]
                return self.find(tuple(listed[: len(args)]), dict(zip(kwargs, listed[len(args) :], strict=True)))
            self[key] = bind(self._call, args, kwargs)
        return self[key], self[key].in_order(values) if kwargs else args


def _instruction(call: Call) -> Callable[..., None]:
    bindings = _Bindings(call)

    def function(*args: Any, **kwargs: Any) -> None:
        site = here()
        binding = None if kwargs else bindings.get((*map(type, args),))
        if binding is None:
            binding, args = bindings.find(args, kwargs)
        for index in binding.tensors:
            if args[index].lease.freed_at:
                args[index].use(site)
        offset = 0 if binding.gm_at is None else args[binding.gm_at].offset
        scalar = None if binding.scalar_at is None else args[binding.scalar_at]
        plain = (*map(apply, binding.converters, args),)
        current_calls().issue(site, binding.function, plain, binding, offset, scalar, convert)

    return function


def _action(call: Call) -> Callable[..., Any]:
    bindings = _Bindings(call)

    def function(*args: Any, **kwargs: Any) -> Any:
        if in_kernel():  # some, such as get_sort_len, also serve host code
            core_at(here())
        binding = None if kwargs else bindings.get((*map(type, args),))
        if binding is None:
            binding, args = bindings.find(args, kwargs)
        result = binding.function(*map(apply, binding.converters, args))
        if result is None:
            return None
        dtype = DataType(binding.form.result_type)
        return (
            tuple(from_memory(item, dtype) for item in result) if type(result) is tuple else from_memory(result, dtype)
        )

    return function
