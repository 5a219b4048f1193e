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


IN_CHILDREN = """
import multiprocessing, os, subprocess, sys
from kernel import fill

if __name__ == "__main__":
    os.chdir(os.path.dirname(__file__))
    if sys.argv[1] == "subprocess":
        subprocess.run([sys.executable, "script.py", "24"])
    elif sys.argv[1] == "unjoined":
        multiprocessing.get_context("fork").Process(target=fill, args=[24]).start()
    else:
        with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
            pool.map(fill, [24])
    fill(16)
"""


@pytest.mark.parametrize("start", ["fork", "spawn", "subprocess", "unjoined"])
def test_the_faults_of_child_processes_count(python, tmp_path, start):
    (tmp_path / "parent.py").write_text(IN_CHILDREN)
    done = python("-m", "tilemu", "run", "--collect", "parent.py", start)
    assert done.returncode == 1
    assert "2 launch(es), 1 error(s)" in done.stderr


def test_device_info_counts_the_cores(python, tmp_path):
    (tmp_path / "cores.py").write_text(
        "import asc.lib.runtime as rt\n"
        "from asc.lib.runtime.support import DeviceInfoType, DeviceModuleType as Module\n"
        "for module in Module.RT_MODULE_TYPE_VECTOR_CORE, Module.RT_MODULE_TYPE_AICORE:\n"
        "    print(rt.device_info(module, DeviceInfoType.INFO_TYPE_CORE_NUM))"
    )
    assert python("-m", "tilemu", "run", "--soc", "910B2", "cores.py").stdout.split() == ["48", "24"]


@pytest.mark.skipif(not find_spec("torch"), reason="torch is not installed")
def test_the_npu_device(python):
    """Those tests patch torch, so they get a process of their own."""
    done = python("-m", "pytest", "--tilemu=collect", "-q", str(Path(__file__).with_name("on_npu.py")))
    assert done.returncode == 0, done.stdout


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
