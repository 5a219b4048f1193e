"""`pytest --tilemu`. pytest loads this module in every project, so it imports and changes nothing until asked."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import pytest

from tilemu.cli.gate import OPTIONS
from tilemu.reports import report_path, write_report

if TYPE_CHECKING:
    from tilemu.emulator.faults import Fault
    from tilemu.emulator.run import Run


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tilemu")
    # One flag with an optional value would swallow the path in `pytest --tilemu tests/`.
    for flag, mode, text in (
        ("--tilemu", "raise", "run pyasc kernels on tilemu; an error fails its test"),
        ("--tilemu=raise", "raise", "the same"),
        ("--tilemu=collect", "collect", "the same, but faults are listed and fail no test"),
    ):
        group.addoption(flag, action="store_const", const=mode, dest="tilemu", help=text)
    for name, keywords in OPTIONS.items():
        group.addoption(f"--tilemu-{name}", **keywords)


def _mode(options: object) -> str | None:
    """Each of the other options implies `--tilemu`."""
    implied = any(getattr(options, f"tilemu_{name}", None) for name in OPTIONS)
    return getattr(options, "tilemu", None) or ("raise" if implied else None)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may already import asc."""
    if _mode(early_config.known_args_namespace):
        from tilemu import compat

        compat.install()


def pytest_configure(config: pytest.Config) -> None:
    if mode := _mode(config.option):
        try:
            config.pluginmanager.register(_Reporter(config, mode))
        except ValueError as error:
            raise pytest.UsageError(str(error)) from None


class _Reporter:
    """Faults travel on each test's reports, so they also arrive from pytest-xdist's workers."""

    def __init__(self, config: pytest.Config, mode: str) -> None:
        from tilemu import compat
        from tilemu.summary import Summary, observed

        compat.install()
        self.reports = list(map(report_path, config.getoption("tilemu_report") or ()))
        options = {name: config.getoption(f"tilemu_{name}") for name in ("soc", "ignore", "strict")}
        scope = ExitStack()
        config.add_cleanup(scope.close)
        scope.enter_context(observed(self._observe, on_fault=mode, **options))
        # The summary has the warnings. The user's own filters come later, and so win.
        config.getini("filterwarnings").insert(0, "ignore::tilemu.KernelWarning")
        self.summary = Summary()
        self.expected = 0
        self.kinds: dict[str, set[str]] = {}  # the errors of each test
        self._recent: list[list[tuple[Fault, bool]]] = []  # of each launch: its faults, and whether the test gets them

    def _observe(self, run: Run) -> None:
        from tilemu.emulator.settings import current_settings

        settings = current_settings()
        raised = [fault.severity == "error" and not settings.collect for fault in run.faults]
        self._recent.append([(fault, r or settings.inspected) for fault, r in zip(run.faults, raised, strict=True)])

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        """A test that gets a fault, as an exception or by collecting it, and does not fail, has expected it."""
        from tilemu.summary import Summary

        report = yield
        launches, self._recent = self._recent, []
        found = [pair for launch in launches for pair in launch]
        expected = {id(fault) for fault, handed_over in found if handed_over and not report.failed}
        (unexpected := Summary()).add(len(launches), [fault for fault, _ in found if id(fault) not in expected])
        faults = [asdict(fault) | {"stack": list(map(tuple, fault.stack))} for fault in unexpected.faults]
        report.tilemu = len(launches), len(expected), faults
        properties = [(f"tilemu-{fault.severity}", fault.message) for fault in unexpected.faults]
        item.user_properties += properties  # for the JUnit file
        report.user_properties += properties
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        from tilemu.emulator.faults import Fault

        launches, expected, faults = getattr(report, "tilemu", (0, 0, []))
        self.summary.add(launches, [Fault(**fault | {"stack": tuple(fault["stack"])}) for fault in faults])
        self.expected += expected
        if errors := [fault["kind"] for fault in faults if fault["severity"] == "error"]:
            self.kinds.setdefault(report.nodeid, set()).update(errors)

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        self.summary.add(len(self._recent), [fault for launch in self._recent for fault, _ in launch])
        self.summary.completed = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        if not hasattr(session.config, "workerinput"):
            for path in self.reports:
                write_report(self.summary, path, session.config.invocation_params.dir)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("tilemu")
        terminalreporter.write_line(f"{self.summary}" + f"; tests expected {self.expected} more" * bool(self.expected))
        if self.kinds:
            terminalreporter.write_line(f"{len(self.kinds)} test(s) launched a kernel with errors")
        for test, kinds in self.kinds.items():
            terminalreporter.write_line(f"  {test}: {', '.join(sorted(kinds))}")
