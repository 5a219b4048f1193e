"""Puts torch's "npu" device on the CPU."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from tilemu.asc import device

_FACTORIES = (
    "arange as_tensor asarray empty empty_like empty_strided eye full full_like linspace logspace normal ones ones_like "
    "rand rand_like randint randint_like randn randn_like randperm tensor zeros zeros_like"
)
_METHODS = "to new_empty new_full new_ones new_tensor new_zeros"


def _on_cpu(value: Any) -> Any:
    return "cpu" if isinstance(value, str) and value.partition(":")[0] == "npu" else value


def _redirected(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*map(_on_cpu, args), **{name: _on_cpu(value) for name, value in kwargs.items()})

    return call


def install() -> None:
    real_device = torch.device

    class DeviceType(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, real_device)

        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return _redirected(real_device)(*args, **kwargs)

    patches: dict[str, Any] = {name: _redirected(getattr(torch, name)) for name in _FACTORIES.split()}
    npu = sys.modules["torch.npu"] = ModuleType("torch.npu")
    vars(npu).update({name: getattr(device, name) for name in device.__all__}, manual_seed=torch.manual_seed)
    vars(torch).update(patches, npu=npu, device=DeviceType("device", (), {}))
    for name in _METHODS.split():
        setattr(torch.Tensor, name, _redirected(getattr(torch.Tensor, name)))
    torch.Tensor.npu = lambda tensor, *args, **kwargs: tensor.clone()
