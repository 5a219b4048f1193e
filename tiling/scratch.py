"""The least scratch that a high-level API runs with, and the most that it can use."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from tilemu.emulator.chips import BLOCK, DEFAULT_SOC, Chip, find_chip, round_up
from tilemu.tiling import costs, elementwise, movement, norms, quantisation, reductions, rmsnorm, topk
from tilemu.tiling.costs import BASIC_LIMIT, BASIC_ROWS, LANES, WORD
from tilemu.tiling.sizes import Shape, api_name, element_bytes, matrix, within_32_bits


def tmp_size(api: str, shape: Shape, dtype: object, soc: str | Chip = DEFAULT_SOC, **flags: Any) -> tuple[int, int]:
    """The vendor's (min, max) scratch in bytes. `flags` are those of the API's tiling, or `reuse_source`."""
    if (api := api_name(api, _RULES)) not in _RULES:
        raise ValueError(f"no scratch rule for {api!r}; choose from {', '.join(sorted(_RULES))}")
    if flags and (unknown := sorted(flags.keys() - _flag_names(api))):
        raise TypeError(f"{api} has no flag {unknown[0]!r}; it takes {', '.join(_flag_names(api)) or 'none'}")
    least, most = _RULES[api](shape, dtype, find_chip(soc), **flags)
    within_32_bits(f"the scratch of {api} in bytes", max(least, most))
    return least, most


@cache
def _flag_names(api: str) -> list[str]:
    return list(inspect.signature(_RULES[api]).parameters)[3:]


def _all_rows(m: int, k: int, extra: int) -> int:
    """What a chip that takes all rows at once needs: the rows, their statistics and a few repeats."""
    return m * (k + extra) + 4 * LANES + round_up(m, 8)


def _softmax(shape: Shape, dtype: object, chip: Chip, reuse_source: bool = False) -> tuple[int, int]:
    t1 = element_bytes(dtype)
    m, k = matrix(shape, t1)
    row = costs.softmax_row(k, t1)
    if chip.softmax_in_chunks:
        return WORD * row, WORD * m * row
    floor = _all_rows(m, k, 8)
    return WORD * max(floor, m * (k + BLOCK // t1)), WORD * max(floor, m * row)


def _grad(shape: Shape, dtype: object, chip: Chip, front: bool = False, reuse_source: bool = False) -> tuple[int, int]:
    t1 = element_bytes(dtype)
    m, k = matrix(shape, t1)
    row = costs.grad_row(k, t1, front)
    least = row if chip.softmax_in_chunks else (1 if front else 2) * round_up(m, LANES)
    return WORD * least, WORD * m * row


def _flash(
    shape: Shape,
    dtype: object,
    chip: Chip,
    stat_dtype: object = None,
    update: bool = False,
    basic_block: bool = False,
    output_brc: bool = False,
    reuse_source: bool = False,
) -> tuple[int, int]:
    t1, t2 = costs.type_sizes(dtype, stat_dtype)
    m, k = matrix(shape, t1)
    e = BLOCK // t2
    basic_row = basic_block and k % LANES == 0
    basic = basic_row and m % BASIC_ROWS == 0
    general_cost, basic_cost = costs.flash_row(k, t1, t2), costs.flash_basic_row(k, t1, t2)
    if chip.softmax_in_chunks:
        rows = min(BLOCK // t1, m) if output_brc else BASIC_ROWS if basic_row else 1
        least = rows * (basic_cost if basic_row else general_cost)
        while basic and m * k >= BASIC_LIMIT:
            m //= 2
        most = m * (basic_cost if basic else general_cost)
    elif not update:
        least = max(_all_rows(m, k, 4 if basic_block else 8), m * (k + e))
        most = max(_all_rows(m, k, 8), m * (k + e + LANES))
    else:
        least = 2 * round_up(m, LANES) + m * (k + 16 + e) if t1 == 2 else round_up(m, LANES) + 2 * m * e
        most = least if m <= 2 else m * (costs.kernel_row(k, t1, t2) if basic else general_cost)
    return WORD * least, WORD * most


def _flash_v1(
    shape: Shape, dtype: object, chip: Chip, update: bool = False, reuse_source: bool = False
) -> tuple[int, int]:
    if not update:
        return _softmax(shape, dtype, chip)
    t1 = element_bytes(dtype)
    m, k = matrix(shape, t1)
    if chip.softmax_in_chunks:
        return WORD * costs.flash_v1_row(k, t1), WORD * m * costs.flash_v1_row(k, t1)
    return WORD * m * (k + BLOCK // t1), WORD * m * costs.softmax_row(k, t1)


def _flash_v3(shape: Shape, dtype: object, chip: Chip, update: bool = False) -> tuple[int, int]:
    m, k = matrix(shape, element_bytes(dtype))
    if chip.softmax_in_chunks:
        return WORD * costs.flash_v3_row(k), WORD * m * costs.flash_v3_row(k)
    size = m * (WORD * (LANES + k) + BLOCK * update)
    return size, size


_RULES: dict[str, Callable[..., tuple[int, int]]] = {
    "softmax": _softmax,
    "simple_softmax": _softmax,
    "log_softmax": _softmax,
    "softmax_grad": _grad,
    "softmax_flash_v2": _flash,
    "softmax_flash": _flash_v1,
    "softmax_flash_v3": _flash_v3,
    "rmsnorm": rmsnorm.scratch,
    "topk": topk.scratch,
    "sort": topk.sort_scratch,
    **elementwise.SCRATCH_RULES,
    **movement.SCRATCH_RULES,
    **norms.SCRATCH_RULES,
    **quantisation.SCRATCH_RULES,
    **reductions.SCRATCH_RULES,
}
