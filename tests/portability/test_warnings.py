"""What pyasc rejects, or translates to something else, gets a warning at its line."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import tilemu
from tilemu import asc

sys.path.insert(0, str(Path(__file__).parent))
from cases import MISTRANSLATED, PORTABLE, REJECTED
from subjects import script

UNPORTABLE = REJECTED | MISTRANSLATED


def faults_of(body, folder):
    (folder / "kernel.py").write_text(script(body))
    names = runpy.run_path(str(folder / "kernel.py"))
    with tilemu.capture(on_fault="collect"):
        return [fault for fault in names["kernel"][2](*names["ARGUMENTS"]).faults if fault.kind == "portability"]


@pytest.mark.parametrize("body", UNPORTABLE)
def test_unportable(body, tmp_path):
    (fault,) = faults_of(body, tmp_path)
    assert UNPORTABLE[body] in fault.summary
    assert fault.source in body


@pytest.mark.parametrize("body", PORTABLE)
def test_portable(body, tmp_path):
    assert faults_of(body, tmp_path) == []


def summaries(kernel, *args):
    return [fault.summary for fault in kernel[1](*args).faults]


def test_the_verdict_follows_the_constants_and_the_types_of_each_launch():
    @asc.jit
    def kernel(n, verbose: asc.ConstExpr[bool]):
        n = n + 1
        if verbose:
            n = max(n, 1)

    assert summaries(kernel, 1, False) == []
    assert summaries(kernel, 1, True) == ["pyasc has no builtin max"]
    assert summaries(kernel, np.uint32(1), False) == ["pyasc cannot compute with a runtime uint32"]
    assert summaries(kernel, 1, False) == []


def test_a_variable_of_the_enclosing_function_warns_even_if_another_was_never_bound():
    size = 8
    if size > 8:
        never = 1

    @asc.jit
    def kernel(wide: asc.ConstExpr[bool]):
        if wide:
            asc.printf("%d", never)
        asc.LocalTensor(asc.half, asc.TPosition.VECIN, 0, size)

    assert summaries(kernel, False) == ["pyasc cannot see size, a variable of the enclosing function"]


@asc.jit
def with_default(n, step=1):
    pass


@asc.jit
def calls_it_in_a_branch(n):
    if n < 0:
        with_default(n)


def test_a_function_that_no_core_reaches_is_read_too():
    (fault,) = calls_it_in_a_branch[1](1).faults
    assert "no defaults" in fault.summary
    assert len(fault.stack) == 1
