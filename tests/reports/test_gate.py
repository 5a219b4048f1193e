"""`--strict`, `--ignore` and `--report`, from the command line and from pytest."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tilemu import Fault
from tilemu.reports import report_path, write_report
from tilemu.summary import Summary

KERNEL = """
import numpy as np
from tilemu import asc

@asc.jit
def kernel(y: asc.GlobalAddress, count: asc.ConstExpr[int]):
    y_gm = asc.GlobalTensor()
    y_gm.set_global_buffer(y)
    tile = asc.LocalTensor(y.dtype, asc.TPosition.VECOUT, 0, 64)
    asc.duplicate(tile, 1.0, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(y_gm, tile, count)  # <b>&

def fill(count):
    return kernel[1](np.zeros(16, np.float32), count)

if __name__ == "__main__":
    fill(12)
"""
TESTS = """
import pytest, tilemu
from kernel import fill
def test_warned(): fill(12)
def test_raises():
    with tilemu.capture(on_fault="raise"), pytest.raises(tilemu.KernelError): fill(24)
def test_collects():
    with tilemu.capture(on_fault="collect"): assert fill(24).errors
"""


@pytest.fixture
def python(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    (tmp_path / "test_kernel.py").write_text(TESTS)
    return lambda *args: subprocess.run([sys.executable, "-m", *args], cwd=tmp_path, capture_output=True, text=True)


def test_run_gates_and_reports(python, tmp_path):
    done = python("tilemu", "run", "--strict", "--report", "out/a.json", "--report", "b.SARIF", "kernel.py")
    assert (done.returncode, done.stderr.count("asc.data_copy(")) == (1, 1)
    (fault,) = json.loads((tmp_path / "out/a.json").read_text())["faults"]
    assert (fault["kind"], fault["severity"], fault["lineno"]) == ("truncated-copy", "error", 12)
    (result,) = json.loads((tmp_path / "b.SARIF").read_text())["runs"][0]["results"]
    place = result["locations"][0]["physicalLocation"]
    assert (result["level"], place["artifactLocation"]["uri"], place["region"]["startLine"]) == (
        "error",
        "kernel.py",
        12,
    )
    assert python("tilemu", "run", "--strict", "--ignore", "truncated-copy", "kernel.py").returncode == 0


@pytest.mark.parametrize(("option", "cause"), [("--ignore=pading", "padding"), ("--report=a.txt", ".sarif")])
def test_bad_options_stop_before_the_run(python, option, cause):
    done = python("tilemu", "run", option, "kernel.py")
    assert (done.returncode, cause in done.stderr, "launch" in done.stderr) == (2, True, False)


@pytest.mark.parametrize("options", [[], ["--tilemu=collect", "-n", "1"]])
def test_pytest_lists_only_what_no_test_expects(python, tmp_path, options):
    done = python("pytest", "--tilemu-report=faults.json", "--junitxml=junit.xml", *options)
    assert done.returncode == 0
    assert "3 launch(es), 0 error(s), 1 warning(s); tests expected 2 more" in done.stdout
    assert done.stdout.count("asc.data_copy(") == 1
    assert [fault["kind"] for fault in json.loads((tmp_path / "faults.json").read_text())["faults"]] == [
        "truncated-copy"
    ]
    (noted,) = ElementTree.parse(tmp_path / "junit.xml").iterfind(".//testcase[@name='test_warned']//property")
    assert noted.get("name") == "tilemu-warning"
    assert "# <b>&" in noted.get("value")


def test_pytest_can_be_strict(python):
    assert "test_warned: truncated-copy" in python("pytest", "--tilemu-strict", "--tilemu-ignore=state").stdout


def test_sarif_keeps_odd_names_and_text_harmless(tmp_path):
    summary, rest = Summary(), {"kind": "race", "severity": "error", "core": 0, "source": "", "cure": ""}
    inside = Fault(filename=str(tmp_path / "a b#1.asc"), lineno=3, summary="reads [x](y)", **rest)
    summary.add(1, [inside, Fault(filename="/zz/b.asc", lineno=0, summary="reads", **rest)])
    write_report(summary, tmp_path / "a.sarif", tmp_path)
    results = json.loads((tmp_path / "a.sarif").read_text())["runs"][0]["results"]
    places = {(p := r["locations"][0]["physicalLocation"])["artifactLocation"]["uri"]: p.get("region") for r in results}
    assert places == {"a%20b%231.asc": {"startLine": 3}, "file:///zz/b.asc": None}
    assert not any("](" in result["message"]["text"] for result in results)


def test_a_report_cannot_be_a_folder_or_lie_under_a_file(tmp_path):
    (tmp_path / "folder.json").mkdir()
    (tmp_path / "file").touch()
    for name in "folder.json", "file/a.json":
        with pytest.raises(ValueError, match="cannot write"):
            report_path(str(tmp_path / name))
