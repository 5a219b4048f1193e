"""Device memory as one launch sees it: the argument behind each address."""

from collections.abc import Callable

from tilemu.emulator.checks.hazards import Hazard
from tilemu.emulator.dtypes import DType
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.machine.launch import Launch
from tilemu.emulator.machine.policy import SyncPolicy
from tilemu.emulator.memory.gm import Argument
from tilemu.emulator.memory.ub import CACHE_LIMIT
from tilemu.emulator.reporting import report
from tilemu.emulator.runtime.tensors import GmView
from tilemu.emulator.sites import Site
from tilemu.frontends.ascendc.device import Allocation, Device

_FLOATS = ("float16", "bfloat16", "float32", "float64")


class CppPolicy(SyncPolicy):
    """The compiler's auto sync knows tensors, and not the raw pointers taken from them."""

    def __init__(self, auto_sync: bool) -> None:
        super().__init__(auto_sync)
        self.raw_sites: set[Site] = set()

    def _is_raw(self, hazard: Hazard) -> bool:
        return hazard.earlier_site in self.raw_sites or current_core().site in self.raw_sites

    def inserts_flag(self, hazard: Hazard) -> bool:
        return super().inserts_flag(hazard) and not self._is_raw(hazard)

    def cure(self, hazard: Hazard) -> str:
        return super().cure(hazard) + " Auto sync does not see raw pointers." * (
            self.auto_sync and self._is_raw(hazard)
        )


class _Views(dict[tuple[int, DType], tuple[GmView, int]]):
    def __init__(self, make: Callable[[int, DType], tuple[GmView, int]]) -> None:
        self._make = make

    def __missing__(self, key: tuple[int, DType]) -> tuple[GmView, int]:
        if len(self) > CACHE_LIMIT:
            self.clear()
        return self.setdefault(key, self._make(*key))


class LaunchMemory:
    def __init__(self, launch: Launch, policy: CppPolicy, device: Device) -> None:
        self.launch, self.policy, self.device = launch, policy, device
        self.arguments: dict[Allocation, Argument] = {}
        self.names: dict[Allocation, str] = {}  # of those that are the kernel's parameters
        self.views = _Views(self._view)  # by a pointer and its type: the view, and the pointer's offset in it

    def add(self, allocation: Allocation, dtype: DType | None = None) -> Argument:
        if allocation.used_as is not None and dtype is not None and dtype.name != "int4":
            allocation.used_as = dtype
        name = self.names.get(allocation, allocation.name)
        argument = self.arguments[allocation] = self.launch.argument(name, allocation.typed())
        return argument

    def find(self, address: int, dtype: DType | None = None) -> tuple[Argument, int]:
        allocation = self.device.nearest(address)
        if allocation is None:
            what = "a null pointer" if address == 0 else f"the address {address:#x}, which is not in device memory,"
            cure = "Call SetGlobalBuffer first, with a pointer from aclrtMalloc or an array argument."
            current_core().halt("out-of-bounds", f"uses {what} as GM", cure)
        if allocation.freed_at:
            summary = f"uses {allocation.name} after {allocation.freed_at} freed it"
            current_core().halt("lifetime", summary, "Free it after the launch.")
        return self.arguments.get(allocation) or self.add(allocation, dtype), address - allocation.address

    def _view(self, address: int, dtype: DType) -> tuple[GmView, int]:
        argument, offset = self.find(address, dtype)
        held, allocation = argument.dtype, self.device.nearest(address)
        is_typed = allocation and allocation.used_as is None and argument.role != "workspace"
        if is_typed and held != dtype and held.name in _FLOATS and dtype.name in _FLOATS:
            cure = f"Pass it as {dtype}; if the bits are meant, pass a view of it as uint8."
            severity = "error" if held.name == "float64" else "warning"  # NumPy's default, which no kernel takes
            report("dtype", f"uses {argument.name}, an array of {held}, as {dtype}", cure, severity=severity)
        return GmView(argument, dtype), offset

    def read(self, address: int, size: int) -> bytes | None:
        """What GM holds, as far as there is any, or None if that is not being computed."""
        allocation = self.device.nearest(address)
        if allocation is None or address < allocation.address or allocation not in self.arguments:
            return b""
        span = slice(address - allocation.address, address - allocation.address + size)
        if self.launch.settings.compute:
            return self.arguments[allocation].bytes[span].tobytes()
        return None if allocation.known is None else allocation.known[span]
