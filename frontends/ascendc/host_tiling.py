"""The vendor's tiling functions, for hosts and for kernels. They give a type by its size in bytes."""

from typing import Any

from tilemu import tiling
from tilemu.emulator.chips import Chip
from tilemu.emulator.sites import Site
from tilemu.frontends.ascendc import structs
from tilemu.tiling import SoftMaxTiling

_LARGE = 1 << 16  # elements; at this size scratch grows in proportion


def _dtype(size: int, is_int: bool = False) -> str:
    if size not in (1, 2, 4, 8):
        raise ValueError(f"the size of a type is {size} bytes; it must be 1, 2, 4 or 8")
    return f"{'int' if is_int or size in (1, 8) else 'float'}{8 * size}"


def _options(options: dict[str, Any]) -> dict[str, Any]:
    options |= {name: _dtype(size) for name, size in options.items() if name.endswith(("_dtype", "accumulator"))}
    if "nz" in options:
        options["layout"] = "NZ" if options.pop("nz") else "ND"
    return options


class TilingCalls:
    """The calls of tiling_api.h."""

    target: Chip

    def tiling(self, site: Site, api: str, shape: tuple[int, ...], *args: Any, **options: Any) -> bytes:
        """If there are `args`, the first is the size of the type."""
        found = getattr(tiling, f"{api}_tiling")(shape, *map(_dtype, args[:1]), *args[1:], **_options(options))
        return structs.write(structs.STRUCT_NAMES[type(found)], found)

    def tmp_size(
        self, site: Site, api: str, shape: tuple[int, ...], size: int, is_int: bool = False, **options: Any
    ) -> tuple[int, int]:
        return tiling.tmp_size(api, shape, _dtype(size, is_int), self.target, **_options(options))

    def tmp_factors(self, site: Site, api: str, size: int) -> tuple[int, int]:
        """How many buffers of the input's size a call takes, and how many bytes beside them."""
        return divmod(self.tmp_size(site, api, (_LARGE,), size)[1], _LARGE * size)

    def is_basic_block(self, site: Site, given: SoftMaxTiling, size: int) -> bool:
        return tiling.is_basic_block_in_softmax(given, _dtype(size))

    def chip(self, site: Site, field: str) -> int | bytes:
        value = getattr(self.target, field)
        return value.encode() if isinstance(value, str) else int(value)
