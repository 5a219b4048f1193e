"""The parameter structs of the API's calls."""

from collections.abc import Sequence
from typing import NamedTuple

from tilemu.emulator.runtime.enums import BlockMode, DataFormat, DeqScale, TransposeType, pad_t


class UnaryRepeatParams(NamedTuple):
    """Steps between the blocks of a repeat (blk) and between repeats (rep), start to start, in 32-byte blocks."""

    dst_blk_stride: int = 1
    src_blk_stride: int = 1
    dst_rep_stride: int = 8
    src_rep_stride: int = 8


class BinaryRepeatParams(NamedTuple):
    """Steps between the blocks of a repeat (blk) and between repeats (rep), start to start, in 32-byte blocks."""

    dst_blk_stride: int = 1
    src0_blk_stride: int = 1
    src1_blk_stride: int = 1
    dst_rep_stride: int = 8
    src0_rep_stride: int = 8
    src1_rep_stride: int = 8


class BrcbRepeatParams(NamedTuple):
    """dst's steps between blocks (blk) and between repeats (rep), start to start, in 32-byte blocks."""

    dst_blk_stride: int = 1
    dst_rep_stride: int = 8


GatherRepeatParams = BrcbRepeatParams


class CopyRepeatParams(NamedTuple):
    """Steps between the blocks of a repeat (stride) and between repeats (repeat_size), in 32-byte blocks."""

    dst_stride: int = 0
    src_stride: int = 0
    dst_repeat_size: int = 0
    src_repeat_size: int = 0


class GatherMaskParams(NamedTuple):
    """The repeats of `gather_mask`. Strides are from start to start, in 32-byte blocks."""

    src0_block_stride: int = 1
    repeat_times: int = 1
    src0_repeat_stride: int = 0
    src1_repeat_stride: int = 0


class TransDataTo5HDParams(NamedTuple):
    """Strides count 32-byte blocks. For 8-bit data, `high_half` picks the upper 16 bytes of each block."""

    dst_high_half: bool = False
    src_high_half: bool = False
    repeat_times: int = 1
    dst_rep_stride: int = 0
    src_rep_stride: int = 0


class TransposeParamsExt(NamedTuple):
    """The lengths of the axes N, C, H and W in elements, and the change of layout."""

    n_size: int = 0
    c_size: int = 0
    h_size: int = 0
    w_size: int = 0
    transpose_type: TransposeType = TransposeType.TRANSPOSE_ND2ND_B16


class MrgSort4Info(NamedTuple):
    """The lengths of four lists in 8-byte records. `valid_bit` has a bit for each list in use: 3, 7 or 15."""

    element_lengths: Sequence[int]
    if_exhausted_suspension: bool = False
    valid_bit: int = 15
    repeat_times: int = 1


class VdeqInfo(NamedTuple):
    """For each of 16 lanes: a scale, an offset, and whether the result is signed."""

    scale: Sequence[float]
    offset: Sequence[int]
    sign_mode: Sequence[bool]


class DataCopyParams(NamedTuple):
    """`block_count` bursts of `block_len`. A stride is the gap from the end of one burst to the start of the next.

    For `data_copy`, all count 32-byte blocks. For `data_copy_pad`, the units are those of DataCopyExtParams.
    """

    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0


class DataCopyExtParams(NamedTuple):
    """`block_count` bursts of `block_len` bytes.

    A stride is the gap from the end of one burst to the start of the next: bytes in GM, and 32-byte blocks in the UB.
    """

    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    rsv: int = 0


class DataCopyEnhancedParams(NamedTuple):
    """Options for the cube core's copies. They change no copy of a vector core."""

    block_mode: BlockMode = BlockMode.BLOCK_MODE_NORMAL
    deq_scale: DeqScale = DeqScale.DEQ_NONE
    deq_value_in: int = 0
    sid_store_mode_in: int = 0
    is_relu_in: bool = False
    pad_mode_in: pad_t = pad_t.PAD_NONE
    pad_value_in: int = 0


class DataCopyPadParams(NamedTuple):
    """How `data_copy_pad` pads each burst. The paddings count elements; with `is_pad` they hold `padding_value`."""

    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: int = 0  # the bits of the element


class DataCopyPadExtParams(NamedTuple):
    """How `data_copy_pad` pads each burst. The paddings count elements; with `is_pad` they hold `padding_value`."""

    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: float = 0


class Nd2NzParams(NamedTuple):
    """Copy `nd_num` matrices of `n_value` rows and `d_value` columns from ND to NZ.

    `dst_nz_c0_stride` (between strips) and `dst_nz_n_stride` (between rows) count 32-byte blocks. The steps between
    matrices, and `src_d_value` between source rows, count elements.
    """

    nd_num: int
    n_value: int
    d_value: int
    src_nd_matrix_stride: int
    src_d_value: int
    dst_nz_c0_stride: int
    dst_nz_n_stride: int
    dst_nz_matrix_stride: int


class Nz2NdParamsFull(NamedTuple):
    """Copy `nd_num` matrices of `n_value` rows and `d_value` columns from NZ to ND.

    `src_nd_matrix_stride` counts 256 elements, and `src_n_stride` (between strips) 16. dst's strides count elements.
    """

    nd_num: int
    n_value: int
    d_value: int
    src_nd_matrix_stride: int
    src_n_stride: int
    dst_d_stride: int
    dst_nd_matrix_stride: int


class SliceInfo(NamedTuple):
    """One axis of a slice copy, in elements: from `start_index` to `end_index` inclusive, with gaps of `stride`.

    `burst_len` counts 32-byte blocks on the innermost axis, and is 1 on the others. `shape_value` is the axis's length.
    """

    start_index: int = 0
    end_index: int = 31
    stride: int = 0
    burst_len: int = 32
    shape_value: int = 0


class ShapeInfo(NamedTuple):
    """A tensor's shape in elements: as it lies in memory, and without its padding."""

    dims: tuple[int, ...] = ()
    original_dims: tuple[int, ...] = ()
    data_format: DataFormat = DataFormat.ND
