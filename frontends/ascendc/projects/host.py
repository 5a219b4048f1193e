"""A project's host code in a child process, which infers outputs and makes tilings on request."""

import ast
import re
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn

from tilemu.emulator.chips import Chip
from tilemu.emulator.faults import Fault, KernelError
from tilemu.emulator.sites import NOWHERE, Site
from tilemu.frontends.ascendc import crashes
from tilemu.frontends.ascendc.build import Build, Sources, build, preprocess
from tilemu.frontends.ascendc.compiler import CompileError
from tilemu.frontends.ascendc.host import Host
from tilemu.frontends.ascendc.process import HOST, Ended
from tilemu.frontends.ascendc.projects import headers, keys, requests, tiling_data
from tilemu.frontends.ascendc.projects.binding import Arrays, Call
from tilemu.frontends.ascendc.projects.definition import Registry
from tilemu.frontends.ascendc.projects.requests import Step
from tilemu.frontends.ascendc.session import Session
from tilemu.tiling import TilingError

_STEPS = {Step.INFER_SHAPES: "shape inference", Step.INFER_DTYPES: "dtype inference", Step.TILE: "tiling function"}
_LOGS_KEPT = 8
_VALUES_CURE = " The host gets the values only of inputs that are declared with ValueDepend."


@dataclass(frozen=True, kw_only=True)
class Tiling:
    """What a project's tiling function decided."""

    cores: int
    key: int
    workspace: int
    """In bytes, with the part that the vendor's library keeps for itself."""
    data: dict[str, Any]
    """The fields of the tiling struct."""
    raw: bytes = field(repr=False)
    """The same, as the kernel gets it."""


def host_fault(kind: str, summary: str, site: Site = NOWHERE, cure: str = "") -> Fault:
    place: dict[str, Any] = {"filename": site.line.filename, "lineno": site.line.lineno, "source": site.line.source}
    return Fault(kind=kind, severity="error", core=HOST, stack=site.callers, summary=summary, cure=cure, **place)


def with_fault(error: Exception, fault: Fault) -> Exception:
    """So that a check or a sweep can show the project's line, and not ours."""
    error.fault = fault  # type: ignore[attr-defined]
    return error


def build_host(sources: Sources, chip: Chip, is_partial: bool) -> tuple[Build, list[str]]:
    """The program, and the user's files in it. `is_partial`: it may name functions that only other chips have."""

    def attempt(first: Sequence[str], files: Sequence[str]) -> tuple[Build, list[str]]:
        options = headers.options("tilemu/host/main.h", *first)
        preprocessed = preprocess(replace(sources, files=tuple(files), options=options), chip)
        if borrowed := _borrowed(sources, preprocessed.lines):
            return build_host(replace(sources, files=(*sources.files, *borrowed)), chip, is_partial)
        return build(preprocessed, [], ["-Wl,--unresolved-symbols=ignore-all"] * is_partial), list(preprocessed.lines)

    # Most of the time goes to the standard headers, so one unit is much quicker. Private names may clash in it.
    if len(sources.files) > 1:
        with suppress(CompileError):
            return attempt(sources.files[:-1], sources.files[-1:])
    return attempt((), sources.files)


def _borrowed(sources: Sources, used: Iterable[str]) -> list[str]:
    """The sources that go with the headers that it takes from the op_host of another project."""
    own = {parent for file in sources.files for parent in Path(file).parents if parent.name == "op_host"}
    twins = [Path(file).with_suffix(".cpp") for file in used]
    others = [twin for twin in twins if "op_host" in twin.parts and not own & set(twin.parents)]
    return [str(twin) for twin in dict.fromkeys(others) if twin.is_file()]


class ProjectHost:
    """It starts again after a crash."""

    def __init__(self, built: Build, chip: Chip) -> None:
        self.build, self._chip, self._lock = built, chip, threading.Lock()
        self._listener = _Listener(built, chip)
        self.registry = self._listener.registry

    def infer(self, step: Step, call: Call, outputs: Arrays, function: int) -> list[tuple[int, Any]]:
        """The dtype of each output, and its shape, or None if that was left alone."""
        return list(ast.literal_eval(self._ask(step, call, outputs, [function])[0].decode()))

    def tile(self, call: Call, outputs: Arrays) -> Tiling:
        definition = call.definition
        if not definition.function("Tiling"):
            raise ValueError(f"{definition.name} has no tiling function for {self._chip.name}")
        functions = [definition.function("Tiling"), *(definition.function("TilingParse", at) for at in (0, 1))]
        cores, key, workspace, signature, raw = self._ask(Step.TILE, call, outputs, functions)
        number = int(key) % 2**64
        named = re.search(r"T = (?:[^<\];]*::)?([^\];]*)", signature.decode())
        name = named[1] if named else self.struct_name(definition.name, number)
        kind = tiling_data.find(self.build.debug["structs"], name, len(raw))
        data = tiling_data.values(kind, raw.ljust(kind["size"], b"\0")) if kind and raw else {}
        return Tiling(cores=int(cores), key=number, workspace=int(workspace) % 2**64, data=data, raw=raw)

    def struct_name(self, operator: str, key: int) -> str | None:
        registered = self.registry.tiling_structs
        return registered.get(f"{operator}_{key}", registered.get(operator))

    def _ask(self, step: Step, call: Call, outputs: Arrays, functions: Sequence[int]) -> list[bytes]:
        request = requests.pack(step, call, outputs, functions)
        with self._lock:
            if not self._listener.is_alive:
                self._listener = _Listener(self.build, self._chip)
            (status, *reply), logs = self._listener.ask(request, f"the {_STEPS[step]}", call, functions[0])
        if int(status):
            texts = [f"{site}: {text}" for site, text in logs] or ["it logs no reason"]
            site, reason = logs[0] if logs else (self._listener.registration, texts[0])
            error = TilingError("\n  ".join([f"the {_STEPS[step]} refuses {call}:", *texts]))
            raise with_fault(error, host_fault("TilingError", f"the {_STEPS[step]} refuses: {reason}", site))
        return reply


class _Idle(Exception):
    """The host waits for its next request."""


class _Listener(Host):
    """A method for each call and each topic that the headers in host/ send."""

    def __init__(self, built: Build, chip: Chip) -> None:
        super().__init__(Session(built, [str(built.program)]), auto_sync=True)
        self.target, self.registry = chip, Registry()
        self._doing, self._for = "the start of the host", ""
        self._request, self._reply, self._logs, self._key = b"", list[bytes](), list[tuple[Site, str]](), 0
        self._registrations: dict[str, Site] = {}  # where each function was registered, by its address
        self.registration = NOWHERE  # of the one that was called last
        self._listen()

    @property
    def is_alive(self) -> bool:
        return self._session.process.is_alive

    def ask(self, request: bytes, doing: str, call: Call, function: int) -> tuple[list[bytes], list[tuple[Site, str]]]:
        self._request, self._doing, self._for, self._logs = request, doing, f", for {call}", []
        self.registration = self._registrations[str(function)]
        self._session.process.command(HOST, (len(request) // 8).to_bytes(8, "little"))
        self._listen()
        return self._reply, self._logs

    def _listen(self) -> None:
        try:
            try:
                self.serve()
            except Ended:
                self._halt(*crashes.describe("exit", str(self._session.process.wait()))[:2], "Return a status instead.")
        except _Idle:
            pass
        except BaseException as error:
            self._session.process.close()
            raise error.with_traceback(None) if isinstance(error, KernelError) else error from None

    def _halt(self, kind: str, summary: str, cure: str) -> NoReturn:
        logs = "".join(f" {site} logged: {text}" for site, text in self._logs[-1:])
        site = self._site if self._site.line.lineno else self.registration
        if kind == "sync":
            cure = "End the loop."
        elif "address 0," in summary:
            cure += _VALUES_CURE if site is self._site else " It may call a function that no source defines."
        raise KernelError(host_fault("crash", f"{self._doing} {summary}{self._for}", site, cure + logs))

    def next_request(self, site: Site) -> NoReturn:
        raise _Idle

    def request(self, site: Site) -> bytes:
        return self._request

    def packed_key(self, site: Site) -> int:
        return self._key

    def tell(self, site: Site) -> None:
        topic, _, rest = bytes(self.attachment).partition(b"\0")
        if topic == b"reply":
            self._reply = rest.split(b"\0", 5)  # the last field of a tiling is its data
            return
        first, *others = fields = rest.decode(errors="replace").split("\0")
        if topic == b"template_arguments":
            self._key = keys.pack(first, list(map(int, others)))
        elif topic not in (b"log", b"complaint"):
            getattr(self.registry, topic.decode())(*fields)
            self._registrations[fields[-1]] = site
        elif len(self._logs) < _LOGS_KEPT:
            self._logs.append((site, f"wrong {first} of {': '.join(others)}" if others else first.strip()))
