"""What one operator call is to compute, and which unit will do it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from tilemu.emulator.chips import Chip
from tilemu.kernels.definitions import CORE_FLOATS, Operator, Port
from tilemu.kernels.dispatch import dispatch
from tilemu.kernels.tile_functions import Namespace, Tile
from tilemu.tiling import from_nz, nz_shape, to_nz


@dataclass(frozen=True, eq=False)
class Problem:
    """The caller's arrays are a batch of items: elements, or rows. A port says what each item holds."""

    op: Operator
    batch: tuple[int, ...]  # the shape over which the items lie
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    axis: int | None = None  # along which rows lie in the ND shape, unless that is the last
    nz: bool = False
    scalar: bool = False  # the one row is a 0-d array

    @property
    def items(self) -> int:
        return math.prod(self.batch)

    @property
    def flat_shape(self) -> tuple[int, ...]:
        """(elements,) or (rows, columns)."""
        columns = max(port.width for port in self.inputs + self.outputs if not port.shared)
        return (self.items, columns) if self.op.rows else (self.items,)

    @property
    def nz_rows(self) -> bool:
        """Whether the rows run across the strips of NZ arrays."""
        return self.nz and self.axis is None

    def nd_shape(self, port: Port) -> tuple[int, ...]:
        at = len(self.batch) if self.axis is None else self.axis
        return () if self.scalar else (*self.batch[:at], *port.shape, *self.batch[at:])

    def shape(self, port: Port) -> tuple[int, ...]:
        """As the caller has it, or would have it after broadcasting."""
        return port.shape if port.shared else nz_shape(self.nd_shape(port)) if self.nz else self.nd_shape(port)

    def line_up(self, xp: Namespace, port: Port, x: Tile) -> Tile:
        """The caller's array in ND, with the batch first."""
        if port.shared:
            return xp.reshape(x, port.shape)
        x = from_nz(x, self.nd_shape(port)) if self.nz else x
        x = x if self.axis is None else xp.moveaxis(x, self.axis, -1)
        return x if x.shape == self.batch + port.shape else xp.broadcast_to(x, self.batch + port.shape)

    def flatten(self, xp: Namespace, arrays: Sequence[Tile]) -> list[Tile]:
        """The inputs as one tile of all items."""
        pairs = zip(self.inputs, arrays, strict=True)
        return [self.line_up(xp, port, x).reshape(port.tile_shape(self.items)) for port, x in pairs]

    def restore(self, xp: Namespace, port: Port, y: Tile) -> Tile:
        """The inverse of `line_up` and of `flatten`."""
        y = y.reshape(() if self.scalar else self.batch + port.shape)
        y = y if self.axis is None else xp.moveaxis(y, -1, self.axis)
        return to_nz(y) if self.nz else y

    @property
    def matrix_rows(self) -> int:
        return self.batch[-1] if self.nz else self.items

    def strips_shape(self, port: Port) -> tuple[int, ...]:
        """Rows along the last axis as [matrices, strips, rows, columns of a strip]. ND is one wide strip."""
        return (self.items // self.matrix_rows, *self.shape(port)[-3:]) if self.nz else (1, 1, self.items, port.width)

    def as_strips(self, xp: Namespace, port: Port, x: Tile) -> Tile:
        return (x if self.nz else self.line_up(xp, port, x)).reshape(self.strips_shape(port))

    def block(self, most: int) -> tuple["Problem", int]:
        """For ND rows along another axis: one of some equal blocks of about `most` elements, and the axis to cut."""
        assert self.axis is not None
        batch = list(self.batch)
        longest = batch.index(max(batch))
        batch[longest] = -(-batch[longest] // -(-math.prod(self.flat_shape) // most))
        return replace(self, batch=tuple(batch)), longest + (longest >= self.axis)

    def unit(self, chip: Chip) -> Literal["aicore", "aicpu"]:
        """The vendor's dispatch, after the casts of its public layer."""
        if self.op.user:
            wide = any(port.dtype.itemsize > 4 and not port.is_scalar for port in self.inputs + self.outputs)
            return "aicpu" if wide else "aicore"
        given, result = self.inputs[0].dtype, self.outputs[0].dtype
        if self.op.rows:
            return "aicore" if result in CORE_FLOATS else "aicpu"
        return dispatch(self.op.name, given if self.op.name == "log" else result, chip).unit


@lru_cache(maxsize=1024)
def flat_problem(op: Operator, inputs: tuple[Port, ...], outputs: tuple[Port, ...], items: int) -> Problem:
    return Problem(op, (items,), inputs, outputs)
