"""The names and forms that pyasc 1.1.1 has. Whatever is not listed here, it lacks.

A form lists its parameters. `name?` may be left out, `name!` takes only a compile-time value, `name:Class` takes only
that class, and `/` and `*` are as in Python. A name with no forms takes whatever tilemu's does.
"""

import inspect
import re
from functools import cache
from typing import Any

_MASKED = "mask repeat_times repeat_params"
_REPEATS = f"{_MASKED} is_set_mask?!"
_STRIDES = "dst_rep_stride src_blk_stride src_rep_stride"
_SCRATCH = "temp_buffer? is_reuse_source?"

_FORMS = {
    # Kernels, types, tensors and buffers
    "ConstExpr DataType GlobalAddress GlobalTensor LocalMemAllocator LocalTensorAuto TPipe ceildiv get_tpipe_ptr "
    "jit number range static_range": "",
    "array": "dtype length_or_values:object! fill_value?",
    "static_assert": "test! message?",
    "double float16 float32 float64 float_ half int16 int32 int64 int8 int_ uint16 uint32 uint64 uint8": "",
    "LocalTensor": "dtype | dtype pos addr tile_size",
    "TQue": "pos depth! mask?! | * depth! mask?!",
    "TQueBind": "src? dst? depth?! mask?!",
    "TBuf": "pos",
    "TBufPool": "pos buf_id_size?!",
    # Their methods
    ".alloc .cast .ceildiv .destroy .enque .free_all_event .free_tensor .get_base_addr .get_cur_addr .get_length "
    ".get_phy_addr .get_position .get_shape_info .get_size .get_tensor_count_in_que .get_user_tag .get_value .get "
    ".has_idle_buffer .has_tensor_in_que .init .init_buf_pool .alloc_event_id .fetch_event_id "
    ".release_event_id .original_shape .reinterpret_cast .reset .set_addr_with_offset .set_buffer_len "
    ".set_global_buffer .set_l2_cache_hint .set_shape_info .set_size .set_user_tag .set_value .shape .vacant_in_que "
    ".create_local .alloc_tensor .deque": "",
    ".init_buffer": "que:TQueBind num len | buf:TBuf num",
    "TBufPool.init_buffer": "que:TQueBind num len | buf:TBuf len",
    ".get_with_offset": "size buf_offset! dtype",
    # Copies
    "data_copy": "dst src count | dst src repeat_params | dst src intri_params | dst src repeat_params enhanced_params "
    "| dst src slice_list1:list slice_list2:list dim_value",
    "data_copy_pad": "dst src data_copy_params:DataCopyExtParams pad_params:DataCopyPadExtParams "
    "| dst src data_copy_params:DataCopyParams pad_params:DataCopyPadParams "
    "| dst:GlobalTensor src data_copy_params | dst src data_copy_params nd2nz_params:Nd2NzParams",
    "copy": "dst src mask! repeat_time repeat_params is_set_mask?!",
    # Lane by lane
    "abs bitwise_not exp ln reciprocal relu rsqrt sqrt": f"dst src count | dst src {_REPEATS}",
    "add add_deq_relu add_relu add_relu_cast bitwise_and bitwise_or div fused_mul_add fused_mul_add_relu max min mul "
    "mul_add_dst sub sub_relu sub_relu_cast": f"dst src0 src1 count is_set_mask?! | dst src0 src1 {_REPEATS}",
    "mul_cast": f"dst src0 src1 count | dst src0 src1 {_MASKED}",
    "axpy": f"dst src scalar count | dst src scalar {_REPEATS}",
    "adds leaky_relu maxs mins muls shift_left shift_right": "dst src scalar count is_set_mask?! "
    f"| dst src scalar {_REPEATS}",
    "duplicate": "dst scalar count is_set_mask?! "
    "| dst scalar mask repeat_times dst_block_stride dst_repeat_stride is_set_mask?!",
    # Conversion and selection
    "cast": f"dst src round_mode count | dst src round_mode {_REPEATS}",
    "cast_deq": "dst src count | dst src mask repeat_times repeat_params:UnaryRepeatParams is_set_mask?!",
    "set_deq_scale": "scale | scale offset sign_mode | vdeq vdeq_info",
    "scalar_cast": "",
    "compare": f"dst src0 src1 cmp_mode count | dst src0 src1 cmp_mode {_MASKED} "
    "| src0 src1 cmp_mode mask repeat_params",
    "compare_scalar": f"dst src0 src1_scalar cmp_mode count | dst src0 src1_scalar cmp_mode {_MASKED}",
    "select": f"dst sel_mask src0 / src1 sel_mode:SelMode count | dst sel_mask src0 / src1 sel_mode {_MASKED} "
    "| dst sel_mask src0 / repeat_times repeat_params | dst src0 src1 / * repeat_times repeat_params sel_mode",
    "get_cmp_mask": "dst",
    "set_cmp_mask": "src",
    # Reductions
    "block_reduce_max block_reduce_min block_reduce_sum": f"dst src repeat mask {_STRIDES}",
    "whole_reduce_max whole_reduce_min": f"dst src mask repeat_time {_STRIDES} order?",
    "whole_reduce_sum": f"dst src mask repeat_time {_STRIDES} is_set_mask?!",
    "pair_reduce_sum": f"dst src repeat_time mask {_STRIDES} is_set_mask?!",
    "repeat_reduce_sum": "dst src repeat_time mask dst_blk_stride src_blk_stride dst_rep_stride src_rep_stride "
    "is_set_mask?!",
    "reduce_max reduce_min": "dst src shared_tmp_buffer count cal_index?! "
    "| dst src shared_tmp_buffer mask repeat_time src_rep_stride cal_index?!",
    "reduce_sum": "dst src shared_tmp_buffer count | dst src shared_tmp_buffer mask repeat_time src_rep_stride",
    # Gather, transpose and sort
    "gather": "dst src src_offset src_base count | dst src src_offset src_base mask repeat_times dst_rep_stride",
    "gatherb": "dst src0 offset repeat_times repeat_params",
    "brcb": "dst src0 repeat_times repeat_params",
    "gather_mask": "dst src0 src1_pattern! reduce_mode mask params gather_mask_mode?",
    "bilinear_interpolation": "dst src0 src0_offset src1 mask h_repeat repeat_mode dst_blk_stride v_r_offset v_repeat "
    "shared_tmp_buffer",
    "transpose": "dst src | dst src shared_tmp_buffer params",
    "trans_data_to_5hd": "dst_or_list src_or_list params",
    "sort32": "dst src0 src1 repeat_time",
    "sort": "dst concat index tmp repeat_time is_full_sort?!",
    "mrg_sort": "dst sort_list:MrgSortSrcList params "
    "| dst sort_list:MrgSortSrcList element_count_list sorted_num valid_bit repeat_time is_exhausted_suspension?!",
    "get_sort_len": "elem_count",
    "get_sort_offset": "elem_offset",
    "MrgSortSrcList get_gather_mask_remain_count get_mrg_sort_result": "",
    # Registers and synchronisation
    "get_store_atomic_config init_soc_state reset_mask set_atomic_none set_mask_count set_mask_norm set_pad_value": "",
    "set_atomic_add set_atomic_max set_atomic_min set_atomic_type": "dtype",
    "set_store_atomic_config": "atomic_type atomic_op",
    "set_vector_mask": "length * dtype mode | mask_high mask_low * dtype mode",
    "set_flag wait_flag": "event event_id?",
    "pipe_barrier": "pipe",
    "data_sync_barrier": "arg0",
    "data_cache_clean_and_invalid": "entire_type dst:GlobalTensor dcci_dst?",
    "sync_all": "gm_workspace? ub_workspace? used_cores? is_aiv_only?!",
    "ib_set ib_wait": "gm_workspace ub_workspace block_idx event_id is_aiv_only?!",
    "notify_next_block wait_pre_block": "gm_workspace ub_workspace",
    "cross_core_set_flag cross_core_wait_flag": "flag_id mode_id! pipe",
    # System and debugging
    "DEFAULT_C0_SIZE ONE_BLK_SIZE ascend_is_aic ascend_is_aiv data_cache_preload get_block_idx get_block_num "
    "get_data_block_size_in_bytes get_icache_preload_status get_program_counter get_sub_block_idx get_sub_block_num "
    "get_sys_workspace get_system_cycle get_task_ratio icache_preload metrics_prof_start metrics_prof_stop "
    "print_time_stamp printf property set_sys_workspace trap": "",
    "get_arch_version": "core_version",
    "count_bits_cnt_same_as_sign_bit scalar_count_leading_zero": "value_in",
    "scalar_get_count_of_value scalar_get_sff_value": "value_in count_value!",
    "dump_tensor": "tensor desc dump_size shape_info?",
    "dump_acc_chk_point": "tensor index count_off dump_size",
    # Parameters and enumerations
    "BinaryRepeatParams BrcbRepeatParams CopyRepeatParams DataCopyEnhancedParams DataCopyExtParams "
    "DataCopyPadExtParams DataCopyPadParams DataCopyParams GatherMaskParams GatherRepeatParams MrgSort4Info "
    "Nd2NzParams Nz2NdParamsFull TransDataTo5HDParams TransposeParamsExt UnaryRepeatParams VdeqInfo "
    "get_shape_size": "",
    "SliceInfo": "start_index end_index stride burst_len shape_value?",
    "ShapeInfo": "shape:Array? original_shape:Array? data_format?",
    "AtomicDtype AtomicOp BlockMode CMPMODE CacheLine CacheMode CacheRwMode DataFormat DcciDst DeqScale GatherMaskMode "
    "HardEvent Hardware MaskMode MemDsbT PipeID ReduceOrder RoundMode SelMode TPosition TransposeType pad_t": "",
    # The library
    "adv adv.QuantConfig adv.RmsNormTiling adv.SoftmaxTiling": "",
    "adv.acos adv.acosh adv.asin adv.asinh adv.atan adv.atanh adv.ceil adv.cos adv.cosh adv.digamma adv.erf adv.erfc "
    "adv.floor adv.frac adv.lgamma adv.log adv.round adv.sign adv.sin adv.sinh adv.tan adv.tanh "
    "adv.trunc": f"dst src count? {_SCRATCH}",
    "adv.exp": f"dst src count taylor_expand_level {_SCRATCH}",
    "adv.power adv.xor": f"dst src0:LocalTensor src1:LocalTensor count? {_SCRATCH}",
    "adv.axpy": f"dst src scalar count {_SCRATCH}",
    "adv.quant": "dst src scale:number offset:number count? temp_buffer? reuse_source?! config?",
    "adv.rmsnorm": "dst src gamma epsilon tiling temp_buffer? basic_block?!",
    "adv.softmax": "dst sum max src tiling temp_buffer? reuse_source?! basic_block?! data_format_nz?!",
    "adv.concat": "dst src tmp repeat_time",
    "adv.extract": "dst_value dst_index src repeat_time",
}
NAMES = {name: forms for names, forms in _FORMS.items() for name in names.split()}

# pyasc keeps these in its submodules, not in `asc` itself.
IN_SUBMODULES = frozenset(
    "Field KernelType KnownTypes PlainValue RuntimeFloat RuntimeInt Struct StructField bit bool_ int1".split()
)

_PARAMETER = re.compile(r"(\w+)(?::(\w+))?(\?)?(!)?")
_Parameter = inspect.Parameter


@cache
def forms_of(name: str) -> list[inspect.Signature]:
    """Each annotation is a pair: the name of the one class that it takes, and whether it must be compile-time."""

    def signature(form: str) -> inspect.Signature:
        parameters: list[_Parameter] = []
        kind: Any = _Parameter.POSITIONAL_ONLY if "/" in form else _Parameter.POSITIONAL_OR_KEYWORD
        for word in form.split():
            if match := _PARAMETER.fullmatch(word):
                name, only, optional, fixed = match.groups("")
                default = None if optional else _Parameter.empty
                parameters.append(_Parameter(name, kind, default=default, annotation=(only, bool(fixed))))
            else:
                kind = _Parameter.KEYWORD_ONLY if word == "*" else _Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature(parameters)

    return [signature(form) for form in NAMES[name].split("|") if form]


def shown(form: inspect.Signature) -> str:
    """Such as "(dst, src, [count])", where count may be left out."""
    words = []
    for name, parameter in form.parameters.items():
        word = name + f": {parameter.annotation[0]}" * bool(parameter.annotation[0])
        word += "=..." * (parameter.kind is parameter.KEYWORD_ONLY)
        words.append(word if parameter.default is parameter.empty else f"[{word}]")
    return f"({', '.join(words)})"


def name_of(value: Any) -> str:
    """The name in this table of one of tilemu's functions or classes."""
    name = str(value.__name__).replace("SoftMaxTiling", "SoftmaxTiling")
    home = value.call.forms[0].function if hasattr(value, "call") else value
    return f"adv.{name}" if home.__module__.startswith(("tilemu.kernels", "tilemu.tiling")) else name
