"""The generated part of a project's headers, and the compiler's options for all of them."""

from functools import cache as once
from pathlib import Path

from tilemu.frontends.ascendc import graph
from tilemu.frontends.ascendc.header import folder_of

INCLUDE = Path(__file__).parent / "include"

# Our first header has all that these hold, so they are empty.
_VENDOR_HEADERS = {
    "register": "op_def_registry op_def op_impl_registry device_op_impl_registry",
    "exe_graph/runtime": "tiling_context tiling_parse_context infer_shape_context infer_shape_range_context "
    "infer_datatype_context shape storage_shape tensor",
    "runtime": "continuous_vector infer_shape_context storage_shape",
    "graph": "types c_types tensor operator operator_reg utils/type_utils",
    "platform": "platform_info platform_infos_def soc_spec",
    "log": "log ops_log",
    "op_common/log": "log",
    "ascendc/host_api/tiling": "template_argument",
    "tiling": "template_argument",
    "op_kernel": "math_util platform_util",
    "op_api": "op_util",
    "atvoss/elewise": "elewise_tiling",
    "aclnn/opdev": "platform",
    "tiling/broadcast": "broadcast_tiling",
    "op_host": "tiling_base_util tiling_base_class tiling_base tiling_util tiling_templates_registry "
    "math_tiling_templates_registry infershape_elewise_util infershape_broadcast_util",
    "": "infershape_elewise_util infershape_broadcast_util infershape_reduce_util",
    **dict.fromkeys(
        ["util", "op_host/util", "op_common/op_host/util"],
        "math_util platform_util shape_util const_util fp16 bfloat16 opbase_export",
    ),
}
_COMPLAINTS = "DTYPE FORMAT SHAPE SHAPEDIM SHAPESIZE VALUE LISTSIZE TENSORNUM"
_KEY_VALUES = (
    "UI_RANGE=0 UI_LIST=1 UI_MIX=2 1_BW=1 2_BW=2 4_BW=4 8_BW=8 "
    "AIV_ONLY=0 AIC_ONLY=1 MIX_AIV_1_0=4 MIX_AIC_1_0=5 MIX_AIC_1_1=6 MIX_AIC_1_2=7 AICORE=8 VECTORCORE=9"
)


def options(*first: str) -> tuple[str, ...]:
    """Each source is to start with these files."""
    included = (option for file in first for option in ("-include", file))
    return "-isystem", str(INCLUDE), "-isystem", str(folder_of(_files())), *included


@once
def _files() -> dict[str, str]:
    files = {str(Path(folder, f"{name}.h")): "" for folder, names in _VENDOR_HEADERS.items() for name in names.split()}
    key_values = [f"#define ASCENDC_TPL_{value.replace('=', ' ')}" for value in _KEY_VALUES.split()]
    logs = [f"#define {name} TILEMU_QUIET" for name in ("OP_LOGD", "OP_LOGI", "OP_LOGW", "OP_EVENT")]
    for about in _COMPLAINTS.split():
        names = [f"FOR_INVALID_{about}{ending}" for ending in ("", "_WITH_REASON", "S_WITH_REASON")]
        names += [f"WITH_INVALID_{part}_{about}" for part in ("INPUT", "OUTPUT")]
        logs += [f'#define OP_LOGE_{name}(...) TILEMU_COMPLAIN("{about.lower()}", __VA_ARGS__)' for name in names]
    return files | {
        "tilemu_key_values.h": "\n".join([*key_values, graph.macros("C_")]),
        "tilemu_log_macros.h": "\n".join(logs),
    }
