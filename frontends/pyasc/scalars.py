"""Runtime scalars, which follow the device: fixed width, truncating division, no promotion.

They are not `int` or `float` subclasses, because Python would then compute `1.0 / n` by its own rules. To a type
checker they are plain numbers all the same, so that a kernel can mix them with its `int` parameters.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

import numpy as np

from tilemu.emulator.dtypes import DType
from tilemu.emulator.elements import integer_range, to_element
from tilemu.emulator.machine.core import Core, current_core
from tilemu.emulator.machine.scalar_pipe import report_narrow_arithmetic
from tilemu.emulator.records import ScalarOp
from tilemu.emulator.reporting import needs_data
from tilemu.emulator.runtime.tensors import core_at
from tilemu.frontends.pyasc.datatypes import DataType, KnownTypes
from tilemu.frontends.pyasc.frames import here, report, warn_unportable

_new = object.__new__
_FLOAT_OP = ScalarOp.FLOAT


def count_step() -> None:
    """Like `core.step()`, but it looks for the kernel's line only if a limit is due."""
    core = current_core()
    if type(core) is Core:  # scalars that outlive their launch can still be computed with
        core.time += 1
        if core.time > core.alarm:
            core_at(here()).enforce_limits()


class Scalar:
    """A number that only the device knows."""

    __slots__ = ("plain",)
    __array_ufunc__ = None  # makes NumPy scalars defer to the reflected operators
    plain: Any  # the value: an int or a NumPy float
    dtype: ClassVar[DataType]

    def __hash__(self) -> int:
        return hash(self.plain)

    def __eq__(self, other: object) -> Any:
        count_step()
        if type(other) is type(self):
            return bool(self.plain == other.plain)
        return bool(self.plain == _operand(self, other)) if isinstance(other, NUMBERS) else NotImplemented

    def __bool__(self) -> bool:
        count_step()
        return bool(self.plain)

    def __int__(self) -> int:
        return int(self.plain)

    def __float__(self) -> float:
        return float(self.plain)

    def __repr__(self) -> str:
        return str(self.plain)

    def __format__(self, spec: str) -> str:
        return format(self.plain, spec)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return number(abs(self.plain), self.dtype)

    def cast(self, dtype: DataType) -> Any:
        return number(self, dtype)


class Integer(Scalar):
    __slots__ = ()
    low: ClassVar[int]
    high: ClassVar[int]
    overflowed: ClassVar[bool]  # whether some step towards this value wrapped round

    def __index__(self) -> int:
        return self.plain  # type: ignore[no-any-return]

    def __neg__(self) -> Any:
        return operator.mul(self, -1)

    def __invert__(self) -> Any:
        warn_unportable("pyasc has no ~ on runtime values", "Write x ^ -1.")
        return number(~self.plain, self.dtype)

    def ceildiv(self, other: Any) -> Any:
        return number(-_divide(-self.plain, _operand(self, other), operator.floordiv), self.dtype)


class Real(Scalar):
    __slots__ = ()

    def __neg__(self) -> Any:
        warn_unportable("pyasc cannot use a negated runtime float", "Write x * -1.0.")
        return number(-self.plain, self.dtype)


class Unknown(Scalar):
    """A value read from data under compute=False. It can be computed with and stored, but not looked at."""

    __slots__ = ()

    def __getattr__(self, name: str) -> NoReturn:
        if name == "plain":
            needs_data("a branch, loop or address here", here())
        raise AttributeError(name)

    def __index__(self) -> NoReturn:
        needs_data("a loop or address here", here())

    def __neg__(self) -> Any:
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
        if limits := integer_range(dtype.dtype):
            members |= {"low": limits[0], "high": limits[1], "overflowed": self.overflowed}
        base = Unknown if not self.known else Integer if dtype.is_int() else Real
        return self.setdefault(dtype, type(dtype.name, (base,), members))


_KNOWN, _UNKNOWN, _OVERFLOWED = _Classes(), _Classes(known=False), _Classes(overflowed=True)
Int32 = _KNOWN[KnownTypes.int32]


def int32(value: int) -> int:
    result = _new(Int32)
    result.plain = value
    return result  # type: ignore[no-any-return]


def integer(value: int, dtype: DataType) -> int:
    return number(value, dtype)  # type: ignore[no-any-return]


def from_memory(value: Any, dtype: DataType) -> Any:
    """The scalar for a loaded NumPy value, or for None if there is no data."""
    result: Scalar = _new((_UNKNOWN if value is None else _KNOWN)[dtype])
    if value is not None:
        result.plain = int(value) if dtype.integer else value
    return result


def number(value: Any, dtype: DataType) -> Any:
    """The value as a runtime scalar of the given type."""
    dtype = DataType(dtype)
    result = from_memory(convert(value, dtype.dtype), dtype)
    if isinstance(value, Integer) and value.overflowed and dtype.integer:
        result.__class__ = _OVERFLOWED[dtype]
    return result


def convert(value: Any, dtype: DType) -> Any:
    """What the device makes of a value where it expects `dtype`: an int, a NumPy float, or None if unknown."""
    if isinstance(value, Scalar):
        source = value.dtype
        if source.dtype is not dtype:
            target = DataType(dtype)
            if source.integer != target.integer and source.bitwidth != target.bitwidth:
                cure = "It converts between integers and floats only at equal width: go through int32 and float32."
                warn_unportable(f"pyasc cannot convert a runtime {source} to {target}", cure)
        if isinstance(value, Unknown):
            return None
        if source.dtype is dtype:
            return value.plain
        value = value.plain
    elif not isinstance(value, NUMBERS):
        raise TypeError(f"expected a number, not {type(value).__name__}")
    converted = to_element(value, dtype)
    if type(converted) is np.float16 and math.isinf(converted) and math.isfinite(value):
        current_core().suspects.note_scalar(converted, f"{here()} made it by converting {value:g} to float16")
    return converted


def _note_non_finite(result: Any, *operands: Any) -> None:
    suspects = current_core().suspects
    origins = [suspects.scalar_origin(operand) for operand in operands if not math.isfinite(operand)]
    suspects.note_scalar(
        result, max(origins, default=f"the scalar arithmetic of {here()} made it from finite operands")
    )


def _operand(own: Scalar, other: Any) -> Any:
    """The other operand, forced to the runtime operand's type."""
    value = convert(other, own.dtype.dtype)
    if value is None:
        needs_data("a branch here", here())
    given = getattr(other, "plain", other)
    if isinstance(own, Integer) and not isinstance(given, (int, np.integer)) and value != given:
        warn_unportable(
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
        warn_unportable(f"pyasc has no {what}")
        return function(a, b)

    return warn_and_compute


def _float_floor_divide(a: Any, b: Any) -> Any:
    warn_unportable("pyasc takes // on floats as plain division", "Write /, or convert to an integer.")
    return a / b


def _integer_method(function: Callable[[int, int], int], reflected: bool, masks: bool) -> Callable[..., Any]:
    def method(self: Integer, other: Any) -> Any:
        kind = type(self)
        if type(other) is kind:
            other = other.plain
        elif type(other) is not int:
            if isinstance(other, Unknown) or not isinstance(other, NUMBERS):
                return from_memory(None, self.dtype) if isinstance(other, Unknown) else NotImplemented
            if isinstance(other, Integer) and other.overflowed:
                kind = _OVERFLOWED[self.dtype]
            other = _operand(self, other)
        count_step()
        value = function(other, self.plain) if reflected else function(self.plain, other)
        if masks:  # wrapping was meant, as in a hash
            kind = _KNOWN[self.dtype]
        if not kind.low <= value <= kind.high:
            kind, value = kind if masks else _OVERFLOWED[self.dtype], convert(value, self.dtype.dtype)
        result = _new(kind)
        result.plain = value
        return result

    return method


def _count_float_operation(own: Scalar) -> None:
    count_step()
    current_core().records.append(_FLOAT_OP)
    if own.dtype.bitwidth == 16:
        core_at(here())
        report_narrow_arithmetic(own.dtype.dtype, "asc.number(x, asc.float32)")


def _real_method(function: Callable[..., Any], reflected: bool) -> Callable[..., Any]:
    def method(self: Scalar, other: Any) -> Any:
        if not isinstance(other, NUMBERS):
            return NotImplemented
        _count_float_operation(self)
        value = convert(other, self.dtype.dtype)
        if value is None:
            return from_memory(None, self.dtype)
        result = _new(type(self))
        result.plain = function(value, self.plain) if reflected else function(self.plain, value)
        if not math.isfinite(result.plain):
            _note_non_finite(result.plain, value, self.plain)
        return result

    return method


def _unknown_method(self: Scalar, other: Any) -> Any:
    if self.dtype.is_float():
        _count_float_operation(self)
    else:
        count_step()
    return self


def _comparison(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def method(self: Scalar, other: Any) -> Any:
        if not isinstance(other, NUMBERS):
            return NotImplemented
        count_step()
        return bool(function(self.plain, other if type(other) is type(self.plain) else _operand(self, other)))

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
for _name in ("lt", "le", "gt", "ge", "ne"):
    setattr(Scalar, f"__{_name}__", _comparison(getattr(operator, _name)))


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
        return value.plain  # type: ignore[no-any-return]
    try:
        offset = operator.index(value)
    except TypeError:
        raise TypeError(f"an offset must be an integer, not {value!r}") from None
    if value.overflowed if isinstance(value, Integer) else not -(2**31) <= offset < 2**31:
        cure = "Keep offsets below 2**31 elements, or compute them from np.int64 arguments."
        report("range", f"uses the offset {offset}, whose computation overflows int32", cure)
    return offset
