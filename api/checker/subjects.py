"""What is checked: a function that launches kernels, or an operator project."""

import functools
import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tilemu.checker.cases import Types
from tilemu.emulator.dtypes import Array, DType
from tilemu.emulator.faults import KernelError
from tilemu.emulator.run import Run
from tilemu.emulator.settings import current_settings, using
from tilemu.explorer.subject import name_of
from tilemu.frontends.ascendc.projects.operators import Operator
from tilemu.frontends.pyasc.jit import Kernel


class Subject:
    """A function from input arrays to its output, or to a tuple of them."""

    def __init__(self, function: Callable[..., Any], attributes: Mapping[str, Any]) -> None:
        self.function, self.attributes, self.name = function, dict(attributes), name_of(function)

    def types(self, wanted: Sequence[DType] | None, count: int | None) -> list[Types]:
        """`count` is the number of inputs, where the shapes tell it."""
        try:
            signature = inspect.signature(functools.partial(self.function, **self.attributes))
        except ValueError:
            raise TypeError(f"{self.name} does not take the attributes {', '.join(self.attributes)}") from None
        positional = [p for p in signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        count = count or max(1, sum(parameter.default is parameter.empty for parameter in positional))
        return [Types(dtype, (dtype,) * count) for dtype in wanted or [np.dtype(np.float32)]]

    def takes_list(self, index: int) -> bool:
        return False

    def call(self, inputs: Sequence[Any], expected: Sequence[Array] | None) -> Any:
        return self.function(*inputs, **self.attributes)

    def choice(self, inputs: Sequence[Any]) -> tuple[Hashable, int]:
        """Which kernel the host picks for these inputs, and how many cores. It is found without running the kernel."""
        runs: list[Run] = []
        settings = replace(current_settings(), compute=False, collect=False, budget=1, observers=(runs.append,))
        with using(settings), suppress(KernelError):
            self.call(inputs, None)
        return (runs[0].kernel, runs[0].cores) if runs else (None, 0)


class ProjectSubject(Subject):
    """A project declares its inputs and dtypes, and tiles without a launch. Optional inputs are left out."""

    function: Operator

    def __init__(self, function: Operator, attributes: Mapping[str, Any]) -> None:
        super().__init__(function, attributes)
        definition = function.definition
        self._inputs = [parameter for parameter in definition.inputs if parameter.name not in attributes]
        if unknown := [name for name in attributes if name not in definition.keywords]:
            raise TypeError(f"{function!r} has no attribute {unknown[0]}")
        if missing := [a.name for a in definition.attributes if a.default is None and a.name not in attributes]:
            raise TypeError(f"{self.name} needs a value for {', '.join(missing)}: give it in attributes=, or by --attr")

    def types(self, wanted: Sequence[DType] | None, count: int | None) -> list[Types]:
        needed = max((at + 1 for at, parameter in enumerate(self._inputs) if not parameter.is_optional), default=0)
        if count is not None and not needed <= count <= len(self._inputs):
            raise ValueError(f"{count} shapes do not fit the inputs of {self.function!r}")
        positions = [self.function.definition.inputs.index(parameter) for parameter in self._inputs]
        rows = list(dict.fromkeys(tuple(row[at] for at in positions) for row in self.function.dtypes))
        # A mask or an index comes in one dtype, so the input with the most of them names the case.
        main = max(range(len(positions)), key=lambda at: len({row[at] for row in rows}), default=None)
        float32 = np.dtype(np.float32)
        found = [Types(float32 if main is None else row[main], row[: count or needed or None]) for row in rows]
        declared = list(dict.fromkeys(types.main for types in found))
        if missing := [dtype for dtype in wanted or () if dtype not in declared]:
            raise ValueError(f"{self.name} does not take {missing[0]}; it declares {', '.join(map(str, declared))}")
        return [types for types in dict.fromkeys(found) if wanted is None or types.main in wanted]

    def takes_list(self, index: int) -> bool:
        return self._inputs[index].is_list

    def _keywords(self, inputs: Sequence[Any]) -> dict[str, Any]:
        if len(inputs) > len(self._inputs):
            raise TypeError(f"{len(inputs)} inputs are too many for {self.function!r}")
        return {parameter.name: value for parameter, value in zip(self._inputs, inputs, strict=False)} | self.attributes

    def call(self, inputs: Sequence[Any], expected: Sequence[Array] | None) -> Any:
        return self.function.call_like([array.shape for array in expected or ()], self._keywords(inputs))

    def choice(self, inputs: Sequence[Any]) -> tuple[Hashable, int]:
        tiling = self.function.tiling(**self._keywords(inputs))
        return tiling.key, tiling.cores


def as_subject(subject: Any, attributes: Mapping[str, Any]) -> Subject:
    if isinstance(subject, functools.partial) and not subject.args:
        return as_subject(subject.func, subject.keywords | dict(attributes))
    if isinstance(subject, Kernel) or not callable(subject):
        raise TypeError(
            "check takes an operator project, or a function that launches kernels on its inputs and returns the "
            f"outputs; not {subject!r}"
        )
    return ProjectSubject(subject, attributes) if isinstance(subject, Operator) else Subject(subject, attributes)
