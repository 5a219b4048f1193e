"""Tiling keys: the template arguments packed in one, and the keys that a kernel has code for."""

import ast
import operator
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from tilemu.frontends.ascendc.graph import DATA_TYPES

_RANGES, _LIST = 0, 1  # ASCENDC_TPL_UI_RANGE and _LIST; _MIX has both
_CUBE_KERNELS = {1, 5, 6, 7}  # kernel types
_MOST_VALUES = 1 << 16  # of one range
_SUFFIX = re.compile(r"\b(0[xX][\da-fA-F]+|\d+)[uUlL]+\b")
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.LShift: operator.lshift,
    ast.BitOr: operator.or_,
}


class Argument(NamedTuple):
    """A parameter of the kernel's template, as ASCENDC_TPL_ARGS_DECL or a selection has it."""

    kind: str  # "indexed": the key holds the position of its value; "typed": it stands for a type; or "plain"
    name: str
    bits: int
    values: list[int]

    def spelt(self, value: int) -> str:
        return DATA_TYPES[value].cpp if self.kind == "typed" and value in DATA_TYPES else str(value)


class Instance(NamedTuple):
    arguments: list[str]  # in C++
    tiling_struct: str | None


def literal(key: int) -> str:
    """For TILING_KEY_VAR. No kernel spells a number so, which lets `missing_branch` find each comparison."""
    return f"0x{key:018x}ULL"


def pack(declaration: str, values: Sequence[int]) -> int:
    key = shift = 0
    for argument, value in zip(_arguments(declaration), values, strict=False):
        if argument.kind == "indexed" and value not in argument.values:
            raise ValueError(f"{argument.name} is {value}, but ASCENDC_TPL_ARGS_DECL has only {_some(argument.values)}")
        key |= (argument.values.index(value) if argument.kind == "indexed" else value) << shift
        shift += argument.bits
    return key


def instance(text: str, key: int) -> Instance:
    """The instance that a key stands for, in the preprocessed text of a templated kernel."""
    declared, selected = (re.search(rf'"tilemu_{part}\((.*)\)"', text) for part in ("declares", "selects"))
    if not declared:
        raise ValueError("the kernel is a template, but it includes no ASCENDC_TPL_ARGS_DECL")
    values, rest = {}, key
    for argument in (arguments := _arguments(declared[1])):
        rest, field = divmod(rest, 1 << argument.bits)
        if field not in (range(len(argument.values)) if argument.kind == "indexed" else argument.values):
            raise ValueError(f"it gives {argument.name} none of its declared values, {_some(argument.values)}")
        values[argument.name] = argument.values[field] if argument.kind == "indexed" else field
    if rest:
        raise ValueError(f"ASCENDC_TPL_ARGS_DECL has only {sum(argument.bits for argument in arguments)} bit(s)")
    spelt = [argument.spelt(values[argument.name]) for argument in arguments]
    if not selected:
        return Instance(spelt, None)
    for selection in _calls(selected[1]):
        calls = [call for call in selection.args if isinstance(call, ast.Call)]
        structs = [ast.unparse(call.args[0]).replace(".", "::") for call in calls if _name(call.func) == "tiling"]
        allowed = {a.name: a.values for a in (_argument(call) for call in calls if _name(call.func) != "tiling")}
        if all(value in allowed.get(name, [value]) for name, value in values.items()):
            if _CUBE_KERNELS & set(allowed.get("kernel_type", ())):
                raise NotImplementedError(f"the kernel for key {key} runs on the cube core, which tilemu lacks")
            return Instance(spelt, next(iter(structs), None))
    raise ValueError(f"ASCENDC_TPL_SEL does not select {', '.join(map('{}={}'.format, values, spelt))}")


def missing_branch(text: str, key: int) -> str | None:
    """If a kernel's preprocessed text has TILING_KEY_IS, and never for this key: the keys that it has."""
    tests = re.findall(rf"{literal(key)}(?: == \(((?:[^()]|\([^()]*\))*)\))?", text)
    try:
        keys = sorted({_integer(ast.parse(_python(test).strip(), mode="eval").body) for test in tests})
    except (ValueError, SyntaxError):  # it uses the key in another way
        return None
    return _some(keys) if keys and key not in keys else None


def _some(values: list[int]) -> str:
    return ", ".join(map(str, values[:12])) + ", ..." * (len(values) > 12)


def _python(text: str) -> str:
    return _SUFFIX.sub(r"\1", text).replace("::", ".")


def _calls(text: str) -> list[ast.Call]:
    try:
        body = ast.parse(f"[{_python(text)}]", mode="eval").body
    except SyntaxError:
        raise ValueError(f"a tiling key is declared with numbers and macros only, not {text}") from None
    return [item for item in getattr(body, "elts", ()) if isinstance(item, ast.Call)]


@lru_cache(maxsize=64)
def _arguments(declaration: str) -> list[Argument]:
    return list(map(_argument, _calls(declaration)))


def _argument(call: ast.Call) -> Argument:
    kind, (bits, *values) = _name(call.func), map(_integer, call.args[1:])
    if kind == "indexed":
        style, *values = values
        if style != _LIST:
            count, *rest = values
            ends = zip(rest[: 2 * count : 2], rest[1 : 2 * count : 2], strict=False)
            values = [value for first, last in ends for value in range(first, last + 1)[:_MOST_VALUES]]
            values += rest[2 * count :] * (style != _RANGES)
    return Argument(kind, ast.unparse(call.args[0]), bits, values)


def _name(node: Any) -> str:
    return str(getattr(node, "id", ""))


def _integer(node: ast.expr) -> int:
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return node.value
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        return _OPERATORS[type(node.op)](_integer(node.left), _integer(node.right))
    if _name(node) in ("true", "false"):
        return int(_name(node) == "true")
    raise ValueError(f"a tiling key is declared with numbers and macros only, not {ast.unparse(node)}")
