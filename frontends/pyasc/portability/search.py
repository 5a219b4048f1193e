"""The statements of a kernel and of all that it calls, in the order in which pyasc translates them."""

import ast
import inspect
from functools import lru_cache
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from tilemu.emulator.sites import Line, Site
from tilemu.frontends.pyasc import control
from tilemu.frontends.pyasc.datatypes import DataType, KnownTypes
from tilemu.frontends.pyasc.portability import calls
from tilemu.frontends.pyasc.portability.expressions import BUILTINS, Expressions, closure_of
from tilemu.frontends.pyasc.portability.scopes import Binding, Scope, joined, reassigned
from tilemu.frontends.pyasc.portability.values import (
    UNKNOWN,
    Runtime,
    Unportable,
    at_run_time,
    converted,
    is_constant,
    is_number,
)
from tilemu.frontends.pyasc.scalars import Scalar
from tilemu.frontends.pyasc.struct import Struct

_LOOPS = (range, control.range, control.static_range)
_UNROLLED = 4  # of a longer static_range, only this many turns at each end are read


class Finding(NamedTuple):
    summary: str
    cure: str
    site: Site
    about: str | None  # None for a line's first, which then counts as one with what the running kernel finds there


def find(kernel: Any, arguments: dict[str, Any]) -> list[Finding]:
    """`arguments` has the value of each ConstExpr, and a Runtime for each other parameter."""
    translation = _Translation(kernel)
    translation.functions[kernel.fn.__name__] = _Translated(kernel, arguments, UNKNOWN)
    _Function(translation, kernel.fn, ()).run(arguments, kernel.constants)
    return list(translation.findings.values())


class _Translated(NamedTuple):
    kernel: Any
    arguments: dict[str, Any]
    result: Any


class _Translation:
    def __init__(self, kernel: Any) -> None:
        self.jit_class = type(kernel)
        self.functions: dict[str, _Translated] = {}
        self.findings: dict[tuple[Line, str], Finding] = {}

    def report(self, site: Site, summary: str, cure: str) -> None:
        is_first = all(line != site.line for line, _ in self.findings)
        self.findings.setdefault((site.line, summary), Finding(summary, cure, site, None if is_first else summary))


@lru_cache(256)
def _definition(code: CodeType, filename: str) -> ast.FunctionDef | None:
    """None for a lambda, or for a function typed at a prompt, which has no source. Codes compare without their file."""
    try:
        lines, first = inspect.getsourcelines(code)
        indented = lines[0][0].isspace()
        tree: Any = ast.parse("\n" * (first - 1 - indented) + "if 1:\n" * indented + "".join(lines))
    except (OSError, SyntaxError):
        return None
    node = tree.body[0].body[0] if indented else tree.body[0]
    return node if isinstance(node, ast.FunctionDef) and node.name == code.co_name else None


def _stored(node: ast.AST) -> list[ast.Name]:
    return [name for name in ast.walk(node) if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store)]


def _home(value: Any) -> str:
    return str(getattr(value, "__module__", ""))


def _is_numpy_type(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, np.generic)


def _looked_up(node: ast.AST, own: tuple[str, ...], outer: dict[str, Any]) -> Any:
    """What a global, or a member of a module, stands for. None for anything else."""
    if isinstance(node, ast.Attribute):
        owner = _looked_up(node.value, own, outer)
        return getattr(owner, node.attr, None) if isinstance(owner, ModuleType) else None
    return outer.get(node.id) if isinstance(node, ast.Name) and node.id not in own else None


def _fresh(value: Any) -> Any:
    """What another function sees of an argument or a result."""
    if isinstance(value, (list, tuple)):
        return [*map(_fresh, value)]
    return Runtime(value.kind, value.dtype) if isinstance(value, Runtime) else value


class _Function(Expressions):
    def __init__(self, translation: _Translation, function: Any, callers: tuple[Line, ...]) -> None:
        super().__init__(function, callers, translation.report)
        self.translation = translation
        self.depth = 0  # of the runtime blocks around the present statement
        self.results: list[Any] = []
        self.ended = False

    def run(self, arguments: dict[str, Any], constants: set[str]) -> Any:
        code = self.function.__code__
        if not (node := _definition(code, code.co_filename)):
            return UNKNOWN
        given = node.args
        if given.defaults or given.kwonlyargs or given.posonlyargs or given.vararg or given.kwarg:
            summary = "pyasc takes only plain parameters: no defaults, no * and no /"
            self.note(node, summary, "Name each parameter, and give it a value at each call.")
        if given.vararg or given.kwarg:
            return UNKNOWN
        self.check_references(node)
        for name, value in arguments.items():
            if name in constants:
                self.constants[name] = value
            else:
                self.scope[name] = Binding(value, node)
                self.attempt(node, calls.require_type, getattr(value, "dtype", None))
        self.block(node.body)
        return self.results[0] if len(self.results) == 1 else UNKNOWN

    def check_references(self, definition: ast.FunctionDef) -> None:
        """Before it translates, pyasc looks up every outer name, also in the branches that it will leave out."""
        own, outer = self.function.__code__.co_varnames, self.function.__globals__ | closure_of(self.function)
        for node in (node for statement in definition.body for node in ast.walk(statement)):
            value = _looked_up(node, own, outer)
            is_ours = isinstance(value, self.translation.jit_class) or _home(value).startswith(("tilemu.", "typing"))
            if callable(value) and not is_ours and not isinstance(value, type):
                summary = f"pyasc rejects {ast.unparse(node)} in a kernel: it is a function without @asc.jit"
                self.note(node, summary, "Decorate it, or call it on the host and pass the result.")

    def attempt(self, node: ast.AST, rule: Any, *args: Any) -> Any:
        try:
            return rule(*args)
        except Unportable as finding:
            self.note(node, *finding.args)
            return UNKNOWN

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if not self.ended:
                self.visit(statement)

    def generic_visit(self, node: ast.AST) -> Any:
        self.scope.update({name.id: Binding(UNKNOWN, name) for name in _stored(node)})
        return super().generic_visit(node)

    # Simple statements

    def visit_Pass(self, node: ast.Pass) -> None:
        pass

    def visit_Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.scope[target.id] = Binding(value, target)
        elif isinstance(target, (ast.Tuple, ast.List)):
            if isinstance(target, ast.List) or not all(isinstance(item, ast.Name) for item in target.elts):
                self.note(target, "pyasc unpacks only into a flat tuple of names")
            fits = isinstance(value, (list, tuple)) and len(value) == len(target.elts)
            for index, item in enumerate(target.elts):
                self.assign(item, value[index] if fits else UNKNOWN)
        elif isinstance(target, ast.Subscript) and type(items := self.visit(target.value)) is list:
            self.forget(items)
        else:
            self.visit(getattr(target, "value", None))

    def forget(self, items: Any) -> None:
        """The search changes no list, since it may be the user's own. So one that changes is no longer known."""
        self.scope.update({name: Binding(UNKNOWN, old.node) for name, old in self.scope.items() if old.value is items})

    def visit_Assign(self, node: ast.Assign) -> None:
        if len(node.targets) > 1:
            self.note(node, "pyasc rejects a = b = c", "Write one assignment for each name.")
        value = self.visit(node.value)
        for target in node.targets:
            self.assign(target, value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        self.assign(node.target, self.visit(node.value))

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Attribute):
            self.note(node, "pyasc has no += and the like for an attribute", "Write s.a = s.a + b.")
        operands = self.visit(node.target), self.visit(node.value)
        self.assign(node.target, self.attempt(node, self.binary, node.op, *operands))

    def visit_Assert(self, node: ast.Assert) -> None:
        test = self.visit(node.test)
        if is_number(test):
            self.note(node, "pyasc can assert only compile-time values")
        elif test is not UNKNOWN and not isinstance(test, bool):
            self.note(node, "pyasc can assert only a bool", "Compare the value with something.")

    def visit_Return(self, node: ast.Return) -> None:
        value = self.visit(node.value)
        if self.depth:
            self.note(node, "pyasc rejects return inside a runtime if or loop", "Put the rest in an if.")
            value = UNKNOWN
        elif value is not None and not self.callers:
            self.note(node, "pyasc lets a kernel return nothing", "Store the result in GM.")
        elif value is not None:
            several = isinstance(value, (list, tuple))
            values = [self.attempt(node, at_run_time, item) for item in (value if several else [value])]
            value = values if len(values) > 1 else values[0] if values else None
        self.results.append(value)
        self.ended = not self.depth

    # Blocks

    def branch(self, statements: list[ast.stmt], runtime: bool = True, **counter: Binding) -> Scope:
        """The variables at the end of a block that may not run."""
        before, self.scope = self.scope, self.scope | counter
        self.depth += runtime
        self.block(statements)
        self.depth -= runtime
        after, self.scope, self.ended = self.scope, before, False
        return after

    def join(self, *ends: Scope) -> None:
        before = dict(self.scope)
        for name, node in reassigned(before, *ends):
            self.scope[name] = Binding(
                self.attempt(node, joined, name, before[name], *(end[name] for end in ends)), node
            )
        self.gone.update(name for end in ends for name in end if name not in before)

    def either(self, *blocks: list[ast.stmt]) -> None:
        """For blocks of which it is not known whether, or when, they run."""
        for end in [self.branch(statements, runtime=False) for statements in blocks]:
            changed = {name: new.node for name, new in end.items() if new is not self.scope.get(name)}
            self.scope.update({name: Binding(UNKNOWN, node) for name, node in changed.items()})

    def visit_If(self, node: ast.If) -> None:
        test = self.attempt(node, self.condition, node.test)
        if test is UNKNOWN:
            self.either(node.body, node.orelse)
        elif isinstance(test, bool):  # pyasc never looks at the other branch
            self.block(node.body if test else node.orelse)
        else:
            self.join(self.branch(node.body), self.branch(node.orelse))

    def visit_While(self, node: ast.While) -> None:
        self.attempt(node, self.condition, node.test)
        summary = "pyasc evaluates a while condition once, before the loop, so the loop never ends"
        self.note(node, summary, "Use a for loop over range.")
        self.unknown_loop(node)

    def unknown_loop(self, node: ast.For | ast.While) -> None:
        self.scope.update({name.id: Binding(UNKNOWN, name) for name in _stored(node)})
        self.either(node.body)

    def visit_For(self, node: ast.For) -> None:
        if node.orelse:
            self.note(node, "pyasc rejects else after a loop")
        over: Any = node.iter
        function = self.visit(over.func if isinstance(over, ast.Call) else over)
        if not isinstance(over, ast.Call) or not any(function is loop for loop in _LOOPS):
            if function is not UNKNOWN or not isinstance(over, ast.Call):
                self.note(node, "pyasc loops only over range, asc.range and asc.static_range")
            return self.unknown_loop(node)
        bounds = [self.visit(bound) for bound in over.args]
        if function is control.static_range:
            if any(map(is_number, bounds)):
                self.note(node, "pyasc cannot unroll a loop with runtime bounds", "Use range, or ConstExpr bounds.")
            elif (turns := calls.harmless(range, bounds, {})) is not UNKNOWN:
                return self.unrolled_loop(node, turns)
        elif isinstance(node.target, ast.Name):
            return self.runtime_loop(node, node.target, bounds)
        self.unknown_loop(node)

    def unrolled_loop(self, node: ast.For, turns: range) -> None:
        for index in turns[:_UNROLLED]:
            self.assign(node.target, index)
            self.block(node.body)
        if turns[2 * _UNROLLED :]:  # what the turns in between have computed is not known
            stale = (name for name in _stored(node) if name.id in self.scope and is_constant(self.scope[name.id].value))
            self.scope.update({name.id: Binding(UNKNOWN, name) for name in stale})
        for index in turns[_UNROLLED:][-_UNROLLED:]:
            self.assign(node.target, index)
            self.block(node.body)

    def runtime_loop(self, node: ast.For, counter: ast.Name, bounds: list[Any]) -> None:
        for bound in bounds:
            self.attempt(node, converted, bound, KnownTypes.int32)
        if counter.id in self.scope and self.scope.pop(counter.id).value is not UNKNOWN:
            self.note(node, f"pyasc cannot count a loop with {counter.id}, which is already bound", "Use a new name.")
        before, first_read = dict(self.scope), len(self.reads)
        end = self.branch(node.body, True, **{counter.id: Binding(Runtime(Scalar, KnownTypes.int32), counter)})
        # Within the loop, pyasc replaces a variable's first value wherever it is used, also under another name.
        for copy, _ in reassigned(before, end):
            first = before[copy].value
            for name, value in self.reads[first_read:] if isinstance(first, Runtime) else ():
                if value is first and name.id != copy and name.id in before and before[name.id].value is first:
                    summary = f"{copy} starts as {name.id}, so pyasc lets {name.id} change along with it in this loop"
                    self.note(name, summary, f"Write {copy} = {name.id} + 0.")
        self.join(end, before)

    # Calls

    def visit_Call(self, node: ast.Call) -> Any:
        function = self.visit(node.func)
        args = [self.visit(argument) for argument in node.args]
        kwargs = {keyword.arg or "": self.visit(keyword.value) for keyword in node.keywords}
        if "" in kwargs:
            self.note(node, "pyasc rejects unpacking with ** in a kernel")
        if function is UNKNOWN or "" in kwargs or any(isinstance(argument, ast.Starred) for argument in node.args):
            return UNKNOWN
        owner = None
        if isinstance(function, calls.Method):
            owner, function = function
        elif isinstance(function, Runtime):  # t(k) is t[k:]
            return calls.element(function, args[0]) if args else UNKNOWN
        if isinstance(getattr(function, "__func__", function if owner else None), self.translation.jit_class):
            raise Unportable("pyasc gives no self to a method with @asc.jit", "Make it a function of the module.")
        if isinstance(function, self.translation.jit_class):
            return self.call(node, function, args, kwargs)
        return self.call_other(node, function, args, kwargs, owner)

    def call_other(self, node: ast.Call, function: Any, args: Any, kwargs: Any, owner: Runtime | None) -> Any:
        home, bound_to = _home(function), getattr(function, "__self__", None)
        if function is control.ceildiv and len(args) == 2:
            rounded = self.binary(ast.Sub(), self.binary(ast.Add(), *args), 1)
            return self.binary(ast.FloorDiv(), rounded, args[1])
        is_builtin = home == "builtins" and getattr(function, "__name__", "") in BUILTINS
        is_of_types = function is DataType or isinstance(bound_to, DataType) or _is_numpy_type(function)
        if is_builtin or is_of_types or home == "math":
            return calls.harmless(function, args, kwargs)
        if function in (control.ConstExpr, control.ConstExpr.unwrap):
            return args[0] if args else UNKNOWN
        if isinstance(function, BuiltinFunctionType):
            self.forget(bound_to)
        elif home.startswith("tilemu.") and isinstance(function, (FunctionType, type)):
            return calls.call(function, args, kwargs, owner)
        elif isinstance(function, type) and issubclass(function, Struct):
            return Runtime(function)
        return UNKNOWN

    def call(self, node: ast.Call, kernel: Any, args: Any, kwargs: Any) -> Any:
        try:
            bound = kernel.signature.bind(*args, **kwargs)
        except TypeError:  # the kernel raises it too, if it gets here
            return UNKNOWN
        bound.apply_defaults()
        callee = _Function(self.translation, kernel.fn, (self.line_of(node), *self.callers))
        name, arguments = kernel.fn.__name__, {}
        for key, value in bound.arguments.items():
            if key in kernel.constants and isinstance(value, Runtime):
                self.note(node, f"pyasc cannot pass a runtime value as a ConstExpr of {name}", "Drop the annotation.")
            arguments[key] = value if key in kernel.constants else _fresh(self.attempt(node, at_run_time, value))
        if first := self.translation.functions.get(name):
            _check_same_call(name, first, kernel, arguments)
            return _fresh(first.result)
        self.translation.functions[name] = _Translated(kernel, arguments, UNKNOWN)
        result = callee.run(arguments, kernel.constants)
        self.translation.functions[name] = _Translated(kernel, arguments, result)
        return _fresh(result)


def _check_same_call(name: str, first: _Translated, kernel: Any, arguments: dict[str, Any]) -> None:
    """pyasc translates a function at its first call, and finds it again by its bare name."""
    if first.kernel is not kernel:
        raise Unportable(f"pyasc takes two functions named {name} for one", "Rename one of them.")
    for key, value in arguments.items():
        earlier = first.arguments[key]
        if isinstance(value, Runtime) and isinstance(earlier, Runtime) and value.differs_from(earlier):
            summary = f"pyasc translates {name} once, so {key} cannot be {earlier} in one call and {value} in another"
            raise Unportable(summary, "Convert the argument, or write one function for each.")
        if is_constant([value, earlier]) and calls.harmless(lambda a, b: bool(a != b), [value, earlier], {}) is True:
            summary = f"pyasc translates {name} once, so this call would get the first call's ConstExpr values"
            raise Unportable(summary, "Make them runtime parameters, or write one function for each.")
