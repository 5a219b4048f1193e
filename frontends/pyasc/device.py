"""pyasc's `asc.lib.runtime`. There is one device, and every launch has ended when its call returns."""

from tilemu.emulator.settings import current_settings
from tilemu.frontends.pyasc.device_support import CoreType, DeviceInfoType, DeviceModuleType

__all__ = [
    "CoreType",
    "DeviceInfoType",
    "DeviceModuleType",
    "current_device",
    "current_platform",
    "current_stream",
    "device_count",
    "device_info",
    "is_available",
    "is_initialized",
    "is_model",
    "set_device",
    "synchronize",
    "synchronize_device",
]


def current_platform() -> str:
    return current_settings().chip.name


def current_stream(device: object = None) -> None:
    """Streams make no difference, so there are none."""


def current_device() -> int:
    return 0


def device_count() -> int:
    return 1


def device_info(module_type: DeviceModuleType, info_type: DeviceInfoType, device_id: int | None = None) -> int:
    """The number of the chip's vector cores, or of its AI cores, which each have a cube unit."""
    chip = current_settings().chip
    answers = {
        ("RT_MODULE_TYPE_VECTOR_CORE", "INFO_TYPE_CORE_NUM"): chip.cores,
        ("RT_MODULE_TYPE_AICORE", "INFO_TYPE_CORE_NUM"): chip.ai_cores,
        ("RT_MODULE_TYPE_AICORE", "INFO_TYPE_CUBE_NUM"): chip.ai_cores,
    }
    question = DeviceModuleType(module_type).name, DeviceInfoType(info_type).name
    if question not in answers:
        raise NotImplementedError(f"device_info knows only the numbers of cores, not {question[1]} of {question[0]}")
    return answers[question]


def is_available() -> bool:
    return True


is_initialized = is_model = is_available


def set_device(device: object) -> None:
    """Every id names the one emulated device."""


def synchronize(device: object = None) -> None:
    """Nothing is ever pending."""


synchronize_device = synchronize
