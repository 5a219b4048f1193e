"""The enums and parameter structs of the call table in C++: their declarations, and reading them back."""

import dataclasses
import typing
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from tilemu import tiling
from tilemu.emulator.dtypes import DType, as_dtype
from tilemu.emulator.runtime import enums, params
from tilemu.emulator.runtime.calls import exact
from tilemu.frontends.ascendc.signatures import camel_case
from tilemu.kernels.adv.table import TYPES

_RENAMED = {"SelMode": "SELMODE", "PipeID": "pipe_t"}
ENUMS: dict[str, type[IntEnum]] = {
    _RENAMED.get(kind.__name__, kind.__name__): kind
    for kind in (*vars(enums).values(), *TYPES.values())
    if isinstance(kind, type) and issubclass(kind, IntEnum) and kind is not IntEnum
}
ENUM_NAMES = {kind: name for name, kind in ENUMS.items()}
_BUILT_IN = ("pipe_t", "pad_t")  # the compiler has them: global, and with members that need no prefix
_MORE_MEMBERS = {
    "TPosition": "LCM = VECCALC, SPM = 13, SHM = SPM, TSCM, C2PIPE2GM, C2PIPE2LOCAL",
    "GatherMaskMode": "VERSION_V2 = DEFAULT",
}


class Struct(NamedTuple):
    """Fields are int32_t unless `types` says otherwise. On the chip many are narrower: here an overflow is seen."""

    python: Any
    types: str = ""  # name:type, where a name of * stands for all
    names: str = ""  # name:spelling, or name:spelling|alias
    defaults: str = ""  # name:value, where C++ has another than Python
    required: int | None = None  # how many arguments its constructor needs: by default all; 0 makes an aggregate
    more: str = ""  # members that change nothing on the Atlas A2


def _aggregates(kinds: dict[str, Any], names: str) -> dict[str, Struct]:
    """Structs of unsigned words. Each is `name`, or `name:its name in Python`."""
    both = (name.split(":") for name in names.split())
    return {parts[0]: Struct(kinds[parts[-1]], _WORDS, required=0) for parts in both}


def _partial(kind: Any, words: int) -> Struct:
    """A tiling with only some of the vendor's fields keeps its size, on which programs rely when they copy it."""
    return Struct(kind, _WORDS, required=0, more=f"uint32_t unused[{words - len(kind._fields)}] = {{}};")


_MODES = "uint32_t blockNumber = 8; bool repeatStrideMode = false, strideSizeMode = false;"
_WORDS = "*:uint32_t"
STRUCTS = {
    "UnaryRepeatParams": Struct(params.UnaryRepeatParams, more=_MODES),
    "BinaryRepeatParams": Struct(params.BinaryRepeatParams, more=_MODES),
    "BrcbRepeatParams": Struct(params.BrcbRepeatParams, more=_MODES),
    "GatherRepeatParams": Struct(params.GatherRepeatParams, more=_MODES),
    "CopyRepeatParams": Struct(params.CopyRepeatParams, defaults="dst_repeat_size:8 src_repeat_size:8"),
    "GatherMaskParams": Struct(
        params.GatherMaskParams, defaults="repeat_times:0 src0_repeat_stride:8 src1_repeat_stride:8"
    ),
    "TransDataTo5HDParams": Struct(params.TransDataTo5HDParams),
    "TransposeParamsExt": Struct(params.TransposeParamsExt),
    "MrgSort4Info": Struct(params.MrgSort4Info, "element_lengths:uint16_t[4]", defaults="valid_bit:0"),
    "VdeqInfo": Struct(
        params.VdeqInfo,
        "scale:float[16] offset:int16_t[16] sign_mode:bool[16]",
        "scale:vdeqScale offset:vdeqOffset sign_mode:vdeqSignMode",
    ),
    "DataCopyParams": Struct(params.DataCopyParams, names="src_stride:srcStride|srcGap dst_stride:dstStride|dstGap"),
    "DataCopyExtParams": Struct(params.DataCopyExtParams, f"{_WORDS} block_count:int32_t"),
    "DataCopyEnhancedParams": Struct(
        params.DataCopyEnhancedParams,
        "deq_value_in:uint64_t pad_value_in:uint64_t",
        "deq_value_in:deqValue sid_store_mode_in:sidStoreMode is_relu_in:isRelu pad_mode_in:padMode "
        "pad_value_in:padValue",
    ),
    "DataCopyPadParams": Struct(params.DataCopyPadParams, "padding_value:uint64_t"),
    "DataCopyPadExtParams": Struct(params.DataCopyPadExtParams, "padding_value:T"),
    "Nd2NzParams": Struct(params.Nd2NzParams),
    "Nz2NdParamsFull": Struct(
        params.Nz2NdParamsFull, defaults="nd_num:1 src_nd_matrix_stride:1 dst_nd_matrix_stride:1"
    ),
    "SliceInfo": Struct(params.SliceInfo, _WORDS, required=4),
    # The library's.
    "SoftmaxConfig": Struct(
        TYPES["SoftmaxConfig"], _WORDS, "check_tiling:isCheckTiling src_m:oriSrcM src_k:oriSrcK", required=1
    ),
    "AscendQuantConfig": Struct(TYPES["QuantConfig"], _WORDS),
    "CumSumConfig": Struct(TYPES["CumSumConfig"], required=0),
    "TopKInfo": Struct(TYPES["TopKInfo"], required=0),
    "PadParams": Struct(TYPES["PadParams"]),
    "UnPadParams": Struct(TYPES["UnPadParams"]),
    **_aggregates(
        TYPES,
        "SoftMaxShapeInfo SoftMaxParams SumParams MeanParams:SumParams CumSumInfo LayerNormPara DequantParams "
        "NormalizePara:LayerNormPara WelfordUpdateParam WelfordFinalizePara AntiQuantShapeInfo "
        "SelectWithBytesMaskShapeInfo:MaskShapeInfo DropOutShapeInfo:MaskShapeInfo",
    ),
    **_aggregates(
        vars(tiling),
        "SoftMaxTiling LogSoftMaxTiling:SoftMaxTiling RmsNormTiling LayerNormTiling DeepNormTiling:LayerNormTiling "
        "LayerNormSeparateTiling",
    ),
    "LayerNormGradTiling": _partial(tiling.LayerNormGradTiling, 30),
    "LayerNormGradBetaTiling": _partial(tiling.LayerNormGradTiling, 20),
    "TopkTiling": _partial(tiling.TopkTiling, 28),
    "PadTiling": _partial(tiling.PadTiling, 26),
    "UnPadTiling": _partial(tiling.UnPadTiling, 8),
    "ConfusionTransposeTiling": _partial(tiling.TransposeTiling, 18),
}
TILINGS = [name for name in STRUCTS if name.endswith("Tiling")]
STRUCT_NAMES = {struct.python: name for name, struct in reversed(STRUCTS.items())}


class Field(NamedTuple):
    names: list[str]  # in C++
    type: str
    length: int  # 0: no array
    default: str


def pairs(text: str) -> dict[str, str]:
    return dict(pair.split(":", 1) for pair in text.split())


def literal(value: object) -> str:
    if isinstance(value, IntEnum) and type(value) in ENUM_NAMES:
        return f"{ENUM_NAMES[type(value)]}::{value.name}"
    return str(value).lower() if isinstance(value, bool) else str(value)


@cache
def fields(name: str) -> list[Field]:
    struct, found = STRUCTS[name], []
    types, names, defaults = map(pairs, (struct.types, struct.names, struct.defaults))
    for field, hint in typing.get_type_hints(struct.python).items():
        implied = types.get("*", "int32_t") if hint is int else ENUM_NAMES.get(hint) or hint.__name__
        kind, _, length = types.get(field, implied).rstrip("]").partition("[")
        usual = getattr(struct.python, "_field_defaults", {}).get(field, 0)
        default = defaults.get(field, literal(usual))
        found.append(Field(names.get(field, camel_case(field, False)).split("|"), kind, int(length or 0), default))
    return found


def enum_declarations() -> str:
    lines = []
    for name, kind in ENUMS.items():
        members = [*(f"{member.name} = {member.value}" for member in kind), *filter(None, [_MORE_MEMBERS.get(name)])]
        body = f"{name} : int32_t {{ {', '.join(members)} }};"
        lines.append(f"enum {body}" if name in _BUILT_IN else f"namespace AscendC {{ enum class {body} }}")
        lines.append(_crosses_as("enum", name, name if name in _BUILT_IN else f"AscendC::{name}"))
    return "\n".join(lines)


def _crosses_as(kind: str, element: str, cpp: str) -> str:
    return f'template <> inline constexpr tilemu::Type tilemu::kType<{cpp}>{{"{kind}", "{element}", sizeof({cpp})}};'


def struct_declaration(name: str) -> str:
    struct, members = STRUCTS[name], []
    for (first, *aliases), kind, length, default in fields(name):
        member = f"{kind} {first}[{length}] = {{}};" if length else f"{kind} {first} = {default};"
        members.append(f"union {{ {member} {kind} {aliases[0]}; }};" if aliases else member)
        if name in TILINGS:  # the host's form of the struct has these
            members.append(f"void set_{first}({kind} value) {{ {first} = value; }}")
            members.append(f"{kind} get_{first}() const {{ return {first}; }}")
    if struct.required != 0:
        members += [f"constexpr {name}() = default;", _constructor(name)]
    body = "\n    ".join([*members, struct.more])
    if name in TILINGS:
        methods = "size_t GetDataSize() const { return sizeof *this; } TILEMU_SAVE_TO_BUFFER"
        declaration = f"namespace AscendC::tiling {{ struct {name} {{\n    {body}{methods}\n}}; }}"
        usings = f"using AscendC::tiling::{name};\nnamespace optiling {{ using AscendC::tiling::{name}; }}"
        return "\n".join([declaration, usings, _crosses_as(name, "uint8", name)])
    if any(field.type == "T" for field in fields(name)):
        return (
            f"namespace AscendC {{ template <class T> struct {name} {{\n    {body}\n}}; }}\n"
            f"template <class T> inline constexpr tilemu::Type tilemu::kType<AscendC::{name}<T>>"
            f'{{"{name}", tilemu::ElementName<T>(), sizeof(AscendC::{name}<T>)}};'
        )
    return f"namespace AscendC {{ struct {name} {{\n    {body}\n}}; }}\n" + _crosses_as(
        name, "uint8", f"AscendC::{name}"
    )


def _constructor(name: str) -> str:
    parameters, initialisers, required = [], [], STRUCTS[name].required or len(fields(name))
    for index, ((first, *_), kind, length, default) in enumerate(fields(name)):
        optional = f" = {default}" * (index >= required)
        parameters.append(f"const {kind}* {first}In" if length else f"{kind} {first}In{optional}")
        values = [f"{first}In[{item}]" for item in range(length)] or [f"{first}In"]
        initialisers.append(f"{first}{{{', '.join(values)}}}")
    return f"constexpr {name}({', '.join(parameters)}) : {', '.join(initialisers)} {{}}"


@cache
def layout(name: str, element: DType) -> DType:
    """`element` is the T of a template."""
    special = {"T": element} | dict.fromkeys(ENUMS, np.dtype(np.int32))
    types = [special[field.type] if field.type in special else as_dtype(field.type) for field in fields(name)]
    described = [(f.names[0], kind, (f.length,) * bool(f.length)) for f, kind in zip(fields(name), types, strict=True)]
    return np.dtype(described, align=True)


@lru_cache(maxsize=4096)
def read(name: str, element: DType, data: bytes) -> Any:
    values = np.frombuffer(data, layout(name, element), 1)[0].item()
    plain = [
        tuple(value.tolist()) if field.length else ENUMS[field.type](value) if field.type in ENUMS else value
        for field, value in zip(fields(name), values, strict=True)
    ]
    return STRUCTS[name].python(*exact(tuple(plain)))


def write(name: str, value: Any) -> bytes:
    return np.array(
        tuple(value) if isinstance(value, tuple) else dataclasses.astuple(value), layout(name, np.dtype(np.uint8))
    ).tobytes()
