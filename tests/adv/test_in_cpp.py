"""The library through the C++ front end."""

import re
import subprocess
import sys
from pathlib import Path

from tilemu.frontends.ascendc import library_calls
from tilemu.kernels.adv.table import LIBRARY


def test_every_call_has_a_cpp_form():
    generated = {function.call for function in library_calls.HIGH_LEVEL}
    spelt_out = set(re.findall(r'"(adv_\w+)', "".join(library_calls.spelt_out())))
    assert generated | spelt_out | {"adv_concat"} == {f"adv_{name}" for name in LIBRARY}


def test_a_program_with_host_tilings():
    command = [sys.executable, "-m", "tilemu", "run", str(Path(__file__).with_name("library.asc"))]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.splitlines()[:7] == [
        "sizes 512 1408 3200 12000",
        "reduce 528 1552 34",
        "mean 2 34",
        "topk 63 30",
        "dequant 15.5",
        "layernorm 1.0 33.5 2.0",
        "select -1 5",
    ]
