"""`pytest --tilemu`. Without that flag, the plugin only declares its options."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tilemu")
    # One flag with an optional value would swallow the path in `pytest --tilemu tests/`.
    for flag, mode, text in (
        ("--tilemu", "raise", "run pyasc kernels on tilemu; an error fails its test"),
        ("--tilemu=raise", "raise", "the same"),
        ("--tilemu=collect", "collect", "the same, but faults are listed and fail no test"),
    ):
        group.addoption(flag, action="store_const", const=mode, dest="tilemu", help=text)
    group.addoption("--tilemu-soc", metavar="SOC", help="the chip to emulate (default: Ascend910B1)")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may already import asc."""
    if getattr(early_config.known_args_namespace, "tilemu", None):
        from tilemu import compat

        compat.install()


def pytest_configure(config: pytest.Config) -> None:
    if mode := config.getoption("tilemu"):
        config.pluginmanager.register(_Reporter(config, mode))


class _Reporter:
    """Faults travel on each test's reports, so they also arrive from pytest-xdist's workers."""

    def __init__(self, config: pytest.Config, mode: str) -> None:
        from tilemu import compat
        from tilemu.summary import Summary, summarised

        compat.install()
        scope = ExitStack()
        config.add_cleanup(scope.close)
        try:
            self.recent = scope.enter_context(summarised(config.getoption("tilemu_soc"), mode))
        except ValueError as error:
            raise pytest.UsageError(str(error)) from None
        self.all = Summary()
        self.kinds: dict[str, set[str]] = {}  # the errors of each test

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, Any]:
        report = yield
        report.tilemu = (
            self.recent.launches,
            [asdict(fault) | {"stack": list(map(tuple, fault.stack))} for fault in self.recent.faults.values()],
        )
        self.recent.launches = 0
        self.recent.faults.clear()
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        from tilemu.emulator.faults import Fault

        launches, faults = getattr(report, "tilemu", (0, []))
        self.all.add(launches, [Fault(**fault) for fault in faults])
        if errors := [fault["kind"] for fault in faults if fault["severity"] == "error"]:
            self.kinds.setdefault(report.nodeid, set()).update(errors)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("tilemu")
        terminalreporter.write_line(str(self.all))
        terminalreporter.write_line(f"{len(self.kinds)} test(s) launched a kernel with errors")
        for test, kinds in self.kinds.items():
            terminalreporter.write_line(f"  {test}: {', '.join(sorted(kinds))}")
