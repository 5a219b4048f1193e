"""One call of the softmax family as plain numbers, and how the library would tile it."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from tilemu.emulator.chips import BLOCK, REPEAT, Chip, round_up
from tilemu.emulator.dtypes import DType
from tilemu.tiling import costs
from tilemu.tiling.costs import BASIC_ROW_LIMIT, BASIC_ROWS, LANES, WORD
from tilemu.tiling.layout import FRACTAL
from tilemu.tiling.record import SoftMaxTiling
from tilemu.tiling.scratch import tmp_size
from tilemu.tiling.sizes import TilingError
from tilemu.tiling.softmax import kernel_softmax_flash_v2_tiling, kernel_softmax_grad_tiling, kernel_softmax_tiling

Api: TypeAlias = Literal["softmax", "log_softmax", "simple_softmax", "softmax_flash_v2", "softmax_grad"]


@dataclass(frozen=True, kw_only=True)
class SoftmaxCall:
    api: Api
    chip: Chip
    m: int  # with padding
    k: int
    ori_m: int  # without
    ori_k: int
    dtype: DType
    stat_dtype: DType  # of sum and max
    given: SoftMaxTiling
    nz: bool = False
    basic_block: bool = False
    update: bool = False  # FlashV2: merge with an earlier sum and max
    narrow: bool = False  # FlashV2: a row statistic is one element, not a block
    check_tiling: bool = True  # FlashV2
    front: bool = False  # Grad: the row sums only

    @property
    def name(self) -> str:
        return f"adv.{self.api}"

    @property
    def half(self) -> bool:
        return self.dtype.itemsize == 2

    @property
    def takes_basic_path(self) -> bool:
        return self.basic_block and not self.nz and self.chip.softmax_in_chunks

    @property
    def falls_back_on_free_ub(self) -> bool:
        """Whether the library leaves a scratch that is too small unused, and takes the free UB instead."""
        return self.api == "softmax_flash_v2" and self.nz

    @property
    def trusts_tiling(self) -> bool:
        """Whether the library uses the given tiling, and does not work out its own."""
        if self.api == "log_softmax" or (self.api == "softmax_flash_v2" and self.nz):
            return False
        rows = self.ori_m if self.api == "softmax" and self.nz else self.m
        return not self.check_tiling or (self.given.src_m, self.given.src_k) == (rows, self.k)

    def own_tiling(self, tmp_bytes: int) -> SoftMaxTiling:
        """The kernel-side rule. For NZ LogSoftMax this is the NZ rule, which the library means to use."""
        arguments = (self.m, self.k), self.dtype, tmp_bytes, "NZ" if self.nz else "ND"
        if self.api == "softmax_grad":
            return kernel_softmax_grad_tiling(*arguments, self.front, self.basic_block)
        if self.api == "softmax_flash_v2":
            flags = self.update, self.basic_block, self.narrow
            return kernel_softmax_flash_v2_tiling(*arguments, self.stat_dtype, *flags)
        return kernel_softmax_tiling(*arguments, self.ori_m, self.stat_dtype, self.basic_block)

    def library_tiling(self, tmp_bytes: int) -> SoftMaxTiling:
        """What the real library works out. Its LogSoftMax passes the NZ flag in the place of the basic-block flag."""
        mixed_up = self.api == "log_softmax" and self.nz
        return (replace(self, nz=False, basic_block=True) if mixed_up else self).own_tiling(tmp_bytes)

    def walked_tiling(self, tmp_bytes: int) -> SoftMaxTiling:
        if not self.chip.softmax_in_chunks:
            e = BLOCK // self.stat_dtype.itemsize
            return SoftMaxTiling.from_rows(self.m, self.k, e, self.ori_m, self.ori_m)
        if not self.trusts_tiling:
            return self.own_tiling(tmp_bytes)
        if not self.row_scratch():  # with no scratch to share, there are no chunks
            return SoftMaxTiling.from_rows(self.m, self.k, BLOCK // WORD, self.m, self.m)
        return self.given

    def least_scratch(self) -> int:
        """Bytes: one row by the kernel-side rule, or the vendor's minimum if all rows go at once."""
        t1, t2 = self.dtype.itemsize, self.stat_dtype.itemsize
        if not self.chip.softmax_in_chunks:
            return self.documented_scratch()
        if self.trusts_tiling and not self.row_scratch():
            return 0
        if self.api == "softmax_grad":
            # The NZ rule asks for more than the documented minimum, but runs only without a tiling.
            return WORD * costs.grad_row(self.k, t1, self.front, self.nz and not self.trusts_tiling)
        rows = min(BLOCK // t1, self.m) if self.narrow else 1  # [m, 1] statistics go a block at a time
        if self.api == "softmax_flash_v2" and not self.takes_basic_path:
            return WORD * rows * costs.flash_row(self.k, t1, t2, self.nz)
        return WORD * rows * costs.kernel_row(self.k, t1, t2, self.nz)

    def documented_scratch(self) -> int:
        flags: dict[str, object] = {"front": self.front} if self.api == "softmax_grad" else {}
        if self.api == "softmax_flash_v2":
            flags = {"stat_dtype": self.stat_dtype, "update": self.update, "basic_block": self.basic_block}
        return tmp_size(self.api, (self.m, self.k), self.dtype, self.chip, **flags)[0]

    def row_scratch(self) -> int:
        """The bytes that the library really writes for each row of a chunk; the rules count more."""
        copy = self.k if self.half else 0
        statistics = BLOCK // self.stat_dtype.itemsize
        narrowed = statistics if self.stat_dtype.itemsize == 2 else 0  # float ones are made in place
        if self.api == "softmax_grad":
            words = self.k + 2 * copy + statistics * (1 if self.front and not (self.half or self.nz) else 2)
        elif self.api == "simple_softmax":
            words = (self.k if self.half else FRACTAL) + FRACTAL if self.nz else copy + narrowed
        elif self.nz:
            words = self.k + FRACTAL * (3 if self.update else 1)
        else:
            words = copy + LANES + (statistics * (2 if self.half else 1) if self.update else narrowed)
        return WORD * words

    def chunk_scratch(self, rows: int) -> int:
        """The bytes that it writes for a chunk. Rows shorter than a repeat are not folded, only spread over blocks."""
        size = rows * self.row_scratch()
        if self.takes_basic_path and self.api == "softmax" and not self.half:
            return size + WORD * rows
        if self.nz or self.update or self.ori_k >= LANES or self.api in ("softmax_grad", "simple_softmax"):
            return size
        return size - WORD * (rows * LANES - round_up(rows, BASIC_ROWS) * BLOCK // self.stat_dtype.itemsize)

    def check_shape(self) -> None:
        if not (0 < self.ori_m <= self.m and 0 < self.ori_k <= self.k):
            raise ValueError(
                f"the original shape {self.ori_m} x {self.ori_k} must be at least 1 x 1 "
                f"and lie within the padded shape {self.m} x {self.k}"
            )

    def check_options(self) -> None:
        """Refuse a basic-block flag or a tiling that does not fit the data."""
        if not self.chip.softmax_in_chunks:
            return
        shortest = REPEAT // self.dtype.itemsize
        fits = self.m % BASIC_ROWS == 0 and self.k % LANES == 0 and shortest <= self.k < BASIC_ROW_LIMIT
        if self.takes_basic_path and not fits:
            raise ValueError(
                f"{self.m} x {self.k} is not a basic block, which has a multiple of {BASIC_ROWS} rows, each a "
                f"multiple of {LANES} from {shortest} to below {BASIC_ROW_LIMIT}; turn the basic-block flag off"
            )
        if self.trusts_tiling and self.row_scratch():
            self._check_given_tiling()

    def _check_given_tiling(self) -> None:
        given, e = self.given, BLOCK // self.stat_dtype.itemsize
        covered = given.range_m * given.split_m + given.tail_m
        cure = "Make it with tilemu.tiling, or pass SoftmaxTiling() to have the kernel work it out."
        if not given.split_m or given.src_k != self.k or not self.ori_m <= covered <= self.m:
            raise TilingError(
                f"the library would use this tiling as it is, but it covers {covered} x {given.src_k} "
                f"and the data is {self.ori_m} x {self.k}. {cure}"
            )
        if given.reduce_k != e:
            raise TilingError(
                f"the tiling steps through sum and max by {given.reduce_k} elements a row, but a block of "
                f"{self.stat_dtype.name} holds {e}. Make it for the dtype of sum and max."
            )
        group = BLOCK // self.dtype.itemsize
        if self.narrow and given.split_m < self.m and given.split_m % group:
            raise TilingError(
                f"with [m, 1] statistics a chunk must be a multiple of {group} rows, but it has "
                f"{given.split_m}. Make the tiling with output_brc=True."
            )
