"""The vendor's tiling rules for the softmax family, on the host and in the kernel.

The fields are the same on every chip. `soc` is taken, and checked, so that these calls read like `tmp_size`.
"""

from typing import SupportsIndex

from tilemu.emulator.chips import BLOCK, DEFAULT_SOC, REPEAT, Chip, find_chip, round_up
from tilemu.tiling import costs
from tilemu.tiling.chunks import Chunk
from tilemu.tiling.costs import BASIC_ROW_LIMIT, BASIC_ROWS, LANES
from tilemu.tiling.layout import FRACTAL
from tilemu.tiling.record import SoftMaxTiling
from tilemu.tiling.sizes import Shape, TilingError, element_bytes, layout_name, matrix, whole


def softmax_tiling(
    shape: Shape, dtype: object, tmp_bytes: SupportsIndex, soc: str | Chip = DEFAULT_SOC
) -> SoftMaxTiling:
    """The host tiling for SoftMax and SimpleSoftMax. `dtype` is that of sum and max."""
    m, k, t1 = _host_arguments(shape, dtype, soc)
    return _finish(Chunk("host SoftMax", m, k, costs.softmax_row(k, t1), tmp_bytes), t1)


def log_softmax_tiling(
    shape: Shape, dtype: object, tmp_bytes: SupportsIndex, soc: str | Chip = DEFAULT_SOC
) -> SoftMaxTiling:
    """The host tiling for LogSoftMax."""
    m, k, t1 = _host_arguments(shape, dtype, soc)
    return _finish(Chunk("host LogSoftMax", m, k, costs.softmax_row(k, t1), tmp_bytes), t1).for_log_softmax()


def softmax_grad_tiling(
    shape: Shape, dtype: object, tmp_bytes: SupportsIndex, front: bool = False, soc: str | Chip = DEFAULT_SOC
) -> SoftMaxTiling:
    """The host tiling for SoftmaxGrad, or with `front` for SoftmaxGradFront."""
    m, k, t1 = _host_arguments(shape, dtype, soc)
    rule = "host SoftmaxGradFront" if front else "host SoftmaxGrad"
    return _finish(Chunk(rule, m, k, costs.grad_row(k, t1, front), tmp_bytes), t1)


def softmax_flash_v2_tiling(
    shape: Shape,
    dtype: object,
    tmp_bytes: SupportsIndex,
    stat_dtype: object = None,
    update: bool = False,
    basic_block: bool = False,
    output_brc: bool = False,
    soc: str | Chip = DEFAULT_SOC,
) -> SoftMaxTiling:
    """The host tiling for SoftmaxFlashV2. `update` changes the scratch sizes only, not the fields."""
    t1, t2 = costs.type_sizes(dtype, stat_dtype)
    m, k, _ = _host_arguments(shape, dtype, soc)
    return _flash("host", m, k, t1, t2, tmp_bytes, costs.flash_basic_row(k, t1, t2), basic_block, output_brc)


def softmax_flash_tiling(
    shape: Shape, dtype: object, tmp_bytes: SupportsIndex, update: bool = False, soc: str | Chip = DEFAULT_SOC
) -> SoftMaxTiling:
    """The host tiling for SoftmaxFlash."""
    m, k, t1 = _host_arguments(shape, dtype, soc)
    row = costs.flash_v1_row(k, t1) if update else costs.softmax_row(k, t1)
    return _finish(Chunk("host SoftmaxFlash", m, k, row, tmp_bytes), t1)


def softmax_flash_v3_tiling(
    shape: Shape, dtype: object, tmp_bytes: SupportsIndex, soc: str | Chip = DEFAULT_SOC
) -> SoftMaxTiling:
    """The host tiling for SoftmaxFlashV3, whose mean, sum and max are float."""
    m, k, _ = _host_arguments(shape, dtype, soc)
    return Chunk("host FlashV3", m, k, costs.flash_v3_row(k), tmp_bytes).trim(m).tiling(costs.WORD, m)


def kernel_softmax_tiling(
    shape: Shape,
    dtype: object,
    tmp_bytes: SupportsIndex,
    layout: str = "ND",
    ori_m: SupportsIndex | None = None,
    stat_dtype: object = None,
    basic_block: bool = False,
) -> SoftMaxTiling:
    """The tiling that a kernel works out for itself, over the first `ori_m` rows of the padded `shape`."""
    t1, t2 = costs.type_sizes(dtype, stat_dtype)
    m, k, nz = _kernel_arguments(shape, t1, layout)
    covered = m if ori_m is None else whole("ori_m", ori_m, 1)
    if covered > m:
        raise ValueError(f"ori_m is {covered}, but the padded shape has only {m} rows")
    chunk = Chunk(f"kernel SoftMax in {layout_name(layout)}", m, k, costs.kernel_row(k, t1, t2, nz), tmp_bytes)
    if basic_block and not nz:
        chunk.at_most(m).fit_basic_block()
    return chunk.trim(covered).tiling(t2, covered)


def kernel_softmax_grad_tiling(
    shape: Shape,
    dtype: object,
    tmp_bytes: SupportsIndex,
    layout: str = "ND",
    front: bool = False,
    basic_block: bool = False,
) -> SoftMaxTiling:
    """The tiling that SoftmaxGrad or SoftmaxGradFront works out for itself."""
    t1 = element_bytes(dtype)
    m, k, nz = _kernel_arguments(shape, t1, layout)
    rule = f"kernel SoftmaxGrad{'Front' if front else ''} in {layout_name(layout)}"
    chunk = Chunk(rule, m, k, costs.grad_row(k, t1, front, nz), tmp_bytes).trim(m)
    if basic_block and front and not nz:
        chunk.fit_basic_block()
    return chunk.tiling(t1, m)


def kernel_softmax_flash_v2_tiling(
    shape: Shape,
    dtype: object,
    tmp_bytes: SupportsIndex,
    layout: str = "ND",
    stat_dtype: object = None,
    update: bool = False,
    basic_block: bool = False,
    output_brc: bool = False,
) -> SoftMaxTiling:
    """The tiling that SoftmaxFlashV2 works out for itself. In NZ no flag has any effect."""
    t1, t2 = costs.type_sizes(dtype, stat_dtype)
    m, k, nz = _kernel_arguments(shape, t1, layout)
    if nz:
        return Chunk("kernel FlashV2 in NZ", m, k, costs.flash_row(k, t1, t2, nz), tmp_bytes).trim(m).tiling(t2, m)
    return _flash("kernel", m, k, t1, t2, tmp_bytes, costs.kernel_row(k, t1, t2), basic_block, output_brc)


def is_basic_block_in_softmax(tiling: SoftMaxTiling, dtype: object) -> bool:
    """The vendor's test for the basic-block flag. It overlooks that 8 must also divide the rows."""
    k = tiling.src_k
    return tiling.tail_m == 0 and k % LANES == 0 and REPEAT // element_bytes(dtype) <= k < BASIC_ROW_LIMIT


def _host_arguments(shape: Shape, dtype: object, soc: str | Chip) -> tuple[int, int, int]:
    find_chip(soc)
    t1 = element_bytes(dtype)
    return *matrix(shape, t1), t1


def _finish(chunk: Chunk, t2: int) -> SoftMaxTiling:
    chunk.trim(chunk.m)
    if chunk.k % LANES == 0:
        chunk.fit_basic_block()
    return chunk.tiling(t2, chunk.m)


def _kernel_arguments(shape: Shape, t1: int, layout: str) -> tuple[int, int, bool]:
    m, k = matrix(shape, t1)
    nz = layout_name(layout) == "NZ"
    if nz and k % FRACTAL:
        raise TilingError(
            f"an NZ row of {k} is not whole column blocks of {FRACTAL}. Pad the last axis to {round_up(k, FRACTAL)}."
        )
    return m, k, nz


def _flash(
    side: str,
    m: int,
    k: int,
    t1: int,
    t2: int,
    tmp_bytes: SupportsIndex,
    basic_cost: int,
    basic_block: bool,
    output_brc: bool,
) -> SoftMaxTiling:
    if basic_block and k % LANES == 0 and m % BASIC_ROWS == 0:
        chunk = Chunk(f"{side} FlashV2 basic block", m, k, basic_cost, tmp_bytes).at_most(m).fit_basic_block()
    else:
        chunk = Chunk(f"{side} FlashV2", m, k, costs.flash_row(k, t1, t2), tmp_bytes)
    group = BLOCK // t1 if output_brc else BASIC_ROWS
    rows = chunk.trim(m, group).rows
    if output_brc and rows < m and rows % group:
        needed = min(group, m) * costs.flash_row(k, t1, t2) * costs.WORD
        raise TilingError(
            f"with output_brc a chunk must be a multiple of {group} rows, or all {m}, but it has {rows}. "
            f"Give at least {needed} bytes of scratch{' and turn basic_block off' if basic_block else ''}."
        )
    return chunk.tiling(t2, m)
