"""From source files to a program on disk: preprocess, rewrite, compile, link, and read its debug information."""

import codecs
import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from subprocess import Popen
from typing import Any, NamedTuple

import numpy as np

from tilemu.emulator.chips import Chip
from tilemu.emulator.dtypes import as_dtype
from tilemu.frontends.ascendc import cache, header, source, structs, unsupported
from tilemu.frontends.ascendc.compiler import Compiler, error_at, find_compiler, finish, first_error, stop
from tilemu.frontends.ascendc.source import ENTRY_PREFIX, Declaration

_HERE = Path(__file__).parent
_RUNTIME = _HERE / "runtime" / "runtime.cpp"
PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Sources:
    """What the user asks to be built. Paths are absolute."""

    files: tuple[str, ...]
    defines: tuple[str, ...]
    include: tuple[str, ...]
    options: tuple[str, ...] = ()  # more for the preprocessor

    @classmethod
    def of(cls, files: Sequence[PathLike], defines: Mapping[str, object], include: Sequence[PathLike]) -> "Sources":
        if not files:
            raise TypeError("give at least one source file")
        for file in files:
            if not os.path.isfile(os.path.expanduser(os.fspath(file))):
                raise ValueError(f"there is no file {os.fspath(file)}")
        for folder in include:
            if not os.path.isdir(os.path.expanduser(os.fspath(folder))):
                raise ValueError(f"there is no folder {os.fspath(folder)} to include from")
        return cls(_absolute(files), tuple(map(_definition, defines, defines.values())), _absolute(include))


def _absolute(paths: Sequence[PathLike]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(os.path.abspath(os.path.expanduser(path)) for path in paths))


def _definition(name: str, value: object) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*(\([\w\s,.]*\))?", str(name)):
        raise ValueError(f"{name!r} cannot be the name of a macro")
    text = "1" if value is None else structs.literal(value)
    if isinstance(value, (type, np.dtype)) or type(value).__module__ == "torch":
        text = {"float16": "half", "float32": "float", "float64": "double", "bool": "bool"}.get(
            dtype := as_dtype(value).name, f"{dtype}_t"
        )
    if "\n" in text:
        raise ValueError(f"the value of {name} has a line break")
    return f"-D{name}={text}"


class Preprocessed(NamedTuple):
    """Sources for one chip. They hold all that a build needs, so later edits to the files change nothing."""

    units: tuple[bytes, ...]
    lines: dict[str, list[str]]  # of each of the user's files


class Build(NamedTuple):
    program: Path
    kernels: list[Declaration]
    entries: list[str]  # the kernels that Python can launch, by their number in the program
    debug: dict[str, Any]  # see debug_info.read


def preprocess(sources: Sources, chip: Chip) -> Preprocessed:
    compiler = find_compiler()
    texts = {file: Path(file).read_bytes() for file in sources.files}
    for file, text in texts.items():
        if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise error_at(None, f"{file} is saved as UTF-16, which compilers do not read; save it as UTF-8")
    options = [*compiler.user_flags, "-E", "-g0", *header.flags(chip), *sources.defines, *sources.options]
    options += [option for folder in sources.include for option in ("-I", folder)]
    options += header.launch_flags(texts.values())
    units = tuple(_outputs(compiler, [[*options, "-x", "c++", file] for file in sources.files], None))
    lines = {file: source.read_lines(file) for unit in units for file in source.user_files(unit)}
    source.quote_from(lines)
    return Preprocessed(units, lines)


def build(preprocessed: Preprocessed, instances: Sequence[str] | None, linking: Sequence[str] = ()) -> Build:
    """With `instances`, Python can launch those instances of templates and each plain kernel. Without, main runs."""
    compiler = find_compiler()
    key = cache.digest(_own_digest(), repr(compiler), repr((instances, linking)), *preprocessed.units)
    folder = cache.folder(key, ["program", "about.json"], partial(_compile, compiler, preprocessed, instances, linking))
    about = json.loads((folder / "about.json").read_text())
    return Build(folder / "program", [Declaration(*row) for row in about["kernels"]], about["entries"], about["debug"])


@lru_cache(maxsize=1)
def _own_digest() -> str:
    """Covers the flags, the runtime and the format of a build, also between two releases."""
    files = [*_HERE.glob("*.py"), *_HERE.glob("runtime/*"), header.INCLUDE / "tilemu" / "bridge.h"]
    return cache.digest(*(file.read_bytes() for file in sorted(files)))


def _compile(
    compiler: Compiler,
    preprocessed: Preprocessed,
    instances: Sequence[str] | None,
    linking: Sequence[str],
    folder: Path,
) -> None:
    units = list(map(source.Unit, preprocessed.units))
    kernels = [kernel for unit in units for kernel in unit.kernels]
    counts = Counter(name for name, *_ in {(kernel.name, kernel.filename, kernel.lineno) for kernel in kernels})
    applied = re.compile(header.APPLY_PREFIX.encode() + rb"\w+")
    launched_by_name = {name.decode() for text in preprocessed.units for name in applied.findall(text)}
    entries: list[str] = []
    commands: list[list[str | Path]] = []
    for number, unit in enumerate(units):
        text = unit.rewritten()
        for name, kernel in _launchable(unit.kernels, instances):
            if name not in entries and (kernel.is_template or counts[kernel.name] == 1):  # no overload has an address
                text += f"\n# {kernel.lineno} ".encode() + source.quoted(kernel.filename)
                entry = f"tilemu::Entry<tilemu::ReturningVoid(&::{name})>({len(entries)})"
                text += f"\nauto {ENTRY_PREFIX}{len(entries)} = {entry};\n".encode()
                entries.append(name)
        for kernel in unit.kernels:
            if (apply := header.APPLY_PREFIX + kernel.name) in launched_by_name:
                text += f'\n# 1 "<tilemu>"\nvoid {apply}(const tilemu::AnyArgument* all, size_t count) '.encode()
                text += f"{{ tilemu::Apply(&::{kernel.name}, all, count); }}\n".encode()
        (folder / f"{number}.ii").write_bytes(text)
        commands.append([*compiler.user_flags, "-c", folder / f"{number}.ii", "-o", folder / f"{number}.o"])

    with ExitStack() as running:
        first = _started(running, compiler, commands[0])
        runtime = _runtime(compiler)  # while the first unit compiles
        from tilemu.frontends.ascendc import debug_info  # slow to import, and a cached load does without it

        _output(first, preprocessed.lines)
    list(_outputs(compiler, commands[1:], preprocessed.lines))
    objects = [folder / f"{number}.o" for number in range(len(units))]
    if complaint := compiler.link([*objects, runtime, *linking], folder / "program"):
        raise error_at(*first_error(complaint, preprocessed.lines))
    debug = debug_info.read(folder / "program", preprocessed.lines, with_types=instances is not None)
    (folder / "about.json").write_text(json.dumps({"kernels": kernels, "entries": entries, "debug": debug}))
    for leftover in objects:
        leftover.unlink()
        leftover.with_suffix(".ii").unlink()


def _launchable(kernels: list[Declaration], instances: Sequence[str] | None) -> Iterator[tuple[str, Declaration]]:
    for kernel in kernels if instances is not None else ():
        names = [name for name in instances or () if name.partition("<")[0] == kernel.name]
        yield from ((name, kernel) for name in (names if kernel.is_template else [kernel.name]))


def _runtime(compiler: Compiler) -> Path:
    def fill(folder: Path) -> None:
        job = compiler.start(*compiler.runtime_flags, "-I", header.INCLUDE, "-c", _RUNTIME, "-o", folder / "runtime.o")
        _output(job, None)

    return cache.folder(cache.digest(_own_digest(), repr(compiler)), ["runtime.o"], fill) / "runtime.o"


def _started(running: ExitStack, compiler: Compiler, command: Sequence[str | Path]) -> "Popen[bytes]":
    running.callback(stop, job := compiler.start(*command))
    return job


def _outputs(
    compiler: Compiler, commands: Sequence[Sequence[str | Path]], user_files: Mapping[str, object] | None
) -> Iterator[bytes]:
    """Run the commands side by side, as many as there are processors."""
    width = os.cpu_count() or 1
    for first in range(0, len(commands), width):
        with ExitStack() as running:
            jobs = [_started(running, compiler, command) for command in commands[first : first + width]]
            outputs = [_output(job, user_files) for job in jobs]
        yield from outputs


def _output(job: "Popen[bytes]", user_files: Mapping[str, object] | None) -> bytes:
    output, complaint = finish(job)
    if complaint is not None:
        line, text, notes = first_error(complaint, user_files)
        if line and user_files is None:
            source.quote_from({line.filename: source.read_lines(line.filename)})
        raise error_at(line, text, unsupported.explain(text) or notes)
    return output
