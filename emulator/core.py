"""One vector core: its UB, registers and checks."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from types import FrameType
from typing import TYPE_CHECKING, Any, NoReturn, cast

from tilemu.emulator.checks.order import Order
from tilemu.emulator.checks.ub_races import UbRaces
from tilemu.emulator.faults import SEVERITIES, Fault, Halt, NeedsData, Severity
from tilemu.emulator.footprints import Window
from tilemu.emulator.lines import Line, is_library, user_line
from tilemu.emulator.modes import DEFAULT_MODES, changed
from tilemu.emulator.run import Trace
from tilemu.emulator.ub import Buffer, UnifiedBuffer

if TYPE_CHECKING:
    from tilemu.emulator.launch import Launch


class Core:
    def __init__(self, launch: Launch, index: int, ub: UnifiedBuffer, trace: Trace) -> None:
        self.launch, self.index, self.ub = launch, index, ub
        self.chip, self.compute = launch.chip, launch.settings.compute
        self.records, self.offsets = trace
        self.time = 0  # steps of the whole launch so far
        self.alarm = 0  # the launch has something to do once `time` passes this
        self.modes = DEFAULT_MODES
        self.order = Order(self)
        self.races = UbRaces(self)
        self.buffers: dict[Buffer, None] = {}  # all that it has declared, in order
        self.reported: list[Fault] | None = None  # a list while a call is being decoded
        self.peeked: list[tuple[Window, bytes]] = []  # the data that the call being decoded has looked at
        self.waiting: tuple[str, Line, Callable[[], bool]] | None = None
        self.pipe: Any = None  # its TPipe
        self.taken_flags: set[int] = set()  # the event ids that the TPipe has handed out
        self.unrolled: list[int] = []  # the indices of the unrolled loops that it is in
        ub.power_on()

    def step(self) -> int:
        self.time = time = self.time + 1
        if time > self.alarm:
            self.launch.ring(self)
        return time

    def set_modes(self, **changes: Any) -> None:
        self.modes = changed(self.modes, **changes)

    def line(self, frame: FrameType) -> Line:
        """The user's line, given the caller's frame. Asking a frame for its line number is slow."""
        key = (id(frame.f_code), frame.f_lasti)
        try:
            return self.launch.lines[key][0]
        except KeyError:
            line = user_line()
            if not is_library(frame):
                self.launch.lines[key] = (line, frame.f_code)  # holding the code keeps its id unique
            return line

    def report(
        self,
        kind: str,
        summary: str,
        cure: str = "",
        *,
        line: Line | None = None,
        severity: Severity | None = None,
        about: Hashable = None,
    ) -> None:
        """Report that this core does `summary`. Faults of one kind, line and `about` count as one."""
        line = line or user_line(self.launch.line)
        severity = severity or SEVERITIES[kind]
        key = (kind, severity, line, about)
        if fault := self.launch.log.faults.get(key):
            fault.count += 1
        else:
            if self.modes.counter and kind != "state":
                cure += f" Counter mode has been on since {self.modes.counter}, so masks count elements."
            fault = Fault(
                kind=kind,
                severity=severity,
                core=self.index,
                filename=line.filename,
                lineno=line.lineno,
                summary=summary if kind == "portability" else f"core {self.index} {summary}",
                source=line.source,
                cure=cure.strip(),
            )
            self.launch.log.add(key, fault)
        if self.reported is not None:
            self.reported.append(fault)

    def halt(self, kind: str, summary: str, cure: str, line: Line | None = None) -> NoReturn:
        """Report an error after which the chip would hang or trap."""
        self.report(kind, summary, cure, line=line)
        raise Halt

    def check_exit(self) -> None:
        self.order.check_exit()
        if line := self.modes.counter:
            self.report("state", "ends in counter mask mode", "Call set_mask_norm() and reset_mask().", line=line)
        if atomic := self.modes.atomic:
            self.report("state", f"ends with atomic {atomic[0]} on", "Call set_atomic_none().", line=atomic[1])


class _NoCore:
    def step(self) -> None:
        """Scalars that outlive their launch can still be compared."""

    def __getattr__(self, name: str) -> NoReturn:
        raise RuntimeError("this call only works inside a kernel: launch it with kernel[cores](...)")


running: ContextVar[Core] = ContextVar("tilemu.core", default=cast(Core, _NoCore()))  # noqa: B039
current_core = running.get


def report(kind: str, summary: str, cure: str = "", **options: Any) -> None:
    """Report a fault of the running core, at the user's line."""
    current_core().report(kind, summary, cure, **options)


def needs_data(what: str) -> NoReturn:
    raise NeedsData(f"{user_line()}: {what} depends on data, and compute=False has none; use compute=True")
