"""Compares the portability warnings with pyasc itself: python tests/portability/compare.py PYTHON [PROGRAMS]

PYTHON is the interpreter of an environment that has pyasc; it needs its own, for its older NumPy.
"""

import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import subjects
from cases import MISTRANSLATED, PORTABLE, REJECTED

import tilemu
from tilemu.frontends.pyasc import jit

HERE = Path(__file__).parent


class Searched(BaseException):
    pass


def warnings_of(path):
    """Those of the script's first launch, which does not run: the generated calls have no sensible values."""

    def search(kernel, arguments):
        raise Searched([finding.summary for finding in findings(kernel, arguments)])

    findings, jit.findings = jit.findings, search
    try:
        with tilemu.capture():
            runpy.run_path(str(path), run_name="__main__")
    except Searched as found:
        return found.args[0]
    finally:
        jit.findings = findings


def compare(python, title, scripts):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"script{index}.py") for index in range(len(scripts))]
        for path, text in zip(paths, scripts.values(), strict=True):
            path.write_text(text, "utf-8")
        listed, settings = "\n".join(map(str, paths)), os.environ | {"PYASC_CACHE_DIR": folder, "PYASC_HOME": folder}
        done = subprocess.run([python, HERE / "oracle.py"], input=listed, text=True, capture_output=True, env=settings)
        rows = list(zip(scripts, done.stdout.splitlines(), map(warnings_of, paths), strict=True))
    missed = [(name, reason) for name, reason, warnings in rows if reason and not warnings]
    extra = [(name, warnings) for name, reason, warnings in rows if warnings and not reason]
    for label, cases in (("no warning", missed), ("pyasc accepts", extra)):
        for name, why in cases if title != "mistranslated" else ():
            print(f"{label}: {name}\n    {why}")
    rejected = sum(bool(reason) for _, reason, _ in rows)
    print(
        f"{title}: {len(rows)}; pyasc rejects {rejected}, {len(missed)} unwarned; {len(extra)} others warn", flush=True
    )


def scripts_of(bodies):
    return {body: subjects.script(body) for body in bodies}


if __name__ == "__main__":
    python, count = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 500
    examples = sorted((HERE.parents[1] / "examples").glob("*.py"))
    compare(python, "examples", {path.name: path.read_text("utf-8") for path in examples})
    compare(python, "cases", scripts_of([*PORTABLE, *REJECTED]))
    compare(python, "mistranslated", scripts_of(MISTRANSLATED))
    compare(python, "programs", scripts_of(map(subjects.program, range(count))))
    compare(python, "calls", scripts_of(subjects.calls()))
