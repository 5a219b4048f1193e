"""Which element types an instruction takes on a chip."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from tilemu.emulator.chips import Chip
from tilemu.emulator.dtypes import BFLOAT16, INT4, DType

Pairs = frozenset[tuple[DType, DType]]

_SHORT: dict[str, DType] = {
    "i4": INT4,
    "bf16": BFLOAT16,
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
}


@cache
def pairs(spec: str) -> Pairs:
    """The (destination, source) pairs of "f16 f32 f16>f32", where > leads from source to destination."""
    split = (word.split(">") for word in spec.split())
    return frozenset((_SHORT[names[-1]], _SHORT[names[0]]) for names in split)


@cache
def types_on(name: str, on_a2: Pairs, chip: Chip) -> Pairs:
    def listed_in(changes: Mapping[str, str]) -> Pairs:
        return pairs(" ".join(spec for names, spec in changes.items() if name in names.split()))

    types = (on_a2 | listed_in(chip.added_types)) - listed_in(chip.removed_types)
    return types if chip.bfloat16 else frozenset(pair for pair in types if BFLOAT16 not in pair)
