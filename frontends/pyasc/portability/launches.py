"""The search of one launch. A kernel is read once for each set of ConstExpr values and argument types."""

from functools import lru_cache
from typing import Any

import numpy as np

from tilemu.frontends.pyasc.datatypes import DataType, KnownTypes
from tilemu.frontends.pyasc.global_tensor import GlobalAddress
from tilemu.frontends.pyasc.portability.search import Finding, find
from tilemu.frontends.pyasc.portability.values import UNKNOWN, Runtime
from tilemu.frontends.pyasc.scalars import Scalar

_NUMBERS = {int: KnownTypes.int32, float: KnownTypes.float32, bool: KnownTypes.int8, np.bool_: KnownTypes.int8}


def findings(kernel: Any, arguments: dict[str, Any]) -> list[Finding]:
    key: Any = tuple(
        (name, type(value), value) if name in kernel.constants else (name, *_type_of(value))
        for name, value in arguments.items()
    )
    try:
        hash(key)
    except TypeError:
        return _search.__wrapped__(kernel, key)
    return list(_search(kernel, key))


def _type_of(value: Any) -> tuple[type, DataType | None]:
    if isinstance(value, GlobalAddress):
        return GlobalAddress, value.dtype
    if isinstance(value, (int, float, np.generic)):
        return Scalar, _NUMBERS.get(type(value)) or DataType(getattr(value, "dtype", "int32"))
    return type(value), None


@lru_cache(64)
def _search(kernel: Any, key: tuple[tuple[str, type, Any], ...]) -> list[Finding]:
    arguments = {
        name: value if name in kernel.constants else UNKNOWN if kind is tuple else Runtime(kind, value)
        for name, kind, value in key
    }
    return find(kernel, arguments)
