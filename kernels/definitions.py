"""What an operator is, and the table of the built-in ones."""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tilemu.emulator.dtypes import BFLOAT16, DType
from tilemu.kernels import tile_functions as tiles
from tilemu.kernels.tile_functions import Namespace, Tile
from tilemu.tiling.sizes import api_name

FLOAT32: DType = np.dtype(np.float32)
CORE_FLOATS = (np.dtype(np.float16), BFLOAT16, FLOAT32)
_DEFAULTS = {"base": math.e, "scale": 1, "shift": 0}


class Port(NamedTuple):
    """One array that goes into or comes out of a tile function."""

    dtype: DType
    shape: tuple[int, ...] = ()  # of one item's values, or of the whole array if it is shared
    shared: bool = False  # every tile gets all of it: a scalar, or a value for each column
    weak: bool = False  # a Python number, which takes the type of whatever it meets

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def is_scalar(self) -> bool:
        return self.shared and not self.shape

    def tile_shape(self, items: int) -> tuple[int, ...]:
        return self.shape if self.shared else (items, *self.shape)


@dataclass(frozen=True)
class Statistics:
    """The numbers that sum up a row. With them, a row too long for the UB can go piece by piece."""

    passes: tuple[Callable[..., Tile], ...]  # each takes xp, a float32 piece and the statistics before its own
    merge: Callable[..., tuple[Tile, ...]]  # takes xp, the running statistics and those of the next piece
    initial: tuple[np.generic, ...]  # before the first piece, in the types that the running ones keep
    filler: float  # pads a piece without changing them

    def after(self, xp: Namespace, piece: Tile, so_far: Sequence[Tile]) -> tuple[Tile, ...]:
        """The running statistics after one more piece. `so_far` is empty for the first."""
        wide, own = xp.astype(piece, FLOAT32), list[Tile]()
        for statistic in self.passes:
            own.append(statistic(xp, wide, *own))
        return self.merge(xp, so_far, own) if so_far else tuple(own)


# In float32 the sum would lose an ULP for every few pieces of a row.
MAX_AND_SUM = Statistics(
    passes=(tiles.piece_max, tiles.piece_sum),
    merge=tiles.merge_max_and_sum,
    initial=(np.float32(tiles.LOWEST), np.float64(0)),
    filler=-math.inf,
)


@dataclass(frozen=True)
class Operator:
    name: str
    tile_function: Callable[..., Tile]  # what the AI Core runs
    formula: Callable[..., Tile]  # the same in library calls, for the AI CPU and for derivatives
    rows: bool = False  # its items are rows, not elements
    statistics: Statistics | None = None  # without them, a row must fit the UB
    complex: bool = False
    identity_near_zero: bool = False
    user: bool = False  # from `tiled`: it takes tiles as they are, where a built-in takes float32
    closes_over_tracers: bool = False
    attributes: tuple[tuple[str, float], ...] = ()

    @property
    def is_softmax(self) -> bool:
        return self.statistics == MAX_AND_SUM

    def on_tile(self, xp: Namespace, out_dtype: DType, x: Tile, *others: Tile) -> Tile:
        """The tile function with the casts around it; a tuple of results for a user's.

        For a piece of rows, `others` are the statistics of the whole rows.
        """
        if self.user:
            return self.tile_function(xp, x, *others)
        result = self.tile_function(xp, xp.astype(x, FLOAT32), *others, **dict(self.attributes))
        return xp.astype(result, out_dtype)

    def by_formula(self, xp: Namespace, *arrays: Tile) -> Tile:
        return self.formula(xp, *arrays, **dict(self.attributes))

    def result_dtype(self, dtype: DType) -> DType:
        """The result type of a built-in operator."""
        if dtype.kind in "biu":
            return FLOAT32
        if dtype in (*CORE_FLOATS, np.float64) or (self.complex and dtype in (np.complex64, np.complex128)):
            return dtype
        kinds = "floats, complex numbers" if self.complex else "real floats"
        raise TypeError(f"{self.name} takes {kinds} up to double precision, integers and bool, not {dtype}")


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def _affine(x: Tile, scale: float, shift: float) -> Tile:
    # Multiplying by 1 would turn a complex infinity into NaN, and adding 0 would lose the sign of -0.
    x = x if scale == 1 else x * scale
    return x if shift == 0 else x + shift


def _exp(xp: Namespace, x: Tile, base: float = math.e, scale: float = 1.0, shift: float = 0.0) -> Tile:
    power = _affine(x, scale, shift)
    return xp.exp(power) if base == math.e else base**power


def _log(xp: Namespace, x: Tile, base: float = math.e, scale: float = 1.0, shift: float = 0.0) -> Tile:
    direct = {math.e: xp.log, 2: xp.log2, 10: xp.log10}.get(base)
    argument = _affine(x, scale, shift)
    return direct(argument) if direct else xp.log(argument) / math.log(base)


def _asinh(xp: Namespace, x: Tile) -> Tile:
    return xp.asinh(x)


def _atan(xp: Namespace, x: Tile) -> Tile:
    return xp.atan(x)


BUILT_IN = {
    operator.name: operator
    for operator in (
        Operator("log_softmax", tiles.log_softmax, tiles.log_softmax, rows=True, statistics=MAX_AND_SUM),
        Operator("softmax", tiles.softmax, tiles.softmax, rows=True, statistics=MAX_AND_SUM),
        Operator("exp", tiles.exp, _exp, complex=True),
        Operator("log", tiles.log, _log, complex=True),
        Operator("asinh", tiles.asinh, _asinh, complex=True, identity_near_zero=True),
        Operator("atan", tiles.atan, _atan, identity_near_zero=True),
    )
}


def built_in(name: str, **attributes: Any) -> Operator:
    """The operator of this name, with any of base, scale and shift checked and bound."""
    for key, value in attributes.items():
        if type(value) is not float:
            attributes[key] = _real(key, value)
    return _bound(name, **attributes)


@lru_cache(maxsize=256)
def _bound(name: str, **attributes: float) -> Operator:
    found = BUILT_IN.get(api_name(name, BUILT_IN))
    if found is None:
        raise ValueError(f"unknown operator {name!r}; choose from {', '.join(BUILT_IN)}")
    if (base := attributes.get("base")) == -1:
        attributes["base"] = math.e
    elif base is not None and not 0 < base < math.inf:
        raise ValueError(f"base must be positive and finite, or -1 for e, not {base}")
    elif base == 1 and found.name != "exp":
        raise ValueError("base must not be 1, which has no logarithm")
    changed = tuple((key, value) for key, value in attributes.items() if value != _DEFAULTS[key])
    return replace(found, attributes=changed)


def _real(name: str, value: Any) -> float:
    try:
        number = value.item() if getattr(value, "shape", None) == () else value
    except TypeError:  # a JAX tracer
        number = None
    if not isinstance(number, numbers.Real):
        raise TypeError(f"{name} must be a real number whose value is known, not {value!r}")
    return float(number)
