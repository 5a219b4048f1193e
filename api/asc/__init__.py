"""The kernel language, in pyasc's spelling: `from tilemu import asc`."""

from importlib import import_module as _import
from typing import Any as _Any

from tilemu.frontends.pyasc import unsupported as _unsupported
from tilemu.frontends.pyasc.namespace import NAMES as _NAMES

globals().update(_NAMES)
__all__ = sorted([*_NAMES, "adv"])


def __getattr__(name: str) -> _Any:
    if name == "adv":
        return _import("tilemu.asc.adv")
    if name == "SoftmaxMode":
        return _import("tilemu.asc.adv").SoftmaxMode
    if name in _unsupported.REASONS:
        return _unsupported.Unsupported(f"asc.{name}", _unsupported.REASONS[name])
    raise AttributeError(f"module 'asc' has no attribute {name!r}")
