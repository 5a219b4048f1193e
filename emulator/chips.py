"""The chip table. Everything that differs between SoCs is a field here."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

KIB = 1024
BLOCK = 32  # bytes; the grid of the Unified Buffer (UB)
REPEAT = 256  # bytes that a vector instruction handles at a time
LIBRARY_SCRATCH = 8 * KIB  # the top of the UB, which a few instructions use for themselves


def round_up(size: int, unit: int = BLOCK) -> int:
    return -(-size // unit) * unit


@dataclass(frozen=True, kw_only=True)
class Chip:
    """The defaults are those of the Atlas A2, which the instruction table and the library's rules describe."""

    name: str
    family: str
    arch: int
    ub_bytes: int
    cores: int
    clock_mhz: int | None = None  # None: no timing model
    l2_mib: int | None = None

    bfloat16: bool = True
    added_types: Mapping[str, str] = field(default_factory=dict)  # by instructions, as `isa.types.pairs` reads them
    removed_types: Mapping[str, str] = field(default_factory=dict)
    orders_integers: bool = False  # whether compare takes integers with more than EQ
    bfloat16_operators: tuple[str, ...] = ("exp", "log", "asinh", "atan")  # whose AI Core kernel takes bfloat16

    softmax_in_chunks: bool = True  # False: the library takes all rows at once and needs scratch for all
    softmax_rounding: str = "ROUND"  # of half results: ROUND sends ties away from zero, and RINT to even
    softmax_repeat_limit: bool = True  # whether its ND reductions count repeats in 8 bits, and so drop columns
    math_buffers: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # (half, float), where not as usual
    power_buffers: Mapping[str, int] = field(default_factory=lambda: {"float16": 14, "float32": 4, "int32": 6})

    def __hash__(self) -> int:
        return hash(self.name)


_EVERY = "i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32"
_910B = Chip(name="Ascend910B1", family="910B", arch=2201, ub_bytes=192 * KIB, cores=48, clock_mhz=1850, l2_mib=192)
_310P = Chip(
    name="Ascend310P",
    family="310P",
    arch=2002,
    ub_bytes=256 * KIB,
    cores=8,
    bfloat16=False,
    removed_types={
        "shift_left shift_right copy gatherb sort32 sort mrg_sort": _EVERY,
        "cast": "i4>f16 i16>f32 i32>i64 f32>i16 f32>f32 i64>i32 i64>f32",
    },
    bfloat16_operators=("log",),
    softmax_rounding="RINT",
    softmax_repeat_limit=False,
    math_buffers={"round": (2, 1)},
    power_buffers={"float16": 16, "float32": 5, "int32": 7},
)
_910 = replace(
    _310P,
    name="Ascend910",
    family="910",
    arch=1001,
    cores=32,
    removed_types={
        **_310P.removed_types,
        "maxs mins leaky_relu add_relu sub_relu fused_mul_add fused_mul_add_relu mul_add_dst brcb gather "
        "gather_mask create_vec_index bilinear_interpolation": _EVERY,
        "add sub mul max min": "i16",
        "adds muls": "i16 i32",
        "relu block_reduce_sum block_reduce_max block_reduce_min pair_reduce_sum whole_reduce_sum "
        "whole_reduce_max whole_reduce_min reduce_sum reduce_max reduce_min": "i32 f32",
        "trans_data_to_5hd": "i32 u32 f32",
    },
)
_950 = Chip(
    name="Ascend950",
    family="950",
    arch=3510,
    ub_bytes=248 * KIB,
    cores=64,
    added_types={
        "add sub max min duplicate select copy brcb gather gatherb gather_mask": _EVERY,
        "adds maxs mins": "i8 u8 bf16 i64 u64",
        "mul": "u16 u32 bf16 i64 u64",
        "muls fused_mul_add": "bf16 i64 u64",
        "div": "i16 u16 i32 u32 i64 u64",
        "abs": "i8 i16 i32 i64",
        "relu": "i64",
        "add_relu sub_relu fused_mul_add_relu mul_add_dst axpy": "i64 u64",
        "bitwise_and bitwise_or bitwise_not shift_left shift_right": "i8 u8 i32 u32 i64 u64",
        "compare": " ".join(f"{name}>{bits}" for name in _EVERY.split() for bits in ("u8", "i8")),
        "create_vec_index": "i8 i64",
        "trans_data_to_5hd": "bf16",
        "whole_reduce_sum whole_reduce_max whole_reduce_min": "i16 u16 i32 u32",
        "reduce_max reduce_min": "i16 u16 i32 u32 i64 u64",
        "reduce_sum": "i32 u32 i64 u64",
        "cast": "i8>i16 i8>i32 u8>u16 u8>u32 i16>u8 i16>i32 i16>u32 u16>u8 u16>u32 f16>bf16 bf16>f16 i32>u8 "
        "i32>u16 u32>u8 u32>i16 u32>u16 i4>i16 i4>bf16 i16>i4",
    },
    orders_integers=True,
    bfloat16_operators=("exp", "log", "atan"),
    softmax_in_chunks=False,
    softmax_rounding="RINT",
    softmax_repeat_limit=False,
    math_buffers={"round": (0, 0), "digamma": (4, 0)},
    power_buffers=_310P.power_buffers,
)

# The vendor documents no core count for 910, 310P and 910_93, nor one for all 950 parts, and no clock or
# L2 size for 910_93: those are assumed.
CHIPS = (
    _910,
    _310P,
    _910B,
    replace(_910B, name="Ascend910B2", clock_mhz=1800),
    replace(_910B, name="Ascend910B3", cores=40, clock_mhz=1800),
    replace(_910B, name="Ascend910B4", cores=40, clock_mhz=1650, l2_mib=96),
    replace(_910B, name="Ascend910_93", family="910_93", clock_mhz=1800),
    _950,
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
