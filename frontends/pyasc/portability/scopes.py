"""pyasc's rules for the variables that a runtime if or loop assigns."""

import ast
from collections.abc import Iterator
from typing import Any, NamedTuple

from tilemu.frontends.pyasc.portability.values import UNKNOWN, Runtime, Unportable, at_run_time, described, is_number


class Binding(NamedTuple):
    value: Any
    node: ast.AST  # where it was assigned


Scope = dict[str, Binding]


def reassigned(before: Scope, *blocks: Scope) -> Iterator[tuple[str, ast.AST]]:
    """The variables from before that a block has assigned, and where. Those that it first bound end with it."""
    for name, old in before.items():
        if new := next((block[name] for block in blocks if block[name] is not old), None):
            yield name, new.node


def joined(name: str, old: Binding, *ends: Binding) -> Any:
    """The value after the ways through an if or a loop, each of which ends with one of `ends`."""
    if any(binding.value is UNKNOWN for binding in (old, *ends)):
        return UNKNOWN
    if not isinstance(old.value, Runtime):
        if any(end is old or type(end.value) is not type(old.value) for end in ends):
            summary = f"pyasc cannot rebind {name} in a runtime block: it holds a compile-time value"
            raise Unportable(summary, f"Start it as {name} = asc.number(value, dtype).")
        return at_run_time(old.value)
    first = ends[0].value
    for end in ends:
        if not isinstance(end.value, Runtime):
            summary = f"pyasc cannot assign {described(end.value)} to {name} in a runtime block"
            dtype = f"asc.{old.value.dtype}" if is_number(old.value) and old.value.dtype else "dtype"
            raise Unportable(f"{summary}: it holds {old.value}", f"Write {name} = asc.number(value, {dtype}).")
        if end.value.differs_from(first):
            summary = f"pyasc cannot let {name} be {first} or {end.value}, depending on a runtime block"
            raise Unportable(summary, "Convert one of them, or use two variables.")
    return Runtime(first.kind, first.dtype)
