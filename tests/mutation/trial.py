"""Runs one module of kernels on the emulator and on the oracle, and compares the two verdicts."""

import ast
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
from mutation.oracle.language import oracle_language
from mutation.oracle.machine import FILENAME, Machine
from mutation.oracle.schedules import depends_on_schedule

import tilemu
from tilemu import asc
from tilemu.frontends.pyasc.functions import as_function
from tilemu.kernels import generic

SCHEDULES = 4
SUSPECT = {"stale", "padding", "non-finite"}
compute = as_function(generic.compute)


def compiled(tree):
    """The module, with a hook after its imports through which `load` swaps the language."""
    start = 1 + max(i for i, node in enumerate(tree.body) if isinstance(node, ast.Import | ast.ImportFrom))
    body = [*tree.body[:start], *ast.parse("globals().update(swap(globals()))").body, *tree.body[start:]]
    return compile(ast.fix_missing_locations(ast.Module(body, [])), FILENAME, "exec")


def load(code, language):
    """The language replaces `asc`, and each of its names that the module imported directly."""

    def swap(scope):
        return {name: value for name, value in vars(language).items() if name in scope} | {"asc": language}

    scope = {"__name__": "subject", "swap": swap}
    exec(code, scope)
    return SimpleNamespace(**scope)


@dataclass
class Judgement:
    """The oracle's."""

    machine: Machine
    schedule_shows: bool  # whether some other schedule gave another result
    output: np.ndarray
    unpadded: np.ndarray  # `machine.stored` when reductions leave all filler out

    @property
    def harms(self):
        return {harm.kind for harm in self.machine.harms} or ({"schedule"} if self.schedule_shows else set())

    @property
    def lapses(self):
        is_padded = not alike(self.machine.stored, self.unpadded)
        return {lapse.kind for lapse in self.machine.lapses} | ({"padding"} if is_padded else set())

    @property
    def open_to_doubt(self):
        """Filler may change a result by less than the oracle's own rounding does."""
        return set() if np.array_equal(self.machine.stored, self.unpadded, equal_nan=True) else {"padding"}


@dataclass
class Report:
    """The emulator's."""

    faults: list
    output: np.ndarray

    def kinds(self, severity):
        return {fault.kind for fault in self.faults if fault.severity == severity} - {"portability"}


def judge(code, drive, auto_sync):
    """`drive(module)` launches one kernel and returns its output."""
    machines = []

    def run(omits_filler):
        return drive(load(code, oracle_language(machines, auto_sync=auto_sync, omits_filler=omits_filler)))

    output = run(omits_filler=False)
    (machine,) = machines
    if machine.reduced_filler and not machine.harms:
        run(omits_filler=True)
    unpadded = machines[-1].stored
    return Judgement(machine, machine.finished and depends_on_schedule(machine, SCHEDULES), output, unpadded)


def check(code, drive, auto_sync):
    names = {name: getattr(asc, name) for name in (*asc.__all__, "adv")}
    jit = partial(asc.jit, auto_sync=auto_sync, kernel_type=asc.KernelType.MIX_AIV_1_0)  # the type for sync_all
    module = load(code, SimpleNamespace(**names | {"jit": jit}))
    with tilemu.capture(on_fault="collect") as runs:
        output = drive(module)
    (run,) = runs
    return Report(run.faults, output)


def alike(a, b):
    """The oracle sums in another order than the chip."""
    return np.allclose(a, b, rtol=2e-3, atol=1e-5, equal_nan=True) if a.dtype.kind == "f" else np.array_equal(a, b)


def disagreement(judgement, report):
    """What the emulator got wrong, if anything."""
    harms, errors = judgement.harms, report.kinds("error")
    if bool(harms) != bool(errors):
        return "missed" if harms else "false alarm"
    if harms:
        return None if harms & errors else "wrong kind"
    lapses, warnings = judgement.lapses, report.kinds("warning")
    if lapses - warnings:
        return "missed"
    if warnings & SUSPECT - lapses - judgement.open_to_doubt:
        return "false alarm"
    return None if alike(judgement.output, report.output) else "wrong result"
