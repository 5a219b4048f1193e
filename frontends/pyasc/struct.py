"""Structs: tiling data that the host fills in and each core gets by value."""

from __future__ import annotations

import copy
from typing import Any, ClassVar, Self

from tilemu.emulator.elements import exactly
from tilemu.frontends.pyasc.datatypes import DataType
from tilemu.frontends.pyasc.frames import in_kernel
from tilemu.frontends.pyasc.scalars import NUMBERS, convert, from_memory

_REQUIRED: Any = object()


class Field:
    """A number. Inside a kernel it reads as a runtime scalar."""

    def __init__(self, dtype: DataType, default: Any = _REQUIRED, name: str | None = None, enum: str | None = None):
        self.dtype, self.default = dtype, default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, struct: Struct | None, owner: type) -> Any:
        if struct is None:
            return self
        value = vars(struct)[self.name]
        if in_kernel():
            return from_memory(value, self.dtype)
        return value if self.dtype.is_int() else float(value)

    def __set__(self, struct: Struct, value: Any) -> None:
        vars(struct)[self.name] = convert(value, self.dtype.dtype) if in_kernel() else self._from_host(struct, value)

    def _from_host(self, struct: Struct, value: Any) -> Any:
        if not isinstance(value, NUMBERS):
            return convert(value, self.dtype.dtype)
        return exactly(value, self.dtype.dtype, f"{type(struct).__name__}.{self.name}")


class StructField(Field):
    """A nested struct."""

    def __init__(self, struct_cls: type[Struct], default: Struct | None = None, name: str | None = None) -> None:
        self.default = struct_cls() if default is None else default

    def __get__(self, struct: Struct | None, owner: type) -> Any:
        return self if struct is None else vars(struct)[self.name]

    def __set__(self, struct: Struct, value: Struct) -> None:
        vars(struct)[self.name] = copy.deepcopy(value)


class Struct:
    """Tiling data that the host fills in, and each core gets by value. Subclass it, with a Field for each member."""

    struct_fields: ClassVar[dict[str, Field]]

    def __init_subclass__(cls, pack: int = 8) -> None:
        cls.struct_fields = {name: field for name, field in vars(cls).items() if isinstance(field, Field)}

    def __init__(self, **values: Any) -> None:
        if unknown := values.keys() - self.struct_fields:
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)!r}")
        for name, field in self.struct_fields.items():
            value = values.get(name, field.default)
            if value is _REQUIRED and not in_kernel():
                raise TypeError(f"{type(self).__name__} needs a value for {name!r}")
            setattr(self, name, 0 if value is _REQUIRED else value)

    def create_local(self) -> Self:
        """A copy."""
        return copy.deepcopy(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value}' for name, value in vars(self).items())})"
