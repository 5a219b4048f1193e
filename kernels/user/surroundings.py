"""What a function can see besides its arguments, so that a change in it is noticed and the function traced again."""

import gc
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import jax
import numpy as np

from tilemu.emulator.arrays import is_torch

# Beyond these, looking costs about as much as tracing.
_MOST_OBJECTS = 1000
_MOST_BYTES = 4 << 20
_LIBRARIES = {*sys.stdlib_module_names, "jax", "jaxlib", "ml_dtypes", "numpy", "scipy", "tilemu", "torch"}
_CONSTANT = (int, float, complex, str, bytes, type(None), np.generic, np.dtype, BuiltinFunctionType, jax.Array)


class Watched:
    """A function, and whether its surroundings have changed other than by its own calls, which may keep a log."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self._known = function, _Surroundings(None)

    def __reduce__(self) -> Any:
        return Watched, (self.function,)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        was_known = self._known.is_same(_Surroundings(self.function))
        results = self.function(*arguments, **keywords)
        if was_known:
            self._known = _Surroundings(self.function)
        return results

    def has_changed(self) -> bool:
        """Since this was last asked."""
        before, self._known = self._known, _Surroundings(self.function)
        return not before.is_same(self._known)


class _Surroundings:
    """The objects that a function reaches through its closure, defaults and globals, and the bytes of its arrays."""

    def __init__(self, function: object) -> None:
        self.objects: list[object] = [function]
        self.contents: list[object] = []
        names: dict[str, None] = {}  # that the user's code mentions; only these are looked up in its modules
        seen, budget = set(), _MOST_BYTES
        self.is_complete = False  # if it stays so, the function is traced at every call
        for value in self.objects:
            if id(value) in seen or isinstance(value, _CONSTANT):
                continue
            if is_torch(value):
                return
            if isinstance(value, np.ndarray | bytearray):
                array = np.asarray(value)
                if (budget := budget - array.nbytes) < 0 or array.dtype.hasobject:
                    return
                self.contents += array.shape, array.dtype, array.tobytes()
            else:
                self.objects += _neighbours(value, names)
            if not isinstance(value, ModuleType):  # a later function may mention more of its names
                seen.add(id(value))
            if len(self.objects) > _MOST_OBJECTS:
                return
        self.is_complete = True

    def is_same(self, other: "_Surroundings") -> bool:
        alike = self.is_complete and len(self.objects) == len(other.objects) and self.contents == other.contents
        return alike and all(map(operator.is_, self.objects, other.objects))


def _neighbours(value: Any, names: dict[str, None]) -> Iterable[object]:
    if isinstance(value, FunctionType):
        found = [*(value.__closure__ or ()), *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        if _is_library(value.__globals__.get("__name__")):
            return () if _is_exported(value) else found
        own = dict.fromkeys(_names(value.__code__))
        names |= own
        return [*found, *vars(value).values(), *(value.__globals__[name] for name in own if name in value.__globals__)]
    if isinstance(value, ModuleType):
        return () if _is_library(value.__name__) else [vars(value)[name] for name in names if name in vars(value)]
    if isinstance(value, type):
        return () if _is_library(value.__module__) else [*vars(value).values(), *value.__bases__]
    if _is_library(type(value).__module__) and callable(value):
        if _is_exported(value):
            return ()
        if type(value).__name__ in ("PjitFunction", "Tiled"):  # their caches change with every call
            return [value.__wrapped__]
    return gc.get_referents(value)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _is_exported(function: Any) -> bool:
    """Whether it is a library's own, rather than one that the library has wrapped round a user's."""
    module, name = getattr(function, "__module__", ""), getattr(function, "__name__", "")
    return _is_library(module) and getattr(sys.modules.get(module), name, None) is function
