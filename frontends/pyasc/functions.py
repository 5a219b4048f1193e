"""The rows of the call table as Python functions."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from tilemu.emulator.runtime.calls import Call
from tilemu.emulator.sites import NOWHERE
from tilemu.frontends.pyasc.bindings import Binding, make_binding
from tilemu.frontends.pyasc.frames import here, in_kernel
from tilemu.frontends.pyasc.manual import documented
from tilemu.frontends.pyasc.overloads import choose_form


def as_function(call: Call) -> Callable[..., Any]:
    bindings: dict[Hashable, Binding] = {}  # by the types of the arguments, and then the keywords
    needs_kernel = call.forms[0].decodes  # some actions, such as get_sort_len, also serve host code

    def function(*args: Any, **kwargs: Any) -> Any:
        site = here() if needs_kernel or in_kernel() else NOWHERE
        key = (*map(type, args), *map(type, kwargs.values()), *kwargs) if kwargs else (*map(type, args),)
        binding = bindings.get(key)
        if binding is None:
            if np.ndarray in key:  # its type does not say whether it is a number or a list
                return function(*map(_listed, args), **{name: _listed(value) for name, value in kwargs.items()})
            binding = bindings[key] = make_binding(choose_form(call, args, kwargs), args, kwargs)
        return binding(site, *args, **kwargs) if kwargs else binding(site, *args)

    return documented(function, call)


def _listed(value: Any) -> Any:
    return value.tolist() if type(value) is np.ndarray else value
