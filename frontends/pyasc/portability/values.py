"""What pyasc knows of a value while it translates, and its rules for runtime numbers.

A compile-time value stands for itself. The search is cautious: nothing is reported that hangs on an UNKNOWN.
"""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Any

from tilemu.frontends.pyasc.datatypes import DataType, KnownTypes
from tilemu.frontends.pyasc.scalars import Scalar

UNKNOWN: Any = type("Unknown", (), {})()
BIT: Any = "bool"  # the type of a comparison, which has no DataType here


class Unportable(Exception):
    """Its arguments are a summary and, if there is one, a cure."""


@dataclass(eq=False)
class Runtime:
    """A value of the device. One object is one value of pyasc's, however many names it has."""

    kind: type
    dtype: DataType | None = None  # None also where it is not known

    def __str__(self) -> str:
        if self.kind is Scalar:
            return f"a runtime {self.dtype or 'number'}"
        return f"a {self.kind.__name__}" + f" of {self.dtype}" * bool(self.dtype)

    def differs_from(self, other: Runtime) -> bool:
        related = issubclass(self.kind, other.kind) or issubclass(other.kind, self.kind)
        return not related or bool(self.dtype and other.dtype and self.dtype is not other.dtype)


def is_number(value: Any) -> bool:
    return isinstance(value, Runtime) and value.kind is Scalar


def is_constant(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return all(map(is_constant, value))
    return value is not UNKNOWN and not isinstance(value, Runtime)


def described(value: Any) -> str:
    return str(value) if isinstance(value, Runtime) else f"a compile-time {type(value).__name__}"


def is_float(dtype: Any) -> bool:
    return isinstance(dtype, DataType) and dtype.is_float()


def is_unsigned(dtype: Any) -> bool:
    return isinstance(dtype, DataType) and dtype.is_unsigned()


def at_run_time(value: Any) -> Any:
    """What a value becomes where pyasc needs a runtime one."""
    if value is UNKNOWN or isinstance(value, Runtime):
        return value
    if not isinstance(value, (int, float)):
        cure = "Use a Python int or float." if hasattr(value, "itemsize") else "Keep it compile-time, as a ConstExpr."
        raise Unportable(f"pyasc cannot make a runtime value of {described(value)}", cure)
    if isinstance(value, bool):
        return Runtime(Scalar, BIT)
    return converted(value, KnownTypes.int32 if isinstance(value, int) else KnownTypes.float32)


def converted(value: Any, dtype: Any) -> Runtime:
    """A number as a runtime value of this type."""
    if is_number(value) and value.dtype is dtype:
        return value  # type: ignore[no-any-return]
    if is_number(value) and value.dtype and dtype:
        _check_conversion(value.dtype, dtype)
    elif not isinstance(value, (int, float)):
        at_run_time(value)
    elif dtype is KnownTypes.int32 and not -(2**31) <= value < 2**31:
        raise Unportable(f"pyasc cannot fit the constant {value} into int32", "Write asc.number(value, asc.int64).")
    return Runtime(Scalar, dtype)


def _check_conversion(source: Any, target: Any) -> None:
    summary = f"pyasc cannot convert a runtime {source} to {target}"
    if is_float(source) and target is BIT:
        raise Unportable(summary, "Compare it with 0.0.")
    if is_float(source) != is_float(target) and getattr(source, "bitwidth", 1) != getattr(target, "bitwidth", 1):
        cure = "It converts between integers and floats only at equal width: go through int32 and float32."
        raise Unportable(summary, cure)
    if {"float", "uint"} >= {str(dtype).rstrip("0123456789") for dtype in (source, target)} and (
        is_unsigned(source) or is_unsigned(target)
    ):
        raise Unportable(summary, "Go through a signed integer: asc.number(x, asc.int32).")


def computed(op: ast.AST, left: Any, right: Any) -> Any:
    """Arithmetic or a comparison with a runtime number. The first runtime operand's type is forced on the other."""
    if left is UNKNOWN:
        return Runtime(Scalar, BIT if isinstance(op, ast.cmpop) else None)
    dtype, other = (left.dtype, right) if is_number(left) else (right.dtype, left)
    converted(other, dtype)
    if isinstance(op, ast.Pow):
        raise Unportable("pyasc has no ** on runtime values")
    if is_unsigned(dtype):
        raise Unportable(f"pyasc cannot compute with a runtime {dtype}", "Convert it: asc.number(x, asc.int32).")
    if is_float(dtype) and isinstance(op, ast.Mod):
        raise Unportable("pyasc has no % on runtime floats")
    if is_float(dtype) and isinstance(op, ast.FloorDiv):
        raise Unportable("pyasc takes // on floats as plain division", "Write /, or convert to an integer.")
    if isinstance(op, ast.cmpop):
        return Runtime(Scalar, BIT)
    if dtype is BIT and not isinstance(op, (ast.BitAnd, ast.BitOr, ast.BitXor)):
        summary = "pyasc computes with the result of a comparison in one bit"
        raise Unportable(summary, "Convert it first: asc.number(a < b, asc.int32).")
    return Runtime(Scalar, dtype)
