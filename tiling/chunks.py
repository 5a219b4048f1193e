"""The steps by which the vendor arrives at the rows in a chunk, each with its reason in words."""

from typing import Self, SupportsIndex

from tilemu.emulator.chips import BLOCK
from tilemu.tiling.costs import BASIC_LIMIT, BASIC_ROWS, WORD
from tilemu.tiling.record import SoftMaxTiling, counted
from tilemu.tiling.sizes import TilingError, whole, within_32_bits


class Chunk:
    """Starts as the rows that fit the scratch; each step may only make it smaller."""

    def __init__(self, rule: str, m: int, k: int, row_cost: int, tmp_bytes: SupportsIndex) -> None:
        given = within_32_bits("tmp_bytes", whole("tmp_bytes", tmp_bytes))
        self.m, self.k, self.row_bytes = m, k, row_cost * WORD
        self.rows = given // self.row_bytes
        if not self.rows:
            raise TilingError(
                f"{rule} needs {self.row_bytes} bytes of scratch for one row of {k}, but has {given}. "
                f"Give at least {self.row_bytes} bytes, or shorten the row."
            )
        self.reasons = [
            f"Rule: {rule}, where a row of {k} needs {self.row_bytes} bytes of scratch.",
            f"{given} bytes hold {counted(self.rows, 'row')}.",
        ]

    def at_most(self, covered: int) -> Self:
        return self._shrink(min(self.rows, covered), "That is more than there are to cover")

    def trim(self, covered: int, group: int = BASIC_ROWS) -> Self:
        if group < self.at_most(covered).rows < covered:
            self._shrink(self.rows // group * group, f"Several chunks must be whole groups of {group} rows")
        return self

    def fit_basic_block(self) -> Self:
        if self.rows <= BASIC_ROWS or self.m % BASIC_ROWS:
            return self
        sizes = range(self.rows // BASIC_ROWS * BASIC_ROWS, 0, -BASIC_ROWS)
        rows = next(size for size in sizes if self.m % size == 0)
        self._shrink(rows, f"A basic block is a multiple of {BASIC_ROWS} rows that divides {self.m}")
        while rows * self.k >= BASIC_LIMIT:
            rows //= 2
        if not rows:
            raise TilingError(
                f"a basic block must stay under {BASIC_LIMIT} elements, so the vendor halves chunks of "
                f"{self.k}-element rows down to no row. Give less than {(BASIC_ROWS + 1) * self.row_bytes} "
                "bytes of scratch, which skips that step, or shorten the row."
            )
        return self._shrink(rows, f"A basic block is halved until it is under {BASIC_LIMIT} elements")

    def tiling(self, t2: int, covered: int) -> SoftMaxTiling:
        return SoftMaxTiling.from_rows(self.m, self.k, BLOCK // t2, self.rows, covered, self.reasons)

    def _shrink(self, rows: int, reason: str) -> Self:
        if rows != self.rows:
            self.rows = rows
            self.reasons.append(f"{reason}: {counted(rows, 'row')}.")
        return self
