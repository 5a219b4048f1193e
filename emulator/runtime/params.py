"""The parameter structs of the API's calls."""

from collections.abc import Sequence
from typing import NamedTuple

from tilemu.emulator.runtime.enums import BlockMode, DataFormat, DeqScale, TransposeType, pad_t


class UnaryRepeatParams(NamedTuple):
    dst_blk_stride: int = 1
    src_blk_stride: int = 1
    dst_rep_stride: int = 8
    src_rep_stride: int = 8


class BinaryRepeatParams(NamedTuple):
    dst_blk_stride: int = 1
    src0_blk_stride: int = 1
    src1_blk_stride: int = 1
    dst_rep_stride: int = 8
    src0_rep_stride: int = 8
    src1_rep_stride: int = 8


class BrcbRepeatParams(NamedTuple):
    dst_blk_stride: int = 1
    dst_rep_stride: int = 8


GatherRepeatParams = BrcbRepeatParams


class CopyRepeatParams(NamedTuple):
    dst_stride: int = 0
    src_stride: int = 0
    dst_repeat_size: int = 0
    src_repeat_size: int = 0


class GatherMaskParams(NamedTuple):
    src0_block_stride: int = 1
    repeat_times: int = 1
    src0_repeat_stride: int = 0
    src1_repeat_stride: int = 0


class TransDataTo5HDParams(NamedTuple):
    dst_high_half: bool = False
    src_high_half: bool = False
    repeat_times: int = 1
    dst_rep_stride: int = 0
    src_rep_stride: int = 0


class TransposeParamsExt(NamedTuple):
    n_size: int = 0
    c_size: int = 0
    h_size: int = 0
    w_size: int = 0
    transpose_type: TransposeType = TransposeType.TRANSPOSE_ND2ND_B16


class MrgSort4Info(NamedTuple):
    element_lengths: Sequence[int]
    if_exhausted_suspension: bool = False
    valid_bit: int = 15
    repeat_times: int = 1


class VdeqInfo(NamedTuple):
    scale: Sequence[float]
    offset: Sequence[int]
    sign_mode: Sequence[bool]


class DataCopyParams(NamedTuple):
    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0


class DataCopyExtParams(NamedTuple):
    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    rsv: int = 0


class DataCopyEnhancedParams(NamedTuple):
    block_mode: BlockMode = BlockMode.BLOCK_MODE_NORMAL
    deq_scale: DeqScale = DeqScale.DEQ_NONE
    deq_value_in: int = 0
    sid_store_mode_in: int = 0
    is_relu_in: bool = False
    pad_mode_in: pad_t = pad_t.PAD_NONE
    pad_value_in: int = 0


class DataCopyPadParams(NamedTuple):
    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: int = 0  # the bits of the element


class DataCopyPadExtParams(NamedTuple):
    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: float = 0


class Nd2NzParams(NamedTuple):
    nd_num: int
    n_value: int
    d_value: int
    src_nd_matrix_stride: int
    src_d_value: int
    dst_nz_c0_stride: int
    dst_nz_n_stride: int
    dst_nz_matrix_stride: int


class Nz2NdParamsFull(NamedTuple):
    nd_num: int
    n_value: int
    d_value: int
    src_nd_matrix_stride: int
    src_n_stride: int
    dst_d_stride: int
    dst_nd_matrix_stride: int


class SliceInfo(NamedTuple):
    start_index: int = 0
    end_index: int = 31
    stride: int = 0
    burst_len: int = 32
    shape_value: int = 0


class ShapeInfo(NamedTuple):
    dims: tuple[int, ...] = ()
    original_dims: tuple[int, ...] = ()
    data_format: DataFormat = DataFormat.ND
