"""The toolbox has three small operators, which between them use all that a definition can say."""

import pickle
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import tilemu
from tilemu import ascendc, tiling

TOOLBOX = Path(__file__).parent / "toolbox"
SWISH = Path(__file__).parents[2] / "examples" / "swish"
X = np.arange(16, dtype=np.float32).reshape(2, 8)
LISTS = [np.arange(4, dtype=np.int32), np.int32([[5, 6]])]


@cache
def tool(name):
    return ascendc.operator(TOOLBOX, name)


def line_of(file, comment):
    lines = (TOOLBOX / file).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"// {comment}"))


def test_the_definition_is_read():
    scale = tool("scale")
    assert repr(scale) == "<operator Scale(x, bias=None, *, factor, shift=0, axes=[7, -1], trouble='') -> y>"
    assert scale.dtypes == [("float32", "float32"), ("float16", "float16")]
    with tilemu.capture(soc="310P"):
        assert scale.dtypes == [("float16", "float16")]


def test_a_templated_key_picks_the_instance():
    scale = tool("scale")
    with tilemu.capture() as runs:
        np.testing.assert_array_equal(scale(X, factor=2), 2 * X)
        y = scale(X.astype(np.float16), 0.5, factor=-1, shift=20)
    assert y.dtype == np.float16
    np.testing.assert_array_equal(y, 20.5 - X)
    assert [run.kernel for run in runs] == ["scale<float, 0, 0>", "scale<half, 20, 1>"]


def test_the_tiling_shows_what_the_host_decided():
    found = tool("scale").tiling(X.astype(np.float16), [1], factor=2, shift=20, axes=[3])
    assert found.data == {"length": 16, "factor": 2.0, "axes": [3, 0]}
    assert (found.cores, found.workspace) == (1, 0)
    assert found.key == 1 | 4 << 8 | 1 << 12  # DT_FLOAT16, the fifth of 0 1 2 10 20, and true


def test_a_list_that_is_read_as_an_array_gives_its_capacity_and_size():
    assert tool("scale").tiling(X, factor=1, axes=[7, 9], trouble="list as array").data["axes"] == [2, 2]


def test_lists_values_workspace_and_several_outputs():
    each, total = tool("totals")(LISTS, 3)
    assert (each.tolist(), total.item(), total.dtype) == ([18, 33], 51, np.int64)
    found = tool("totals").tiling(LISTS, 3)
    assert (found.workspace, found.data["lengths"], found.data["inner"]) == (2**24 + 4, [4, 2, 0], {"weight": 3})
    assert found.data["softmax"]["splitM"] == tiling.softmax_tiling((8, 64), "float", 32768).split_m


def test_out_chooses_the_dtype_and_takes_the_result():
    out = np.zeros(1, np.float32)
    assert tool("totals")(LISTS, 1, out=(None, out))[1] is out
    assert out[0] == 17


def test_outputs_in_place_prefilled_and_sized_by_the_kernel():
    x = np.int32([3, -1, 0, 8, -2])
    clipped, kept, count = tool("positives")(x)
    assert (clipped.tolist(), kept.tolist(), count) == ([3, 0, 0, 8, 0], [3, 8], 102)
    assert x[1] == -1
    tool("positives")(x, out=(x, None, None))
    assert x[1] == 0


def test_arrays_as_people_bring_them():
    np.testing.assert_array_equal(tool("scale")(X.T.astype(">f4"), factor=np.float16(2)), 2 * X.T)
    torch = pytest.importorskip("torch")
    assert torch.equal(tool("scale")(torch.from_numpy(X), factor=2), torch.from_numpy(2 * X))


def test_outputs_and_workspace_start_undefined_and_have_slack():
    def faults(operator, *inputs, **keywords):
        with tilemu.capture(on_fault="collect") as runs:
            tool(operator)(*inputs, **keywords)
        return [(fault.kind, fault.severity, fault.lineno) for fault in runs[0].faults]

    stores, reads = line_of("op_kernel/scale.cpp", "stores"), line_of("op_kernel/totals.cpp", "reads the workspace")
    assert faults("scale", X[0, :5], factor=1) == [("out-of-bounds", "warning", stores)]
    assert faults("scale", X, factor=1, out=np.zeros(17, np.float32)) == [("unwritten", "error", stores)]
    assert faults("totals", LISTS, 1, key=2) == [("uninitialized", "error", reads)]
    assert faults("totals", LISTS, 1, reserve=False)[0][0] == "out-of-bounds"


def test_a_shape_too_large_to_allocate():
    x = np.broadcast_to(np.float32(0), (1 << 16, 1 << 15))
    with tilemu.capture(compute=False) as runs:
        y = ascendc.operator(SWISH).with_defines(TILE=1 << 20).infer(x)
        assert ascendc.operator(SWISH).tiling(x).data["length"] == 1 << 31
        assert ascendc.operator(SWISH)(x[:64]).shape == (64, 1 << 15)
    assert (y.shape, runs[0].cores, runs[0].faults) == (x.shape, 48, [])


def test_a_refusal_has_the_projects_own_log():
    line = line_of("op_host/scale.cpp", "refuses")
    with pytest.raises(tilemu.TilingError, match=rf"x=float16\[131073\].*\n.*scale.cpp:{line}: x is over 196352 bytes"):
        tool("scale")(np.zeros(131073, np.float16), factor=1)
    with pytest.raises(tilemu.TilingError, match="over 262144"):
        tool("scale")(np.zeros(131073, np.float16), factor=1, soc="310P")


@pytest.mark.parametrize(
    ("trouble", "message", "comment"),
    [
        ("divide", "the tiling function divides an integer by zero", "divides"),
        ("throw", "An exception may be uncaught", "throws"),
        ("loop", "still in this loop", "loops"),
        ("values", "declared with ValueDepend", None),
        ("exit", "with status 3", None),
    ],
)
def test_a_crash_of_the_host_names_its_line_and_leaves_the_operator_working(trouble, message, comment):
    with pytest.raises(tilemu.KernelError, match=message) as caught:
        tool("scale")(X, factor=1, trouble=trouble)
    assert not comment or caught.value.fault.lineno == line_of("op_host/scale.cpp", comment)
    np.testing.assert_array_equal(tool("scale")(X, factor=2), 2 * X)


@pytest.mark.parametrize(
    ("name", "inputs", "keywords", "message"),
    [
        ("scale", [X.astype(float)], {"factor": 1}, "does not take float64 for x; it declares float32, float16"),
        ("scale", [X, np.float16([1])], {"factor": 1}, r"does not take \(float32, float16\) for \(x, bias\)"),
        ("scale", [X], {}, "needs its attribute factor"),
        ("scale", [], {"factor": 1}, "needs its input x"),
        ("scale", [X, None, 2], {}, "give factor, shift, axes, trouble by name"),
        ("scale", [X], {"facter": 1}, "has no attribute facter"),
        ("scale", [X], {"factor": 1, "shift": 0.5}, "cannot be 0.5"),
        ("scale", [X], {"factor": 1, "out": np.broadcast_to(np.float32(0), 16)}, "cannot take results"),
        ("scale", [X], {"factor": 1, "trouble": "no cores"}, "asks for 0 cores"),
        ("scale", [X], {"factor": 1, "shift": 5}, "SHIFT is 5, but ASCENDC_TPL_ARGS_DECL has only 0, 1, 2, 10, 20"),
        ("scale", [X], {"factor": 1, "shift": 10}, "no kernel for tiling key 768: .* not select T=float, SHIFT=10"),
        ("totals", [LISTS, 1], {"key": 3}, "no kernel for tiling key 3: totals has TILING_KEY_IS for 1, 2"),
        ("totals", [LISTS, 1.5], {}, "cannot hold 1.5"),
        ("totals", [LISTS, 1], {"out": X}, r"has the outputs \(each, all\), but out has 1"),
        (None, [], {}, "has the operators Scale, Totals, Positives; name one"),
    ],
)
def test_bad_calls(name, inputs, keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tool(name)(*inputs, **keywords)


def test_bad_folders(tmp_path):
    with pytest.raises(ValueError, match="there is no folder"):
        ascendc.operator(tmp_path / "none")
    with pytest.raises(ValueError, match="it has no op_host/; name a project in it, such as toolbox"):
        ascendc.operator(TOOLBOX.parent)


def test_an_edit_is_picked_up_and_a_compile_error_names_its_line(tmp_path):
    kernel = shutil.copytree(SWISH, tmp_path / "my 算子") / "op_kernel" / "swish.cpp"
    swish, text = ascendc.operator(kernel.parents[1]), kernel.read_text()
    kernel.write_text(text.replace("Exp(y, y, count);", "Exp(y, z, count);"))
    with pytest.raises(ascendc.CompileError, match=r"swish.cpp:\d+: error: .*'z'"):
        swish(X)
    kernel.write_text(text.replace("Exp(y, y, count);", ""))
    np.testing.assert_allclose(swish(X, beta=-1), X / (X + 1))


def test_auto_sync_can_be_turned_off():
    with pytest.raises(tilemu.KernelError, match="race") as caught:
        pickle.loads(pickle.dumps(ascendc.operator(TOOLBOX, "Scale", auto_sync=False)))(X, factor=1)
    assert caught.value.fault.lineno == line_of("op_kernel/scale.cpp", "needs auto sync")
