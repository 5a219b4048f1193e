"""A project as it is built for one chip: its host, and a kernel for each combination of dtypes and key."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tilemu.emulator.chips import Chip
from tilemu.emulator.sites import NOWHERE, Line, Site
from tilemu.frontends.ascendc import header, source
from tilemu.frontends.ascendc.build import Sources
from tilemu.frontends.ascendc.compiler import CompileError
from tilemu.frontends.ascendc.graph import DATA_TYPE_NAMES, DATA_TYPES, FORMAT_NAMES
from tilemu.frontends.ascendc.program import Kernel, Program
from tilemu.frontends.ascendc.projects import headers, keys, tiling_data
from tilemu.frontends.ascendc.projects.definition import Row
from tilemu.frontends.ascendc.projects.host import ProjectHost, build_host, host_fault, with_fault
from tilemu.frontends.ascendc.projects.layout import Layout, folded, soc_name
from tilemu.frontends.ascendc.source import Declaration


@dataclass(frozen=True)
class Options:
    """What the user gave `operator`."""

    layout: Layout
    name: str | None
    defines: Mapping[str, object]
    include: tuple[str, ...]
    auto_sync: bool | None


class Project:
    def __init__(self, options: Options, chip: Chip) -> None:
        self._options, self.chip, layout = options, chip, options.layout
        files, is_partial = layout.sources("op_host", chip)
        sources = Sources.of(files, options.defines, [*options.include, *layout.include("op_host")])
        built, used = build_host(sources, chip, is_partial)
        self._stamps = {file: _stamp(file) for file in (*used, *map(str, layout.settings_files()))}
        self.host = ProjectHost(built, chip)
        self.definition = self.host.registry.definition(self._name(), soc_name(chip))
        self.rows = [row for row in self.definition.rows() if all(DATA_TYPES[n].numpy for n in row.dtypes)]
        if not (self.rows and self.definition.outputs):
            raise ValueError(f"{self.definition.name} declares no output, or no dtypes that an array can hold")
        self._build = layout.kernel(self.definition.name, self.definition.setting("opFile.value"), chip)
        self.auto_sync = self._build.auto_sync if options.auto_sync is None else options.auto_sync
        self._kernels: dict[tuple[Row, int], Kernel | Exception] = {}

    def _name(self) -> str:
        names, wanted, folder = self.host.registry.names, self._options.name, self._options.layout.folder
        if not names:
            raise ValueError(f"{folder / 'op_host'} defines no operator: it needs an OpDef, and OP_ADD for it")
        found = [name for name in names if folded(name) == folded(wanted or folder.name)]
        if not found and (wanted or len(names) > 1):
            raise ValueError(f"{folder} has the operators {', '.join(names)}; name one of them")
        return (found or names)[0]

    @property
    def is_current(self) -> bool:
        """Whether no source has changed since it was built."""
        unchanged = all(_stamp(file) == stamp for file, stamp in list(self._stamps.items()))
        return unchanged and self.host.build.program.exists()

    def kernel(self, row: Row, key: int) -> Kernel:
        if (row, key) not in self._kernels:
            try:
                self._kernels[row, key] = self._compile(row, key)
            except CompileError as error:  # a check would meet it for each shape
                fault = host_fault("CompileError", error.reason, Site(error.line) if error.line else NOWHERE)
                self._kernels[row, key] = with_fault(error, fault)
        if not isinstance(found := self._kernels[row, key], Kernel):
            raise found.with_traceback(None)
        return found

    def _compile(self, row: Row, key: int, struct: str | None = None) -> Kernel:
        layout, file = self._options.layout, self._build.file
        self._stamps |= {str(path): _stamp(path) for path in file.parent.iterdir()}  # also if it does not compile
        defines = {**self._build.defines, **self._macros(row), "TILING_KEY_VAR": keys.literal(key)}
        defines |= {"GET_TILING_DATA(name, at)": f"GET_TILING_DATA_WITH_STRUCT({struct}, name, at)"} if struct else {}
        include = [*self._options.include, *map(str, [*layout.include("op_kernel"), *layout.neighbours()])]
        sources = Sources.of([file], defines | dict(self._options.defines), include)
        generated = header.folder_of({"tiling_structs.h": self._structs(key)}) / "tiling_structs.h"
        options = headers.options("tilemu/project_kernel.h", str(generated))
        program = Program(replace(sources, options=options), self.auto_sync)
        (unit,), lines = program.preprocessed(self.chip)
        self._stamps |= {name: _stamp(name) for name in lines if name != str(generated)}
        declaration, text, name = self._declaration(source.Unit(unit).kernels), unit.decode(errors="replace"), ""
        try:
            if declaration.is_template:
                instance = keys.instance(text, key)
                name = f"{declaration.name}<{', '.join(instance.arguments)}>"
                if instance.tiling_struct and not struct:
                    return self._compile(row, key, instance.tiling_struct)
            elif branches := keys.missing_branch(text, key):
                raise ValueError(f"{declaration.name} has TILING_KEY_IS for {branches}")
        except ValueError as reason:
            raise _error(declaration, f"there is no kernel for tiling key {key}: {reason}") from None
        program.built(self.chip, name)
        return Kernel(program, declaration, name, _site(declaration))

    def _macros(self, row: Row) -> dict[str, Any]:
        macros = {}
        parameters = [*self.definition.inputs, *self.definition.outputs]
        for parameter, dtype, format_ in zip(parameters, row.dtypes, row.formats, strict=True):
            name = parameter.name.upper()
            macros[f"DTYPE_{name}"], macros[f"ORIG_DTYPE_{name}"] = DATA_TYPES[dtype].cpp, DATA_TYPE_NAMES[dtype]
            macros[f"FORMAT_{name}"] = FORMAT_NAMES[format_]
        return {name: value for name, value in macros.items() if name not in FORMAT_NAMES.values()}

    def _structs(self, key: int) -> str:
        """A kernel sees the structs that its host declared field by field."""
        known, registered = self.host.build.debug["structs"], self.host.registry.tiling_structs
        kinds = [kind for name in registered.values() if (kind := tiling_data.find(known, name))]
        name = self.host.struct_name(self.definition.name, key)
        return tiling_data.declarations(kinds) + f"\nusing TilemuTilingData = {name};" * bool(name)

    def _declaration(self, kernels: list[Declaration]) -> Declaration:
        definition = self.definition
        wanted = folded(definition.setting("opInterface.value") or definition.name)
        found = [kernel for kernel in kernels if folded(kernel.name.split("::")[-1]) == wanted] or kernels
        if len({kernel.name for kernel in found}) != 1:
            raise ValueError(f"{self._build.file} has no __global__ function that is named after {definition.name}")
        names = [parameter.name for parameter in (*definition.inputs, *definition.outputs)]
        names += ["shapes"] * any(output.is_sized_by_kernel for output in definition.outputs) + ["workspace", "tiling"]
        if len(found[0].parameters) != len(names):
            given = ", ".join(found[0].parameters)
            raise _error(found[0], f"the kernel takes ({given}), but its definition calls for ({', '.join(names)})")
        return found[0]


def _site(kernel: Declaration) -> Site:
    return Site(Line(kernel.filename, kernel.lineno))


def _error(kernel: Declaration, text: str) -> Exception:
    site = _site(kernel)
    return with_fault(ValueError(f"{site}: {text}"), host_fault("ValueError", text, site))


def _stamp(file: str | os.PathLike[str]) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
