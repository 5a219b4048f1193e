"""From the arguments of a launch in Python to the bytes of the kernel's parameters, and its arrays on the device."""

import dataclasses
import operator
from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from tilemu.emulator.arrays import as_numpy, takes_results
from tilemu.emulator.chips import round_up
from tilemu.emulator.dtypes import as_dtype
from tilemu.emulator.elements import exactly
from tilemu.emulator.memory.gm import Marked
from tilemu.frontends.ascendc.device import Allocation
from tilemu.frontends.ascendc.launch_memory import LaunchMemory

Type = Any  # see debug_info.py
_SLOT = 16  # see Invocation in bridge.h
_SAME_BITS = ({"bfloat16", "uint16"}, {"bfloat16", "int16"}, {"bool", "int8"})  # as people store these types


class Packer:
    def __init__(self, memory: LaunchMemory, structs: Sequence[Type]) -> None:
        self._memory, self._structs = memory, structs
        self._placed: dict[Hashable, Allocation] = {}

    def parameters(self, names: Sequence[str], types: Sequence[Type], values: Sequence[Any]) -> bytes:
        packed = [self._value(*parameter) for parameter in zip(names, types, values, strict=True)]
        # Each argument undoes its own writes, so where two overlap, both must know the bytes from before any.
        for pair in combinations(self._memory.arguments.values(), 2):
            if np.may_share_memory(pair[0].source, pair[1].source):
                for argument in pair:
                    if argument.backup is None and takes_results(argument.source):
                        argument.begin_writing()
        return b"".join(data.ljust(round_up(len(data), _SLOT), b"\0") for data in packed)

    def _value(self, name: str, kind: Type, value: Any) -> bytes:
        if kind is None:
            raise TypeError(f"{name} has a type that Python cannot fill, such as a struct with bit fields")
        if isinstance(kind, str):
            return _number(name, kind, value)
        if "pointer" in kind:
            return self._pointer(name, kind["pointer"], value).to_bytes(8, "little")
        return self._array(name, kind, value) if "array" in kind else self._struct(name, kind, value)

    def _array(self, name: str, kind: Type, values: Any) -> bytes:
        """As in C++, a short list is filled up with zeros."""
        if isinstance(values, (str, Mapping)) or not hasattr(values, "__len__"):
            raise TypeError(f"{name} is an array of {kind['count']}; pass a list, not {type(values).__name__}")
        if len(values) > kind["count"]:
            raise ValueError(f"{name} holds {kind['count']} values, not {len(values)}")
        items = [self._value(f"{name}[{index}]", kind["array"], value) for index, value in enumerate(values)]
        return b"".join(items).ljust(size_of(kind), b"\0")

    def _struct(self, name: str, kind: Type, value: Any) -> bytes:
        if (raw := _raw_bytes(value)) is not None:
            if len(raw) != kind["size"]:
                raise ValueError(f"{name} is a {kind['struct']} of {kind['size']} bytes, not {len(raw)}")
            return raw
        if (given := _as_fields(value)) is None:
            raise TypeError(f"{name} is a {kind['struct']}; pass a dict of its fields, not {type(value).__name__}")
        if problem := _misfit(kind, given):
            raise TypeError(f"{name}: {problem}")
        data = bytearray(kind["size"])
        for key, item in given.items():
            field, offset, inner = _field(kind, key)
            part = self._value(f"{name}.{field}", inner, item)
            data[offset : offset + len(part)] = part
        return bytes(data)

    def _pointer(self, name: str, target: Type, value: Any) -> int:
        if value is None:
            return 0
        if (raw := _raw_bytes(value)) is not None:
            return self._constant(name, raw)
        if (fields := _as_fields(value)) is not None:
            kind = target if isinstance(target, dict) and "struct" in target else self._struct_with(name, fields)
            return self._constant(name, self._struct(name, kind, value))
        if isinstance(value, (list, tuple)) and value and all(getattr(item, "shape", ()) for item in value):
            return self._tensor_list(name, value)
        if isinstance(value, (list, tuple)) and isinstance(target, str) and target != "uint8":
            value = np.frombuffer(self._array(name, {"array": target, "count": len(value)}, value), as_dtype(target))
        if not (hasattr(value, "shape") and hasattr(value, "dtype")) or isinstance(value, np.generic):
            raise TypeError(
                f"{name} is a pointer, which takes an array, a list of arrays (a tensor list), a dict, bytes or None, "
                f"not {type(value).__name__}"
            )
        held = as_dtype(value.dtype).name
        takes_any = not isinstance(target, str) or target in ("uint8", "int8")
        if not takes_any and held not in (target, "uint8") and {target, held} not in _SAME_BITS:
            raise TypeError(f"{name} points to {target}, but the array holds {held}")
        return self._place(name, value, self._identity(value)).address

    def _identity(self, value: Any) -> Hashable:
        """One array passed twice is one memory, also as two objects."""
        if not (self._memory.launch.settings.compute and hasattr(_array(value), "__array__")):
            return id(_array(value))
        array = as_numpy(_array(value))
        layout = array.nbytes if array.flags.c_contiguous else (array.shape, array.strides, array.dtype)
        return array.__array_interface__["data"][0], layout

    def _place(self, name: str, value: Any, identity: Hashable, known: bytes | None = None) -> Allocation:
        if identity not in self._placed:
            allocation = self._placed[identity] = Allocation(name=name, size=0, value=value, known=known)
            allocation.size = self._memory.add(allocation).size
            if not self._memory.device.place(allocation):
                raise ValueError(f"there are not enough addresses left for {name}")
        return self._placed[identity]

    def _constant(self, name: str, data: bytes) -> int:
        """The runtime rounds tiling data up, and kernels copy it in whole words or blocks."""
        data = data.ljust(round_up(len(data)), b"\0")
        return self._place(name, np.frombuffer(bytearray(data), np.uint8), object(), data).address

    def _tensor_list(self, name: str, arrays: Sequence[Any]) -> int:
        """See tensor_lists.h. All descriptors have one length, so shorter shapes get leading ones."""
        axes = max(len(array.shape) for array in arrays)
        words = [8 * (1 + len(arrays) * (1 + axes))]
        for index, array in enumerate(arrays):
            words += [axes | (index or len(arrays)) << 32, *[1] * (axes - len(array.shape)), *array.shape]
        words += [self._pointer(f"{name}[{index}]", None, array) for index, array in enumerate(arrays)]
        return self._constant(name, np.array(words, np.uint64).tobytes())

    def _struct_with(self, name: str, fields: Mapping[str, Any]) -> Type:
        """A plain pointer does not name its struct, so the fields do."""
        found = [kind for kind in self._structs if not _misfit(kind, fields)]
        if len({repr((kind["size"], kind["fields"])) for kind in found}) > 1:
            names = " and ".join(sorted(kind["struct"] for kind in found))
            raise TypeError(f"{name} fits {names}, whose layouts differ; pass its bytes")
        if found:
            return found[0]
        if not (scored := [(sum(bool(_field(kind, key)) for key in fields), kind) for kind in self._structs]):
            raise TypeError(f"{name} is a dict, but the sources use no struct")
        shared, closest = max(scored, key=operator.itemgetter(0))
        raise TypeError(
            f"{name}: " + (_misfit(closest, fields) if shared else f"no struct has the fields {list(fields)}")
        )


def _array(value: Any) -> Any:
    return value.array if isinstance(value, Marked) else value


def _raw_bytes(value: Any) -> bytes | None:
    if isinstance(value, (bytes, bytearray, memoryview)):
        return bytes(value)
    return value.tobytes() if getattr(getattr(value, "dtype", None), "names", None) else None


def _as_fields(value: Any) -> Mapping[str, Any] | None:
    if dataclasses.is_dataclass(value) and not isinstance(value, Marked):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value if isinstance(value, Mapping) else value._asdict() if hasattr(value, "_asdict") else None


def _field(kind: Type, key: object) -> Any:
    """total_length also stands for totalLength, as the fields of tilemu's own tilings need."""
    exact = [field for field in kind["fields"] if field[0] == key]
    alike = [field for field in kind["fields"] if _folded(field[0]) == _folded(key)]
    return next(iter(exact or alike), None)


def _folded(name: object) -> str:
    return str(name).replace("_", "").lower()


def _misfit(kind: Type, given: Mapping[str, Any]) -> str:
    names = ", ".join(field[0] for field in kind["fields"])
    if unknown := [key for key in given if not _field(kind, key)]:
        return f"{kind['struct']} has no field {unknown[0]!r}; it has {names}"
    filled = {_field(kind, key)[1] for key in given}  # by offset, since the members of a union share one
    missing = [field for field, offset, _ in kind["fields"] if offset not in filled]
    return f"{kind['struct']} also needs {', '.join(missing)}" if missing else ""


def size_of(kind: Type) -> int:
    if isinstance(kind, str):
        return as_dtype(kind).itemsize
    return 8 if "pointer" in kind else int(kind["size"]) if "struct" in kind else kind["count"] * size_of(kind["array"])


def _number(name: str, kind: str, value: Any) -> bytes:
    dtype = as_dtype(kind)
    if getattr(value, "shape", None) == ():
        value = value.item()
    if not isinstance(value, (int, float)):
        raise TypeError(f"{name} takes a number ({kind}), not {type(value).__name__}")
    if kind == "bool" and value not in (0, 1):
        raise ValueError(f"{name} is bool, which cannot hold {value}")
    return np.array(value if kind == "bool" else exactly(value, dtype, name), dtype).tobytes()
