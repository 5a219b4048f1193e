"""pyasc's element types."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, ClassVar

from tilemu.emulator.dtypes import DType, as_dtype
from tilemu.emulator.elements import bit_width, integer_range


class DataType:
    """There is one object for each type. It also serves wherever NumPy takes a dtype."""

    _all: ClassVar[dict[object, DataType]] = {}
    dtype: DType
    name: str
    bitwidth: int
    integer: bool

    def __new__(cls, name: Any) -> DataType:
        if type(name) is DataType:
            return name
        if known := cls._all.get(name):
            return known
        dtype = as_dtype(name)
        new = super().__new__(cls)
        new.dtype, new.name, new.bitwidth = dtype, dtype.name, bit_width(dtype)
        new.integer = integer_range(dtype) is not None
        return cls._all.setdefault(dtype, new)

    def __reduce__(self) -> tuple[type[DataType], tuple[str]]:
        return DataType, (self.name,)

    def __repr__(self) -> str:
        return self.name

    def sizeof(self) -> int:
        """The bytes of one element."""
        return self.dtype.itemsize

    def is_float(self) -> bool:
        """Whether it is a floating-point type."""
        return "float" in self.name

    def is_signed(self) -> bool:
        """Whether it is a signed integer type."""
        return self.name.startswith("int")

    def is_unsigned(self) -> bool:
        """Whether it is an unsigned integer type."""
        return self.name.startswith("uint")

    def is_int(self) -> bool:
        """Whether it is an integer type."""
        return self.integer

    def is_numeric(self) -> bool:
        """Whether it is an integer or a floating-point type."""
        return self.is_int() or self.is_float()


data_type_of = lru_cache(DataType)  # for a NumPy dtype; quicker than a call of the class


class KnownTypes:
    """The element types, which `asc` also has by these names."""

    int4, int8, int16, int32, int64 = (DataType(f"int{bits}") for bits in (4, 8, 16, 32, 64))
    uint8, uint16, uint32, uint64 = (DataType(f"uint{bits}") for bits in (8, 16, 32, 64))
    float16, float32, float64, bfloat16 = map(DataType, ("float16", "float32", "float64", "bfloat16"))
    int1 = bit = bool_ = int8
    int_, half, float_, double = int32, float16, float32, float64
