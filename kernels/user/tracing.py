"""A user's `jax.numpy` function as a tile function for both engines.

It is traced with a symbolic tile length. That one trace serves every tile on NumPy, and shows whatever depends on
the length or mixes positions along it.
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from types import MethodType
from typing import Any

import cloudpickle
import jax
import numpy as np

from tilemu.kernels.definitions import Operator, Port
from tilemu.kernels.invocation import within_tile
from tilemu.kernels.tile_functions import Namespace, Tile
from tilemu.kernels.user import independence
from tilemu.kernels.user.equations import LENGTH, Listing, flattened
from tilemu.kernels.user.surroundings import Watched

ARRAY = ...
Arguments = tuple[tuple[str | None, Any], ...]  # each one's keyword, if any, and ARRAY or its fixed value


@dataclass(frozen=True)
class Traced:
    """Called as a tile function. On NumPy it follows the trace; on JAX it is the function itself.

    Two are equal if they compute the same: the fingerprint covers the values that the function closes over.
    """

    name: str
    places: Arguments
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    rows: bool
    x64: bool
    fingerprint: object
    identity: object  # of the function, whose rules for derivatives the fingerprint does not cover
    structure: Any = field(compare=False)  # of its results
    function: Watched = field(compare=False)
    listing: Listing = field(compare=False)

    def __call__(self, xp: Namespace, *tiles: Tile) -> tuple[Tile, ...]:
        if xp is np:
            length = next(x.shape[0] for port, x in zip(self.inputs, tiles, strict=True) if not port.shared)
            return self.listing.evaluate(tiles, length)
        with _tracing(self.x64):
            return tuple(map(jax.numpy.asarray, jax.tree.leaves(_call(self.function, self.places, tiles))))

    def __reduce__(self) -> Any:
        """Plans come back from the explorer's workers by plain pickle, which refuses a lambda."""
        arguments = self.name, self.function, self.places, self.inputs, self.rows, self.x64
        return _unpickled, (cloudpickle.dumps(arguments),)

    @cached_property
    def operator(self) -> Operator:
        return Operator(self.name, self, self, rows=self.rows, user=True, closes_over_tracers=self.listing.has_tracers)


@contextmanager
def _tracing(x64: bool) -> Iterator[None]:
    # Without jit, no inner function answers from a cache with the old value of an array that it closes over.
    token = within_tile.set(True)
    try:
        with jax.enable_x64(x64), jax.disable_jit():
            yield
    finally:
        within_tile.reset(token)


def _call(function: Callable[..., Any], places: Arguments, tiles: Sequence[Tile]) -> Any:
    arrays = iter(tiles)
    values = [(name, next(arrays) if value is ARRAY else value) for name, value in places]
    return function(*(value for name, value in values if not name), **{name: value for name, value in values if name})


@contextmanager
def _without_leftovers() -> Iterator[None]:
    """While any trace lives, JAX reuses its float32 copy of a closed-over float64 array, even if that has changed.

    A symbolic trace ends up in a reference cycle. With the collector paused it stays young, and is cheap to collect.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.collect(0)
        if was_enabled:
            gc.enable()


@_without_leftovers()
def traced(name: str, function: Watched, places: Arguments, inputs: tuple[Port, ...], rows: bool, x64: bool) -> Traced:
    """Raises TypeError or ValueError for a function that cannot run tile by tile."""
    x64 = x64 or any(port.dtype.itemsize > 4 for port in inputs)
    if x64:
        inputs = tuple(port._replace(dtype=np.dtype(f"{port.dtype.kind}8")) if port.weak else port for port in inputs)
    shapes = [port.tile_shape(LENGTH) for port in inputs]
    try:
        with _tracing(x64):
            arguments = [
                jax.ShapeDtypeStruct(shape, port.dtype, weak_type=port.weak)
                for shape, port in zip(shapes, inputs, strict=True)
            ]
            jaxpr, results = jax.make_jaxpr(lambda *x: _call(function, places, x), return_shape=True)(*arguments)
    except jax.errors.InconclusiveDimensionOperation as error:
        raise independence.dependent(name, "it uses the length of the tile", rows) from error
    except (TypeError, ValueError) as error:
        cause = str(error).splitlines()[0]
        if isinstance(error, jax.errors.JAXTypeError) and any(port.is_scalar for port in inputs):
            cause += " Numbers are traced, as under jax.jit; fix one with functools.partial."
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} fails on tiles of shape {' and '.join(map(str, shapes))}: {cause}") from error
    listing = flattened(jaxpr, x64)
    independence.check(name, listing, rows)
    leaves, structure = jax.tree.flatten(results)
    if not leaves or not all(_is_tile(leaf.shape, rows) for leaf in leaves):
        wanted = "a row or one value for each row of its tile" if rows else "one value for each element of its tile"
        raise ValueError(f"{name} must return {wanted}, not the shape {jax.tree.map(np.shape, results)}")
    outputs = tuple(Port(np.dtype(leaf.dtype), leaf.shape[1:]) for leaf in leaves)
    fingerprint = object() if listing.has_tracers else (str(jaxpr), listing.constant_bytes)
    identity = function.function if isinstance(function.function, MethodType) else id(function.function)
    return Traced(name, places, inputs, outputs, rows, x64, fingerprint, identity, structure, function, listing)


def _unpickled(arguments: bytes) -> Traced:
    return traced(*cloudpickle.loads(arguments))


def _is_tile(shape: tuple[Any, ...], rows: bool) -> bool:
    return shape[:1] == (LENGTH,) and all(rows and isinstance(length, int) for length in shape[1:])
