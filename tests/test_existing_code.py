"""`tilemu run`, `pytest --tilemu` and `%load_ext tilemu`, on code written for pyasc."""

import runpy
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

KERNEL = """
import numpy as np
import asc
import asc.lib.runtime as rt
import asc.runtime.config as config
from asc.language.core.struct import Field, Struct

@asc.jit(kernel_type=config.KernelType.AIV_ONLY)
def kernel(x: asc.GlobalAddress, count: asc.ConstExpr[int]):
    x_gm = asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    tile = asc.LocalTensor(x.dtype, asc.TPosition.VECOUT, 0, 64)
    asc.duplicate(tile, 1.0, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(x_gm, tile, count=count)

def fill(count, x=None):
    config.set_platform(config.Backend.NPU, config.Platform.Ascend910B2)
    x = np.zeros(16, np.float32) if x is None else x
    kernel[1, rt.current_stream()](x, count)
    return x
"""
SCRIPT = "import sys\nfrom kernel import fill, rt\nprint(fill(int(sys.argv[1])).sum(), rt.current_platform())\n"
TESTS = """
from kernel import fill
def test_clean(): assert fill(16).all()
def test_faulty(): assert fill(24).all()
"""


@pytest.fixture
def python(tmp_path):
    files = {"kernel": KERNEL, "script": SCRIPT, "test_kernel": TESTS, "conftest": "import asc"}
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(text)
    return lambda *args: subprocess.run([sys.executable, *args], cwd=tmp_path, capture_output=True, text=True)


@pytest.mark.parametrize(("args", "status", "output", "summary"), [
    (["script.py", "16"], 0, "16.0 Ascend910B2\n", "1 launch(es), no faults"),
    (["--soc", "310p", "script.py", "12"], 0, "8.0 Ascend310P\n", "kernel.py:15: truncated-copy"),
    (["script.py", "24"], 1, "", "kernel.py:15: out-of-bounds"),
    (["--collect", "script.py", "24", "--soc"], 1, "16.0 Ascend910B2\n", "1 error(s)"),
])  # fmt: skip
def test_tilemu_run(python, args, status, output, summary):
    done = python("-m", "tilemu", "run", *args)
    assert (done.returncode, done.stdout) == (status, output)
    assert done.stderr.count(summary) == 1
    assert "Traceback" not in done.stderr


def test_a_scripts_own_failure_keeps_its_traceback(python):
    done = python("-m", "tilemu", "run", "script.py", "many")
    assert done.returncode == 1
    assert "Traceback" in done.stderr


@pytest.mark.parametrize(
    "args", [[], ["run", "absent.py"], ["run", "--soc", "911", "script.py"], ["tiling", "softmax", "3y4"]]
)
def test_usage_errors_are_one_line(python, args):
    done = python("-m", "tilemu", *args)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)


@pytest.mark.parametrize(("args", "outcome"), [
    (["--tilemu", "test_kernel.py"], "1 failed, 1 passed"),
    (["--tilemu=collect"], "2 passed"),
    (["--tilemu=collect", "-n", "2"], "2 passed"),
])  # fmt: skip
def test_pytest_plugin(python, args, outcome):
    output = python("-m", "pytest", *args).stdout
    assert outcome in output.splitlines()[-1]
    assert "tilemu: 2 launch(es), 1 error(s)" in output
    assert "test_kernel.py::test_faulty: out-of-bounds" in output


def test_the_plugin_does_nothing_unless_asked(python, tmp_path):
    assert "No module named 'asc'" in python("-m", "pytest").stderr
    loaded = python("-c", "import sys, tilemu.pytest_plugin; print({'numpy', 'jax', 'asc'} & sys.modules.keys())")
    assert loaded.stdout == "set()\n"


def test_ipython_extension(python):
    done = python("-m", "IPython", "--quick", "-c", "%load_ext tilemu\nfrom kernel import fill\nprint(fill(16).sum())")
    assert done.stdout.endswith("16.0\n")


def test_only_pyascs_modules_resolve(python, tmp_path):
    for code, message in (("from asc import typo", "ImportError"), ("import asctile; asctile.jit()", "vector core")):
        (tmp_path / "bad.py").write_text(code)
        assert message in python("-m", "tilemu", "run", "bad.py").stderr


@pytest.mark.skipif(not find_spec("torch"), reason="torch is not installed")
def test_the_npu_device_is_the_cpu(python, tmp_path):
    (tmp_path / "npu.py").write_text(
        "import torch, torch_npu\nfrom kernel import fill\n"
        "made = [torch.zeros(16, device='npu:0'), torch.zeros(16).npu(), torch.zeros(16).to(torch.device('npu', 0))]\n"
        "torch.npu.synchronize()\n"
        "print([fill(16, x).sum().item() for x in made], isinstance(made[0].device, torch.device))"
    )
    assert python("-m", "tilemu", "run", "npu.py").stdout == "[16.0, 16.0, 16.0] True\n"


@pytest.mark.filterwarnings("error::tilemu.KernelWarning")
@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "examples").glob("*.py")), ids=lambda path: path.stem
)
def test_examples(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    assert "right and clean" in capsys.readouterr().out


def test_a_tiling_query_imports_nothing_heavy(python):
    query = "import sys, tilemu; tilemu.tiling.softmax_tiling((64, 128), 'half', 8192)"
    assert python("-c", f"{query}; print({{'ml_dtypes', 'jax', 'greenlet'}} & sys.modules.keys())").stdout == "set()\n"
