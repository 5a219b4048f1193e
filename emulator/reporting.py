"""How a check reports a fault of the core that is running.

Messages put the names of calls in backticks, such as `data_copy_pad`, and each front end spells them its own way.
"""

import re
import warnings
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NoReturn, cast

from tilemu.emulator.chips import Chip
from tilemu.emulator.faults import SEVERITIES, Fault, Halt, KernelError, KernelWarning, NeedsData, Severity
from tilemu.emulator.silencing import FaultRules, kinds_ignored_at
from tilemu.emulator.sites import Site

_API_PHRASE = re.compile("`([^`]*)`")
_SENTENCE_END = re.compile(r"(?<=\.) ")
_already_warned: dict[Any, Any] = {}


class FaultLog:
    """The faults of one launch, with repeats folded into a count."""

    def __init__(self, rules: FaultRules, spell: Callable[[str], str]) -> None:
        self.rules, self.spell = rules, spell
        self.faults: dict[Hashable, Fault] = {}
        self.guessed = False  # see `note_guess`
        self._ignored: dict[Hashable, Fault] = {}

    def add(
        self,
        kind: str,
        severity: Severity,
        core: int,
        site: Site,
        summary: str,
        cure: str,
        about: Hashable,
        fatal: bool = False,
    ) -> Fault:
        """Faults of one kind, line, callers and `about` count as one. A `fatal` one cannot be ignored."""
        key = (kind, severity, site.line, site.callers, about, fatal)
        if fault := self.faults.get(key) or self._ignored.get(key):
            fault.count += 1
            return fault
        fault = Fault(
            kind=kind,
            severity="error" if self.rules.strict else severity,
            core=core,
            filename=site.line.filename,
            lineno=site.line.lineno,
            stack=site.callers,
            summary=spelt(summary, self.spell),
            source=site.line.source,
            cure=spelt(cure, self.spell).strip(),
        )
        if not fatal and self.ignores(kind, site):
            self._ignored[key] = fault
            return fault
        self.faults[key] = fault
        if fault.severity == "error" and not self.rules.collect:
            raise KernelError(fault)
        if fault.severity == "warning" and not self.rules.quiet:
            _warn(fault)
        return fault

    def ignores(self, kind: str, site: Site) -> bool:
        lines = (site.line, *site.callers)
        return kind in self.rules.ignore or any(kind in kinds_ignored_at(line) for line in lines)


def spelt(text: str, spell: Callable[[str], str]) -> str:
    return _API_PHRASE.sub(lambda phrase: spell(phrase[1]), text)


def _warn(fault: Fault) -> None:
    """`warnings` prints the source line itself, so the text leaves it out."""
    text = replace(fault, source="").message
    warnings.warn_explicit(text, KernelWarning, fault.filename, fault.lineno, registry=_already_warned)


def _possible_on(chip: Chip, cure: str) -> str:
    """The sentences of a cure that name no call which the chip lacks."""
    if not chip.lacks:
        return cure
    sentences = _SENTENCE_END.split(cure)
    return " ".join(text for text in sentences if chip.lacks.isdisjoint(re.findall(r"`(\w+)", text)))


class Reporter:
    """A core, as the checks see it."""

    def __init__(self, log: FaultLog, chip: Chip, index: int, site: Site) -> None:
        self.log, self.chip, self.index = log, chip, index
        self.site = site  # of the call that it is carrying out
        self.overheard: list[Fault] | None = None  # while this is a list, each report is added to it
        self.deferred: dict[Hashable, Callable[[], None]] = {}  # reports of errors that later calls may still amend

    def report(
        self,
        kind: str,
        summary: str,
        cure: str = "",
        *,
        site: Site | None = None,
        severity: Severity | None = None,
        about: Hashable = None,
        fatal: bool = False,
    ) -> None:
        """Report that this core does `summary`."""
        severity = severity or SEVERITIES[kind]
        if self.deferred and severity == "error":
            self.report_deferred()
        summary, cure = f"core {self.index} {summary}", _possible_on(self.chip, cure) + self.hint(kind)
        fault = self.log.add(kind, severity, self.index, site or self.site, summary, cure, about, fatal)
        if self.overheard is not None:
            self.overheard.append(fault)

    def report_deferred(self) -> None:
        reports, overheard, self.deferred, self.overheard = self.deferred, self.overheard, {}, None
        for make_report in reports.values():
            make_report()
        self.overheard = overheard

    def hint(self, kind: str) -> str:
        """What else about the core may explain a fault."""
        return ""

    def halt(self, kind: str, summary: str, cure: str, site: Site | None = None) -> NoReturn:
        """Report an error after which the chip would hang or trap."""
        self.report(kind, summary, cure, site=site, fatal=True)
        raise Halt


class NoCore:
    """Stands for the running core where there is none."""

    def __getattr__(self, name: str) -> NoReturn:
        raise RuntimeError("this call only works inside a kernel: launch it with kernel[cores](...)")


running: ContextVar[Reporter] = ContextVar("tilemu.core", default=cast(Reporter, NoCore()))  # noqa: B039


def report(kind: str, summary: str, cure: str = "", **options: Any) -> None:
    """Report a fault of the running core, at the call that it is carrying out."""
    running.get().report(kind, summary, cure, **options)


def note_guess() -> None:
    """Without data, a check has had to guess at a verdict that data would settle."""
    running.get().log.guessed = True


def needs_data(what: str, site: Site) -> NoReturn:
    raise NeedsData(f"{site}: {what} depends on data, and compute=False has none; use compute=True")


def out_of_scope(name: str, reason: str = "it belongs to the cube core") -> NoReturn:
    raise NotImplementedError(f"tilemu emulates the vector core and does not support {name}: {reason}")
