"""The options by which a team gates on faults. `tilemu run`, `tilemu check` and pytest all take them."""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilemu.cli.profile import Profile
from tilemu.reports import report_path, write_report

if TYPE_CHECKING:
    from tilemu.emulator.run import Run
    from tilemu.summary import Summary

OPTIONS: dict[str, dict[str, Any]] = {
    "soc": {"metavar": "SOC", "help": "the chip to emulate (default: the program's, or Ascend910B1)"},
    "strict": {"action": "store_true", "help": "count a warning as an error"},
    "ignore": {"action": "append", "metavar": "KIND", "help": "do not report this kind of fault; may be repeated"},
    "report": {"action": "append", "metavar": "FILE", "help": "write the faults to FILE.json or FILE.sarif"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name, keywords in OPTIONS.items():
        parser.add_argument(f"--{name}", **keywords)


@contextmanager
def watching(args: argparse.Namespace, *, show: bool = True, **options: Any) -> Iterator[Summary]:
    """Launch under these arguments and `capture`'s other options; then show the faults and write the reports.

    A command that takes `--profile` also shows the time of each launch.
    """
    from tilemu.emulator.faults import KernelWarning
    from tilemu.summary import Summary, observed

    summary, reports, root = Summary(), list(map(report_path, args.report or ())), Path.cwd()
    profile = Profile(args.profile, args.l2) if "profile" in args else None

    def observe(run: Run) -> None:
        summary.add_run(run)
        if profile and run.cores:
            profile.add(run)

    with observed(observe, soc=args.soc, ignore=args.ignore, strict=args.strict, **options):
        warnings.simplefilter("ignore", KernelWarning)  # the summary has them
        try:
            yield summary
        except BaseException:
            summary.completed = False
            raise
        finally:
            for path in reports:
                write_report(summary, path, root)
            if show:
                sys.stdout.flush()
                print(*filter(None, [profile and str(profile), summary]), sep="\n\n", file=sys.stderr)
