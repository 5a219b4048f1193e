"""The registers that change what an instruction means."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Final

from tilemu.emulator.dtypes import DType
from tilemu.emulator.sites import Site

FULL_MASK = (1 << 128) - 1
INHERITED_MASK = -1  # whatever the previous kernel left; here it lets every lane take part


@dataclass(eq=False)
class Modes:
    """Equal modes are one object, so a decoded call is looked up by identity. Floats in them are `Float`s."""

    mask: Final[int] = INHERITED_MASK  # one bit for each lane, or in counter mode the number of elements
    counter: Final[Site | None] = None  # the call that switched counter mode on
    atomic: Final[tuple[str, Site] | None] = None  # "add", "max" or "min", and the call that switched it on
    atomic_type: Final[DType | None] = None
    store_atomic: Final[tuple[int, int]] = (0, 0)
    pad_value: Final[float | bytes | None] = None  # a number takes the type of the copy that uses it
    deq: Final[tuple[Any, ...] | None] = None  # the arguments of set_deq_scale

    def changed(self, changes: dict[str, Any]) -> "Modes":
        return _interned(*(vars(self) | changes).values())


_interned = lru_cache(maxsize=4096)(Modes)
DEFAULT_MODES = Modes().changed({})
