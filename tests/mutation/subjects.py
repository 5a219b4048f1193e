"""The kernels that are mutated, and the small cases that each is run on."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from operator import methodcaller
from pathlib import Path

import numpy as np
from mutation import edits, trial

import tilemu
from tilemu import tiling
from tilemu.kernels.plan import plan

EXAMPLES = Path(__file__).parents[2] / "examples"
OWN = Path(__file__).with_name("kernels.py")
ON_DATA = Path(__file__).with_name("data_kernels.py")
BUILT_IN = Path(__file__).with_name("operator_kernel.py")


def _with_marked_arrays(tree):
    """An example's launch, with the arrays that its function makes marked as outputs or as the workspace."""
    launch = next(node for node in ast.walk(tree) if isinstance(getattr(node, "func", None), ast.Subscript))
    names = {node.id: node for node in launch.args if isinstance(node, ast.Name)}
    marks = {"partials": "workspace", next(name for name in ("z", "result", "y") if name in names): "output"}
    marked = {names[name]: f"tilemu.{role}({name})" for name, role in marks.items() if name in names}
    tree = edits.apply(tree, {node: edits.parsed(text, node)[0].value for node, text in marked.items()})
    return ast.Module([*ast.parse("import tilemu").body, *tree.body], [])


@cache
def _tree(path, auto_sync):
    tree = ast.parse(path.read_text().replace("np.empty_like", "np.zeros_like"))  # a mutant may not fill its output
    tree = _with_marked_arrays(tree) if path.parent == EXAMPLES else tree
    return tree if auto_sync else edits.synchronised_by_hand(tree)


@dataclass(eq=False)
class Case:
    path: Path
    subject: str
    sizes: str
    auto_sync: bool
    drive: Callable  # launches the kernel of a loaded module, and returns its output
    kernel: str = ""  # the one function to mutate, in a file of several subjects

    def __str__(self):
        return f"{self.subject} {self.sizes}" + ", auto_sync off" * (not self.auto_sync)

    def edits(self):
        functions = [node for node in _tree(self.path, self.auto_sync).body if isinstance(node, ast.FunctionDef)]
        found = edits.edits(function for function in functions if self.kernel in ("", function.name))
        return (edit for edit in found if "scratch_bytes" not in edit.text)  # the oracle does not size adv's scratch

    def code(self, edit=None):
        return trial.compiled(edits.apply(_tree(self.path, self.auto_sync), edit.replacements if edit else {}))

    def run(self, side, code):
        """`side` is `trial.judge` or `trial.check`."""
        return side(code, self.drive, self.auto_sync)

    @cached_property
    def original(self):
        return self.run(trial.judge, self.code())


def _data(dtype, *shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def _example(name, auto_sync, dtype, shapes, **options):
    def drive(module):
        return np.asarray(
            getattr(module, name)(*(_data(dtype, *shape) + i for i, shape in enumerate(shapes)), **options)
        )

    return Case(EXAMPLES / f"{name}.py", f"example: {name}", f"{dtype} {shapes[0]} {options}", auto_sync, drive)


def _own(name, auto_sync, *sizes, path=OWN):
    return Case(path, f"extra: {name}", str(sizes), auto_sync, methodcaller(name, *sizes), f"{name}_kernel")


def _built_in(op, auto_sync, dtype, shape, piece=None, step=None, **options):
    """`piece` and `step` cut small tiles as a full UB would cut large ones."""
    chosen = plan(op, shape, dtype, **options)
    chosen = replace(chosen, piece=piece or chosen.piece, step=step or chosen.tile)
    chosen = replace(chosen, scratch=chosen.scratch_for(chosen.step))

    def drive(module):
        x = np.abs(_data(dtype, *shape))
        x = tiling.to_nz(x) if chosen.layout == "NZ" else x
        y = np.zeros_like(x)
        module.launch(chosen, x, y if chosen.layout == "NZ" else tilemu.output(y))  # NZ's padding rows stay unwritten
        return y

    kind = "long rows" if chosen.splits_rows else f"softmax {chosen.layout}" if chosen.op.rows else "elementwise"
    return Case(BUILT_IN, f"built-in: {kind}", f"{op} {dtype} {shape} {options}", auto_sync, drive)


ON, OFF = True, False
CASES = [
    _example("add", ON, "float32", [(301,)] * 2, cores=2, tile=40, buffers=2),
    _example("add", ON, "float16", [(250,)] * 2, cores=3, tile=32, buffers=1),
    _example("add", OFF, "float32", [(192,)] * 2, cores=1, tile=64, buffers=2),
    _example("flash_softmax", ON, "float32", [(3, 37)], cores=2, tile_rows=2, piece=16),
    _example("flash_softmax", OFF, "float32", [(2, 45)], cores=1, tile_rows=2, piece=24),
    _example("log_softmax", ON, "float16", [(19, 21)], cores=2, tile_rows=8),
    _example("log_softmax", OFF, "float16", [(24, 32)], layout="NZ", cores=1, tile_rows=8),
    _example("online_softmax", ON, "float32", [(3, 50)], cores=2, tile=24),
    _example("online_softmax", OFF, "float32", [(2, 100)], cores=2, tile=72),
    _example("rmsnorm", ON, "float16", [(5, 32), (32,)], cores=2),
    _example("rmsnorm", OFF, "float16", [(3, 80), (80,)], cores=1),
    _example("softmax", ON, "float32", [(7, 128)], cores=2, tile_rows=2),
    _example("softmax", OFF, "float32", [(9, 128)], cores=1, tile_rows=8),
    _example("two_pass_sum", ON, "float32", [(200,)], cores=3, tile=24),
    _example("two_pass_sum", OFF, "float32", [(300,)], cores=2, tile=80),
    _built_in("exp", ON, "float32", (203,), cores=2, tile=40, buffers=2),
    _built_in("log", OFF, "float16", (150,), cores=3, tile=32, buffers=1),
    _built_in("asinh", ON, "float16", (330,), cores=1, tile=128, buffers=2, step=64),
    _built_in("atan", OFF, "float32", (128,), cores=2, tile=32, buffers=2),
    _built_in("softmax", ON, "float32", (11, 20), cores=2, tile=2, buffers=2, step=1),
    _built_in("log_softmax", OFF, "float16", (6, 32), cores=3, tile=1, buffers=1),
    _built_in("softmax", OFF, "float16", (16, 32), layout="NZ", cores=2, tile=4, buffers=2),
    _built_in("log_softmax", ON, "float32", (10, 20), layout="NZ", cores=2, tile=2, buffers=1),
    _built_in("softmax", ON, "float32", (3, 70), cores=2, tile=1, buffers=2, piece=32),
    _built_in("log_softmax", OFF, "float16", (4, 64), cores=1, tile=2, buffers=1, piece=32),
    _built_in("softmax", ON, "float16", (4, 40), layout="NZ", cores=2, tile=2, buffers=2, piece=32),
    _own("ping_pong", ON, 2, 4, 16),
    _own("ping_pong", OFF, 1, 3, 72),
    _own("aliased", ON, 2, 4, 32),
    _own("aliased", OFF, 1, 2, 128),
    _own("columns", ON, 2, 3, 41, 10),
    _own("columns", OFF, 3, 4, 50, 16),
    _own("in_place", ON, 3, 2, 16),
    _own("in_place", OFF, 2, 2, 80),
    _own("atomic", ON, 2, 3, 16),
    _own("atomic", OFF, 3, 4, 72),
    _own("scalar", ON, 2, 16),
    _own("scalar", OFF, 3, 64),
    _own("tails", ON, 2, 2, 21),
    _own("tails", OFF, 1, 3, 35),
    _own("padded_softmax", ON, 2, 3, 13, path=ON_DATA),
    _own("padded_softmax", OFF, 1, 2, 70, path=ON_DATA),
    _own("moments", ON, 1, 3, 19, path=ON_DATA),
    _own("moments", OFF, 2, 4, 75, path=ON_DATA),
    _own("safe_log", ON, 1, 150, 64, path=ON_DATA),
    _own("safe_log", OFF, 2, 280, 128, path=ON_DATA),
    _own("lookup", ON, 2, 104, 32, path=ON_DATA),
    _own("lookup", OFF, 1, 168, 72, path=ON_DATA),
]
