"""Each kind of fault through both front ends: the same verdict at the marked line, and a clean twin."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import tilemu
from tilemu import asc, ascendc
from tilemu.emulator.faults import SEVERITIES

CPP = Path(__file__).with_name("fault_cases.asc")
CASES = {
    name: (kind, text) for name, kind, text in re.findall(r"(?s)\nCASE\((\w+).*?expect (\S+): (.*?)\n", CPP.read_text())
}
PYTHON = runpy.run_path(str(CPP.with_suffix(".py")))


@pytest.fixture(scope="module")
def program():
    return ascendc.load(CPP)


def launch(kernel, name, faulty):
    x, y = -np.arange(1, 257, dtype=np.float32), np.zeros(256, np.float32)
    cores = 2 if name in ("shared_output", "dropped_tail") else 1
    with tilemu.capture(on_fault="collect", ignore="portability"):
        return kernel[cores](x, tilemu.output(y) if name == "dropped_tail" else y, faulty), y


@pytest.mark.parametrize("name", CASES)
def test_the_fault_and_its_clean_twin(program, name):
    kind, text = CASES[name]
    (run, y), (twin, twin_y) = launch(program[name], name, True), launch(asc.jit(PYTHON[name]), name, True)
    for (fault,) in (run.faults, twin.faults):
        assert fault.kind == kind
        assert f"expect {kind}" in fault.source
    assert run.faults[0].severity == twin.faults[0].severity
    report = f"{run.faults[0].summary} {run.faults[0].cure}"
    assert re.search(".*".join(map(re.escape, text.split(" ... "))), report, re.S), report
    assert not re.search(r"\b[a-z]+_[a-z_]+\b", re.sub(r"fault_cases|static_cast", "", report)), report
    assert y.tobytes() == twin_y.tobytes()

    (run, y), (twin, twin_y) = launch(program[name], name, False), launch(asc.jit(PYTHON[name]), name, False)
    assert run.faults == twin.faults == []
    assert y.tobytes() == twin_y.tobytes()


def test_every_kind_of_the_machine_has_a_case():
    assert SEVERITIES.keys() - {kind for kind, _ in CASES.values()} == {"crash", "portability", "vendor-defect"}
