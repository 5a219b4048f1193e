"""The host's tiling functions in C++: each one's declaration, and the call of `TilingCalls` that answers it.

In a call, `{...}` is a C++ value. SIZES stands for the two results of a MaxMinTmpSize function, which also gets its
MinTmpSize and MaxTmpSize twins. A function with a `tiling` fills that in.
"""

import re
from collections.abc import Iterator

from tilemu.frontends.ascendc.library_calls import arguments
from tilemu.frontends.ascendc.signatures import camel_case
from tilemu.kernels.adv.functions import FUNCTIONS

_SHORT = {
    "@": "const TensorShape&",
    "u32": "uint32_t",
    "Platform": "const platform_ascendc::PlatformAscendC&",
    "SIZES": "uint32_t& most, uint32_t& least",
}
_MATH = {camel_case(name): name for name in (*FUNCTIONS, "exp", "xor", "axpy", "fmod", "swish")}
_MATH |= {"GeGLU": "geglu", "ReGlu": "reglu", "Clamp": "clamp_max", "DropOut": "dropout", "SoftMax": "softmax"}
_MATH |= {"LogSoftMax": "log_softmax", "WelfordFinalize": "welford_finalize"}
_REDUCTIONS = ("sum", "mean", "prod", "max", "min", "any", "all")
_NORMS = {"LayerNorm": "layernorm", "LayerNormGrad": "layernorm_grad", "LayerNormGradBeta": "layernorm_grad_beta"}

_USUAL = "{tilemu::Dims(shape)}, {size}"
_BSH = "({shape.GetDim(0)}, {shape.GetDim(1)}, {shape.GetDim(2)}), {size}"  # a fourth axis is h without padding
_DATA = "ori_h={original.GetDim(original.GetDimNum() - 1)}"
_FLASH = "stat_dtype={statSize}, update={update}, basic_block={basic}, output_brc={brc}"
_FLASH_FLAGS = "bool update, bool basic = false, bool brc = false"
_TOPK = "init_index={hasIndex}, mode={mode}, largest={largest}"

_SIZES = [
    *(
        (f"{name}(@ shape, u32 size, bool reuse, SIZES)", f"'{api}', {_USUAL}, reuse_source={{reuse}}")
        for name, api in _MATH.items()
    ),
    ("SwiGLU(@ shape, u32 size, SIZES, bool)", f"'swiglu', {_USUAL}"),
    ("Gelu(@ shape, u32 size, SIZES)", f"'gelu', {_USUAL}"),
    (
        "Power(@ base, @ exponent, bool isInt, u32 size, bool, SIZES)",
        "'power', "
        "{tilemu::Dims(base.GetShapeSize() > exponent.GetShapeSize() ? base : exponent)}, {size}, is_int={isInt}, "
        "scalar={base.GetShapeSize() <= 1 || exponent.GetShapeSize() <= 1}",
    ),
    ("SoftMaxGrad(@ shape, u32 size, bool front, bool, SIZES)", f"'softmax_grad', {_USUAL}, front={{front}}"),
    ("SoftMaxFlash(@ shape, u32 size, bool update, bool, SIZES)", f"'softmax_flash', {_USUAL}, update={{update}}"),
    (
        f"SoftMaxFlashV2(@ shape, u32 size, u32 statSize, SIZES, {_FLASH_FLAGS})",
        f"'softmax_flash_v2', {_USUAL}, {_FLASH}",
    ),
    (
        "SoftMaxFlashV3(@ shape, u32 size, u32, SIZES, bool update, bool = false)",
        f"'softmax_flash_v3', {_USUAL}, update={{update}}",
    ),
    ("Sum(u32 n, u32 size, bool, SIZES)", "'sum', {n}, {size}"),
    ("Mean(u32 n, u32 size, u32 wide, bool, SIZES)", "'mean', {n}, {size}, accumulator={wide}"),
    ("CumSum(@ shape, u32 size, bool last, bool, SIZES)", f"'cumsum', {_USUAL}, last_axis={{last}}"),
    *(
        (
            f"Reduce{kind.title()}(@ shape, ge::DataType type, ReducePattern axes, bool, bool reuse, SIZES)",
            f"'reduce_{kind}', "
            "{tilemu::Dims(shape)}, {ge::GetSizeByDataType(type)}, pattern={axes}, reuse_source={reuse}",
        )
        for kind in _REDUCTIONS
    ),
    *((f"{name}(SIZES)", "'arange', 1, 4") for name in ("Arange", "ArithProgression")),
    (
        "BroadCast(Platform, @ source, @ shape, u32 size, bool, SIZES)",
        f"'broadcast', {_USUAL}, src_shape={{tilemu::Dims(source)}}",
    ),
    *(
        (
            f"{name}(@ first, @ second, u32 size, @ mask, u32 maskSize, bool reuse, SIZES)",
            "'select', "
            "{tilemu::Dims(first.GetShapeSize() > 1 ? first : second)}, {size}, mask_shape={tilemu::Dims(mask)}, "
            "mask_dtype={maskSize}, reuse_mask={reuse}",
        )
        for name in ("Select", "SelectWithBytesMask")
    ),
    (
        "TransData(Platform, @ from, @ to, ge::DataType, const TransDataConfig& config, SIZES)",
        "'trans_data', {tilemu::Dims(config.srcFormat == DataFormat::NCDHW ? from : to)}, 2, "
        "to_blocks={config.srcFormat == DataFormat::NCDHW}, "
        "fractal_z={config.srcFormat == DataFormat::FRACTAL_Z_3D || config.dstFormat == DataFormat::FRACTAL_Z_3D}",
    ),
    ("Pad(@ shape, u32 size, SIZES)", f"'pad', {_USUAL}"),
    ("UnPad(Platform, @ shape, u32 size, SIZES)", f"'unpad', {_USUAL}"),
    *(
        (f"{name}(@ shape, u32 size, u32, SIZES)", f"'transpose', {_USUAL}")
        for name in ("Transpose", "ConfusionTranspose")
    ),
    (
        "TopK(Platform, int32_t inner, int32_t rows, bool, bool hasIndex, TopKMode mode, bool largest, "
        "u32 size, SIZES)",
        f"'topk', ({{rows}}, {{inner}}), {{size}}, {_TOPK}",
    ),
    (
        "Sort(@ shape, ge::DataType type, ge::DataType index, bool reuse, const SortConfig& config, SIZES)",
        "'sort', "
        "{tilemu::Dims(shape)}, {ge::GetSizeByDataType(type)}, radix={config.type == SortType::RADIX_SORT}, "
        "index_bytes={config.hasSrcIndex ? ge::GetSizeByDataType(index) : config.hasDstIndex ? 4 : 0}, "
        "makes_indices={config.hasDstIndex && !config.hasSrcIndex}, reuse_source={reuse}",
    ),
    ("RmsNorm(@ shape, u32 size, SIZES, bool = false)", f"'rmsnorm', {_USUAL}"),
    *(
        (f"{name}(@ shape, u32 size, bool reuse, SIZES)", f"'{api}', {_BSH}, reuse_source={{reuse}}")
        for name, api in _NORMS.items()
    ),
    ("LayerNorm(@ shape, u32 size, bool, bool, bool, SIZES)", f"'layernorm', {_USUAL}, rstd=True"),
    (
        "Normalize(@ shape, u32 gammaSize, u32 size, bool, bool, bool, SIZES)",
        f"'normalize', {_USUAL}, gamma_dtype={{gammaSize}}",
    ),
    ("DeepNorm(@ shape, u32 size, bool reuse, bool, SIZES)", f"'deepnorm', {_BSH}, reuse_source={{reuse}}"),
    (
        "WelfordUpdate(@ shape, u32 size, u32, bool reuse, bool, SIZES)",
        f"'welford_update', {_USUAL}, reuse_source={{reuse}}",
    ),
    ("AscendQuant(@ shape, u32 size, SIZES)", f"'quant', {_USUAL}"),
    ("AscendDequant(@ shape, u32 size, SIZES)", f"'dequant', {_USUAL}"),
    (
        "AscendAntiQuant(@ shape, @ scale, bool transposed, ge::DataType, ge::DataType result, SIZES)",
        "'antiquant', "
        "{tilemu::Dims(shape)}, {result == ge::DT_FLOAT16 ? 2 : 4}, scale_shape={tilemu::Dims(scale)}, "
        "transposed={transposed}",
    ),
]

_TILINGS = [
    ("SoftMaxTilingFunc(@ shape, u32 size, u32 tmp, SoftMaxTiling& tiling)", f"'softmax', {_USUAL}, {{tmp}}"),
    ("LogSoftMaxTilingFunc(@ shape, u32 size, u32 tmp, LogSoftMaxTiling& tiling)", f"'log_softmax', {_USUAL}, {{tmp}}"),
    (
        "SoftMaxGradTilingFunc(@ shape, u32 size, u32 tmp, SoftMaxTiling& tiling, bool front = false)",
        f"'softmax_grad', {_USUAL}, {{tmp}}, {{front}}",
    ),
    (
        "SoftMaxFlashTilingFunc(@ shape, u32 size, u32 tmp, SoftMaxTiling& tiling, bool update = false)",
        f"'softmax_flash', {_USUAL}, {{tmp}}, {{update}}",
    ),
    (
        f"SoftMaxFlashV2TilingFunc(@ shape, u32 size, u32 statSize, u32 tmp, SoftMaxTiling& tiling, {_FLASH_FLAGS})",
        f"'softmax_flash_v2', {_USUAL}, {{tmp}}, {_FLASH}",
    ),
    (
        "SoftMaxFlashV3TilingFunc(@ shape, u32 size, u32, u32 tmp, SoftMaxTiling& tiling, bool, bool = false)",
        f"'softmax_flash_v3', {_USUAL}, {{tmp}}",
    ),
    (
        "GetRmsNormTilingInfo(@ shape, @ original, u32 tmp, u32 size, RmsNormTiling& tiling, bool basic = false)",
        f"'rmsnorm', {_USUAL}, {{tmp}}, {_DATA}, basic_block={{basic}}",
    ),
    *(
        (
            f"Get{name}NDTilingInfo(@ shape, u32 tmp, u32 size, bool reuse, {name}Tiling& tiling)",
            f"'{api}', {_BSH}, {{tmp}}, {{shape.GetDim(3)}}, {{reuse}}",
        )
        for name, api in _NORMS.items()
    ),
    (
        "GetLayerNormNDTilingInfo(@ shape, u32 tmp, u32 size, bool, bool, LayerNormSeparateTiling& tiling)",
        f"'layernorm_separate', {_USUAL}, {{tmp}}",
    ),
    (
        "GetDeepNormTilingInfo(@ shape, @ original, u32 tmp, u32 size, bool reuse, bool basic, DeepNormTiling& tiling)",
        f"'deepnorm', {_BSH}, {{tmp}}, {_DATA}, reuse_source={{reuse}}, basic_block={{basic}}",
    ),
    (
        "TopKTilingFunc(Platform, int32_t inner, int32_t rows, int32_t k, u32 size, bool hasIndex, TopKMode mode, "
        "bool largest, TopkTiling& tiling)",
        f"'topk', ({{rows}}, {{inner}}), {{size}}, {{k}}, {_TOPK}",
    ),
    (
        "PadTilingFunc(@ shape, @ original, u32, u32, PadTiling& tiling)",
        "'pad', {tilemu::Dims(shape)}, ori_width={original.GetDim(1)}",
    ),
    ("UnPadTilingFunc(@ shape, u32, u32, UnPadTiling& tiling)", "'unpad', {tilemu::Dims(shape)}"),
    *(
        (
            f"Get{name}TilingInfo(@ shape, u32, u32, u32, ConfusionTransposeTiling& tiling)",
            "'transpose', {tilemu::Dims(shape)}",
        )
        for name in ("Transpose", "ConfusionTranspose")
    ),
]


def functions() -> Iterator[str]:
    for text in _functions():
        yield "inline " + re.sub(r"@|\b(?:u32|Platform|SIZES)\b", lambda word: _SHORT[word[0]], text)


def _functions() -> Iterator[str]:
    for declaration, call in _SIZES:
        name, parameters = declaration.split("(", 1)
        sizes = f"tilemu::Ask<tilemu::Integers<2>>({arguments(f'tmp_size({call})')})"
        body = f"const auto sizes = {sizes}; least = sizes.at[0], most = sizes.at[1]; return true;"
        yield f"bool Get{name}MaxMinTmpSize({parameters} {{ {body} }}"
        for index, end in enumerate(("Min", "Max")):
            yield f"u32 Get{name}{end}TmpSize({re.sub('(, )?SIZES', '', parameters)} {{ return {sizes}.at[{index}]; }}"
    for declaration, call in _TILINGS:
        ask = f"tilemu::Ask<std::decay_t<decltype(tiling)>>({arguments(f'tiling({call})')})"
        yield f"bool {declaration} {{ tiling = {ask}; return true; }}"
    for name, api in (_MATH | {"SwiGLU": "swiglu"}).items():
        body = f"""const auto found = tilemu::Ask<tilemu::Integers<2>>("tmp_factors('{api}', {{}})", size);"""
        results = "buffers = found.at[0], extra = found.at[1];"
        yield f"void Get{name}TmpBufferFactorSize(u32 size, u32& buffers, u32& extra) {{ {body} {results} }}"
