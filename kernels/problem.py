"""What one operator call is to compute, and which unit will do it."""

import math
from dataclasses import dataclass
from typing import Literal

from tilemu.emulator.chips import Chip
from tilemu.emulator.dtypes import DType
from tilemu.kernels.definitions import CORE_FLOATS, Operator
from tilemu.kernels.dispatch import dispatch
from tilemu.kernels.tile_functions import Namespace, Tile
from tilemu.tiling import from_nz, to_nz


@dataclass(frozen=True)
class Problem:
    op: Operator
    shape: tuple[int, ...]  # of every input and of the result
    dtypes: tuple[DType, ...]
    out_dtype: DType
    axis: int | None = None  # along which rows lie, counted in the ND shape; None if elementwise
    nd_shape: tuple[int, ...] | None = None  # without padding, if the arrays are in NZ

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def flat_shape(self) -> tuple[int, ...]:
        """(elements,) or (rows, columns)."""
        if self.axis is None:
            return (self.size,)
        sizes = self.nd_shape or self.shape or (1,)
        return (math.prod(sizes) // sizes[self.axis], sizes[self.axis])

    @property
    def nz_rows(self) -> bool:
        """Whether the rows run across the column blocks of NZ arrays."""
        return self.nd_shape is not None and self.axis == len(self.nd_shape) - 1

    @property
    def row_axes(self) -> tuple[int, ...] | None:
        """The axes of the arrays that a row runs over; None if it takes `rows_last` to line rows up."""
        if self.nz_rows:
            return (len(self.shape) - 3, len(self.shape) - 1)
        if self.axis is None:
            return ()
        return (self.axis,) if self.shape and self.nd_shape is None else None

    def rows_last(self, xp: Namespace, x: Tile) -> Tile:
        """`x` in ND, with any rows along the last axis."""
        if self.axis is None:
            return x
        nd = xp.atleast_1d(x) if self.nd_shape is None else from_nz(x, self.nd_shape)
        return xp.moveaxis(nd, self.axis, -1)

    def restore(self, xp: Namespace, y: Tile) -> Tile:
        """The inverse of `rows_last`, also from the flat shape."""
        if self.axis is None:
            return y.reshape(self.shape)
        sizes = list(self.nd_shape or self.shape or (1,))
        sizes.append(sizes.pop(self.axis))
        nd = xp.moveaxis(y.reshape(sizes), -1, self.axis)
        return nd.reshape(self.shape) if self.nd_shape is None else to_nz(nd)

    def unit(self, chip: Chip) -> Literal["aicore", "aicpu"]:
        """The vendor's dispatch, after the casts of its public layer."""
        if self.op.user:
            wide = any(dtype.itemsize > 4 for dtype in (*self.dtypes, self.out_dtype))
            return "aicpu" if wide else "aicore"
        if self.op.rows:
            return "aicore" if self.out_dtype in CORE_FLOATS else "aicpu"
        return dispatch(self.op.name, self.dtypes[0] if self.op.name == "log" else self.out_dtype, chip).unit
