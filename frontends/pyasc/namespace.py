"""The public names of the kernel language, by topic."""

from importlib import import_module
from types import ModuleType
from typing import Any

from tilemu.emulator import table
from tilemu.emulator.runtime import enums, params
from tilemu.frontends.pyasc.datatypes import KnownTypes
from tilemu.frontends.pyasc.functions import as_function


def _from(**modules: str) -> dict[str, Any]:
    return {
        name: getattr(import_module(f"tilemu.frontends.pyasc.{module}"), name)
        for module, names in modules.items()
        for name in names.split()
    }


def _classes_in(module: ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__}


# These join the call table's rows of a topic, or take their place.
_OWN_CALLS = {
    "Conversion": _from(builtin_calls="scalar_cast"),
    "Gather, transpose and sort": _from(builtin_calls="gather_mask", params="MrgSortSrcList"),
    "Registers": _from(builtin_calls="set_pad_value"),
    "Synchronisation": _from(builtin_calls="pipe_barrier set_flag wait_flag"),
    "System and debugging": _from(
        builtin_calls="DEFAULT_C0_SIZE ONE_BLK_SIZE ascend_is_aic ascend_is_aiv data_cache_preload get_sys_workspace "
        "icache_preload metrics_prof_start metrics_prof_stop print_time_stamp printf property set_sys_workspace"
    ),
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
    **{
        topic: {name: as_function(call) for name, call in calls.items()} | _OWN_CALLS.get(topic, {})
        for topic, calls in table.TOPICS.items()
    },
    "Parameters": _classes_in(params) | _from(params="DataCopyPadExtParams ShapeInfo get_shape_size"),
    "Enumerations": _classes_in(enums),
}
NAMES = {name: value for names in TOPICS.values() for name, value in names.items()}
