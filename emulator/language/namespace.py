"""The public names of the kernel language, by topic."""

from importlib import import_module
from typing import Any

from tilemu.emulator.language import enums, reductions, vector
from tilemu.emulator.language.datatypes import KnownTypes


def _from(**modules: str) -> dict[str, Any]:
    return {
        name: getattr(import_module(f"tilemu.emulator.language.{module}"), name)
        for module, names in modules.items()
        for name in names.split()
    }


TOPICS: dict[str, dict[str, Any]] = {
    "Kernels and scalars": _from(
        jit="jit",
        control="ConstExpr array ceildiv range static_assert static_range",
        scalars="PlainValue RuntimeFloat RuntimeInt number",
        struct="Field Struct StructField",
    ),
    "Element types": _from(datatypes="DataType KnownTypes")
    | {name: dtype for name, dtype in vars(KnownTypes).items() if not name.startswith("_")},
    "Tensors and buffers": _from(
        global_tensor="GlobalAddress GlobalTensor",
        local_tensor="LocalTensor",
        queues="TBuf TQue TQueBind",
        allocators="LocalMemAllocator LocalTensorAuto TBufPool TPipe get_tpipe_ptr pop_stack_buffer",
    ),
    "Copies": _from(copies="data_copy data_copy_pad"),
    "Lane by lane": vector.CALLS,
    "Conversion": _from(casts="cast cast_deq scalar_cast set_deq_scale"),
    "Compare and select": _from(selection="compare compare_scalar get_cmp_mask select set_cmp_mask"),
    "Reductions": reductions.CALLS,
    "Gather, transpose and sort": _from(
        gathers="bilinear_interpolation brcb gather gather_mask gatherb get_gather_mask_remain_count",
        transposes="trans_data_to_5hd transpose",
        sorting="MrgSortSrcList get_mrg_sort_result get_sort_len get_sort_offset mrg_sort sort sort32",
    ),
    "Registers": _from(
        registers="get_store_atomic_config init_soc_state reset_mask set_atomic_add set_atomic_max set_atomic_min "
        "set_atomic_none set_atomic_type set_mask_count set_mask_norm set_pad_value set_store_atomic_config "
        "set_vector_mask"
    ),
    "Synchronisation": _from(
        sync="cross_core_set_flag cross_core_wait_flag data_cache_clean_and_invalid data_sync_barrier ib_set ib_wait "
        "notify_next_block pipe_barrier set_flag sync_all wait_flag wait_pre_block"
    ),
    "System and debugging": _from(
        system="DEFAULT_C0_SIZE ONE_BLK_SIZE ascend_is_aic ascend_is_aiv count_bits_cnt_same_as_sign_bit "
        "data_cache_preload get_arch_version get_block_idx get_block_num get_data_block_size_in_bytes "
        "get_icache_preload_status get_program_counter get_sub_block_idx get_sub_block_num get_sys_workspace "
        "get_system_cycle get_task_ratio icache_preload metrics_prof_start metrics_prof_stop print_time_stamp property "
        "scalar_count_leading_zero scalar_get_count_of_value scalar_get_sff_value set_sys_workspace trap",
        printing="dump_acc_chk_point dump_tensor printf",
    ),
    "Parameters": _from(
        params="BinaryRepeatParams BrcbRepeatParams CopyRepeatParams DataCopyEnhancedParams DataCopyExtParams "
        "DataCopyPadExtParams DataCopyPadParams DataCopyParams GatherMaskParams GatherRepeatParams MrgSort4Info "
        "Nd2NzParams Nz2NdParamsFull ShapeInfo SliceInfo TransDataTo5HDParams TransposeParamsExt UnaryRepeatParams "
        "VdeqInfo get_shape_size"
    ),
    "Enumerations": {
        name: enum for name, enum in vars(enums).items() if getattr(enum, "__module__", "") == enums.__name__
    },
}
NAMES = {name: value for names in TOPICS.values() for name, value in names.items()}
