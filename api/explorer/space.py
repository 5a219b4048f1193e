"""A space of points: every combination of the values of some named parameters."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

MAX_POINTS = 1_000_000

Point: TypeAlias = dict[str, Any]


class Space:
    def __init__(self, axes: Mapping[str, Any]) -> None:
        self.axes: dict[str, tuple[Any, ...]] = {}
        for name, values in axes.items():
            if not isinstance(name, str):
                raise TypeError(f"the keys of space are parameter names, not {name!r}")
            # Reading one value too many is enough to refuse, also for an endless generator.
            room = MAX_POINTS // len(self)
            taken = tuple(itertools.islice(values, room + 1)) if is_swept(values) else (values,)
            if len(taken) > room:
                raise ValueError(f"the space has more than {MAX_POINTS:,} points, the limit; give it fewer values")
            if not taken:
                raise ValueError(f"space has no values for {name!r}")
            self.axes[name] = taken

    def __len__(self) -> int:
        return math.prod(map(len, self.axes.values()))

    def __iter__(self) -> Iterator[Point]:
        axes = [list(map(_plain, values)) for values in self.axes.values()]
        return (dict(zip(self.axes, values, strict=True)) for values in itertools.product(*axes))


def is_swept(values: object) -> bool:
    """Whether these are values to try in turn, and not one value."""
    lone = isinstance(values, str | bytes | type | Mapping) or getattr(values, "ndim", None) == 0
    return isinstance(values, Iterable) and not lone


def _plain(value: Any) -> Any:
    """A NumPy number as a Python one, which cannot wrap and which JSON can hold."""
    return value.item() if getattr(value, "ndim", None) == 0 and hasattr(value, "item") else value
