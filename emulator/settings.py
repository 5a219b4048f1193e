"""How launches run: on which chip, what a fault does, and who hears of each run."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from tilemu.emulator.chips import DEFAULT_SOC, Chip, find_chip
from tilemu.emulator.silencing import FaultRules, parse_kinds

if TYPE_CHECKING:
    from tilemu.emulator.memory.gm import Store
    from tilemu.emulator.run import Run


@dataclass(frozen=True, kw_only=True)
class Settings(FaultRules):
    soc: Chip | None = None
    """None: the chip that `set_platform` named, or else the default."""
    compute: bool = True
    """False runs the checks and the timing with no data."""
    budget: int = 50_000_000
    """The steps (instructions, flags, scalar operations, loop turns) after which a launch is stopped."""
    inspected: bool = False
    """Whether the code that launches has asked to collect faults, and so looks at them itself."""
    observers: tuple[Callable[[Run], object], ...] = ()
    """Each is called with every run, when it ends."""
    before_write: Callable[[Any], object] | None = None
    """Called with each of the caller's arrays, before a launch first writes it."""
    stores: list[Store] | None = None
    """Each store to GM is added to it, in order."""

    @property
    def chip(self) -> Chip:
        return self.soc or process.platform

    def amended(
        self,
        observer: Callable[[Run], object],
        soc: str | Chip | None = None,
        on_fault: str | None = None,
        compute: bool | None = None,
        budget: int | None = None,
        ignore: str | Iterable[str] | None = None,
        strict: bool | None = None,
    ) -> Settings:
        changes: dict[str, Any] = {"observers": (*self.observers, observer)}
        if soc is not None:
            changes["soc"] = find_chip(soc)
        if on_fault is not None:
            if str(on_fault).lower() not in ("raise", "collect"):
                raise ValueError(f"on_fault must be 'raise' or 'collect', not {on_fault!r}")
            changes["collect"] = on_fault.lower() == "collect"
        if compute is not None:
            changes["compute"] = bool(compute)
        if budget is not None:
            if operator.index(budget) < 1:
                raise ValueError(f"budget must be at least 1, not {budget}")
            changes["budget"] = operator.index(budget)
        if ignore is not None:
            changes["ignore"] = self.ignore | parse_kinds(ignore)
        if strict is not None:
            changes["strict"] = bool(strict)
        return replace(self, **changes)


@dataclass
class _Process:
    """What holds in every thread, outside any capture."""

    settings: Settings
    platform: Chip


process = _Process(Settings(), find_chip(DEFAULT_SOC))
_scoped: ContextVar[Settings | None] = ContextVar("tilemu.settings", default=None)


def current_settings() -> Settings:
    return _scoped.get() or process.settings


@contextmanager
def using(settings: Settings) -> Iterator[None]:
    """Launch under exactly these settings, unseen by any enclosing capture."""
    token = _scoped.set(settings)
    try:
        yield
    finally:
        _scoped.reset(token)


@contextmanager
def capture(
    soc: str | Chip | None = None,
    on_fault: str | None = None,
    compute: bool | None = None,
    budget: int | None = None,
    *,
    ignore: str | Iterable[str] | None = None,
    strict: bool | None = None,
) -> Iterator[list[Run]]:
    """Append each launch of this thread to a list, failed ones too.

    An option left out keeps its value from the enclosing capture, or else its default.

    Args:
        soc: The chip. The default is Ascend910B1.
        on_fault: "raise", the default, stops at the first error. "collect" runs on and lists them all.
        compute: False runs the checks and the timing with no data.
        budget: The steps after which a launch is stopped. The default is 50,000,000.
        ignore: Kinds of fault not to report, beside those that an enclosing capture ignores.
        strict: Whether a warning counts as an error.
    """
    runs: list[Run] = []
    settings = current_settings().amended(runs.append, soc, on_fault, compute, budget, ignore, strict)
    with using(replace(settings, inspected=settings.collect) if on_fault else settings):
        yield runs
