"""Whether a traced function gives the same result for every tiling, with what a vector core can do."""

import math
import re
from typing import Any

import jax
import numpy as np

from tilemu.kernels.user.equations import CONTROL_FLOW, LENGTH, Equation, Listing, Value, at_length
from tilemu.kernels.user.primitives import LANE_BY_LANE

_NOT_ON_A_VECTOR_CORE = re.compile("^(dot|conv_|sort|scatter|random|threefry|debug_)|top_k|callback")
_PROBE_LENGTH, _PROBED_VALUES = 6, 64


def dependent(name: str, cause: str, rows: bool) -> ValueError:
    cure = "Work along axis=-1 only." if rows else "For work along the last axis, use tiled(fn, rows=True) and axis=-1."
    return ValueError(f"{name} would give a result that depends on the tiling: {cause}. {cure}")


def check(name: str, listing: Listing, rows: bool) -> None:
    for equation in listing.equations:
        if equation.name == "dim_as_value":
            raise dependent(name, "it uses the length of the tile", rows)
        if not _suits_a_vector_core(equation):
            raise ValueError(
                f"{name} uses {equation.name}, which a tile function cannot. It may use elementwise arithmetic, and "
                "within a row also reductions, cumulative sums, constant indices, splits and concatenation."
            )
        if any(map(_tile_axes, equation.operands + equation.results)) and not _keeps_items_apart(equation):
            raise dependent(name, f"its {equation.name} works across the tile", rows)


def _suits_a_vector_core(equation: Equation) -> bool:
    if equation.name == "gather":
        batched = equation.parameters["dimension_numbers"].operand_batching_dims
        fills = equation.parameters["mode"] == jax.lax.GatherScatterMode.FILL_OR_DROP
        return not (fills or batched or _tile_axes(equation.operands[1]))
    return equation.name not in CONTROL_FLOW and not _NOT_ON_A_VECTOR_CORE.search(equation.name)


def _keeps_items_apart(equation: Equation) -> bool:
    """Each result needs one axis that grows in step with the tile, and nothing may move along it."""
    lengths = [[value.shape[axis] for axis in _tile_axes(value)] for value in equation.results]
    if not all(len(found) == 1 and found[0] % LENGTH == 0 and type(found[0] // LENGTH) is int for found in lengths):
        return False
    with np.errstate(all="ignore"):
        return equation.name in LANE_BY_LANE or _passes_probe(equation)


def _tile_axes(value: Value) -> list[int]:
    return [axis for axis, length in enumerate(value.shape) if jax.export.is_symbolic_dim(length)]


def _passes_probe(equation: Equation) -> bool:
    """Whether a random tile gives what its two halves give. This needs no knowledge of the primitive."""
    random = np.random.default_rng(0)

    def sample(value: Value) -> Any:
        values = np.asarray(random.uniform(0.1, 0.9, at_length(value.shape, _PROBE_LENGTH)))
        kind = np.dtype(value.dtype).kind
        return np.asarray(values > 0.5 if kind == "b" else values * 9 if kind in "iu" else values).astype(value.dtype)

    def half(index: int, values: list[Value], arrays: list[Any]) -> list[Any]:
        pairs = zip(map(_tile_axes, values), arrays, strict=True)
        return [np.split(x, 2, axes[0])[index] if axes else x for axes, x in pairs]

    # A small tile can pass by chance, so it gets more tries.
    size = math.prod(at_length(equation.results[0].shape, _PROBE_LENGTH))
    for _ in range(max(1, _PROBED_VALUES // max(size, _PROBE_LENGTH))):
        operands = list(map(sample, equation.operands))
        whole = equation.evaluate(operands, _PROBE_LENGTH)
        for index in range(2):
            found = equation.evaluate(half(index, equation.operands, operands), _PROBE_LENGTH // 2)
            if not all(map(_are_close, found, half(index, equation.results, whole))):
                return False
    return True


def _are_close(a: Any, b: Any) -> bool:
    """With no absolute tolerance, since a long product of the samples is tiny."""
    return bool(np.allclose(a.astype(complex), b.astype(complex), rtol=1e-3, atol=0, equal_nan=True))
