"""The call table in C++: each call's name there, and wherever it differs, its argument order and types.

Names of parameters are those of the Python forms. Without `forms`, a function has one overload for each form, in
the form's own order, with its `is_...` parameters as template flags. Otherwise each entry of `forms` is a signature:

    <T is_set_mask>        template parameters: element types in capitals, then flags
    name:type=default      a type or a default is given only where the form does not imply it
    name?                  one overload with the parameter, and one without
    ub<T>, gm<T>           a LocalTensor and a GlobalTensor; `a|b` gives an overload for each
    T, value<T>            a scalar of the tensors' type, by reference and by value
    narrow                 an integer of 8 or 16 bits on the chip. Here it keeps its width, so an overflow is seen

A name that the form lacks, such as isReuseSource, is a promise or a hint that changes no result.
"""

from typing import NamedTuple

from tilemu.emulator.runtime.calls import Call
from tilemu.emulator.table import CALLS
from tilemu.kernels.adv.table import LIBRARY

TABLE: dict[str, Call] = CALLS | {f"adv_{name}": call for name, call in LIBRARY.items()}


class Function(NamedTuple):
    call: str
    names: str = ""  # the spellings, if there is more than the call's name in CamelCase; messages use the first
    types: str = ""  # of parameters, in all of its forms
    forms: tuple[str, ...] = ()
    waits: bool = False  # whether it can wait for another core


def each(calls: str, types: str = "", *forms: str, waits: bool = False) -> list[Function]:
    return [Function(call, "", types, forms, waits) for call in calls.split()]


def one(call: str, names: str, types: str = "", *forms: str) -> list[Function]:
    return [Function(call, names, types, forms)]


# By name, for parameters whose annotation does not say enough.
TYPES = (
    "count:const_int32_t& repeat_times:narrow temp_buffer:ub<uint8_t> shared_tmp_buffer:ub<uint8_t> "
    "gm_workspace:gm<int32_t> ub_workspace:ub<int32_t> value_in:uint64_t shape_info:SoftMaxShapeInfo "
    "softmax_shape_info:SoftMaxShapeInfo"
)
_MIXED = "src0:ub<U> src1:ub<U>"
_CONVERTS = "src:ub<U> src0:ub<U> src1:ub<U> count:uint32_t"
_COUNT = "count:uint32_t"
_REDUCES = "mask:int32_t count:int32_t shared_tmp_buffer:ub<T>"
_REPEATS = "mask repeat_times repeat_params"
_SLICES = "slice_list1:SliceInfo[] slice_list2:SliceInfo[] dim_value:uint32_t=1"
_PADDED = "dst:ub<T> src:gm<T> data_copy_params"

BASIC = [
    *each(
        "data_copy",
        _COUNT,
        "<T> dst:ub<T>|gm<T> src:ub<T> count",
        "<T> dst:ub<T> src:gm<T> count",
        "<T> dst:gm<T> src:ub<T> repeat_params enhanced_params?",
        "<T> dst:ub<T> src:gm<T>|ub<V> repeat_params enhanced_params?",
        "<T> dst:ub<T> src:gm<T>|ub<T> intri_params:Nd2NzParams",
        "<T> dst:gm<T> src:ub<T> intri_params:Nz2NdParamsFull",
        f"<T> dst:ub<T> src:gm<T> {_SLICES}",
        f"<T> dst:gm<T> src:ub<T> {_SLICES}",
    ),
    # Only matching structs, or a braced list would be ambiguous.
    *each(
        "data_copy_pad",
        "",
        f"<T> {_PADDED}:DataCopyParams pad_params:DataCopyPadParams",
        f"<T> {_PADDED}:DataCopyExtParams pad_params:DataCopyPadExtParams<T>",
        "<T> dst:gm<T> src:ub<T> data_copy_params:DataCopyParams|DataCopyExtParams",
        "<T> dst:ub<T> src:ub<T> data_copy_params:DataCopyParams|DataCopyExtParams nd2nz_params",
    ),
    *each("abs relu exp ln sqrt rsqrt reciprocal add sub mul div max min add_relu sub_relu fused_mul_add"),
    *each("adds muls maxs mins leaky_relu shift_left"),
    *each(
        "shift_right", "", "<T is_set_mask> dst src scalar count", f"<T is_set_mask> dst src scalar {_REPEATS} round_en"
    ),
    *one("bitwise_not", "Not"),
    *one("bitwise_and", "And"),
    *one("bitwise_or", "Or"),
    *one("fused_mul_add_relu", "FusedMulAddRelu MulAddRelu"),
    *each("mul_add_dst add_deq_relu", _MIXED),
    *each("add_deq_relu", "", f"<is_set_mask> dst:ub<half> src0:ub<int32_t> src1:ub<int32_t> {_REPEATS}"),
    *each("axpy", "src:ub<U> scalar:U"),
    *each("copy", "repeat_time:narrow"),
    *each("duplicate", "dst_block_stride:narrow dst_repeat_stride:narrow"),
    *each("create_vec_index", f"{_COUNT} dst_blk_stride:narrow dst_rep_stride:narrow"),
    *each("add_relu_cast sub_relu_cast mul_cast", _CONVERTS),
    *each("cast", f"{_CONVERTS} round_mode:const_RoundMode&"),
    *one("cast_deq", "CastDeq CastDequant", _CONVERTS),
    *each("set_deq_scale", "", "scale:half", "scale:float offset:int16_t sign_mode", "<T> vdeq vdeq_info"),
    *each("get_cmp_mask set_cmp_mask brcb"),
    *each("compare", f"dst:ub<U> {_COUNT}"),
    *one("compare_scalar", "CompareScalar Compares", f"dst:ub<U> src1_scalar:value<T> {_COUNT}"),
    *each(
        "select",
        f"sel_mask:ub<U> {_COUNT}",
        "<T U> dst sel_mask src0 src1:ub<T>|value<T> sel_mode count",
        f"<T U is_set_mask> dst sel_mask src0 src1:ub<T>|value<T> sel_mode {_REPEATS}",
        "<T U> dst sel_mask src0 repeat_times repeat_params",
        "<T sel_mode> dst src0 src1 repeat_times repeat_params",
    ),
    *each("block_reduce_sum block_reduce_max block_reduce_min whole_reduce_max whole_reduce_min", _REDUCES),
    *each("pair_reduce_sum whole_reduce_sum repeat_reduce_sum reduce_max reduce_min", _REDUCES),
    *each(
        "reduce_sum",
        _REDUCES,
        "<T is_set_mask> dst src shared_tmp_buffer count",
        "<T> dst src shared_tmp_buffer mask repeat_time src_rep_stride",
    ),
    *each("gather", f"src_offset:ub<uint32_t> src_base:uint32_t dst_rep_stride:narrow {_COUNT}"),
    *each("gatherb", "offset:ub<uint32_t> repeat_params:GatherRepeatParams"),
    *each("bilinear_interpolation", "src0_offset:ub<uint32_t>"),
    *each("transpose"),
    *one(
        "trans_data_to_5hd",
        "TransDataTo5HD",
        "",
        "<T> dst_list:ub<T>[16] src_list:ub<T>[16] params",
        "<T:dtype> dst_list:uint64_t[16] src_list:uint64_t[16] params",
        "<T:dtype> dst:ub<uint64_t> src:ub<uint64_t> params",
    ),
    *each("sort32", "src1:ub<uint32_t>"),
    *each("sort", "index:ub<uint32_t>"),
    *each("mrg_sort", "", "<T> dst sort_list:MrgSortSrcList<T> params"),
    *each("get_sort_len", "", "<T:dtype> elem_count:uint32_t"),
    *each("get_sort_offset", "", "<T:dtype> elem_offset:uint32_t"),
    *each("set_mask_count set_mask_norm reset_mask init_soc_state"),
    *each("set_vector_mask", "", "<T:dtype mode> mask_high:uint64_t mask_low:uint64_t", "<T:dtype mode> length"),
    *each("set_atomic_type set_atomic_add set_atomic_max set_atomic_min", "", "<T:dtype>"),
    *one("set_atomic_none", "SetAtomicNone DisableDmaAtomic"),
    *each("set_store_atomic_config", "", "<atomic_type atomic_op>"),
    *each("set_pad_value", "", "<T pos> padding_value:T"),
    *each("set_flag wait_flag", "", "<event> event_id"),
    *each("pipe_barrier", "", "<pipe>"),
    *each("data_sync_barrier", "", "<arg0>"),
    *each("data_cache_clean_and_invalid", "", "<T entire_type dcci_dst> dst", "<T entire_type> dst", waits=True),
    *each("sync_all", "", "<is_aiv_only>", "<is_aiv_only> gm_workspace ub_workspace used_cores", waits=True),
    Function("ib_set", "IBSet", waits=True),
    Function("ib_wait", "IBWait", waits=True),
    *each("notify_next_block wait_pre_block init_determine_compute_workspace", waits=True),
    *each("cross_core_set_flag cross_core_wait_flag", "", "<mode_id pipe> flag_id", waits=True),
    *each("init_output", "", "<T> dst count:uint32_t value", waits=True),
    Function("init_global_memory", "InitGlobalMemory Fill", "count:uint64_t", waits=True),
    *each("get_system_cycle get_program_counter"),
    *one("get_icache_preload_status", "GetICachePreloadStatus"),
    *one("scalar_get_count_of_value", "ScalarGetCountOfValue GetBitCount", "", "<count_value> value_in"),
    *one("scalar_get_sff_value", "ScalarGetSFFValue GetSFFValue", "", "<count_value> value_in"),
    *one("scalar_count_leading_zero", "ScalarCountLeadingZero CountLeadingZero"),
    *each("count_bits_cnt_same_as_sign_bit", "value_in:int64_t"),
    *each("dump_tensor", "tensor:ub<T>|gm<T> shape_info:ShapeInfo", "<T> tensor desc dump_size shape_info?"),
    *each("dump_acc_chk_point", "tensor:ub<T>|gm<T>"),
]


def camel_case(name: str, capital: bool = True) -> str:
    first, *rest = name.split("_")
    return (first.capitalize() if capital else first) + "".join(word.capitalize() for word in rest)


def spellings(function: Function) -> list[str]:
    return function.names.split() or [camel_case(function.call.removeprefix("adv_"))]
