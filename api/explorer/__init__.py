"""Try every tiling in a space, and rank them by predicted time."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, cast

from tilemu.emulator.chips import Chip, find_chip
from tilemu.emulator.settings import current_settings
from tilemu.emulator.timing.estimate import check_conditions
from tilemu.explorer.kernel_subject import KernelSubject
from tilemu.explorer.operator_subject import KNOBS, OperatorSubject
from tilemu.explorer.space import MAX_POINTS, Space
from tilemu.explorer.subject import Subject, name_of
from tilemu.explorer.table import Row, Sweep
from tilemu.explorer.workers import try_all
from tilemu.frontends.ascendc.options import CPP_SUFFIXES
from tilemu.frontends.pyasc.jit import Kernel
from tilemu.kernels import operators
from tilemu.kernels.definitions import BUILT_IN, built_in
from tilemu.tiling.sizes import Shape

__all__ = ["MAX_POINTS", "Row", "Sweep", "explore"]


def explore(
    launch: Callable[..., Any] | str | os.PathLike[str],
    space: Mapping[str, Any] | None = None,
    *,
    shape: Shape | Sequence[Shape] | None = None,
    dtype: object = None,
    soc: str | Chip | None = None,
    l2: str = "cold",
    compute: bool | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Sweep:
    """Rank every combination of the values in `space` by its predicted time on the chip.

    launch    A function that launches kernels when called as `launch(**point)`. Or a built-in operator, by name
              or as the function, with `shape` and `dtype`. Or a `tiled` function, with one shape and dtype for all
              its arguments, or a list of one for each. Or an operator project, whose space may hold its macros and
              attributes, and `shape` and `dtype` too.
              Or the path of an Ascend C program with a main, whose macros are the parameters.
    space     The values of each parameter. An operator has tile, cores, buffers, scratch and layout, and a default.
    l2        "warm" starts each launch with its arguments in L2.
    compute   Whether `launch` runs with data; by default only where it needs to. Its arrays are left as they were.
    executor  Any `concurrent.futures` executor, to spread the points over processes or a cluster.

    An illegal tiling stays in the result with its fault. After Ctrl-C the result has the rows so far.
    """
    if not isinstance(space, Mapping | None):
        raise TypeError(f"space must be a dict such as {{'tile': [8, 16]}}, not {space!r}; a shape goes in shape=")
    common = _conditions(soc, l2)
    subject: Subject
    parameters: Iterable[str]
    if isinstance(launch, os.PathLike) or str(launch).lower().endswith(CPP_SUFFIXES):
        from tilemu.explorer.program_launch import ProgramLaunch  # the C++ front end is slow to import

        if shape is not None or dtype is not None:
            raise TypeError("shape and dtype are for an operator; a program's main makes its own arrays")
        points = Space(space or {})
        program, parameters = ProgramLaunch(str(launch), points.axes, common["chip"]), points.axes
        subject = KernelSubject(name=name_of(program), launch=program, compute=compute is not False, **common)
    elif (op := _operator_name(launch)) or hasattr(launch, "problem_of"):
        if shape is None or dtype is None:
            raise TypeError(f"exploring {op or name_of(launch)} needs shape= and dtype=")
        subject = OperatorSubject.of(op or launch, shape, dtype, **common)
        points, parameters = subject.space(space or {}), KNOBS
    elif hasattr(launch, "with_defines"):  # an operator project
        from tilemu.explorer.project_launch import ProjectLaunch  # the C++ front end is slow to import

        points = Space(space or {})
        project, parameters = ProjectLaunch(cast(Any, launch), points.axes, shape, dtype), points.axes
        subject = KernelSubject(name=name_of(project), launch=project, compute=compute, **common)
    else:
        if shape is not None or dtype is not None:
            raise TypeError("shape and dtype are for a tiled or built-in operator; a launch brings its own arrays")
        points = Space(space or {})
        function, parameters = _checked(launch, points), points.axes
        subject = KernelSubject(name=name_of(function), launch=function, compute=compute, **common)
    return Sweep.ranked(subject, parameters, points, try_all(subject.predict, points, executor, progress, "tiling"))


def _conditions(soc: str | Chip | None, l2: str) -> dict[str, Any]:
    settings = current_settings()
    chip = settings.chip if soc is None else find_chip(soc)
    check_conditions(chip, state := str(l2).lower())
    return {"chip": chip, "l2": state, "budget": settings.budget, "ignore": settings.ignore, "strict": settings.strict}


def _operator_name(launch: object) -> str | None:
    if isinstance(launch, str):
        return built_in(launch).name
    return next((name for name in BUILT_IN if launch is getattr(operators, name)), None)


def _checked(launch: object, space: Space) -> Callable[..., Any]:
    if isinstance(launch, Kernel) or not callable(launch):
        example = "lambda cores, tile: kernel[cores](x, y, tile)"
        raise TypeError(f"explore takes an operator, or a function that launches a kernel such as {example}")
    try:
        inspect.signature(launch, follow_wrapped=False).bind(**space.axes)
    except TypeError as error:
        raise TypeError(f"the space does not fit the parameters of {name_of(launch)}: {error}") from None
    return launch
