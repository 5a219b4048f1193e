"""The expressions of one function, as pyasc evaluates them."""

import ast
import builtins
import operator
from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import Any

from tilemu.emulator.sites import Line, Site
from tilemu.frontends.pyasc.datatypes import DataType
from tilemu.frontends.pyasc.portability import api, calls
from tilemu.frontends.pyasc.portability.scopes import Scope
from tilemu.frontends.pyasc.portability.values import (
    BIT,
    UNKNOWN,
    Runtime,
    Unportable,
    at_run_time,
    computed,
    converted,
    described,
    is_constant,
    is_float,
    is_number,
)
from tilemu.frontends.pyasc.scalars import Scalar

BUILTINS = "dict float int isinstance issubclass len list range repr str tuple type".split()
_MODULES = {"asc": "", "tilemu.asc": "", "asc.adv": "adv.", "asc.language.adv": "adv.", "tilemu.asc.adv": "adv."}
_OPERATORS = {
    getattr(ast, node): f"__{method}__"
    for node, method in zip(
        "Add Sub Mult Div FloorDiv Mod Pow LShift RShift BitAnd BitOr BitXor Eq NotEq Lt LtE Gt GtE".split(),
        "add sub mul truediv floordiv mod pow lshift rshift and or xor eq ne lt le gt ge".split(),
        strict=True,
    )
}
_UNARY = {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert, ast.Not: operator.not_}
_SYNTAX = {
    ast.FunctionDef: "a nested def",
    ast.ClassDef: "a nested class",
    ast.Dict: "a dict",
    ast.Set: "a set",
    ast.Starred: "unpacking with *",
    ast.NamedExpr: "the operator :=",
    ast.Delete: "del",
    ast.ImportFrom: "import",
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), "a comprehension"),
}


class Expressions(ast.NodeVisitor):
    """A visit gives the value."""

    def __init__(self, function: FunctionType, callers: tuple[Line, ...], report: Callable[..., None]):
        self.function, self.callers, self.report = function, callers, report
        self.scope: Scope = {}
        self.constants: dict[str, Any] = {}  # the ConstExpr parameters, which pyasc keeps with the globals
        self.gone: set[str] = set()  # first bound in a runtime block that has ended
        self.reads: list[tuple[ast.Name, Any]] = []

    def line_of(self, node: Any) -> Line:
        return Line(self.function.__code__.co_filename, node.lineno)

    def note(self, node: ast.AST, summary: str, cure: str = "") -> None:
        self.report(Site(self.line_of(node), self.callers), summary, cure)

    def visit(self, node: Any) -> Any:
        try:
            return node and super().visit(node)
        except Unportable as finding:
            self.note(node, *finding.args)
            return UNKNOWN

    def generic_visit(self, node: ast.AST) -> Any:
        self.note(node, f"pyasc rejects {_SYNTAX.get(type(node), type(node).__name__.lower())} in a kernel")
        return UNKNOWN

    def condition(self, node: ast.expr) -> Any:
        """A bool if it is known while translating."""
        value = self.visit(node)
        if value is UNKNOWN:
            return value
        if is_number(value):
            return converted(value, BIT)
        if value is None or isinstance(value, (int, float)):
            return bool(value)
        raise Unportable(f"pyasc cannot test {described(value)}", "Compare it with something.")

    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def visit_Tuple(self, node: ast.Tuple | ast.List) -> Any:
        items = [self.visit(item) for item in node.elts]
        if any(isinstance(item, ast.Starred) for item in node.elts):
            return UNKNOWN
        return tuple(items) if isinstance(node, ast.Tuple) else items

    visit_List = visit_Tuple

    def visit_Slice(self, node: ast.Slice) -> slice:
        return slice(*map(self.visit, (node.lower, node.upper, node.step)))

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Any:
        if any(is_number(self.visit(part.value)) for part in node.values if isinstance(part, ast.FormattedValue)):
            raise Unportable("pyasc cannot put a runtime value into an f-string", "Give it to printf for a %d or %f.")
        return UNKNOWN

    def visit_Name(self, node: ast.Name) -> Any:
        name, code = node.id, self.function.__code__
        if name in self.scope:
            self.reads.append((node, self.scope[name].value))
            return self.scope[name].value
        if name in self.gone:
            summary = f"in pyasc {name} is gone here: it was first bound inside a runtime if or loop"
            if name in self.constants:
                summary = f"in pyasc the ConstExpr {name} keeps its value, whatever a runtime if or loop assigns to it"
            raise Unportable(summary, "Bind a runtime variable before that block.")
        if name in self.constants:
            return self.constants[name]
        if name in code.co_freevars:
            cure = "Make it a ConstExpr parameter, or a global."
            self.note(node, f"pyasc cannot see {name}, a variable of the enclosing function", cure)
            return closure_of(self.function).get(name, UNKNOWN)
        if name in code.co_varnames + code.co_cellvars:
            return UNKNOWN
        if name in self.function.__globals__:
            return self.function.__globals__[name]
        if hasattr(builtins, name) and name not in BUILTINS:
            self.note(node, f"pyasc has no builtin {name}", f"Its builtins are {', '.join(BUILTINS)}.")
            return UNKNOWN
        return getattr(builtins, name, UNKNOWN)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        owner = self.visit(node.value)
        if isinstance(owner, Runtime):
            return calls.attribute(owner, node.attr)
        if isinstance(owner, ModuleType) and owner.__name__ in _MODULES:
            if node.attr in api.IN_SUBMODULES:
                raise Unportable(f"pyasc has {node.attr} only in a submodule", "Import it from there, at the top.")
            calls.require(_MODULES[owner.__name__] + node.attr)
        return owner if owner is UNKNOWN else calls.harmless(lambda: getattr(owner, node.attr), [], {})

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        owner, index = self.visit(node.value), self.visit(node.slice)
        if isinstance(owner, Runtime):
            return calls.element(owner, index)
        if owner is not UNKNOWN and is_number(index):
            summary = f"pyasc cannot index {described(owner)} with a runtime value"
            raise Unportable(summary, "Use asc.array for numbers, or an if.")
        known = owner is not UNKNOWN and is_constant(index)
        return calls.harmless(lambda: owner[index], [], {}) if known else UNKNOWN

    def binary(self, op: ast.AST, left: Any, right: Any) -> Any:
        if type(op) not in _OPERATORS:
            raise Unportable("pyasc has no membership test, and no @", "Compare with ==, and join the tests with |.")
        if isinstance(left, Runtime) and not is_number(left):  # an address
            return Runtime(left.kind, left.dtype) if isinstance(op, ast.Add) else UNKNOWN
        if is_number(left) or is_number(right):
            return computed(op, left, right)
        if left is UNKNOWN or right is UNKNOWN or isinstance(right, Runtime):
            return UNKNOWN
        method = _OPERATORS[type(op)]
        # pyasc asks only the left operand for a comparison.
        one_sided = isinstance(op, ast.cmpop) and not isinstance(left, DataType)
        if one_sided and calls.harmless(lambda: getattr(left, method)(right), [], {}) is NotImplemented:
            summary = f"pyasc cannot compare {described(left)} with {described(right)}"
            raise Unportable(summary, "Use `is` for None and for enums, and put a float on the left.")
        return calls.harmless(lambda: getattr(operator, method)(left, right), [], {})

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return self.binary(node.op, self.visit(node.left), self.visit(node.right))

    def visit_Compare(self, node: ast.Compare) -> Any:
        left, right, *more = map(self.visit, (node.left, *node.comparators))
        if more:
            self.note(node, "pyasc rejects chained comparisons", "Write (a < b) and (b < c).")
            return Runtime(Scalar, BIT) if any(map(is_number, (left, right, *more))) else UNKNOWN
        if isinstance(node.ops[0], (ast.Is, ast.IsNot)):
            return UNKNOWN if left is UNKNOWN or right is UNKNOWN else (left is right) == (type(node.ops[0]) is ast.Is)
        return self.binary(node.ops[0], left, right)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        values = [self.visit(value) for value in node.values]
        if len(values) > 2:
            self.note(node, "pyasc takes and / or with two operands only", "Write (a and b) and c.")
        elif is_constant(values):
            self.note(node, "pyasc rejects and / or on compile-time values", "Use nested ifs, or & and |.")
        elif any(getattr(part, "attr", "") == "get_value" for part in ast.walk(node.values[1])):
            self.note(node, "pyasc always evaluates both sides of and / or, get_value included", "Use nested ifs.")
        if not any(map(is_number, values)):
            return UNKNOWN
        for value in filter(is_number, values):
            converted(value, BIT)
        return Runtime(Scalar, BIT)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        value = self.visit(node.operand)
        if is_number(value):
            if isinstance(node.op, ast.Invert):
                raise Unportable("pyasc has no ~ on runtime values", "Write x ^ -1.")
            if isinstance(node.op, ast.USub) and is_float(value.dtype):
                raise Unportable("pyasc cannot use a negated runtime float", "Write x * -1.0.")
            if isinstance(node.op, ast.UAdd):
                return value
            return computed(ast.Eq() if isinstance(node.op, ast.Not) else ast.Mult(), value, -1)
        if isinstance(node.op, ast.Not) and value is not UNKNOWN:
            self.note(node, "pyasc rejects not on a compile-time value", "Compare with False, or swap the branches.")
        return calls.harmless(_UNARY[type(node.op)], [value], {})

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        self.condition(node.test)
        values = [self.visit(node.body), self.visit(node.orelse)]
        for value in values:
            if not (value is UNKNOWN or is_number(value) or isinstance(value, (int, float))):
                summary = f"pyasc's conditional expression takes only numbers, not {described(value)}"
                raise Unportable(summary, "Write an if statement.")
        one, other = map(at_run_time, values)
        if is_number(one) and is_number(other) and one.differs_from(other):
            raise Unportable(f"pyasc's conditional expression cannot give {one} or {other}", "Give both the same type.")
        return Runtime(Scalar, getattr(one, "dtype", None))


def closure_of(function: FunctionType) -> dict[str, Any]:
    """Its variables of enclosing functions, without those that were never bound."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != CellType()}
