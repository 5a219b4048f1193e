"""From the arguments of a launch to what a core sees of them."""

import copy
import dataclasses
import inspect
import typing
from itertools import combinations
from typing import Any

import numpy as np

from tilemu.emulator.machine.launch import Launch
from tilemu.emulator.memory.gm import Marked
from tilemu.frontends.pyasc.datatypes import DataType
from tilemu.frontends.pyasc.global_tensor import GlobalAddress
from tilemu.frontends.pyasc.struct import Struct

HOST_NUMBERS = (int, float, np.generic)


class Arguments:
    def __init__(
        self,
        launch: Launch,
        signature: inspect.Signature,
        constants: set[str],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self.launch = launch
        self.structs: dict[str, Any] = {}
        self._on_npu: dict[str, Marked] = {}
        self._device: Any = None
        try:
            self.bound = signature.bind(*args, **kwargs)
            self.bound.apply_defaults()
            for name, value in self.bound.arguments.items():
                parameter = signature.parameters[name]
                if getattr(value, "shape", None) == () and _wants_number(parameter):
                    value = value if isinstance(value, np.generic) else value.item()
                if name in constants:
                    value = _constant(parameter, value)
                elif parameter.kind is parameter.VAR_POSITIONAL:
                    value = tuple(self._on_device(f"{name}[{index}]", item) for index, item in enumerate(value))
                elif isinstance(value, Struct) or _is_tiling(value):
                    self.structs[name] = value
                else:
                    value = self._on_device(name, value)
                self.bound.arguments[name] = value
        except TypeError as error:
            raise TypeError(f"{launch.run.kernel}: {error}") from None
        for one, other in combinations(launch.arguments, 2):  # pyasc copies each host array to the device on its own
            if np.may_share_memory(one.source, other.source):
                one.unshare()
                other.unshare()
        if self._on_npu:
            self._place_npu_tensors()

    def _place_npu_tensors(self) -> None:
        """They are placed together, since some may be one memory. Until then their names stand in for them."""
        from tilemu.frontends.pyasc.device_memory import DeviceArguments  # it imports torch

        self._device = DeviceArguments(self.launch, self._on_npu)
        addresses = self._device.addresses
        for name, value in self.bound.arguments.items():
            if name in addresses:
                self.bound.arguments[name] = addresses[name]
            elif any(key.startswith(f"{name}[") for key in addresses):
                self.bound.arguments[name] = tuple(addresses[v] if isinstance(v, str) else v for v in value)

    def keep_writes(self) -> None:
        """After a launch that has succeeded, device memory remembers what was written."""
        if self._device:
            self._device.keep_writes()

    def for_one_core(self) -> inspect.BoundArguments:
        if self.structs:
            self.bound.arguments.update(copy.deepcopy(self.structs))
        return self.bound

    def _on_device(self, name: str, value: Any) -> Any:
        """Arrays become addresses. A list is a read-only array, of float32 or int32 like a lone number."""
        if isinstance(value, HOST_NUMBERS):
            return value
        if isinstance(value, (list, tuple)):
            value = np.array(value, {"f": np.float32, "i": np.int32}.get(np.array(value).dtype.kind))
            value.flags.writeable = False
        if not hasattr(value, "shape"):
            raise TypeError(
                f"{name} is a {type(value).__name__}; a kernel takes arrays, numbers and Structs, and anything else as "
                "a parameter annotated asc.ConstExpr"
            )
        marked = value if isinstance(value, Marked) else Marked(value)
        if getattr(marked.array, "is_npu", False):
            self._on_npu[name] = marked
            return name
        argument = self.launch.argument(name, value)
        return GlobalAddress(argument, DataType("int8" if argument.dtype == bool else argument.dtype))


def _is_tiling(value: Any) -> bool:
    """The library's tilings are dataclasses."""
    return dataclasses.is_dataclass(value) and not isinstance(value, Marked)


def _wants_number(parameter: inspect.Parameter) -> bool:
    """Whether a 0-d array stands for its value. Without such an annotation it is one element in GM."""
    kinds = typing.get_args(parameter.annotation) or (parameter.annotation,)
    return any(kind in (int, float, bool, "int", "float", "bool") for kind in kinds)


def _constant(parameter: inspect.Parameter, value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    for wanted in typing.get_args(parameter.annotation):
        if (
            isinstance(wanted, type)
            and wanted is not Any
            and not isinstance(value, (int, float) if wanted is float else wanted)
        ):
            raise TypeError(f"{parameter.name} must be {wanted.__name__}, not {type(value).__name__}")
    return value
