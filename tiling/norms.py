"""The tilings and scratch of LayerNorm and its relatives. Sizes in a tiling count float32 elements."""

from collections.abc import Callable
from typing import NamedTuple, SupportsIndex

from tilemu.emulator.chips import BLOCK, REPEAT, Chip, round_up
from tilemu.tiling.costs import BASIC_ROWS, LANES, WORD
from tilemu.tiling.sizes import Shape, TilingError, dimensions, element_bytes, matrix, rows_and_columns, whole

_LONGEST_DEEPNORM_ROW = 255 * BLOCK // WORD


class LayerNormTiling(NamedTuple):
    """For [b, s, h], in `loop_round` chunks of `bs_cur_length` rows and a tail. DeepNorm has the same fields."""

    b_length: int = 0
    s_length: int = 0
    h_length: int = 0
    original_h_length: int = 0
    input_x_size: int = 0
    mean_var_size: int = 0
    number_of_tmp_buf: int = 0
    mean_tmp_tensor_pos: int = 0
    mean_tmp_tensor_size: int = 0
    variance_tmp_tensor_pos: int = 0
    variance_tmp_tensor_size: int = 0
    tmp_buf_size: int = 0
    one_tmp_size: int = 0
    first_tmp_start_pos: int = 0
    second_tmp_start_pos: int = 0
    third_tmp_start_pos: int = 0
    loop_round: int = 0
    input_round_size: int = 0
    input_tail_size: int = 0
    input_tail_pos: int = 0
    mean_var_round_size: int = 0
    mean_var_tail_size: int = 0
    mean_var_tail_pos: int = 0
    bsh_cur_length: int = 0
    bs_cur_length: int = 0
    last_dim_value_back: float = 0.0


class LayerNormSeparateTiling(NamedTuple):
    """For [a, r], in `loop_round` chunks of `a_cur_length` rows and a tail. Four fields serve only the 950."""

    a_length: int = 0
    r_length: int = 0
    half_add_repeat_times: int = 0
    r_head_length: int = 0
    k2_rec: float = 0.0
    k2_r_rec: float = 0.0
    input_x_size: int = 0
    mean_var_size: int = 0
    number_of_tmp_buf: int = 0
    variance_tmp_tensor_pos: int = 0
    variance_tmp_tensor_size: int = 0
    tmp_buf_size: int = 0
    one_tmp_size: int = 0
    first_tmp_start_pos: int = 0
    second_tmp_start_pos: int = 0
    third_tmp_start_pos: int = 0
    loop_round: int = 0
    input_round_size: int = 0
    input_tail_size: int = 0
    input_tail_pos: int = 0
    mean_var_round_size: int = 0
    mean_var_tail_size: int = 0
    mean_var_tail_pos: int = 0
    ar_cur_length: int = 0
    a_cur_length: int = 0
    r_value_back: float = 0.0


class LayerNormGradTiling(NamedTuple):
    """For both gradients. Of the vendor's fields, those that give the shape and a chunk."""

    b_length: int = 0
    s_length: int = 0
    h_length: int = 0
    original_h_length: int = 0
    one_cal_size: int = 0


def layernorm_tiling(
    shape: Shape,
    dtype: object,
    tmp_bytes: SupportsIndex,
    ori_h: SupportsIndex | None = None,
    reuse_source: bool = False,
) -> LayerNormTiling:
    """The host tiling for the padded `shape`, whose rows hold `ori_h` elements of data."""
    return _tiling(shape, dtype, tmp_bytes, ori_h, reuse_source, 1)


def deepnorm_tiling(
    shape: Shape,
    dtype: object,
    tmp_bytes: SupportsIndex,
    ori_h: SupportsIndex | None = None,
    reuse_source: bool = False,
    basic_block: bool = False,
) -> LayerNormTiling:
    b, s, h, data = _axes(shape, dtype, ori_h)
    if h > _LONGEST_DEEPNORM_ROW:
        raise TilingError(f"DeepNorm takes rows of at most {_LONGEST_DEEPNORM_ROW}, not {h}")
    if basic_block and (h % LANES or b * s % BASIC_ROWS or data != h):
        raise TilingError(
            f"{b * s} x {data} is not a basic block, which needs a multiple of {BASIC_ROWS} rows, and rows that "
            f"are a multiple of {LANES} without padding. Turn basic_block off."
        )
    return _tiling(shape, dtype, tmp_bytes, ori_h, reuse_source, BASIC_ROWS if basic_block else 1)


def layernorm_separate_tiling(shape: Shape, dtype: object, tmp_bytes: SupportsIndex) -> LayerNormSeparateTiling:
    """The host tiling for the LayerNorm that gives rstd. `shape` is without padding."""
    rows, length = rows_and_columns(shape)
    padded = round_up(length, BLOCK // element_bytes(dtype))
    start = round_up(rows, BLOCK // WORD)
    chunk = _chunk(rows, 2 * padded, start, tmp_bytes)
    size = chunk * padded
    return LayerNormSeparateTiling(
        *(rows, length, 0, 0, 0.0, 0.0, rows * padded, rows, 2),
        *(0, start, int(tmp_bytes) // WORD, size, start, start + size, 0),
        *_loops(rows, padded, chunk),
        1 / length,
    )


def layernorm_grad_tiling(
    shape: Shape,
    dtype: object,
    tmp_bytes: SupportsIndex,
    ori_h: SupportsIndex | None = None,
    reuse_source: bool = False,
) -> LayerNormGradTiling:
    """As the vendor's does, it rounds a chunk up to a block of rows, so a call may need more than `tmp_bytes`."""
    b, s, h, data = _axes(shape, dtype, ori_h)
    itemsize = element_bytes(dtype)
    chunk = _chunk(int(tmp_bytes), h * gradient_buffers(itemsize, reuse_source), 0, tmp_bytes)
    return LayerNormGradTiling(b, s, h, data, round_up(chunk, BLOCK // itemsize) * h)


def layernorm_grad_beta_tiling(
    shape: Shape,
    dtype: object,
    tmp_bytes: SupportsIndex,
    ori_h: SupportsIndex | None = None,
    reuse_source: bool = False,
) -> LayerNormGradTiling:
    b, s, h, data = _axes(shape, dtype, ori_h)
    copies = 2 * h if element_bytes(dtype) < WORD else 0
    return LayerNormGradTiling(b, s, h, data, _chunk(b * s, copies or h, copies, tmp_bytes) * h)


def gradient_buffers(itemsize: int, reuse_source: bool) -> int:
    return 9 if itemsize < WORD else 4 if reuse_source else 6


def _buffers(dtype: object, reuse_source: bool) -> int:
    return 2 if reuse_source and element_bytes(dtype) == WORD else 3


def _axes(shape: Shape, dtype: object, ori_h: SupportsIndex | None) -> tuple[int, int, int, int]:
    """b, s, h, and h without its padding."""
    sizes = dimensions(shape)
    rows, h = matrix(sizes, element_bytes(dtype))
    data, s = h if ori_h is None else whole("ori_h", ori_h, 1), sizes[-2] if len(sizes) > 1 else 1
    if data > h:
        raise ValueError(f"ori_h is {data}, but the padded rows have only {h} elements")
    return rows // s, s, h, data


def _chunk(rows: int, per_row: int, fixed: int, tmp_bytes: SupportsIndex) -> int:
    fitting = (whole("tmp_bytes", tmp_bytes) // WORD - fixed) // per_row
    if fitting < 1:
        raise TilingError(
            f"{tmp_bytes} bytes of scratch do not hold one row. Give at least {(fixed + per_row) * WORD}."
        )
    return min(rows, fitting)


def _loops(rows: int, h: int, chunk: int) -> tuple[int, int, int, int, int, int, int, int, int]:
    """The fields from `loop_round` to the rows of a chunk."""
    loops, tail = divmod(rows, chunk)
    return loops, chunk * h, tail * h, loops * chunk * h, chunk, tail, rows - tail, chunk * h, chunk


def _tiling(
    shape: Shape, dtype: object, tmp_bytes: SupportsIndex, ori_h: SupportsIndex | None, reuse_source: bool, group: int
) -> LayerNormTiling:
    b, s, h, data = _axes(shape, dtype, ori_h)
    rows, buffers = b * s, _buffers(dtype, reuse_source)
    statistic = round_up(rows, BLOCK // WORD)
    start = 2 * statistic if element_bytes(dtype) < WORD else 0  # float ones are made in place
    chunk = _chunk(rows, buffers * h, start, tmp_bytes)
    chunk = chunk // group * group or chunk
    size = chunk * h
    return LayerNormTiling(
        *(b, s, h, data, rows * h, rows, buffers),
        *(0, statistic, statistic, statistic, int(tmp_bytes) // WORD, size),
        *(start, start + size, start + 2 * size),
        *_loops(rows, h, chunk),
        1 / data,
    )


def _layernorm(
    shape: Shape, dtype: object, chip: Chip, reuse_source: bool = False, rstd: bool = False
) -> tuple[int, int]:
    """`rstd`: for the form that takes a `LayerNormPara`."""
    rows, length = rows_and_columns(shape)
    statistic = round_up(rows * WORD)
    if rstd:
        least, most = _normalize(shape, dtype, chip)
        return statistic + least, statistic + most
    buffers = _buffers(dtype, reuse_source)
    return 2 * statistic + buffers * round_up(length * WORD), 2 * statistic + buffers * round_up(rows * length * WORD)


def _normalize(
    shape: Shape, dtype: object, chip: Chip, gamma_dtype: object = None, reuse_source: bool = False
) -> tuple[int, int]:
    rows, length = rows_and_columns(shape)
    row = round_up(length, BLOCK // element_bytes(dtype)) * WORD
    widens = element_bytes(dtype if gamma_dtype is None else gamma_dtype) < WORD
    return max(round_up(rows * WORD), (4 if widens else 2) * row), 2 * row * (1 + round_up(rows, BASIC_ROWS))


def _layernorm_grad(shape: Shape, dtype: object, chip: Chip, reuse_source: bool = False) -> tuple[int, int]:
    (rows, h), itemsize = rows_and_columns(shape), element_bytes(dtype)
    row = h * itemsize * gradient_buffers(itemsize, reuse_source)
    return min(rows, h) * row, max(rows, h) * row


def _layernorm_grad_beta(shape: Shape, dtype: object, chip: Chip, reuse_source: bool = False) -> tuple[int, int]:
    rows, h = rows_and_columns(shape)
    row = h * WORD * (4 if element_bytes(dtype) < WORD else 2)
    return row, rows * row


def _welford_update(shape: Shape, dtype: object, chip: Chip, reuse_source: bool = False) -> tuple[int, int]:
    rows, length = rows_and_columns(shape)
    least = REPEAT * (3 if element_bytes(dtype) < WORD else 1 if reuse_source else 2)
    return least, least * -(-rows * length // LANES)


def _welford_finalize(shape: Shape, dtype: object, chip: Chip, reuse_source: bool = False) -> tuple[int, int]:
    return 4 * REPEAT, 2 * (REPEAT + max(REPEAT, rows_and_columns(shape)[1] * WORD))


SCRATCH_RULES: dict[str, Callable[..., tuple[int, int]]] = {
    "layernorm": _layernorm,
    "deepnorm": lambda shape, dtype, chip, reuse_source=False: _layernorm(shape, dtype, chip, reuse_source),
    "normalize": _normalize,
    "layernorm_grad": _layernorm_grad,
    "layernorm_grad_beta": _layernorm_grad_beta,
    "welford_update": _welford_update,
    "welford_finalize": _welford_finalize,
}
