import subprocess
from pathlib import Path

from tilemu.emulator.chips import find_chip
from tilemu.frontends.ascendc import header
from tilemu.frontends.ascendc.compiler import find_compiler
from tilemu.frontends.ascendc.projects import headers

SWISH = Path(__file__).parents[2] / "examples" / "swish"


def test_our_cpp_for_projects_has_no_warnings(tmp_path):
    """With the headers as the project's own, and the templates that the example's host uses."""
    options = [*header.flags(find_chip("910B1")), *headers.options()]
    options = ["-I" if option == "-isystem" else option for option in options]
    strict = [*find_compiler().command, "-std=c++17", "-Wall", "-Wextra", "-Werror", *options, "-c", "-o"]
    strict.append(tmp_path / "out.o")
    subprocess.run([*strict, "-include", "tilemu/host/main.h", SWISH / "op_host" / "swish.cpp"], check=True)
    subprocess.run([*strict, "-include", "tilemu/project_kernel.h", "-x", "c++", "-"], input=b"", check=True)
