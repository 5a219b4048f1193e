"""What tilemu leaves out. Using any of it gives one clear error."""

from typing import Any, NoReturn

from tilemu.emulator.reporting import out_of_scope

_CUBE = "it belongs to the cube core"
_OLDER = "the Atlas A2 does not have it"
_RAW = "it needs raw GM addresses or C++ code"

REASONS: dict[str, str] = {
    name: reason
    for reason, names in {
        _CUBE: "BatchMode CO2Layout CubeFormat DataCopyCO12DstParams FixpipeConfig FixpipeParamsV220 "
        "InitConstValueParams IterateMode IterateOrder LayoutMode LoadData2DParams LoadData2DParamsV2 "
        "LoadData2dTransposeParams LoadData2dTransposeParamsV2 LoadData3DParamsV1 LoadData3DParamsV2 "
        "LoadData3DParamsV2Pro LoadDataRepeatParam MatmulConfigMode MmadParams QuantModes ScheduleType "
        "TOTAL_L0C_SIZE TOTAL_L1_SIZE fixpipe init_const_value load_data load_data_with_sparse "
        "load_data_with_transpose mmad mmad_with_sparse set_fix_pipe_pre_quant_flag set_hf32_mode "
        "set_hf32_trans_mode set_load_data_boundary set_load_data_padding_value set_load_data_repeat "
        "set_mm_layout_transform",
        "it belongs to image preprocessing (AIPP)": "AippChannelPaddingParams AippColorSpaceConvParams "
        "AippDataTypeConvParams AippInputFormat AippPaddingParams AippParams AippSingleLineParams AippSwapParams "
        "LoadImageToLocalParams load_image_to_local set_aipp_functions",
        "it belongs to communication between cards (HCCL)": "get_hccl_context set_hccl_context",
        _OLDER: "mrg_sort4 proposal_concat proposal_extract rp_sort16 scatter",
        _RAW: "ListTensorDesc TensorDesc inline",
        "it sets a hardware watchpoint": "CheckLocalMemoryIAParam check_local_memory_ia",
    }.items()
    for name in names.split()
}


class Unsupported:
    """Stands for a name that may appear in an annotation or an import, but cannot be used."""

    def __init__(self, name: str, reason: str = _CUBE) -> None:
        self._name, self._reason = name, reason

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        out_of_scope(self._name, self._reason)

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        return Unsupported(f"{self._name}.{attribute}", self._reason)
