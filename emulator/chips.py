"""The chip table. Everything that differs between SoCs is a field here."""

import re
from dataclasses import dataclass, replace

KIB = 1024
BLOCK = 32  # bytes; the grid of the Unified Buffer (UB)
REPEAT = 256  # bytes that a vector instruction handles at a time
LIBRARY_SCRATCH = 8 * KIB  # the top of the UB, which a few instructions use for themselves


def round_up(size: int, unit: int = BLOCK) -> int:
    return -(-size // unit) * unit


@dataclass(frozen=True, kw_only=True)
class Chip:
    name: str
    family: str  # the column of the dispatch table
    arch: int
    ub_bytes: int
    cores: int
    bfloat16: bool = True
    orders_integers: bool = False  # whether compare takes integers with more than EQ
    softmax_in_chunks: bool = True  # False: the library takes all rows at once and needs scratch for all
    clock_mhz: int | None = None  # None: no timing model
    l2_mib: int | None = None


_910 = Chip(name="Ascend910", family="910", arch=1001, ub_bytes=256 * KIB, cores=32, bfloat16=False)
_910B = Chip(name="Ascend910B1", family="910B", arch=2201, ub_bytes=192 * KIB, cores=48, clock_mhz=1850, l2_mib=192)

# The vendor documents no core count for 910, 310P and 910_93, nor one for all 950 parts, and no clock or
# L2 size for 910_93: those are assumed.
CHIPS = (
    _910,
    replace(_910, name="Ascend310P", family="310P", arch=2002, cores=8),
    _910B,
    replace(_910B, name="Ascend910B2", clock_mhz=1800),
    replace(_910B, name="Ascend910B3", cores=40, clock_mhz=1800),
    replace(_910B, name="Ascend910B4", cores=40, clock_mhz=1650, l2_mib=96),
    replace(_910B, name="Ascend910_93", family="910_93", clock_mhz=1800),
    Chip(
        name="Ascend950",
        family="950",
        arch=3510,
        ub_bytes=248 * KIB,
        cores=64,
        orders_integers=True,
        softmax_in_chunks=False,
    ),
)
DEFAULT_SOC = "Ascend910B1"

_BY_NAME = {chip.name.upper().removeprefix("ASCEND"): chip for chip in CHIPS} | {"910B": _910B}
# Part numbers such as 910B2C, 910B4-1, 910_9382, 310P3 and 950PR stand for their table entry.
_PART_NUMBER = re.compile(r"(910B\d)(?:C|_\d)|(910_93)\d\d|(310P)\d|(950)(?:PR|DT)\w*|(910)A")


def find_chip(soc: str | Chip) -> Chip:
    """The chip with this SoC name, in any letter case, with or without the `Ascend` prefix."""
    if isinstance(soc, Chip):
        return soc
    if not isinstance(soc, str):
        raise TypeError(f"soc must be a name such as {DEFAULT_SOC!r}, not {soc!r}")
    name = soc.upper().strip().removeprefix("ASCEND").replace("-", "_").strip(" _")
    if part := _PART_NUMBER.fullmatch(name):
        name = next(filter(None, part.groups()))
    if name not in _BY_NAME:
        raise ValueError(f"unknown SoC {soc!r}; choose from {', '.join(chip.name for chip in CHIPS)}")
    return _BY_NAME[name]
