"""What help(), Jedi and mypy see of the installed package, from outside the repository."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import jedi
import pytest

import tilemu
from tilemu import asc

ROOT = Path(__file__).parents[1]
PUBLIC = {
    f"{prefix}.{name}": getattr(module, name)
    for prefix, module in (("asc", asc), ("asc.adv", asc.adv))
    for name in module.__all__
}


def test_every_public_call_has_a_signature_and_a_docstring():
    for name, value in PUBLIC.items():
        if inspect.isfunction(value) or inspect.isclass(value):
            assert value.__doc__, name
            assert not value.__doc__.startswith(f"{value.__name__}("), name  # what Python makes up for a struct
        if inspect.isfunction(value):
            assert "args" not in inspect.signature(value).parameters, name


def test_every_whole_number_that_a_call_takes_is_explained():
    """If this fails, add the parameter to frontends/pyasc/glossary.py."""
    unexplained = {
        f"{name}({parameter.name})"
        for name, value in PUBLIC.items()
        for signature in getattr(value, "signatures", ())
        for parameter in signature.parameters.values()
        if re.search(r"\bint\b", inspect.formatannotation(parameter.annotation))
        and not re.search(rf"{parameter.name}: |`{parameter.name}`", value.__doc__)
    }
    assert not unexplained


def test_help_shows_every_form_and_the_units():
    assert list(inspect.signature(asc.exp).parameters) == ["dst", "src", "count"]
    assert inspect.signature(asc.exp).parameters["dst"].annotation is asc.LocalTensor
    assert "exp(dst, src, mask, repeat_times, repeat_params, is_set_mask=True)" in asc.exp.__doc__
    assert "count: The number of elements." in asc.exp.__doc__
    assert "dst_rep_stride: The step between repeats, in 32-byte blocks." in asc.gather.__doc__
    assert "dst_rep_stride: The step between repeats, in units of one" in asc.whole_reduce_sum.__doc__


@pytest.fixture
def editor(tmp_path):
    return lambda code: jedi.Script(f"import tilemu\nfrom tilemu import asc\n{code}", project=jedi.Project(tmp_path))


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("tilemu.", tilemu.__all__),
        ("asc.", asc.__all__),
        ("asc.adv.", asc.adv.__all__),
        ("asc.HardEvent.", ["MTE2_V"]),
        ("asc.TQue().alloc_tensor(asc.half).", ["get_value"]),
    ],
)
def test_jedi_completes(editor, typed, names):
    assert set(names) <= {completion.name for completion in editor(typed).complete()}


def test_jedi_shows_forms_and_docstrings(editor):
    forms = [[parameter.name for parameter in signature.params] for signature in editor("asc.exp(").get_signatures()]
    assert forms == [list(signature.parameters) for signature in asc.exp.signatures]
    assert "The number of elements" in editor("asc.exp").help()[0].docstring()
    assert "The number of elements" in editor("asc.exp").complete()[0].docstring()
    assert "tile" in [parameter.name for parameter in editor("tilemu.softmax(").get_signatures()[0].params]


KERNELS = """
import tilemu
from tilemu import asc

@asc.jit
def clamp(count: int, limit: asc.ConstExpr[int]) -> int:
    if count > limit:
        count = asc.number(limit, asc.int32)
    return count

@asc.jit(auto_sync=False)
def kernel(x: asc.GlobalAddress, length: int, scale: float, tile: asc.ConstExpr[int], anything: asc.ConstExpr) -> None:
    t, gm = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, tile), asc.GlobalTensor()
    start = asc.get_block_idx() * tile + t.get_size() // 2
    start = length - start % 8
    gm.set_global_buffer(x + start)
    for i in asc.range(asc.ceildiv(length, tile)):
        asc.muls(t[i * 8 :], t, scale / t.get_value(i) - 1, clamp(length - i, tile))
    asc.exp(t, t, [asc.gather_mask(t, t, 1, False, 0, asc.GatherMaskParams()), 0], 2, asc.UnaryRepeatParams())
    asc.expp(1)  # wrong
    asc.exp(t, t, "64")  # wrong
    asc.exp(t, gm, 64)  # wrong
    asc.exp(t, t, scale)  # wrong
    asc.exp(t, t, 64, 1, asc.BinaryRepeatParams())  # wrong
    asc.adv.tanh(t)  # wrong
    asc.set_flag(asc.HardEvent.MTE2_VV, 0)  # wrong
    clamp(t, tile)  # wrong
    tilemu.capturee()  # wrong

kernel[1]().faultss  # wrong
"""

FOR_KERNELS = re.compile(r"import |from |@|class |[A-Z_, ]+ = ")  # the statements that are not host code

# JAX and torch would treble the time, and kernels use neither.
SETTINGS = """
[mypy]
check_untyped_defs = True
[mypy-jax.*,torch.*,scipy.*,pandas.*,matplotlib.*,pytest.*,distributed.*,dask.*,IPython.*]
follow_imports = skip
follow_imports_for_stubs = True
ignore_missing_imports = True
"""


def test_mypy_rejects_mistakes_and_accepts_the_examples_and_the_docs(tmp_path):
    sources = {path.name: path.read_text("utf-8") for path in (ROOT / "examples").glob("*.py")}
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        code = "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M))
        if "@asc.jit" in code:
            statements = map(ast.unparse, ast.parse(code).body)
            sources[f"page_{page.stem.replace('-', '_')}.py"] = "\n".join(filter(FOR_KERNELS.match, statements))
    for name, text in (sources | {"mistakes.py": KERNELS, "mypy.ini": SETTINGS}).items():
        (tmp_path / name).write_text(text, "utf-8")
    done = subprocess.run([sys.executable, "-m", "mypy", "."], cwd=tmp_path, capture_output=True, text=True)
    wrong = {f"mistakes.py:{number}" for number, line in enumerate(KERNELS.split("\n"), 1) if "# wrong" in line}
    assert set(re.findall(r"^(\S+:\d+): error", done.stdout, re.M)) == wrong, done.stdout + done.stderr
