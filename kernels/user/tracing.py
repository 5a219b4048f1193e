"""A user's `jax.numpy` function as a tile function: proved independent of the tiling, and run on NumPy.

The function is traced once with a symbolic tile length, so one trace serves every tile, and whatever
depends on that length or mixes positions along it shows in the trace.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax.extend import core

from tilemu.emulator.dtypes import DType
from tilemu.kernels.definitions import Operator
from tilemu.kernels.tile_functions import Namespace, Tile
from tilemu.kernels.user.primitives import PRIMITIVES

(_LENGTH,) = jax.export.symbolic_shape("tile")
_CALLS = {"jit", "closed_call", "core_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint"}
_AXIS_PARAMETERS = {
    "rev": "dimensions",
    "reshape": "dimensions",
    "iota": "dimension",
    "cumsum": "axis",
    "cumprod": "axis",
}


@dataclass(frozen=True, eq=False)
class UserFunction:
    """Called as a tile function. On NumPy it follows the trace; on JAX it is the function itself."""

    function: Callable[..., Any]
    trace: core.ClosedJaxpr

    def __call__(self, xp: Namespace, *tiles: Tile) -> Tile:
        if xp is not np:
            return self.function(*tiles)
        return _evaluate(self.trace, tiles, tiles[0].shape[0])[0]


@lru_cache(maxsize=128)
def user_operator(
    function: Callable[..., Any], dtypes: tuple[DType, ...], columns: int | None
) -> tuple[Operator, DType]:
    """`function` as an operator on rows of `columns` elements, or elementwise, and its result type."""
    name = getattr(function, "__name__", "tile function")
    shape = (_LENGTH,) if columns is None else (_LENGTH, columns)
    try:
        with jax.enable_x64(True) if any(dtype.itemsize > 4 for dtype in dtypes) else nullcontext():
            arguments = [jax.ShapeDtypeStruct(shape, dtype) for dtype in dtypes]  # type: ignore[no-untyped-call]
            trace, result = jax.make_jaxpr(function, return_shape=True)(*arguments)
    except jax.errors.InconclusiveDimensionOperation as error:
        raise _dependent(name, "it uses the length of the tile", shape) from error
    except (TypeError, ValueError) as error:
        cause = str(error).splitlines()[0]
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} fails on tiles of shape {shape}: {cause}") from error
    _check(name, trace.jaxpr, shape)
    if not isinstance(result, jax.ShapeDtypeStruct) or result.shape != shape:
        found = jax.tree.map(lambda x: x.shape, result)
        raise ValueError(f"{name} must return one array of its tile's shape, {shape}, not {found}")
    user = UserFunction(function, trace)
    traced = any(isinstance(constant, jax.core.Tracer) for constant in trace.consts)
    op = Operator(name, user, user, rows=columns is not None, user=True, closes_over_tracers=traced)
    return op, np.dtype(result.dtype)


def _check(name: str, jaxpr: core.Jaxpr, shape: tuple[Any, ...]) -> None:
    for equation in jaxpr.eqns:
        primitive = equation.primitive.name
        if primitive in _CALLS:
            _check(name, _callee(equation).jaxpr, shape)
            continue
        if primitive == "dim_as_value":
            raise _dependent(name, "it uses the length of the tile", shape)
        inputs, outputs = ([_tile_axes(v) for v in side] for side in (equation.invars, equation.outvars))
        kept = all(axes == [(0, _LENGTH)] for axes in outputs) and 0 not in _moved_axes(equation)
        if any(inputs + outputs) and not kept:
            raise _dependent(name, f"its {primitive} works across the tile", shape)
        if primitive not in PRIMITIVES or (primitive == "gather" and not _plain_gather(equation)):
            raise ValueError(
                f"{name} uses {primitive}, which a tile function cannot. It may use elementwise arithmetic, "
                "and within a row also reductions, cumulative sums, constant indices and concatenation."
            )


def _moved_axes(equation: core.JaxprEqn) -> Sequence[int]:
    """The axes along which a primitive mixes or numbers positions, though its shape does not show it."""
    parameters = equation.params
    if equation.primitive.name == "gather":
        return tuple(parameters["dimension_numbers"].start_index_map)
    axes = parameters.get(_AXIS_PARAMETERS.get(equation.primitive.name, ""))
    return () if axes is None else np.atleast_1d(axes).tolist()


def _plain_gather(equation: core.JaxprEqn) -> bool:
    fills = equation.params["mode"] == jax.lax.GatherScatterMode.FILL_OR_DROP
    batched = equation.params["dimension_numbers"].operand_batching_dims
    return not (fills or batched or _tile_axes(equation.invars[1]))


def _tile_axes(variable: Any) -> list[tuple[int, Any]]:
    return [(axis, n) for axis, n in enumerate(variable.aval.shape) if jax.export.is_symbolic_dim(n)]


def _dependent(name: str, cause: str, shape: tuple[Any, ...]) -> ValueError:
    cure = "For work along the last axis, use tiled(fn, rows=True) and axis=-1."
    cure = cure if len(shape) == 1 else "Work along axis=-1 only."
    return ValueError(f"{name} would give a result that depends on the tiling: {cause}. {cure}")


def _callee(equation: core.JaxprEqn) -> core.ClosedJaxpr:
    inner = equation.params.get("jaxpr") or equation.params["call_jaxpr"]
    return inner if isinstance(inner, core.ClosedJaxpr) else core.ClosedJaxpr(inner, ())


def _evaluate(closed: core.ClosedJaxpr, arguments: Sequence[Tile], length: int) -> list[Tile]:
    jaxpr = closed.jaxpr
    # Only a cost trace meets a tracer here, and for that any value will do.
    constants = [np.ones(c.shape, c.dtype) if isinstance(c, jax.core.Tracer) else c for c in closed.consts]
    values = dict(zip(jaxpr.constvars, map(np.asarray, constants), strict=True))
    values.update(zip(jaxpr.invars, arguments, strict=True))

    def read(atom: Any) -> Tile:
        return np.asarray(atom.val, atom.aval.dtype) if hasattr(atom, "val") else values[atom]

    for equation in jaxpr.eqns:
        operands = [read(atom) for atom in equation.invars]
        if equation.primitive.name in _CALLS:
            results = _evaluate(_callee(equation), operands, length)
        else:
            aval: Any = equation.outvars[0].aval
            shape = tuple(n if isinstance(n, int) else length for n in aval.shape)
            result = PRIMITIVES[equation.primitive.name](*operands, **{**equation.params, "shape": shape})
            results = [result if result.dtype == aval.dtype else np.astype(result, aval.dtype)]
        values.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]
