"""pyasc's `asc.runtime.config`."""

from enum import Enum

from tilemu.emulator.chips import CHIPS, PARTS, find_chip
from tilemu.emulator.runtime.enums import KernelType
from tilemu.emulator.settings import process

__all__ = ["Backend", "KernelType", "Platform", "set_platform"]


class Backend(Enum):
    Model = "Model"
    NPU = "NPU"


_NAMES = [chip.name for chip in (*CHIPS, *PARTS)]
Platform = Enum("Platform", {name.replace("-", "_"): name for name in _NAMES})  # type: ignore[misc]


def set_platform(
    backend: Backend | str, soc_version: Platform | str | None = None, device_id: int | None = None, check: bool = True
) -> None:
    """Both backends are the emulator. A chip named by `capture` or `--soc` wins over `soc_version`."""
    Backend(backend)
    if soc_version is not None:
        process.platform = find_chip(soc_version if isinstance(soc_version, str) else soc_version.value)
