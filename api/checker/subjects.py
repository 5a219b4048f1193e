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


def as_subject(subject: Any, attributes: Mapping[str, Any]) -> Subject:
    if isinstance(subject, functools.partial) and not subject.args:
        return as_subject(subject.func, subject.keywords | dict(attributes))
    if isinstance(subject, Kernel) or not callable(subject):
        raise TypeError(
            "check takes an operator project, or a function that launches kernels on its inputs and returns the "
            f"outputs; not {subject!r}"
        )
    return Subject(subject, attributes)
