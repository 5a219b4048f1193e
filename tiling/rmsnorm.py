"""The tiling and scratch sizes of RmsNorm, which normalises the last axis of [b, s, h]."""

from dataclasses import dataclass
from typing import SupportsIndex

from tilemu.emulator.chips import BLOCK, Chip, round_up
from tilemu.tiling.costs import BASIC_ROW_LIMIT, BASIC_ROWS, LANES, WORD
from tilemu.tiling.sizes import Shape, TilingError, dimensions, element_bytes, matrix, whole

_MAX_ROWS = 255  # a row a repeat


@dataclass(unsafe_hash=True)  # a kernel may fill it in field by field, so a call is decoded from a copy
class RmsNormTiling:
    """`loop_round` chunks of `main_bs_length` rows, then `tail_bs_length` rows. The kernel trusts it."""

    b_length: int = 0
    s_length: int = 0
    h_length: int = 0
    original_h_length: int = 0
    reciprocal_of_h_length: float = 0.0
    main_bsh_length: int = 0
    main_bs_length: int = 0
    main_bs_length_align: int = 0
    loop_round: int = 0
    input_tail_pos: int = 0
    tail_bsh_length: int = 0
    tail_bs_length: int = 0


def rmsnorm_tiling(
    shape: Shape,
    dtype: object,
    tmp_bytes: SupportsIndex,
    ori_h: SupportsIndex | None = None,
    basic_block: bool = False,
) -> RmsNormTiling:
    """The host tiling for the padded `shape`, whose rows hold `ori_h` elements of data."""
    sizes, itemsize = dimensions(shape), element_bytes(dtype)
    m, h = matrix(sizes, itemsize)
    data = h if ori_h is None else whole("ori_h", ori_h, 1)
    if data > h:
        raise ValueError(f"ori_h is {data}, but the padded rows have only {h} elements")
    if basic_block and (h % LANES or m % BASIC_ROWS or h >= BASIC_ROW_LIMIT):
        raise TilingError(
            f"{m} x {h} is not a basic block, which needs a multiple of {BASIC_ROWS} rows, and rows that are "
            f"a multiple of {LANES} below {BASIC_ROW_LIMIT}. Turn basic_block off."
        )
    given = whole("tmp_bytes", tmp_bytes)
    rows = min(m, given // (chunk_bytes(1, h, itemsize) - BLOCK))
    while rows and chunk_bytes(rows, h, itemsize) > given:
        rows -= 1
    if not rows:
        needed = chunk_bytes(1, h, itemsize)
        raise TilingError(f"RmsNorm has {given} bytes of scratch for rows of {h}. Give at least {needed}.")
    if not basic_block:
        rows = min(rows, _MAX_ROWS)
    elif rows > BASIC_ROWS:
        rows -= rows % BASIC_ROWS
    chunks, tail = divmod(m, rows)
    s = sizes[-2] if len(sizes) > 1 else 1
    return RmsNormTiling(
        *(m // s, s, h, data, 1 / data),
        *(rows * h, rows, round_up(rows, BLOCK // WORD), chunks),
        *(chunks * rows * h, tail * h, tail),
    )


def chunk_bytes(rows: int, h: int, itemsize: int) -> int:
    """A sum for each row, the squares, and for half a float32 copy of the rows."""
    return round_up(rows * WORD, BLOCK) + (2 if itemsize == 2 else 1) * rows * h * WORD


def scratch(shape: Shape, dtype: object, chip: Chip, basic_block: bool = False) -> tuple[int, int]:
    itemsize = element_bytes(dtype)
    m, h = matrix(shape, itemsize)
    values = chunk_bytes(1, h, itemsize) - BLOCK
    return values + BLOCK, m * values + WORD * round_up(m, BLOCK // itemsize)
