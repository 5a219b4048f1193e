"""Loaded sources, and their kernels."""

import functools
import operator
import re
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from tilemu.emulator.chips import Chip
from tilemu.emulator.faults import KernelError
from tilemu.emulator.run import Run
from tilemu.emulator.settings import current_settings
from tilemu.emulator.sites import Site
from tilemu.frontends.ascendc import source
from tilemu.frontends.ascendc.arguments import Packer
from tilemu.frontends.ascendc.build import Build, PathLike, Preprocessed, Sources, build, preprocess
from tilemu.frontends.ascendc.session import Session, new_launch
from tilemu.frontends.ascendc.source import Declaration
from tilemu.kernels.callers import caller_site

# Starting a program takes longer than a small launch, so the last few wait for their next.
_idle: deque[Session] = deque(maxlen=4)


def load(
    *files: PathLike,
    defines: Mapping[str, object] | None = None,
    include: Sequence[PathLike] | PathLike = (),
    auto_sync: bool = True,
) -> "Program":
    """Compile Ascend C sources. Their kernels are attributes of the result, and launch as `kernel[cores](...)`.

    defines    Macros, as the compiler's -D gives them: {"DTYPE_X": "half", "TILE": 256}. A dtype names its type.
    include    Folders to search for headers.
    auto_sync  False for a kernel that is built with --cce-auto-sync=off.

    A `main` in the sources does not run. Raises CompileError with the compiler's message.
    """
    if not isinstance(defines, Mapping | None):
        raise TypeError(f"defines must be a dict such as {{'DTYPE_X': 'half'}}, not {defines!r}")
    folders = include if isinstance(include, Sequence) and not isinstance(include, str) else [include]
    program = Program(Sources.of(files, defines or {}, folders), auto_sync)
    program._kernels  # noqa: B018  # compile now, and not at the first launch
    return program


class Program:
    """Compiled sources. `program.name` is a kernel, and `program["name<float, 2>"]` an instance of a template."""

    def __init__(self, sources: Sources, auto_sync: bool = True) -> None:
        self._sources, self._auto_sync = sources, auto_sync
        self._preprocessed: dict[tuple[int, int], Preprocessed] = {}  # by what the headers know of a chip
        self._builds: dict[tuple[int, int, str], Build] = {}

    @functools.cached_property
    def _kernels(self) -> dict[str, Declaration]:
        return {kernel.name: kernel for kernel in self.built(current_settings().chip, "").kernels}

    def preprocessed(self, chip: Chip) -> Preprocessed:
        if (target := (chip.arch, chip.ub_bytes)) not in self._preprocessed:
            self._preprocessed[target] = preprocess(self._sources, chip)
        return self._preprocessed[target]

    def built(self, chip: Chip, instance: str) -> Build:
        target = chip.arch, chip.ub_bytes
        source.quote_from(self.preprocessed(chip).lines)
        found = self._builds.get((*target, instance))
        if not (found and found.program.exists()):  # the cache may have dropped it
            found = self._builds[*target, instance] = build(self._preprocessed[target], [instance] * bool(instance))
        return found

    def __getstate__(self) -> dict[str, Any]:
        """Another process, or machine, builds it again from the preprocessed text."""
        return vars(self) | {"_builds": {}}

    def __getitem__(self, name: str) -> "Kernel":
        if not isinstance(name, str):
            raise TypeError(f"name a kernel first, as in program.{next(iter(self._kernels), 'kernel')}[{name!r}](...)")
        bare, bracket, arguments = (part.strip() for part in name.partition("<"))
        found = [kernel for full, kernel in self._kernels.items() if bare in (full, full.split("::")[-1])]
        if len(found) != 1 and bare not in self._kernels:
            raise KeyError(f"there is no kernel {bare}; {self._listing()}")
        kernel = self._kernels.get(bare, found[0])
        if bracket and not kernel.is_template:
            raise TypeError(f"{bare} is no template")
        if bracket and not re.fullmatch(r"[^;{}#\n]*>", arguments):
            raise ValueError(f"write an instance as {bare}<float, 2>, not {name}")
        instance = f"{kernel.name}<{arguments}" if bracket else ""
        if instance:
            self.built(current_settings().chip, instance)
        return Kernel(self, kernel, instance)

    def __getattr__(self, name: str) -> "Kernel":
        if name.startswith("__") or "_kernels" not in vars(self):
            raise AttributeError(name)
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None

    def __dir__(self) -> list[str]:
        return [name.split("::")[-1] for name in self._kernels]

    def _listing(self) -> str:
        names = [f"{name}<...>" if kernel.is_template else name for name, kernel in self._kernels.items()]
        return f"the kernels are {', '.join(names)}" if names else "the sources define no __global__ function"

    def __repr__(self) -> str:
        return f"<Ascend C program; {self._listing()}>"


class Kernel:
    """`kernel[cores](...)` launches it, and gives the Run.

    A pointer takes an array (NumPy, torch or JAX), a list of arrays as a tensor list, or None. A dict fills a struct,
    by value or behind a pointer; so do bytes.
    """

    def __init__(self, program: Program, declaration: Declaration, instance: str, site: Site | None = None) -> None:
        """`site` takes the faults of a whole launch, in place of the line of Python that launches."""
        self._program, self._declaration, self._instance, self._site = program, declaration, instance, site
        self.__name__ = instance or declaration.name

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}({', '.join(self._declaration.parameters)}); launch it with [cores](...)>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(f"launch it on a number of cores, as in {self.__name__}[8](...)")

    def __getitem__(self, config: Any) -> Callable[..., Run]:
        cores = config[0] if isinstance(config, tuple) and config else config  # the stream makes no difference
        if isinstance(cores, bool) or not hasattr(cores, "__index__"):
            raise TypeError(f"the number of cores must be an integer, not {cores!r}")
        if self._declaration.is_template and not self._instance:
            raise TypeError(f'{self.__name__} is a template; name an instance, as in program["{self.__name__}<float>"]')
        return functools.partial(self._launch, operator.index(cores))

    def _launch(self, blocks: int, /, *args: Any, **kwargs: Any) -> Run:
        built = self._program.built(current_settings().chip, self._instance)
        if self.__name__ not in built.entries:
            raise TypeError(f"{self.__name__} is overloaded, or not defined for this chip, so Python cannot launch it")
        entry, session = built.entries.index(self.__name__), _session(built)
        try:
            site = self._site or caller_site()
            memory = new_launch(self.__name__, blocks, site, session.new_device(), self._program._auto_sync)
            types = built.debug["entries"][str(entry)]
            names = self._declaration.parameters
            names = names if len(names) == len(types) else [f"argument {index + 1}" for index in range(len(types))]
            try:
                values = _in_order(names, args, kwargs)
                packed = Packer(memory, built.debug["structs"]).parameters(names, types, values)
            except TypeError as error:
                raise TypeError(f"{self.__name__}: {error}") from None
            session.process.command(entry, packed)
            run = session.run(memory)
        except BaseException as error:
            session.process.close()
            while isinstance(error, KeyboardInterrupt) and _idle:
                _idle.pop().process.close()
            if isinstance(error, KernelError):
                error.__traceback__ = None  # the fault has the C++ lines; tilemu's frames would only hide them
            raise
        if run.errors:  # it may have crashed
            session.process.close()
        else:
            _idle.append(session)
        return run


def _in_order(names: Sequence[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    given = dict(zip(names, args, strict=False)) | kwargs
    if len(args) + len(kwargs) != len(names) or given.keys() != set(names):
        listed = ", ".join([f"{len(args)} by position", *kwargs])
        raise TypeError(f"it takes ({', '.join(names)}), but was given {listed}")
    return [given[name] for name in names]


def _session(built: Build) -> Session:
    for session in reversed(_idle.copy()):
        if session.build.program == built.program:
            with suppress(ValueError):  # another thread was quicker
                _idle.remove(session)
                if session.process.is_alive:
                    return session
    return Session(built)
