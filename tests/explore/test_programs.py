"""Rows that print themselves as whole programs, and whole programs that are swept by their macros."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import tilemu
from tilemu.cli import main
from tilemu.emulator.settings import process
from tilemu.frontends.ascendc.compiler import find_compiler

SOFTMAX = Path(__file__).parents[2] / "examples" / "slow_softmax.asc"
PROBLEMS = [
    ("log_softmax", (100, 1000), "float16", "ND"),
    ("softmax", (100, 64), "float32", "ND"),
    ("log_softmax", (96, 45), "float16", "NZ"),
    ("log_softmax", (101, 45), "float32", "NZ"),  # which the library's LogSoftMax gets wrong
    ("log_softmax", (101, 45), "bfloat16", "ND"),
    ("softmax", (101, 45), "bfloat16", "NZ"),
    ("softmax", (4, 20_000), "float16", "ND"),  # too long for one call
    ("log_softmax", (4, 50_001), "float16", "ND"),
    ("softmax", (4, 30_000), "float32", "NZ"),
]


def rows_of(op, shape, dtype, layout):
    space = {"layout": layout, "cores": 3, "tile": [1, 12], "buffers": 2}
    return tilemu.explore(op, space, shape=shape, dtype=dtype, soc="910B4").legal


def tilemu_command(*args):
    return subprocess.run([sys.executable, "-m", "tilemu", *map(str, args)], capture_output=True, text=True)


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_the_python_program_is_right_and_clean_and_takes_the_rows_time(problem, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(process, "platform", process.platform)  # the program sets it
    for row in rows_of(*problem):
        (path := tmp_path / f"tile_{row['tile']}.py").write_text(row.program("python"))
        with tilemu.capture(soc="910B4", strict=True) as runs:
            runpy.run_path(str(path), run_name="__main__")
        assert "is right" in capsys.readouterr().out
        assert runs[0].estimate().task_us == pytest.approx(row.task_us, rel=0.02)


@pytest.mark.parametrize("problem", PROBLEMS[::2], ids=str)
def test_the_cpp_program_is_right_and_clean_and_takes_the_rows_time(problem, tmp_path):
    row = rows_of(*problem).best
    (path := tmp_path / "best.asc").write_text(row.program("cpp"))
    done = tilemu_command("run", "--soc", "910B4", "--strict", path)
    assert (done.returncode, done.stdout) == (0, f"{problem[0]} is right\n"), done.stderr
    assert float(re.search(r"task ([\d.]+) us", done.stderr)[1]) == pytest.approx(row.task_us, rel=0.02)


def test_the_command_writes_the_best_row(tmp_path):
    assert main(["explore", "softmax", "64x1000", "--tile", "4,8", "--program", str(tmp_path / "best.py")]) == 0
    best = tilemu.explore("softmax", {"tile": [4, 8]}, shape=(64, 1000), dtype="half").best
    assert (tmp_path / "best.py").read_text() == best.program("pyasc")


def test_only_a_legal_softmax_has_a_program():
    for op, tile in ("exp", 256), ("softmax", 10_000):
        with pytest.raises(ValueError, match="only a legal row"):
            tilemu.explore(op, {"tile": [tile]}, shape=(20_000, 64), dtype="half")[0].program()


def test_a_cpp_program_is_swept_by_its_macros(capfd):
    find_compiler()  # with none, this skips the test
    sweep = tilemu.explore(SOFTMAX, {"TILE": [1, 8, 64], "BUFFERS": 2, "CORES": 48})
    assert [(row["TILE"], row.fault and row.fault.kind) for row in sweep] == [(8, None), (1, None), (64, "ub-overflow")]
    assert "values are wrong" not in capfd.readouterr().out
    for name, cause in ("TILES", "no macro"), ("ROWS", "set ROWS themselves"):
        with pytest.raises(ValueError, match=cause):
            tilemu.explore(SOFTMAX, {name: [1]})
