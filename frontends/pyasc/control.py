"""Compile-time values, loops and scalar arrays."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Iterable, Iterator
from typing import Any, Generic, SupportsIndex, TypeVar

from tilemu.frontends.pyasc.datatypes import DataType
from tilemu.frontends.pyasc.frames import report, warn_unportable
from tilemu.frontends.pyasc.scalars import Scalar, count_step, int32, number
from tilemu.frontends.pyasc.state import state

T = TypeVar("T")


class ConstExpr(Generic[T]):
    """Marks a parameter as compile-time: it stays a Python value. `ConstExpr[int]` also checks its type."""

    def __new__(cls, value: T) -> Any:
        return value

    @staticmethod
    def unwrap(value: T) -> T:
        return value


class range:
    """A runtime int32 loop, which runs while `index < stop`."""

    def __init__(self, *bounds: SupportsIndex) -> None:
        given = slice(*map(operator.index, bounds))
        self.start, self.stop, self.step = (given.start or 0, given.stop, 1 if given.step is None else given.step)
        if self.step < 0:
            summary = "pyasc tests a loop with <, so a negative step does not count down"
            warn_unportable(summary, "Count up, and compute the descending index inside the loop.")
        if self.stop >= 2**31:
            report("range", f"loops to {self.stop}, which does not fit int32")

    def __iter__(self) -> Iterator[int]:
        index = self.start
        while index < self.stop:
            count_step()
            yield int32(index)
            index += self.step

    def __len__(self) -> int:
        return len(builtins.range(self.start, self.stop, self.step)) if self.step > 0 else 0

    def __reversed__(self) -> Iterator[int]:
        return reversed(list(self))


def static_range(*bounds: int) -> Iterator[int]:
    """A loop that is unrolled at compile time."""
    if any(isinstance(bound, Scalar) for bound in bounds):
        warn_unportable("pyasc cannot unroll a loop with runtime bounds", "Use range, or ConstExpr bounds.")
    unrolled = state.get().unrolled
    for index in builtins.range(*bounds):
        count_step()
        unrolled.append(index)
        try:
            yield index
        finally:
            unrolled.pop()


class Array:
    """A small array on the scalar stack."""

    def __init__(self, dtype: DataType, values: list[Any]) -> None:
        self.dtype = dtype
        self.values = [value if value is None else number(value, dtype) for value in values]

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, builtins.range(len(self)))

    def _holds(self, index: SupportsIndex) -> bool:
        inside = 0 <= operator.index(index) < len(self)
        if not inside:
            report("out-of-bounds", f"uses element {index} of an array of {len(self)}")
        return inside

    def __getitem__(self, index: SupportsIndex) -> Any:
        value = self.values[index] if self._holds(index) else number(0, self.dtype)
        if value is None:
            report("uninitialized", f"reads element {index} of an array before setting it", "Give a fill_value.")
            return number(0, self.dtype)
        return value

    def __setitem__(self, index: SupportsIndex, value: Any) -> None:
        if self._holds(index):
            self.values[index] = number(value, self.dtype)


def array(dtype: DataType, values: int | Iterable[Any], /, fill_value: float | None = None) -> Array:
    """An array of the given values, or of the given length."""
    return Array(dtype, list(values) if isinstance(values, Iterable) else [fill_value] * values)


def ceildiv(x: int, y: int) -> int:
    """x / y, rounded up."""
    return (x + y - 1) // y


def static_assert(test: bool, message: str | None = None) -> None:
    """Stop with an AssertionError unless a compile-time test holds."""
    if not test:
        raise AssertionError(message or "static_assert failed")
