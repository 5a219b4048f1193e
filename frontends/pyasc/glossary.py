"""What the parameters of the calls mean, and in which units. The docstrings are made from it."""

# A key lists parameter names. `call.name` is for one call, or with a star for a family, and wins over `name`.
_ENTRIES = {
    "count cal_count": "The number of elements.",
    "mask": "The lanes of each repeat: how many, or two 64-bit words of bits, low first. In counter mode, elements.",
    "repeat repeat_time repeat_times": "The number of repeats. A repeat is 256 bytes: 8 blocks of 32.",
    "repeat_params": "The steps between blocks and between repeats, in 32-byte blocks.",
    "is_set_mask": "False keeps the mask that `set_vector_mask` set.",
    "dst_blk_stride dst_block_stride src_blk_stride": "The step between the blocks of a repeat, in 32-byte blocks.",
    "dst_rep_stride dst_repeat_stride src_rep_stride": "The step between repeats, in 32-byte blocks.",
    "*reduce*.dst_rep_stride": "The step between repeats, in units of one repeat's results.",
    "repeat_reduce_sum.dst_blk_stride": "Not used.",
    "scalar src1_scalar first_value": "A number, converted to the type of the elements.",
    "temp_buffer shared_tmp_buffer tmp": "Scratch in the UB, which the call overwrites.",
    "reuse_source is_reuse_source": "Whether the call may overwrite its source.",
    # Copies
    "data_copy.repeat_params": "The bursts. Their length and the gaps between them count 32-byte blocks.",
    "intri_params": "The bursts, or a change between ND and NZ; each struct gives its own units.",
    "slice_list1": "One slice for each axis of dst, innermost first, in elements.",
    "slice_list2": "The same for src.",
    "dim_value": "The number of axes.",
    "data_copy_params": "The bursts. Their length counts bytes; gaps count bytes in GM and 32-byte blocks in the UB.",
    "pad_params": "The elements to add before and after each burst, and their value.",
    # Conversion and selection
    "set_deq_scale.offset quant.offset": "Added to each element after scaling.",
    "sign_mode": "True for int8 results, False for uint8.",
    "is_vec_deq": "Whether each of 16 lanes has its own scale.",
    "half_block": "True puts the results in the upper 16 bytes of each block, False in the lower.",
    "sel_mask": "One bit for each lane.",
    # Gathers and sorting
    "src_offset src0_offset gatherb.offset": "uint32 offsets into the source, in bytes.",
    "src_base": "Added to each offset, in bytes.",
    "src1_pattern": "One bit for each element, or a pattern: 1 and 2 keep one element of two, 3 to 6 of four, 7 all.",
    "reduce_mode": "False takes 256 bytes a repeat, True `mask` elements.",
    "gather_mask.mask": "With `reduce_mode`, the number of elements in each repeat.",
    "h_repeat": "The number of 256-byte repeats that are summed into one.",
    "v_repeat": "The number of such sums.",
    "v_r_offset": "The step between the sums in dst, in elements.",
    "repeat_mode": "False takes one weight for each repeat, True one for each block.",
    "*sort*.repeat_time extract.repeat_time": "The number of repeats, of 32 scores each.",
    "mrg_sort.repeat_time": "The number of merges.",
    "concat.repeat_time": "The number of repeats, of 16 scores each.",
    "element_count_list": "The length of each list, in 8-byte records.",
    "sorted_num": "Not written: `get_mrg_sort_result` gives the records taken from each list.",
    "dst_list src_list": "16 tensors, or 16 UB addresses in bytes.",
    "valid_bit": "One bit for each list in use: 3, 7 or 15.",
    "is_exhausted_suspension": "Whether to stop as soon as one list is used up.",
    "elem_count elem_offset": "A number of 8-byte records.",
    # Registers, synchronisation and debugging
    "mask_high": "One bit for each of the lanes 64 to 127.",
    "mask_low": "One bit for each of the lanes 0 to 63. In counter mode, the number of elements.",
    "length": "The number of lanes in each repeat. In counter mode, the number of elements.",
    "event_id": "Tells apart the flags of one event.",
    "flag_id": "Tells apart the flags between cores.",
    "mode_id": "The group that meets: 0 is all cores, 1 the vector cores of a block.",
    "used_cores": "The number of cores that meet; 0 is all.",
    "block_idx": "The index of the core whose flag it is.",
    "value_in": "A 64-bit integer.",
    "count_value": "The bit to look for: 0 or 1.",
    "desc dump_acc_chk_point.index": "A number that labels the output.",
    "dump_size": "The number of elements.",
    "count_off": "The first element.",
    # The library
    "broadcast.dst_shape broadcast.src_shape *reduce*.shape": "The length of each axis, in elements.",
    "antiquant.k": "The length of the axis along which a scale is shared, in elements.",
    "taylor_expand_level": "The number of Taylor terms.",
    "tiling": "The split into tiles that the host computed; its lengths count elements.",
    "shape_info softmax_shape_info": "The shape in elements, with and without padding. None takes the tensor's own.",
    "*softmax*.sum *softmax*.max": "One value for each row, repeated over a 32-byte block.",
    "basic_block is_basic_block": "Whether to take the quicker path, which only some shapes allow.",
    "data_format_nz is_data_format_nz": "Whether the tensors are in the NZ layout.",
}
_MEANINGS = {name: text for names, text in _ENTRIES.items() for name in names.split()}


def meaning(call: str, parameter: str) -> str:
    """Empty for a parameter that its name and type explain."""
    families = (f"*{family}*" for family in ("reduce", "softmax", "sort") if family in call)
    keys = (*(f"{owner}.{parameter}" for owner in (call, *families)), parameter)
    return next((_MEANINGS[key] for key in keys if key in _MEANINGS), "")
