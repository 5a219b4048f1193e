"""pyasc's `asc.lib.runtime.support`: the questions that `device_info` takes."""

from enum import Enum


class CoreType(Enum):
    AiCore = "AiCore"
    VectorCore = "VectorCore"
    CubeCore = "CubeCore"
    AiCpu = "AiCpu"


_MODULES = "SYSTEM AICPU CCPU DCPU AICORE TSCPU PCIE VECTOR_CORE HOST_AICPU".split()
_QUESTIONS = "ENV VERSION MASTERID CORE_NUM OS_SCHED IN_USED ERROR_MAP OCCUPY ID IP ENDIAN".split()

DeviceModuleType = Enum("DeviceModuleType", [f"RT_MODULE_TYPE_{name}" for name in _MODULES], start=0)  # type: ignore[misc]
DeviceInfoType = Enum(  # type: ignore[misc]
    "DeviceInfoType",
    {f"INFO_TYPE_{name}": number for number, name in enumerate(_QUESTIONS)} | {"INFO_TYPE_CUBE_NUM": 0x775A5A5A},
)
