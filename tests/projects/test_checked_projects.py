"""`check` and `explore` on operator projects."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import tilemu
from tilemu import ascendc
from tilemu.cli import main

SWISH = Path(__file__).parents[2] / "examples" / "swish"
TOOLBOX = Path(__file__).parent / "toolbox"


def swish(x, beta=1):
    return x / (1 + np.exp(-beta * x))


def edited(tmp_path, old, new):
    host = shutil.copytree(SWISH, tmp_path / "swish") / "op_host" / "swish.cpp"
    assert old in host.read_text()
    host.write_text(host.read_text().replace(old, new))
    return host.parents[1]


def test_the_example_is_right_in_every_dtype():
    with tilemu.capture(strict=True):
        result = tilemu.check(ascendc.operator(SWISH), swish, [1, (33, 1000)])
    assert (result.passed, result.cases) == (True, 6)


def test_a_key_that_holds_for_a_few_lengths_is_found(tmp_path):
    change = "context->SetTilingKey(length >= 7777);\ncontext->SetBlockDim(cores - (length >= 7777 && length < 7780));"
    result = tilemu.check(ascendc.operator(edited(tmp_path, "context->SetBlockDim(cores);", change)), dtypes="float")
    assert [(failure.shapes, failure.faults[0].kind) for failure in result.failures] == [(((7777,),), "unwritten")]


def test_a_shape_inference_that_does_nothing_gives_the_shape_of_the_input_or_of_the_reference(tmp_path):
    operator = ascendc.operator(edited(tmp_path, "*context->GetOutputShape(0) = *context->GetInputShape(0);", ""))
    assert operator.infer(np.zeros((3, 5), np.float32)).shape == (3, 5)
    (failure,) = tilemu.check(operator, lambda x: swish(np.append(x, 1)), [8], "float").failures
    assert "no core writes y[8:9]" in failure.faults[0].summary


def test_a_crash_of_the_tiling_function_fails_and_a_refusal_is_noted():
    scale = ascendc.operator(TOOLBOX, "Scale")
    result = tilemu.check(scale, lambda x: 2 * x, dtypes="float", attributes={"factor": 2})
    assert result.passed
    assert "the smallest 49089: the tiling function refuses: x is over" in result.notes[0]
    (failure,) = tilemu.check(scale, dtypes="float", attributes={"factor": 2, "trouble": "divide"}).failures
    assert (failure.shapes, failure.faults[0].kind) == (((1,),), "crash")
    with pytest.raises(TypeError, match="needs a value for factor"):
        tilemu.check(scale)
    with pytest.raises(ValueError, match="does not take int8; it declares float32, float16"):
        tilemu.check(scale, dtypes="int8", attributes={"factor": 2})


def test_the_command(capsys):
    command = ["check", str(SWISH), "--shape", "33x100", "--dtype", "float", "--attr", "beta=2"]
    assert main([*command, "--reference", f"{__file__}:swish", "--jobs", "2"]) == 0
    assert main([*command, "--reference", "numpy:exp"]) == 1
    assert "core 0 stores" in capsys.readouterr().out


def test_explore_ranks_macros_and_shapes():
    operator = ascendc.operator(SWISH)
    sweep = tilemu.explore(operator, {"TILE": [1024, 1 << 20]}, shape=100_000, dtype="float")
    assert [(row.point["TILE"], row.fault and row.fault.kind) for row in sweep] == [
        (1024, None),
        (1 << 20, "ub-overflow"),
    ]
    sweep = tilemu.explore(operator, {"shape": [(512, 1024), 8]}, dtype="float")
    assert sweep.best.point == {"shape": 8}
    with pytest.raises(ValueError, match="TIEL is no attribute"):
        tilemu.explore(operator, {"TIEL": [8]}, shape=8, dtype="float")
