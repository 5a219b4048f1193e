import argparse

import pytest

from tilemu.cli import demo


def run(*arguments):
    parser = argparse.ArgumentParser()
    demo.add_arguments(parser)
    return demo.main(parser.parse_args(arguments))


@pytest.mark.filterwarnings("error::tilemu.KernelWarning")
def test_demo(capsys, monkeypatch):
    monkeypatch.setattr(demo, "SHAPE", (64, 128))
    assert run("--dtype", "FP16") == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines() if line.startswith("  ")]
    assert [line[0] for line in lines[:24]] == ["tiling", "UB", "error", "time"] * 6
    assert all(0.3 < float(line[1]) <= 1 for line in lines[2:24:4])
    assert lines[24][1] == "misaligned:"
    assert lines[25][0] == "asc.exp(tile[128:],"


def test_demo_refuses_other_dtypes():
    with pytest.raises(ValueError, match="--dtype"):
        run("--dtype", "int8")
