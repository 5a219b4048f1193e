"""Runtime scalars, which follow the device: fixed width, truncating division, no promotion.

They are not `int` or `float` subclasses, because Python would then compute `1.0 / n` by its own rules.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

import numpy as np

from tilemu.emulator.core import current_core, needs_data, report
from tilemu.emulator.language.datatypes import DataType, KnownTypes
from tilemu.emulator.records import ScalarOp

_new = object.__new__
_FLOAT_OP = ScalarOp.FLOAT


class Scalar:
    __slots__ = ("key",)
    __array_ufunc__ = None  # makes NumPy scalars defer to the reflected operators
    key: Any  # the value: an int or a NumPy float
    dtype: ClassVar[DataType]

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> Any:
        current_core().step()
        if type(other) is type(self):
            return bool(self.key == other.key)
        return bool(self.key == _operand(self, other)) if isinstance(other, NUMBERS) else NotImplemented

    def __bool__(self) -> bool:
        current_core().step()
        return bool(self.key)

    def __int__(self) -> int:
        return int(self.key)

    def __float__(self) -> float:
        return float(self.key)

    def __repr__(self) -> str:
        return str(self.key)

    def __format__(self, spec: str) -> str:
        return format(self.key, spec)

    def __pos__(self) -> Scalar:
        return self

    def __abs__(self) -> Scalar:
        return number(abs(self.key), self.dtype)

    def cast(self, dtype: DataType) -> Scalar:
        return number(self, dtype)


class Integer(Scalar):
    __slots__ = ()
    low: ClassVar[int]
    high: ClassVar[int]
    overflowed: ClassVar[bool]  # whether some step towards this value wrapped round

    def __index__(self) -> int:
        return self.key  # type: ignore[no-any-return]

    def __neg__(self) -> Any:
        return operator.mul(self, -1)

    def __invert__(self) -> Scalar:
        report("portability", "pyasc has no ~ on runtime values", "Write x ^ -1.")
        return number(~self.key, self.dtype)

    def ceildiv(self, other: Any) -> Scalar:
        return number(-_divide(-self.key, _operand(self, other), operator.floordiv), self.dtype)


class Real(Scalar):
    __slots__ = ()

    def __neg__(self) -> Scalar:
        report("portability", "pyasc cannot use a negated runtime float", "Write x * -1.0.")
        return number(-self.key, self.dtype)


class Unknown(Scalar):
    """A value read from data under compute=False. It can be computed with and stored, but not looked at."""

    __slots__ = ()

    def __getattr__(self, name: str) -> NoReturn:
        if name == "key":
            needs_data("a branch, loop or address here")
        raise AttributeError(name)

    def __index__(self) -> NoReturn:
        needs_data("a loop or address here")

    def __neg__(self) -> Scalar:
        return self

    __invert__ = __abs__ = __neg__

    def __repr__(self) -> str:
        return "?"

    def __format__(self, spec: str) -> str:
        return "?"


PlainValue = Scalar
RuntimeInt, RuntimeFloat = Scalar | int, Scalar | float
NUMBERS = (Scalar, int, float, np.number, np.bool_)


class _Classes(dict[DataType, Any]):
    """One scalar class for each element type, made on first use."""

    def __init__(self, known: bool = True, overflowed: bool = False) -> None:
        self.known, self.overflowed = known, overflowed

    def __missing__(self, dtype: DataType) -> Any:
        members: dict[str, Any] = {"__slots__": (), "dtype": dtype}
        if dtype.is_int():
            low = -(1 << dtype.bitwidth - 1) if dtype.is_signed() else 0
            members |= {"low": low, "high": low + (1 << dtype.bitwidth) - 1, "overflowed": self.overflowed}
        base = Unknown if not self.known else Integer if dtype.is_int() else Real
        return self.setdefault(dtype, type(dtype.name, (base,), members))


_KNOWN, _UNKNOWN, _OVERFLOWED = _Classes(), _Classes(known=False), _Classes(overflowed=True)
Int32 = _KNOWN[KnownTypes.int32]


def int32(value: int) -> Scalar:
    result: Scalar = _new(Int32)
    result.key = value
    return result


def from_memory(value: Any, dtype: DataType) -> Scalar:
    """The scalar for a loaded NumPy value, or for None if there is no data."""
    result: Scalar = _new((_UNKNOWN if value is None else _KNOWN)[dtype])
    if value is not None:
        result.key = int(value) if dtype.integer else value
    return result


def number(value: Any, dtype: DataType) -> Scalar:
    """The value as a runtime scalar of the given type."""
    dtype = DataType(dtype)
    result = from_memory(convert(value, dtype), dtype)
    if isinstance(value, Integer) and value.overflowed and dtype.integer:
        result.__class__ = _OVERFLOWED[dtype]
    return result


def convert(value: Any, dtype: DataType) -> Any:
    """What the device makes of a value where it expects `dtype`: an int, a NumPy float, or None if unknown."""
    kind = _KNOWN[dtype]
    if type(value) is kind:
        return value.key
    if isinstance(value, Scalar):
        source = value.dtype
        if source.integer != dtype.integer and source.bitwidth != dtype.bitwidth:
            cure = "It converts between integers and floats only at equal width: go through int32 and float32."
            report("portability", f"pyasc cannot convert a runtime {source} to {dtype}", cure)
        if isinstance(value, Unknown):
            return None
        value = value.key
    elif not isinstance(value, NUMBERS):
        raise TypeError(f"expected a number, not {type(value).__name__}")
    if not dtype.integer:
        return dtype.dtype.type(value)
    if not isinstance(value, (int, np.integer)):  # the scalar unit saturates
        return min(max(math.trunc(np.nan_to_num(float(value))), kind.low), kind.high)
    return (int(value) - kind.low) % (1 << dtype.bitwidth) + kind.low


def _operand(own: Scalar, other: Any) -> Any:
    """The other operand, forced to the runtime operand's type."""
    value = convert(other, own.dtype)
    if value is None:
        needs_data("a branch here")
    given = getattr(other, "key", other)
    if isinstance(own, Integer) and not isinstance(given, (int, np.integer)) and value != given:
        report(
            "portability",
            f"pyasc takes {given} as the integer {value}, since the runtime operand is {own.dtype}",
            "Convert that operand first: asc.number(n, asc.float32).",
        )
    return value


def _divide(a: int, b: int, divide: Callable[[int, int], int] | None = None) -> int:
    if b == 0:
        report("range", f"divides {a} by zero", "The chip's result is undefined; test the divisor first.")
        return 0
    return divide(a, b) if divide else a // b if (a < 0) == (b < 0) else -(-a // b)


def _not_in_pyasc(what: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def warn_and_compute(a: Any, b: Any) -> Any:
        report("portability", f"pyasc has no {what}")
        return function(a, b)

    return warn_and_compute


def _float_floor_divide(a: Any, b: Any) -> Any:
    report("portability", "pyasc takes // on floats as plain division", "Write /, or convert to an integer.")
    return a / b


def _integer_method(function: Callable[[int, int], int], reflected: bool, masks: bool) -> Callable[..., Any]:
    def method(self: Integer, other: Any) -> Any:
        kind = type(self)
        if type(other) is kind:
            other = other.key
        elif type(other) is not int:
            if isinstance(other, Unknown) or not isinstance(other, NUMBERS):
                return from_memory(None, self.dtype) if isinstance(other, Unknown) else NotImplemented
            if isinstance(other, Integer) and other.overflowed:
                kind = _OVERFLOWED[self.dtype]
            other = _operand(self, other)
        current_core().step()
        value = function(other, self.key) if reflected else function(self.key, other)
        if masks:  # wrapping was meant, as in a hash
            kind = _KNOWN[self.dtype]
        if not kind.low <= value <= kind.high:
            kind, value = kind if masks else _OVERFLOWED[self.dtype], convert(value, self.dtype)
        result = _new(kind)
        result.key = value
        return result

    return method


def _count_float_operation(own: Scalar) -> None:
    core = current_core()
    core.step()
    core.records.append(_FLOAT_OP)
    if own.dtype.bitwidth == 16:
        cure = "Convert it to float32 first: asc.number(x, asc.float32)."
        report("dtype", f"computes on a {own.dtype} scalar, which the scalar unit cannot", cure)


def _real_method(function: Callable[..., Any], reflected: bool) -> Callable[..., Any]:
    def method(self: Scalar, other: Any) -> Any:
        if not isinstance(other, NUMBERS):
            return NotImplemented
        _count_float_operation(self)
        value = convert(other, self.dtype)
        if value is None:
            return from_memory(None, self.dtype)
        result = _new(type(self))
        result.key = function(value, self.key) if reflected else function(self.key, value)
        return result

    return method


def _unknown_method(self: Scalar, other: Any) -> Scalar:
    if self.dtype.is_float():
        _count_float_operation(self)
    else:
        current_core().step()
    return self


def _comparison(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def method(self: Scalar, other: Any) -> Any:
        if not isinstance(other, NUMBERS):
            return NotImplemented
        current_core().step()
        return bool(function(self.key, other if type(other) is type(self.key) else _operand(self, other)))

    return method


# For each operator: what it does to integers, and to floats.
_ARITHMETIC: dict[str, tuple[Callable[..., Any], Callable[..., Any] | None]] = {
    "add": (operator.add, operator.add),
    "sub": (operator.sub, operator.sub),
    "mul": (operator.mul, operator.mul),
    "truediv": (_divide, operator.truediv),
    "floordiv": (_divide, _float_floor_divide),
    "mod": (lambda a, b: a - b * _divide(a, b), _not_in_pyasc("% on runtime floats", np.fmod)),
    "pow": (
        _not_in_pyasc("** on runtime values", lambda a, b: pow(a, b, 1 << 64) if b >= 0 else 0),
        _not_in_pyasc("** on runtime values", operator.pow),
    ),
    "lshift": (lambda a, b: a << (b & 63), None),
    "rshift": (lambda a, b: a >> (b & 63), None),
    "and": (operator.and_, None),
    "or": (operator.or_, None),
    "xor": (operator.xor, None),
}
for _name, (_on_integers, _on_floats) in _ARITHMETIC.items():
    for _method, _reflected in ((f"__{_name}__", False), (f"__r{_name}__", True)):
        setattr(Integer, _method, _integer_method(_on_integers, _reflected, _name in ("and", "mod")))
        setattr(Unknown, _method, _unknown_method)
        if _on_floats:
            setattr(Real, _method, _real_method(_on_floats, _reflected))
for _name in ("lt", "le", "gt", "ge"):
    setattr(Scalar, f"__{_name}__", _comparison(getattr(operator, _name)))
setattr(Scalar, "__ne__", _comparison(lambda a, b: a < b or a > b))  # noqa: B010


def as_runtime(value: Any) -> Any:
    """A kernel parameter as the device sees it: int is int32, float is float32, bool is int8."""
    kind = type(value)
    if kind is int:
        if -(2**31) <= value < 2**31:
            return int32(value)
        report("range", f"takes the argument {value}, which does not fit int32", "Pass np.int64(value).")
        return number(value, KnownTypes.int32)
    if kind is float:
        return number(value, KnownTypes.float32)
    if kind is bool or kind is np.bool_:
        return number(int(value), KnownTypes.int8)
    return number(value, DataType(value.dtype)) if isinstance(value, np.number) else value


def element_offset(value: Any) -> int:
    """An index that becomes part of an address."""
    if type(value) is Int32:
        return value.key  # type: ignore[no-any-return]
    try:
        offset = operator.index(value)
    except TypeError:
        raise TypeError(f"an offset must be an integer, not {value!r}") from None
    if value.overflowed if isinstance(value, Integer) else not -(2**31) <= offset < 2**31:
        cure = "Keep offsets below 2**31 elements, or compute them from np.int64 arguments."
        report("range", f"uses the offset {offset}, whose computation overflows int32", cure)
    return offset
