"""A project as a function of arrays."""

import os
import threading
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tilemu.emulator.arrays import as_numpy, is_torch
from tilemu.emulator.chips import Chip, find_chip
from tilemu.emulator.dtypes import BYTE, Array, DType
from tilemu.emulator.faults import KernelError
from tilemu.emulator.machine.launch import MAX_CORES
from tilemu.emulator.memory.gm import Marked
from tilemu.emulator.settings import current_settings, using
from tilemu.frontends.ascendc.build import PathLike
from tilemu.frontends.ascendc.projects import outputs
from tilemu.frontends.ascendc.projects.binding import Arrays, Call, bind, dtype_of, writable
from tilemu.frontends.ascendc.projects.definition import Definition, Parameter
from tilemu.frontends.ascendc.projects.host import Tiling, host_fault, with_fault
from tilemu.frontends.ascendc.projects.layout import Layout
from tilemu.frontends.ascendc.projects.project import Options, Project
from tilemu.kernels.host_arrays import as_torch

_KEPT = 8
_received: dict[str, "Operator"] = {}  # the latest that came from another process, so that each task builds none


def operator(
    folder: PathLike,
    name: str | None = None,
    *,
    defines: Mapping[str, object] | None = None,
    include: Sequence[PathLike] | PathLike = (),
    auto_sync: bool | None = None,
) -> "Operator":
    """Make an operator project callable on arrays.

    Args:
        folder: It has op_host/ and op_kernel/.
        name: Which operator, if the project has several.
        defines: Macros for the host and the kernel, as the compiler's -D gives them: {"TILE": 256}.
        include: More folders to search for headers.
        auto_sync: Whether the compiler orders the pipes. By default the project's build files say.

    The host is compiled now, and a kernel when a call first needs it. Raises CompileError with the compiler's message.
    """
    if not isinstance(defines, Mapping | None):
        raise TypeError(f"defines must be a dict such as {{'TILE': 256}}, not {defines!r}")
    folders = include if isinstance(include, Sequence) and not isinstance(include, str) else [include]
    absolute = tuple(os.path.abspath(os.path.expanduser(path)) for path in folders)
    return Operator(Options(Layout(folder), name, dict(defines or {}), absolute, auto_sync))


class Operator:
    """Call it with the inputs in the order of the definition, and the attributes by name.

    After a change to a source, the next call builds it again.
    """

    def __init__(self, options: Options, identity: str | None = None) -> None:
        self._options, self._identity = options, identity or uuid.uuid4().hex
        self._projects: dict[Chip, Project] = {}
        self._lock = threading.Lock()
        self.__name__ = self.definition.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (self._options, self._identity)

    def _project(self, soc: str | Chip | None = None) -> Project:
        chip = current_settings().chip if soc is None else find_chip(soc)
        with self._lock:
            if chip not in self._projects or not self._projects[chip].is_current:
                self._projects[chip] = Project(self._options, chip)
            return self._projects[chip]

    @property
    def definition(self) -> Definition:
        return self._project().definition

    @property
    def dtypes(self) -> list[tuple[DType, ...]]:
        """The combinations that it declares, each with a dtype for every input."""
        project = self._project()
        count = len(project.definition.inputs)
        return list(dict.fromkeys(tuple(map(dtype_of, row.dtypes[:count])) for row in project.rows))

    def with_defines(self, **defines: object) -> "Operator":
        """The same project with more macros, or other values for them."""
        return Operator(replace(self._options, defines={**self._options.defines, **defines}))

    def check_macros(self, names: Sequence[str]) -> None:
        """Raise ValueError for a macro that would change nothing."""
        for name in names:
            self._options.layout.check_macro(name, self._options.include)

    def __repr__(self) -> str:
        definition = self.definition

        def spelt(parameter: Parameter) -> str:
            return f"[{parameter.name}]" if parameter.is_list else parameter.name + "=None" * parameter.is_optional

        attributes = [a.name + f"={a.default!r}" * (a.default is not None) for a in definition.attributes]
        parameters = ", ".join([*map(spelt, definition.inputs), *["*"] * bool(attributes), *attributes])
        return f"<operator {definition.name}({parameters}) -> {', '.join(p.name for p in definition.outputs)}>"

    def _prepare(
        self, args: Any, keywords: Any, out: Any, soc: str | Chip | None, hints: Sequence[outputs.Shape] = ()
    ) -> tuple[Project, Call, Arrays]:
        project = self._project(soc)
        call = bind(project.definition, project.rows, args, keywords, out)
        return project, *outputs.infer(project.host, call, hints)

    def call_like(self, shapes: Sequence[outputs.Shape], keywords: Mapping[str, Any]) -> Any:
        """A call whose outputs have these shapes, unless the project infers their shapes itself."""
        project, call, results = self._prepare((), keywords, None, None, shapes)
        return _returned(call, _launch(project, call, results))

    def infer(self, /, *inputs: Any, soc: str | Chip | None = None, **attributes: Any) -> Any:
        """The outputs of a call, as read-only zeros that take no memory. Inputs need only a shape and a dtype."""
        _, call, results = self._prepare(inputs, attributes, None, soc)
        return _returned(call, results)

    def tiling(self, /, *inputs: Any, out: Any = None, soc: str | Chip | None = None, **attributes: Any) -> Tiling:
        """What the project's tiling function decides for a call. Inputs need only a shape and a dtype."""
        project, call, results = self._prepare(inputs, attributes, out, soc)
        return project.host.tile(call, results)

    def __call__(self, /, *inputs: Any, out: Any = None, soc: str | Chip | None = None, **attributes: Any) -> Any:
        """Launch the kernel with every check on, and return the output, or a tuple of all.

        `out` takes the place of the inferred outputs: an array, or a tuple with one or None for each.
        """
        project, call, results = self._prepare(inputs, attributes, out, soc)
        with using(replace(current_settings(), soc=project.chip)):
            results = _launch(project, call, results)
        given = [value if isinstance(value, list | tuple) else [value] for value in (*inputs, *attributes.values())]
        if any(is_torch(value) for values in given for value in values[:1]) and current_settings().compute:
            results = [passed or list(map(as_torch, made)) for passed, made in zip(call.outputs, results, strict=True)]
        return _returned(call, results)


def _receive(options: Options, identity: str) -> Operator:
    if identity not in _received:
        _received[identity] = Operator(options, identity)
        for old in list(_received)[:-_KEPT]:
            _received.pop(old, None)
    return _received[identity]


def _returned(call: Call, results: Arrays) -> Any:
    values = [arrays if p.is_list else arrays[0] for p, arrays in zip(call.definition.outputs, results, strict=True)]
    return values[0] if len(values) == 1 else tuple(values)


def _launch(project: Project, call: Call, blanks: Arrays) -> Arrays:
    definition, compute = call.definition, current_settings().compute
    tiling = project.host.tile(call, blanks)
    if not 1 <= tiling.cores <= MAX_CORES:
        summary = f"the tiling function asks for {tiling.cores:,} cores for {call}"
        cure = f"Call SetBlockDim with 1 to {MAX_CORES:,}."
        raise with_fault(ValueError(f"{summary}. {cure}"), host_fault("range", summary, cure=cure))
    kernel = project.kernel(call.rows[0], tiling.key)

    inputs = {
        p.name: [Marked(a, slack=True) for a in arrays]
        for p, arrays in zip(definition.inputs, call.inputs, strict=True)
    }
    marked = []
    for parameter, given, arrays in zip(definition.outputs, call.outputs, blanks, strict=True):
        if compute:
            arrays = [writable(parameter.name, a) if given else outputs.allocate(parameter.name, a) for a in arrays]
        marked.append(_outputs(parameter, arrays, inputs.get(parameter.name), compute))
        if parameter.name in inputs:
            inputs[parameter.name] = marked[-1]

    sized = [at for at, parameter in enumerate(definition.outputs) if parameter.is_sized_by_kernel]
    shapes: Array = np.zeros((len(sized), outputs.SHAPE_WORDS), np.uint64)
    workspace = outputs.blank([max(0, tiling.workspace - project.chip.library_workspace)], BYTE)
    workspace = outputs.allocate("the workspace", workspace) if compute else workspace
    groups = zip([*definition.inputs, *definition.outputs], [*inputs.values(), *marked], strict=True)
    tensors = [None if not arrays else arrays if parameter.is_list else arrays[0] for parameter, arrays in groups]
    try:
        kernel[tiling.cores](*tensors, *[shapes] * bool(sized), Marked(workspace, "workspace", slack=True), tiling.raw)
    except KernelError as error:
        error.add_note(f"The call was {call}, with key {tiling.key} on {tiling.cores} core(s).")
        if "workspace" in error.fault.summary and not workspace.size:
            error.add_note("The kernel gets only what the host asks for beyond GetLibApiWorkSpaceSize().")
        raise error.with_traceback(None) from None

    results = [[output.array for output in group] for group in marked]
    for at, words in zip(sized if compute else (), shapes, strict=False):
        results[at] = [outputs.trimmed(definition.outputs[at].name, results[at][0], words)]
    return results


def _outputs(parameter: Parameter, arrays: list[Any], inputs: list[Marked] | None, compute: bool) -> list[Marked]:
    """An output with an input's name is that input's memory, so it starts as a copy of it."""
    starts = [marked.array for marked in inputs] if inputs else [parameter.initial_value] * len(arrays)
    marked = []
    for array, start in zip(arrays, starts, strict=True):
        if start is not None and compute:
            np.copyto(as_numpy(array), start, casting="unsafe")
        role: Any = None if start is not None else "workspace" if parameter.is_sized_by_kernel else "output"
        marked.append(Marked(array, role, slack=True))
    return marked
