import json
import subprocess
import sys

import pytest
from checker import launchers

from tilemu.cli import main

DOUBLE = [f"{launchers.__file__}:double", "--reference", f"{launchers.__file__}:twice"]


def test_a_pass(capsys):
    assert main(["check", *DOUBLE, "--shape", "33x10", "--dtype", "half", "--soc", "910b3"]) == 0
    assert capsys.readouterr().out == "double on Ascend910B3: passed; 1 case(s)\n"


def test_a_mismatch_reaches_the_report_from_other_processes(tmp_path):
    options = ["--attr", "flaw=second tile", "--jobs", "2", "--report", tmp_path / "report.json"]
    done = subprocess.run([sys.executable, "-m", "tilemu", "check", *DOUBLE, *options], capture_output=True, text=True)
    assert done.returncode == 1
    assert "shape 97, float32" in done.stdout
    (fault,) = json.loads((tmp_path / "report.json").read_text())["faults"]
    assert (fault["kind"], fault["lineno"]) == ("mismatch", launchers.line_of("exact"))


def test_an_ignored_kind():
    command = ["check", DOUBLE[0], "--shape", "8", "--attr", "flaw=whole blocks"]
    assert main(command) == 1
    assert main([*command, "--ignore", "out-of-bounds"]) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "there is no folder nowhere"),
        ([DOUBLE[0], "--reference", "numpy:expp"], "cannot find numpy:expp"),
        ([DOUBLE[0], "--reference", "numpy:add", "--shape", "8"], "while making the inputs and the reference"),
        ([DOUBLE[0], "--shape", "3y4"], "is not a shape"),
        ([DOUBLE[0], "--jobs", "0"], "--jobs must be at least 1"),
    ],
)
def test_bad_arguments(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["check", *arguments])
    assert message in capsys.readouterr().err
