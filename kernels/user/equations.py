"""A trace as a flat list of equations, and its evaluation on NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax.extend import core

from tilemu.kernels.definitions import as_tuple
from tilemu.kernels.engines import forks
from tilemu.kernels.tile_functions import Tile
from tilemu.kernels.user.primitives import PRIMITIVES
from tilemu.kernels.workload import dispatched

LENGTH: Any = jax.export.symbolic_shape("tile")[0]
CONTROL_FLOW = {"scan", "while", "cond"}


@dataclass(frozen=True, eq=False)
class Value:
    shape: tuple[Any, ...]  # a length may be a multiple of LENGTH
    dtype: Any


@dataclass(frozen=True, eq=False)
class Equation:
    primitive: Any
    parameters: dict[str, Any]
    operands: list[Value]
    results: list[Value]
    x64: bool

    @property
    def name(self) -> str:
        return str(self.primitive.name)

    def evaluate(self, operands: Sequence[Tile], length: int) -> list[Tile]:
        parameters = {name: at_length(value, length) for name, value in self.parameters.items()}
        if function := PRIMITIVES.get(self.name):
            results = function(*operands, **parameters | {"shape": at_length(self.results[0].shape, length)})
        else:
            results = dispatched(self._by_jax, *operands, **parameters)
        return [_cast(result, value) for result, value in zip(as_tuple(results), self.results, strict=True)]

    def _by_jax(self, *operands: Tile, **parameters: Any) -> tuple[Tile, ...]:
        """A primitive that the table lacks, such as one that a newer JAX has brought."""
        forks.require_jax(self.name)
        with jax.ensure_compile_time_eval(), jax.enable_x64(self.x64):
            return tuple(map(np.asarray, jax.tree.leaves(self.primitive.bind(*operands, **parameters))))


@dataclass(eq=False)
class Listing:
    inputs: list[Value] = field(default_factory=list)
    constants: dict[Value, Any] = field(default_factory=dict)
    equations: list[Equation] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    has_tracers: bool = False  # among what it closes over; ones stand for them, which is enough for its workload

    @property
    def constant_bytes(self) -> bytes:
        return b"".join(constant.tobytes() for constant in self.constants.values())

    def evaluate(self, tiles: Sequence[Tile], length: int) -> tuple[Tile, ...]:
        values = self.constants | {value: _cast(x, value) for value, x in zip(self.inputs, tiles, strict=True)}
        for equation in self.equations:
            results = equation.evaluate([values[operand] for operand in equation.operands], length)
            values.update(zip(equation.results, results, strict=True))
        return tuple(values[value] for value in self.outputs)


def flattened(closed: Any, x64: bool) -> Listing:
    """A jaxpr with its calls inlined, and with copies of the arrays that it closes over."""
    listing = Listing(inputs=[Value(aval.shape, aval.dtype) for aval in closed.in_avals])

    def constant(aval: Any, x: Any) -> Value:
        value, is_tracer = Value(aval.shape, aval.dtype), isinstance(x, jax.core.Tracer)
        listing.constants[value] = np.ones(aval.shape, aval.dtype) if is_tracer else np.array(x, aval.dtype)
        listing.has_tracers |= is_tracer
        return value

    def inline(callee: Any, arguments: Sequence[Value]) -> list[Value]:
        jaxpr = getattr(callee, "jaxpr", callee)
        values = {v: constant(v.aval, x) for v, x in zip(jaxpr.constvars, getattr(callee, "consts", ()), strict=True)}
        values.update(zip(jaxpr.invars, arguments, strict=True))

        def read(atom: Any) -> Value:
            return constant(atom.aval, atom.val) if isinstance(atom, core.Literal) else values[atom]

        for equation in jaxpr.eqns:
            operands = list(map(read, equation.invars))
            if (body := _body(equation)) is not None:
                results = inline(body, operands)
            else:
                results = [Value(v.aval.shape, v.aval.dtype) for v in equation.outvars]
                listing.equations.append(Equation(equation.primitive, equation.params, operands, results, x64))
            values.update(zip(equation.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))

    listing.outputs = inline(closed, listing.inputs)
    return listing


def _body(equation: Any) -> Any:
    """The jaxpr that an equation only calls. Calls are known by their form, since JAX keeps renaming them."""

    def types(variables: Any) -> list[Any]:
        return [(v.aval.shape, v.aval.dtype) for v in variables]

    for value in () if equation.primitive.name in CONTROL_FLOW else equation.params.values():
        jaxpr = getattr(value, "jaxpr", value)
        if hasattr(jaxpr, "eqns") and types(jaxpr.invars + jaxpr.outvars) == types(equation.invars + equation.outvars):
            return value
    return None


def at_length(value: Any, length: int) -> Any:
    """A shape, or any other parameter, for a tile of this length."""
    if type(value) in (tuple, list):
        return tuple([item if type(item) is int else at_length(item, length) for item in value])
    if value is LENGTH:
        return length
    return int(value // LENGTH * length + value % LENGTH) if jax.export.is_symbolic_dim(value) else value


def _cast(x: Tile, value: Value) -> Tile:
    return x if x.dtype == value.dtype else np.astype(x, value.dtype)
