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
    cores: int  # those that run a vector kernel
    ai_cores: int  # those with a cube unit
    l2_mib: int
    library_workspace: int = 16 << 20  # bytes at the start of an operator's workspace, which its kernel does not get
    clock_mhz: int | None = None  # None: no timing model

    lacks: frozenset[str] = frozenset()  # calls, and forms of calls, as messages name them
    event_ids: int = 8  # for each pair of pipes
    staged_calls: tuple[str, ...] = ("select", "add_deq_relu")  # which pass data through the top 8 KiB of the UB
    # Whether each vector call is a program over registers. Those run in order, need no help from the scalar pipe or
    # the mask register, and share no code, and so no defect, with the library of the other chips.
    vector_functions: bool = False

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


def _names(listing: str) -> frozenset[str]:
    return frozenset(listing.split(", "))


_EVERY = "i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32"
_910B = Chip(
    name="Ascend910B1", family="910B", arch=2201, ub_bytes=192 * KIB, cores=48, ai_cores=24, l2_mib=192, clock_mhz=1850
)
_910_93 = replace(_910B, name="Ascend910_93", family="910_93", clock_mhz=1800)
_310P = Chip(
    name="Ascend310P",
    family="310P",
    arch=2002,
    library_workspace=2 << 20,
    ub_bytes=256 * KIB,
    cores=8,
    ai_cores=8,
    l2_mib=16,
    lacks=_names(
        "data_copy_pad, set_pad_value, copy, shift_left, shift_right, gatherb, sort32, mrg_sort, get_acc_val, "
        "set_atomic_max, set_atomic_min, set_store_atomic_config, get_store_atomic_config, data_sync_barrier, "
        "cross_core_set_flag, cross_core_wait_flag, get_system_cycle, get_icache_preload_status, "
        "sync_all without workspaces, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX, logic on 32-bit types"
    ),
    staged_calls=("select", "add_deq_relu", "brcb"),
    bfloat16=False,
    removed_types={
        "sort": _EVERY,
        "adv.reduce_sum adv.reduce_mean adv.reduce_prod adv.reduce_max adv.reduce_min adv.reduce_any adv.reduce_all "
        "adv.softmax_flash_v3 adv.trans_data": _EVERY,
        "cast": "i4>f16 i16>f32 i32>i64 f32>i16 f32>f32 i64>i32 i64>f32",
        "compare": "i32>u8 i32>i8",
        "atomics": "i8 i32",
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
    ai_cores=32,
    l2_mib=32,
    lacks=_310P.lacks
    | _names(
        "maxs, mins, leaky_relu, add_relu, sub_relu, add_relu_cast, sub_relu_cast, mul_cast, add_deq_relu, cast_deq, "
        "set_deq_scale, fused_mul_add, fused_mul_add_relu, mul_add_dst, brcb, gather, gather_mask, create_vec_index, "
        "get_gather_mask_remain_count, bilinear_interpolation, compare_scalar, get_cmp_mask, set_cmp_mask, "
        "get_mrg_sort_result, set_mask_count, set_atomic_type, init_determine_compute_workspace, notify_next_block, "
        "wait_pre_block, get_arch_version, get_program_counter, trap, ORDER_INDEX_VALUE, "
        "compare without dst, transpose between NCHW and NHWC"
    ),
    event_ids=4,
    staged_calls=(),
    removed_types={
        **_310P.removed_types,
        "cast": _310P.removed_types["cast"] + " f16>i16 i16>f16 i32>i16",
        "add sub mul max min": "i16",
        "adds muls": "i16 i32",
        "relu block_reduce_sum block_reduce_max block_reduce_min pair_reduce_sum whole_reduce_sum "
        "whole_reduce_max whole_reduce_min reduce_sum reduce_max reduce_min": "i32 f32",
        "trans_data_to_5hd": "i32 u32 f32",
        "atomics": "i8 i16 i32 f16",
    },
)
_950 = Chip(
    name="Ascend950",
    family="950",
    arch=3510,
    ub_bytes=248 * KIB,
    cores=64,
    ai_cores=32,
    l2_mib=128,
    lacks=_names("pipe_barrier on PIPE_S"),
    staged_calls=(),
    vector_functions=True,
    added_types={
        "add sub max min duplicate select copy brcb gather gatherb gather_mask": _EVERY,
        "adds maxs mins": "i8 u8 bf16 i64 u64",
        "adv.broadcast adv.reduce_max adv.reduce_min": _EVERY,
        "adv.reduce_sum": "i32 u32 i64 u64",
        "adv.arange": "i64",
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


def _parts(base: Chip, prefix: str, *rows: tuple[str, int, int, int | None]) -> list[Chip]:
    """Each row holds the part numbers that have the same AI cores, L2 in MiB, and clock in MHz."""
    per_ai_core = base.cores // base.ai_cores
    return [
        replace(base, name=prefix + part, ai_cores=cores, cores=cores * per_ai_core, l2_mib=l2_mib, clock_mhz=clock)
        for parts, cores, l2_mib, clock in rows
        for part in parts.split()
    ]


# From the platform files of the vendor's runtime. They give the 910B4 1,500 MHz, but its profiles show 1,650.
PARTS = (
    *_parts(
        _910B,
        "Ascend910B",
        ("1", 24, 192, 1850),
        ("2 2C", 24, 192, 1800),
        ("3", 20, 192, 1800),
        ("4", 20, 96, 1650),
        ("4-1", 20, 168, 1650),
    ),
    *_parts(
        _910_93,
        "Ascend910_93",
        ("62 63", 20, 168, 1500),
        ("72", 20, 192, 1800),
        ("81 82", 24, 192, 1800),
        ("91 92", 24, 192, 1850),
    ),
    *_parts(
        _950,
        "Ascend950DT_95",
        ("0x 0y", 8, 32, None),
        ("71 72 75 76", 28, 128, None),
        ("73 74 77 78", 28, 112, None),
        ("81 81x 82 82x 85 86", 32, 128, None),
        ("83 84 87 88", 32, 112, None),
        ("91 92 95 96 A1 A2", 36, 128, None),
    ),
    *_parts(
        _950,
        "Ascend950PR_95",
        ("0z", 4, 16, None),
        ("79", 28, 128, None),
        ("7b 7bx 7c", 28, 112, None),
        ("7d", 28, 96, None),
        ("89", 32, 128, None),
        ("8b", 32, 112, None),
        ("99", 36, 128, None),
    ),
    *_parts(_310P, "Ascend310P", ("1", 10, 16, None), ("3 5 7", 8, 16, None)),
    *_parts(_910, "Ascend910", ("A PremiumA ProA", 32, 32, None), ("ProB", 30, 32, None)),
)


def _key(soc: str) -> str:
    return soc.upper().strip().removeprefix("ASCEND").replace("-", "_").strip(" _")


# "910B" is the usual name of the whole Atlas A2 family, though it was also a 30-core part of the first 910.
_BY_NAME = {_key(chip.name): chip for chip in (_910, _310P, _910_93, _950, *PARTS)} | {"910B": _910B}
# One for each kind of chip. A name without a part number stands for a common part of its family.
CHIPS = tuple(_BY_NAME[name] for name in ("910", "310P", "910B1", "910B2", "910B3", "910B4", "910_93", "950"))
DEFAULT_SOC = "Ascend910B1"
_NEWER_PART = re.compile(r"(910B\d)(?:C|_\d)|(910_93)\d\d|(310P)\d|(950)(?:PR|DT)\w*")  # stands for its family


def find_chip(soc: str | Chip) -> Chip:
    """The chip with this SoC name, in any letter case, with or without the `Ascend` prefix."""
    if isinstance(soc, Chip):
        return soc
    if not isinstance(soc, str):
        raise TypeError(f"soc must be a name such as {DEFAULT_SOC!r}, not {soc!r}")
    name = _key(soc)
    if name not in _BY_NAME and (part := _NEWER_PART.fullmatch(name)):
        name = next(filter(None, part.groups()))
    if name not in _BY_NAME:
        raise ValueError(f"unknown SoC {soc!r}; choose from {', '.join(chip.name for chip in CHIPS)}, or a part number")
    return _BY_NAME[name]
