"""Puts torch's "npu" device on the CPU."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from tilemu.frontends.pyasc import device

_FACTORIES = (
    "arange as_tensor asarray empty empty_like empty_strided eye full full_like linspace logspace normal ones "
    "ones_like rand rand_like randint randint_like randn randn_like randperm tensor zeros zeros_like"
)
_METHODS = "to new_empty new_full new_ones new_tensor new_zeros"


def _on_cpu(value: Any) -> Any:
    return "cpu" if isinstance(value, str) and value.partition(":")[0] == "npu" else value


def _redirected(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*map(_on_cpu, args), **{name: _on_cpu(value) for name, value in kwargs.items()})

    return call


def _stand_in(real: type) -> type:
    """A class that makes and recognises instances of `real`, which torch does not let us subclass."""

    class Forwarding(type):
        __call__ = staticmethod(_redirected(real))

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, real)

        def __getattr__(cls, name: str) -> Any:
            return getattr(real, name)

    return Forwarding(real.__name__, (), {"__module__": "torch"})


def install() -> None:
    torch.npu = sys.modules["torch.npu"] = ModuleType("torch.npu")
    vars(torch.npu).update({name: getattr(device, name) for name in device.__all__}, manual_seed=torch.manual_seed)
    torch.device, torch.Generator = _stand_in(torch.device), _stand_in(torch.Generator)
    for owner, names in ((torch, _FACTORIES), (torch.Tensor, _METHODS), (torch.nn.Module, "to")):
        for name in names.split():
            setattr(owner, name, _redirected(getattr(owner, name)))
    torch.Tensor.npu = lambda tensor, *args, **kwargs: tensor.clone()
    torch.nn.Module.npu = lambda module, *args, **kwargs: module
