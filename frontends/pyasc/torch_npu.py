"""torch's "npu" device. Its tensors lie on the CPU, but are copied exactly when they would be on a real one."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from tilemu.emulator.sites import Line
from tilemu.frontends.pyasc import device, device_memory

_FACTORIES = (
    "arange as_tensor asarray empty empty_like empty_strided eye full full_like linspace logspace normal ones "
    "ones_like rand rand_like randint randint_like randn randn_like randperm tensor tril_indices triu_indices zeros "
    "zeros_like"
)
_FACTORY_METHODS = "new_empty new_empty_strided new_full new_ones new_tensor new_zeros"
_SEE_VALUES = frozenset("allclose equal isclose item tolist".split())
# Beside those that end in one underscore. After the last three, writes can no longer be seen.
_WRITE = frozenset(
    "__setitem__ __iadd__ __isub__ __imul__ __iand__ __ior__ __ixor__ __array__ __dlpack__ numpy".split()
)
_to = torch.Tensor.to


class Device(str):
    """Stands for `torch.device("npu:0")`, which torch cannot make."""

    type, index = "npu", 0  # type: ignore[assignment]


class NpuTensor(torch.Tensor):  # type: ignore[misc, unused-ignore]
    """What torch computes from such a tensor is one too."""

    device, is_npu = Device("npu:0"), True

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        writes = name in _WRITE or (name.endswith("_") and not name.endswith("__") and name != "requires_grad_")
        with torch._C.DisableTorchFunctionSubclass():
            for tensor in _on_npu(args) if name in _SEE_VALUES else ():
                device_memory.check_read(tensor, _users_line())
            for tensor in _on_npu([kwargs.get("out"), *([*args, *kwargs.values()][:1] if writes else ())]):
                device_memory.note_write(tensor)
            if writes and args and isinstance(args[0], torch.Tensor):  # a host tensor stays one
                if name == "copy_" and not isinstance(args[0], cls):
                    device_memory.check_read(args[1], _users_line())
                return function(*args, **kwargs)
        return super().__torch_function__(function, types, args, kwargs)

    def cpu(self, *args: Any, **kwargs: Any) -> Any:
        return self.to("cpu", *args, **kwargs)


def _on_npu(values: Any) -> list[Any]:
    flat = (item for value in values for item in (value if isinstance(value, (list, tuple)) else [value]))
    return [item for item in flat if isinstance(item, NpuTensor)]


def _users_line() -> Line:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("tilemu", "torch"):
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno)


def _names_npu(value: Any) -> bool:
    return isinstance(value, str) and value.partition(":")[0] == "npu"


def _call_on_cpu(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    def on_cpu(value: Any) -> Any:
        return "cpu" if _names_npu(value) else value

    with torch._C.DisableTorchFunctionSubclass():
        return function(*map(on_cpu, args), **{name: on_cpu(value) for name, value in kwargs.items()})


def _placed(result: Any, source: Any, on_npu: bool) -> Any:
    """The result on its device. Data that crosses between devices is a copy."""
    with torch._C.DisableTorchFunctionSubclass():
        if on_npu != isinstance(source, NpuTensor) and hasattr(source, "shape"):
            if not on_npu:
                device_memory.check_read(source, _users_line())
            result = result.clone()
        kind = NpuTensor if on_npu else torch.Tensor
        if isinstance(result, NpuTensor) == on_npu:
            return result
        # Without detach, a new tensor that needs a gradient would not be a leaf.
        is_leaf = result.is_leaf and result.requires_grad
        return result.detach().as_subclass(kind).requires_grad_() if is_leaf else result.as_subclass(kind)


def _factory(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    @functools.wraps(function, updated=())
    def make(*args: Any, **kwargs: Any) -> Any:
        wanted, model = kwargs.get("device"), args[0] if args else None
        if not (_names_npu(wanted) or isinstance(model, NpuTensor)):
            return function(*args, **kwargs)
        source = model if name in ("as_tensor", "asarray") else None  # these copy only if they must
        result = _placed(_call_on_cpu(function, *args, **kwargs), source, wanted is None or _names_npu(wanted))
        if "empty" in name and isinstance(result, NpuTensor):
            device_memory.start_undefined(result)
        return result

    return make


def _move(tensor: Any, *args: Any, **kwargs: Any) -> Any:
    target = kwargs.get("device", args[0] if args else None)
    target = target.device if isinstance(target, torch.Tensor) else target
    stays = target is None or isinstance(target, torch.dtype)
    on_npu = isinstance(tensor, NpuTensor) if stays else _names_npu(target)
    if not on_npu and not isinstance(tensor, NpuTensor):
        return _to(tensor, *args, **kwargs)
    return _placed(_call_on_cpu(_to, tensor, *args, **kwargs), tensor, on_npu)


def _stand_in(real: type, make: Callable[..., Any], *also: type) -> type:
    """A class that makes and recognises instances of `real`, which torch does not let us subclass."""

    class Forwarding(type):
        __call__ = staticmethod(make)

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, (real, *also))

        def __getattr__(cls, name: str) -> Any:
            return getattr(real, name)

    return Forwarding(real.__name__, (), {"__module__": "torch"})


def install() -> None:
    real_device = torch.device

    def make_device(*args: Any, **kwargs: Any) -> Any:
        return NpuTensor.device if any(map(_names_npu, (*args, *kwargs.values()))) else real_device(*args, **kwargs)

    torch.npu = sys.modules["torch.npu"] = ModuleType("torch.npu")
    vars(torch.npu).update({name: getattr(device, name) for name in device.__all__}, manual_seed=torch.manual_seed)
    torch.device = _stand_in(real_device, make_device, Device)
    torch.Generator = _stand_in(torch.Generator, functools.partial(_call_on_cpu, torch.Generator))
    for owner, names in ((torch, _FACTORIES), (torch.Tensor, _FACTORY_METHODS)):
        for name in names.split():
            setattr(owner, name, _factory(getattr(owner, name), name))
    torch.Tensor.to, torch.Tensor.is_npu = _move, False
    torch.Tensor.npu = lambda tensor, *args, **kwargs: tensor.to("npu")
    # A module's parameters stay host tensors, which torch here mixes freely with the others.
    torch.nn.Module.to = functools.partialmethod(lambda *a, _to=torch.nn.Module.to, **k: _call_on_cpu(_to, *a, **k))
    torch.nn.Module.npu = lambda module, *args, **kwargs: module
