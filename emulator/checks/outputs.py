"""Arguments that start undefined: an output must be written in full, and nothing may be used before it is written."""

from tilemu.emulator.dtypes import Array
from tilemu.emulator.faults import Severity
from tilemu.emulator.memory.gm import Argument
from tilemu.emulator.reporting import FaultLog, report
from tilemu.emulator.sites import Site

_RANGES_SHOWN = 4


def check_filled(argument: Argument, log: FaultLog, launch_site: Site) -> None:
    """At the end of a launch. The fault is put at the output's last store, whose loop has left something out."""
    if argument.role == "output" and len(gaps := argument.written.gaps()):
        core, site = argument.last_store or (0, launch_site)
        cure = "Let the tiles of all cores cover the output, with the tail of each core and of the whole."
        log.add("unwritten", "error", core, site, f"no core writes {describe_gaps(argument, gaps)}", cure, argument)


def describe_gaps(argument: Argument, gaps: Array) -> str:
    itemsize = argument.dtype.itemsize
    ranges = ", ".join(argument.describe(start, end) for start, end in gaps[:_RANGES_SHOWN].tolist())
    more = f" and {len(gaps) - _RANGES_SHOWN:,} more ranges" * (len(gaps) > _RANGES_SHOWN)
    missing = -(-int((gaps[:, 1] - gaps[:, 0]).sum()) // itemsize)
    return f"{ranges}{more}: {missing:,} of its {argument.size // itemsize:,} elements"


def check_atomic_target(argument: Argument, unwritten: Array, is_all: bool) -> None:
    """Shipped kernels add whole blocks to a workspace whose margins they never use. Those just stay undefined."""
    is_margin = argument.role == "workspace" and not is_all
    report_unwritten_use(argument, int(unwritten[0]), "atomically updates", "warning" if is_margin else "error")
    if is_margin:
        argument.written.remove(unwritten)


def report_unwritten_use(argument: Argument, offset: int, action: str, severity: Severity = "error") -> None:
    report(
        "uninitialized",
        f"{action} {argument.describe(offset, offset + 1)}, which is undefined: nothing has written it yet",
        "Write it first, and let `sync_all` come between that and its use by other cores.",
        about=argument,
        severity=severity,
    )
