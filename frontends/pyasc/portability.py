"""Python constructs that pyasc rejects, or translates to something else.

tilemu gives them their Python meaning. The search is cautious: a value counts as runtime or as compile-time only
where that is certain.
"""

from __future__ import annotations

import ast
import builtins
import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

_BUILTINS = {"dict", "float", "int", "isinstance", "issubclass", "len", "list", "range", "repr", "str", "tuple", "type"}
_RUNTIME_CALLS = {"get_block_idx", "get_block_num", "get_sub_block_idx", "get_value", "get_size", "number"}
_REJECTED: dict[type[ast.AST], str] = {
    ast.Break: "break",
    ast.Continue: "continue",
    ast.FunctionDef: "a nested def",
    ast.ClassDef: "a nested class",
    ast.Lambda: "lambda",
    ast.Try: "try",
    ast.Raise: "raise",
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), "a comprehension"),
}
RUNTIME, CONSTANT, UNSURE = "runtime", "constant", "unsure"


class Finding(NamedTuple):
    lineno: int
    summary: str
    cure: str
    guards: tuple[tuple[ast.expr, bool], ...]  # the enclosing `if` tests that may be compile-time

    def is_translated(self, names: dict[str, Any]) -> bool:
        """pyasc never looks at the branch that a compile-time `if` does not take."""
        for test, wanted in self.guards:
            try:
                if bool(eval(compile(ast.Expression(test), "<guard>", "eval"), dict(names))) != wanted:
                    return False
            except NameError:  # it depends on a local, so the branch may be translated
                continue
        return True


def find(function: Callable[..., Any], constants: set[str]) -> list[Finding]:
    """`constants` names the ConstExpr parameters. A kernel typed at a prompt has no source, and no findings."""
    try:
        lines, first = inspect.getsourcelines(function)
        indented = lines[0][0].isspace()
        tree: Any = ast.parse("if 1:\n" * indented + "".join(lines))
    except (OSError, SyntaxError):
        return []
    definition = tree.body[0].body[0] if indented else tree.body[0]
    search = _Search(function, constants, first - 1 - indented)
    search.block(getattr(definition, "body", []) if isinstance(definition, ast.FunctionDef) else [])
    return search.findings


def _stored(nodes: list[ast.stmt]) -> set[str]:
    return {name.id for name in _names(nodes) if isinstance(name.ctx, ast.Store)}


def _names(nodes: list[ast.stmt]) -> Iterator[ast.Name]:
    return (node for statement in nodes for node in ast.walk(statement) if isinstance(node, ast.Name))


def _called(node: ast.AST) -> str:
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "attr", None) or getattr(function, "id", ""))


class _Search(ast.NodeVisitor):
    def __init__(self, function: Any, constants: set[str], shift: int) -> None:
        code = function.__code__
        self.globals, self.shift = function.__globals__, shift
        self.locals = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        self.kinds = {name: CONSTANT if name in constants else RUNTIME for name in parameters}
        self.gone: set[str] = set()  # first bound in a runtime block that has ended
        self.copies: dict[str, str] = {}  # s = n
        self.outer: list[dict[str, str]] = []  # the kinds on entry to each enclosing runtime block
        self.guards: tuple[tuple[ast.expr, bool], ...] = ()
        self.findings: list[Finding] = []

    def note(self, node: Any, summary: str, cure: str = "") -> None:
        self.findings.append(Finding(node.lineno + self.shift, summary, cure, self.guards))

    def kind(self, node: ast.AST) -> str:
        if isinstance(node, ast.Constant):
            return CONSTANT
        if isinstance(node, ast.Name):
            plain = node.id not in self.locals and isinstance(self.globals.get(node.id), (int, float))
            return self.kinds.get(node.id, CONSTANT if plain else UNSURE)
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], (ast.Is, ast.IsNot)):
            return UNSURE
        if isinstance(node, (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare)):
            kinds = {self.kind(child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)}
            return RUNTIME if RUNTIME in kinds else UNSURE if UNSURE in kinds else CONSTANT
        return RUNTIME if _called(node) in _RUNTIME_CALLS else UNSURE

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.visit(statement)

    def runtime_block(self, statements: list[ast.stmt], *counters: str) -> None:
        self.outer.append(dict(self.kinds))
        self.kinds.update(dict.fromkeys(counters, RUNTIME))
        self.gone.difference_update(counters)
        copies = {copy: original for copy, original in self.copies.items() if copy not in _stored(statements)}
        self.block(statements)
        inner, self.kinds, self.copies = self.kinds, self.outer.pop(), copies
        self.gone |= inner.keys() - self.kinds.keys()

    def bind(self, target: ast.expr, kind: str) -> None:
        for node in ast.walk(target):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                if self.outer and self.outer[-1].get(node.id) == CONSTANT:
                    summary = f"pyasc cannot rebind {node.id} in a runtime block: it holds a compile-time value"
                    self.note(node, summary, f"Start it as {node.id} = asc.number(value, dtype).")
                self.kinds[node.id] = kind if node is target else UNSURE
                self.gone.discard(node.id)
                self.copies.pop(node.id, None)

    def generic_visit(self, node: ast.AST) -> None:
        if type(node) in _REJECTED:
            self.note(node, f"pyasc rejects {_REJECTED[type(node)]} in a kernel")
        else:
            super().generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> None:
        self.generic_visit(node)
        kind = self.kind(node.value)
        for target in node.targets:
            self.bind(target, kind)
            if isinstance(target, ast.Name) and isinstance(node.value, ast.Name) and kind == RUNTIME:
                self.copies[target.id] = node.value.id

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.visit_Assign(ast.Assign([node.target], node.value))

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        self.visit(node.value)
        self.bind(node.target, self.kind(ast.BinOp(node.target, node.op, node.value)))

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Load) and node.id in self.gone:
            summary = f"in pyasc {node.id} is gone here: it was first bound inside a runtime if or loop"
            self.note(node, summary, "Bind it before that block.")
        elif hasattr(builtins, node.id) and not any(
            node.id in names for names in (_BUILTINS, self.locals, self.globals)
        ):
            self.note(node, f"pyasc has no builtin {node.id}", f"Its builtins are {', '.join(sorted(_BUILTINS))}.")

    def visit_If(self, node: ast.If) -> None:
        self.visit(node.test)
        if self.kind(node.test) == RUNTIME:
            self.runtime_block(node.body)
            self.runtime_block(node.orelse)
            return
        guards, before, after = self.guards, self.kinds, []
        for statements, wanted in ((node.body, True), (node.orelse, False)):
            self.kinds = dict(before)
            if self.kind(node.test) == CONSTANT:
                self.guards = (*guards, (node.test, wanted))
            self.block(statements)
            after.append(self.kinds)
        self.guards = guards
        self.kinds = {
            name: kind if after[0].get(name) == after[1].get(name) else UNSURE
            for name, kind in (after[0] | after[1]).items()
        }

    def visit_For(self, node: ast.For) -> None:
        self.visit(node.iter)
        if _called(node.iter) != "range":
            self.bind(node.target, CONSTANT if _called(node.iter) == "static_range" else UNSURE)
            self.block(node.body)
            return
        for copy, original in self.copies.items():
            name = next((name for name in _names(node.body) if name.id == original), None)
            if name and copy in _stored(node.body):
                summary = f"after {copy} = {name.id}, pyasc lets {name.id} change along with {copy} in this loop"
                self.note(name, summary, f"Write {copy} = {name.id} + 0.")
        self.runtime_block(node.body, *(name.id for name in ast.walk(node.target) if isinstance(name, ast.Name)))

    def visit_While(self, node: ast.While) -> None:
        summary = "pyasc evaluates a while condition once, before the loop, so the loop never ends"
        self.note(node, summary, "Use a for loop over range.")
        self.visit(node.test)
        self.runtime_block(node.body)

    def visit_Return(self, node: ast.Return) -> None:
        if self.outer:
            self.note(
                node, "pyasc rejects return inside a runtime if or loop", "Put the rest of the function in an if."
            )
        self.generic_visit(node)

    def visit_Assert(self, node: ast.Assert) -> None:
        if self.kind(node.test) == RUNTIME:
            self.note(node, "pyasc can assert only compile-time values")
        self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> None:
        if len(node.ops) > 1:
            self.note(node, "pyasc rejects chained comparisons", "Write (a < b) and (b < c).")
        self.generic_visit(node)

    def visit_BoolOp(self, node: ast.BoolOp) -> None:
        if len(node.values) > 2:
            self.note(node, "pyasc takes and / or with two operands only", "Write (a and b) and c.")
        elif self.kind(node) == CONSTANT:
            self.note(node, "pyasc rejects and / or on compile-time values", "Use nested ifs, or & and |.")
        elif any(_called(part) == "get_value" for part in ast.walk(node.values[1])):
            self.note(node, "pyasc always evaluates both sides of and / or, get_value included", "Use nested ifs.")
        self.generic_visit(node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> None:
        if isinstance(node.op, ast.Not) and self.kind(node) == CONSTANT:
            self.note(node, "pyasc rejects not on a compile-time value", "Compare with False, or swap the branches.")
        self.generic_visit(node)
