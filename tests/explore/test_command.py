import csv
import json
import subprocess
import sys

import pytest

import tilemu
from tilemu.cli import main

SCRIPT = """
import asc
import numpy as np

print("loading")


@asc.jit
def kernel(x, tile: asc.ConstExpr[int]):
    gm = asc.GlobalTensor()
    gm.set_global_buffer(x)
    local = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, tile)
    for at in range(0, 8192, tile):
        asc.data_copy(local, gm[at:], tile)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def launch(tile, mode):
    print("launching")
    assert mode in ("a", 0.5)
    kernel[1](np.ones(8192, np.float32), tile)


if __name__ == "__main__":
    raise SystemExit("not meant to run")
"""


def test_an_operator_prints_the_table_and_the_struct(capsys, tmp_path):
    picture = tmp_path / "sweep.png"
    assert main(["explore", "Log-Softmax", "64x1000", "--dtype", "FP16", "--soc", "910b", "--plot", str(picture)]) == 0
    sweep, out = tilemu.explore("log_softmax", shape=(64, 1000), dtype="float16"), capsys.readouterr().out
    assert str(sweep) in out
    assert sweep.best.code() in out
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_values_as_people_type_them(capsys, tmp_path):
    knobs = "--tile 1,4..8:4 --cores 8 --scratch 16K,20000 --layout nz".split()
    assert main(["explore", "softmax", "128,1000", *knobs, "--json", "--csv", str(tmp_path / "a.csv")]) == 0
    rows = json.loads(capsys.readouterr().out)
    found = sorted((row["tile"], row["cores"], row["scratch"], row["layout"]) for row in rows)
    assert found == [(tile, 8, scratch, "NZ") for tile in (1, 4, 8) for scratch in (16384, 20000)]
    assert len((tmp_path / "a.csv").read_text().splitlines()) == 7


def test_the_status_is_1_with_no_legal_tiling(capsys):
    assert main(["explore", "exp", "1000000", "--tile", "64K,128K"]) == 1
    assert "ub-overflow" in capsys.readouterr().out


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_function_of_a_pyasc_script(jobs, tmp_path):
    (tmp_path / "copy_in.py").write_text(SCRIPT)
    arguments = f"explore copy_in.py:launch --tile 1K,4K,64K --set mode=a,0.5 --csv --jobs {jobs}".split()
    done = subprocess.run([sys.executable, "-m", "tilemu", *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows = list(csv.DictReader(done.stdout.splitlines()))
    assert [row["tile"] for row in rows] == ["4096", "4096", "1024", "1024", "65536", "65536"]
    assert [bool(row["fault"]) for row in rows] == [False] * 4 + [True] * 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("softmax", "give a shape"),
        ("softmin 8x8", "unknown operator"),
        ("softmax 1048576x1048576", "the limit is"),
        ("softmax 8x8 --tile 1..1000000000", "1,000,000 points"),
        ("softmax 8x8 --tile 8..1", "rising range"),
        ("softmax 8x8 --tile a,b", "must be an integer"),
        ("softmax 8x8 --set size=1,2", "no parameter 'size'"),
        ("softmax 8x8 --set size", "NAME=VALUES"),
        ("softmax 8x8 --csv --json", "both"),
        ("softmax 8x8 --csv nowhere/a.csv", "no folder"),
        ("softmax 8x8 --soc 950", "no timing model"),
        ("missing.py:launch", "no file"),
        ("missing.py", "missing.py:launch"),
    ],
)
def test_bad_arguments_give_one_line(arguments, cause, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["explore", *arguments.split()])
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
