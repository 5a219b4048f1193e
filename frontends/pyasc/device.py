"""pyasc's `asc.lib.runtime`. There is one device, and every launch has ended when its call returns."""

from tilemu.emulator.settings import current_settings

__all__ = [
    "current_device",
    "current_platform",
    "current_stream",
    "device_count",
    "is_available",
    "is_initialized",
    "is_model",
    "set_device",
    "synchronize",
]


def current_platform() -> str:
    return current_settings().chip.name


def current_stream(device: object = None) -> None:
    """Streams make no difference, so there are none."""


def current_device() -> int:
    return 0


def device_count() -> int:
    return 1


def is_available() -> bool:
    return True


is_initialized = is_model = is_available


def set_device(device: object) -> None:
    """Every id names the one emulated device."""


def synchronize(device: object = None) -> None:
    """Nothing is ever pending."""
