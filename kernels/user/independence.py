"""Whether a traced function gives the same result for every tiling, with what a vector core can do."""

import re
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from tilemu.kernels.user.equations import CONTROL_FLOW, LENGTH, Equation, Listing, Value, at_length
from tilemu.kernels.user.primitives import PRIMITIVES

_NOT_ON_A_VECTOR_CORE = re.compile("^(dot|conv_|sort|scatter|random|threefry|debug_)|top_k|callback")
_AXIS_PARAMETERS = {
    "rev": "dimensions",
    "reshape": "dimensions",
    "iota": "dimension",
    "cumsum": "axis",
    "cumprod": "axis",
}
_PROBE_LENGTH = 6


def dependent(name: str, cause: str, rows: bool) -> ValueError:
    cure = "Work along axis=-1 only." if rows else "For work along the last axis, use tiled(fn, rows=True) and axis=-1."
    return ValueError(f"{name} would give a result that depends on the tiling: {cause}. {cure}")


def check(name: str, listing: Listing, rows: bool) -> None:
    for equation in listing.equations:
        if equation.name == "dim_as_value":
            raise dependent(name, "it uses the length of the tile", rows)
        if not _keeps_items_apart(equation):
            raise dependent(name, f"its {equation.name} works across the tile", rows)
        if (
            equation.name in CONTROL_FLOW
            or _NOT_ON_A_VECTOR_CORE.search(equation.name)
            or not _has_plain_indices(equation)
        ):
            raise ValueError(
                f"{name} uses {equation.name}, which a tile function cannot. It may use elementwise arithmetic, and "
                "within a row also reductions, cumulative sums, constant indices, splits and concatenation."
            )
        if equation.name not in PRIMITIVES and not _passes_probe(equation):
            raise dependent(name, f"its {equation.name} works across the tile", rows)


def _keeps_items_apart(equation: Equation) -> bool:
    """Whether the items stay in order along the first axis. Only a reshape may give each item more places there."""
    tiles = [value for value in equation.operands + equation.results if _is_tiled(value)]
    if not tiles:
        return True
    if not all(map(_is_tiled, equation.results)) or 0 in _moved_axes(equation):
        return False
    if any(map(jax.export.is_symbolic_dim, (length for value in tiles for length in value.shape[1:]))):
        return False
    lengths = {value.shape[0] for value in tiles}
    whole = all(length % LENGTH == 0 and isinstance(length // LENGTH, int) for length in lengths)
    return whole and (len(lengths) == 1 or equation.name == "reshape")


def _is_tiled(value: Value) -> bool:
    return any(map(jax.export.is_symbolic_dim, value.shape))


def _moved_axes(equation: Equation) -> Sequence[int]:
    """The axes along which a primitive mixes or numbers positions, though its shape does not show it."""
    parameters = equation.parameters
    if equation.name == "gather":
        return tuple(parameters["dimension_numbers"].start_index_map)
    if equation.name == "pad":
        return [axis for axis, widths in enumerate(parameters["padding_config"]) if tuple(widths) != (0, 0, 0)]
    axes = parameters.get(_AXIS_PARAMETERS.get(equation.name, ""))
    return () if axes is None else np.atleast_1d(axes).tolist()


def _has_plain_indices(equation: Equation) -> bool:
    if equation.name != "gather":
        return True
    fills = equation.parameters["mode"] == jax.lax.GatherScatterMode.FILL_OR_DROP
    batched = equation.parameters["dimension_numbers"].operand_batching_dims
    return not (fills or batched or _is_tiled(equation.operands[1]))


def _passes_probe(equation: Equation) -> bool:
    """Nothing is known of this primitive, so try it: a tile must give what its two halves give."""
    if not any(map(_is_tiled, equation.results)):
        return True
    random = np.random.default_rng(0)

    def sample(value: Value) -> Any:
        shape = at_length(value.shape, _PROBE_LENGTH)
        is_integer = np.dtype(value.dtype).kind in "biu"
        values = random.integers(0, 8, shape) if is_integer else random.uniform(0.1, 0.9, shape)
        return np.asarray(values).astype(value.dtype)

    def half(index: int) -> list[Any]:
        pairs = zip(equation.operands, operands, strict=True)
        return equation.evaluate([np.split(x, 2)[index] if _is_tiled(v) else x for v, x in pairs], _PROBE_LENGTH // 2)

    for _ in range(8):
        operands = list(map(sample, equation.operands))
        for whole, *halves in zip(equation.evaluate(operands, _PROBE_LENGTH), half(0), half(1), strict=True):
            if not np.allclose(whole.astype(complex), np.concatenate(halves).astype(complex), equal_nan=True):
                return False
    return True
