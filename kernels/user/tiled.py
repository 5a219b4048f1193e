"""`tiled`: a user's function as an operator."""

import inspect
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache, partial, update_wrapper
from types import MethodType
from typing import Any

import jax
import numpy as np

from tilemu.emulator.chips import Chip
from tilemu.emulator.dtypes import as_dtype
from tilemu.kernels.host_arrays import as_input
from tilemu.kernels.invocation import run
from tilemu.kernels.jobs import Knob, Options
from tilemu.kernels.problem import Problem
from tilemu.kernels.user.signatures import ArrayType, divide, row_vectors, type_of
from tilemu.kernels.user.surroundings import Watched
from tilemu.kernels.user.tracing import ARRAY, Arguments, Traced, traced
from tilemu.tiling.sizes import dimensions, layout_name


def tiled(function: Callable[..., Any] | None = None, *, rows: bool = False) -> Any:
    """Make an operator of a `jax.numpy` function of tiles. Also a decorator.

    The tiles are flat runs of elements, or with `rows=True` matrices of whole rows of the last axis. Scalars reach
    every tile, and so with `rows=True` does an argument of one row, such as a weight for each column. The function
    may return several results; with `rows=True` they may have any width, or one value a row.

    The operator takes the function's arguments, and the options of the built-in operators. A function whose result
    would depend on the tiling is refused at its first call.
    """
    if function is None:
        return partial(tiled, rows=rows)
    if not callable(function):
        raise TypeError(f"tiled takes a function, not {function!r}")
    return Tiled(function, rows)


class Tiled:
    def __init__(self, function: Callable[..., Any], rows: bool) -> None:
        update_wrapper(self, function, updated=())
        self.function, self.rows = function, rows
        self.__name__ = getattr(getattr(function, "func", function), "__name__", "the tile function")
        self._watched = Watched(function)
        self._traces = lru_cache(maxsize=64)(self._trace)

    def __reduce__(self) -> Any:
        module = None if self.__module__ == "__main__" else sys.modules.get(self.__module__)
        return self.__name__ if getattr(module, self.__name__, None) is self else (Tiled, (self.function, self.rows))

    def __get__(self, instance: object, owner: type) -> Any:
        return self if instance is None else Tiled(MethodType(self.function, instance), self.rows)

    def __repr__(self) -> str:
        return f"<tiled {self.__name__}, on {'rows' if self.rows else 'elements'}>"

    def __call__(
        self,
        *arguments: Any,
        engine: str = "jax",
        soc: str | Chip | None = None,
        tile: Knob = None,
        cores: Knob = None,
        buffers: Knob = None,
        scratch: Knob = None,
        layout: str = "ND",
        out: Any = None,
        **keywords: Any,
    ) -> Any:
        if layout != "ND" and layout_name(layout) != "ND":
            raise ValueError(f"{self.__name__} has no NZ form; use layout='ND'")
        places, given = _split_arguments(arguments, keywords)
        inputs = list(map(_as_argument, given))
        if not any(getattr(x, "ndim", 0) for x in inputs):
            inputs = list(map(as_input, given))  # with no array beside them, the numbers are the data
        problem, function = self.problem(places, tuple(map(type_of, inputs)))
        outs = None if out is None else jax.tree.leaves(out)
        results = run(problem, given, inputs, Options(engine, soc, tile, cores, buffers, scratch), outs)
        return jax.tree.unflatten(function.structure, results)

    def problem(self, places: Arguments, types: tuple[ArrayType, ...]) -> tuple[Problem, Traced]:
        """For arguments of these types, and for what the function closes over as that is now."""
        if self._watched.has_changed():
            self._traces.cache_clear()
        return self._traces(places, types, jax.config.jax_enable_x64)  # type: ignore[attr-defined]

    def problem_of(self, shape: Any, dtype: Any) -> Problem:
        """For arguments of one shape and dtype, or of a list of one for each. A shape of () is a Python number."""
        each_shape = isinstance(shape, list | tuple) and any(isinstance(item, list | tuple) for item in shape)
        each_dtype = isinstance(dtype, list | tuple)
        count = len(shape) if each_shape else len(dtype) if each_dtype else _required_arguments(self.function)
        shapes, dtypes = shape if each_shape else [shape] * count, dtype if each_dtype else [dtype] * count
        if len(shapes) != len(dtypes):
            raise ValueError(f"there are {len(shapes)} shapes, but {len(dtypes)} dtypes")
        types = [ArrayType(dimensions(sizes, 1), as_dtype(name)) for sizes, name in zip(shapes, dtypes, strict=True)]
        types = [given if given.shape or each_dtype else type_of(1.0) for given in types]
        return self.problem(((None, ARRAY),) * count, tuple(types))[0]

    def _trace(self, places: Arguments, types: tuple[ArrayType, ...], x64: bool) -> tuple[Problem, Traced]:
        if not types:
            raise TypeError(f"{self.__name__} needs at least one array")
        refusals = []
        for per_row in row_vectors(types, self.rows):
            try:
                batch, ports = divide(self.__name__, types, self.rows, per_row)
                function = traced(self.__name__, self._watched, places, ports, self.rows, x64)
                return _problem(function, batch, types), function
            except (TypeError, ValueError) as error:
                refusals.append(error)
        raise refusals[0]


@lru_cache(maxsize=256)
def _problem(function: Traced, batch: tuple[int, ...], _types: tuple[ArrayType, ...]) -> Problem:
    """The same object for an equal trace, so that its plans and programs are found again."""
    return Problem(function.operator, batch, function.inputs, function.outputs)


def _required_arguments(function: Callable[..., Any]) -> int:
    parameters = inspect.signature(function).parameters.values()
    return max(1, sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters))


def _split_arguments(arguments: Sequence[Any], keywords: dict[str, Any]) -> tuple[Arguments, list[Any]]:
    """The arrays and numbers, and where they go. None, a bool or a string is a part of the function."""
    places, given = [], []
    for name, value in [*((None, value) for value in arguments), *keywords.items()]:
        is_fixed = value is None or isinstance(value, bool | str)
        places.append((name, value if is_fixed else ARRAY))
        given += [] if is_fixed else [value]
    return tuple(places), given


def _as_argument(value: Any) -> Any:
    """A lone 64-bit number counts as a Python one, or `eps=np.float64(1e-6)` would widen everything it meets."""
    if type(value) in (int, float):
        return value
    x = as_input(value)
    return x.item() if isinstance(x, np.ndarray) and not x.ndim and x.dtype.kind != "c" and x.itemsize == 8 else x
