import json
from argparse import ArgumentParser, ArgumentTypeError
from dataclasses import asdict

import pytest

from tilemu import tiling
from tilemu.cli import parsing
from tilemu.cli import tiling as command


@pytest.fixture
def run(capsys):
    def run(line):
        parser = ArgumentParser()
        command.add_arguments(parser)
        assert command.main(parser.parse_args(line.split())) == 0
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("convert", "texts", "value"),
    [
        (parsing.shape, ["128x1000", "128X1000", "128,1000", "(128, 1000)", "[128 x 1000]"], (128, 1000)),
        (parsing.shape, ["4096", "(4096,)"], (4096,)),
        (parsing.byte_size, ["32K", "32KiB", "32kb", "32768", "32 KB", "32768B", "0.03125M"], 32768),
        (parsing.dtype, ["FP16", "half", "float16"], "float16"),
        (parsing.dtype, ["float", "f32"], "float32"),
        (parsing.soc, ["910b4", "ASCEND910B4"], "Ascend910B4"),
        (parsing.layout, ["nz", "FRACTAL_NZ"], "NZ"),
    ],
)
def test_spellings(convert, texts, value):
    assert [convert(text) for text in texts] == [value] * len(texts)


@pytest.mark.parametrize(
    ("convert", "texts"),
    [
        (parsing.shape, ["", "8x", "8x-1", "8.5", "axb", "9" * 5000]),
        (parsing.byte_size, ["", "K", "-1", "1.5", "32X", "1e999"]),
        (parsing.dtype, ["", "text", "1,2,(", "str"]),
        (parsing.soc, ["H100"]),
        (parsing.layout, ["NCHW"]),
    ],
)
def test_nonsense_is_a_usage_error(convert, texts):
    for text in texts:
        with pytest.raises(ArgumentTypeError):
            convert(text)


def test_it_says_what_it_padded(run):
    text = run("softmax 120x1000 --dtype half --layout NZ --tmp 32KiB")
    assert "Padded 120 x 1000 to 128 x 1008" in text
    assert "15 chunks of 8 rows" in text
    assert "fewer rows" in text
    assert "Padded 6 x 10 to 6 x 16" in run("softmax 2x3x10 --dtype float")
    assert "No padding" in run("softmax 8x64")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("softmax", tiling.softmax_tiling((64, 128), "float", 8192)),
        ("LogSoftMax", tiling.log_softmax_tiling((64, 128), "float", 8192)),
        ("log-softmax --kernel", tiling.kernel_softmax_tiling((64, 128), "float", 8192)),
        ("softmax_grad --front", tiling.softmax_grad_tiling((64, 128), "float", 8192, front=True)),
        ("softmax_grad --layout nz", tiling.kernel_softmax_grad_tiling((64, 128), "float", 8192, "NZ")),
        ("softmax_flash_v2 --update", tiling.softmax_flash_v2_tiling((64, 128), "float", 8192)),
        (
            "softmax_flash_v2 --layout nz",
            tiling.kernel_softmax_flash_v2_tiling((64, 128), "float", 8192, "NZ"),
        ),
    ],
)
def test_json(run, line, expected):
    answer = json.loads(run(f"{line} 64,125 --dtype FP32 --tmp 8k --json"))
    assert answer["tiling"] == asdict(expected)
    assert (answer["shape"], answer["padded_shape"]) == ([64, 125], [64, 128])


def test_default_scratch_is_useful_and_enough(run):
    small, large, long = (json.loads(run(f"softmax {shape} --json")) for shape in ("8x64", "512x512", "1x30000"))
    assert (small["tmp_bytes"], large["tmp_bytes"]) == (small["max_tmp"], 48 * 1024)
    assert long["tmp_bytes"] == long["min_tmp"]


def test_code(run):
    assert run("log_softmax 8x64 --code cpp").startswith("LogSoftMaxTiling tiling = {")
    assert run("softmax 8x64 --code pyasc").startswith("tiling = asc.adv.SoftmaxTiling(")


def test_refusals(run):
    with pytest.raises(ValueError, match="--front belongs to softmax_grad"):
        run("softmax 8x64 --front")
    with pytest.raises(ValueError, match="Give at least 576"):
        run("softmax 8x64 --tmp 0")
    assert "all rows at once" in run("softmax 64x64 --tmp 1K --soc 950")
