"""The library's kernel calls in C++.

Most are rows like those of `signatures.py`. Those whose template arguments decide what crosses are spelt out, as a
declaration and the Python call that it makes. There, `{...}` is a C++ value, and SCRATCH an optional scratch tensor.
"""

import re
from collections.abc import Iterator

from tilemu.frontends.ascendc.signatures import each, one
from tilemu.kernels.adv.functions import FUNCTIONS

# The vendor has a header for each call, which a kernel may include.
_FOLDERS = {
    "math": f"{' '.join(FUNCTIONS)} exp power xor axpy fmod clamp cumsum",
    "activation": "sigmoid silu swish gelu geglu reglu swiglu softmax simplesoftmax logsoftmax softmaxgrad "
    "softmaxflash softmaxflashv2 softmaxflashv3",
    "normalization": "layernorm layernormgrad layernormgradbeta normalize deepnorm rmsnorm welfordfinalize",
    "quantization": "ascend_quant ascend_dequant ascend_antiquant",
    "reduce": "reduce sum mean",
    "pad": "pad broadcast",
    "sort": "topk",
    "transpose": "transdata confusion_transpose",
    "index": "arithprogression",
    "select": "selectwithbytesmask",
    "filter": "dropout",
}
HEADERS = " ".join(
    f"{root}/{folder}/{name}.h"
    for root in ("adv_api", "lib")
    for folder, names in _FOLDERS.items()
    for name in names.split()
)
HOST_HEADERS = HEADERS.replace(".h", "_tiling.h")

_COUNT = "count:uint32_t"
_BINARY = "<T is_reuse_source> dst src0 src1 temp_buffer? count?"
_GELU = "<T high_precision high_performance> dst src temp_buffer? count"
_QUANT = "<T reuse_source config> dst:ub<int8_t> src temp_buffer?"
_MATH = "<T is_reuse_source> dst src temp_buffer? count?"
_SOFTMAX = "<T reuse_source basic_block data_format_nz config>"
_SOFTMAX_ARGUMENTS = "dst sum:ub<V> max:ub<V> src temp_buffer? tiling shape_info"
_FLASH = "<T is_update is_reuse_source is_basic_block is_data_format_nz config> dst_tensor"
_FLASH_ARGUMENTS = (
    "exp_sum_tensor:ub<V> max_tensor:ub<V> src_tensor exp_max_tensor in_exp_sum_tensor:ub<V> in_max_tensor:ub<V> "
    "shared_tmp_buffer? tiling softmax_shape_info"
)

HIGH_LEVEL = [
    *each(" ".join(f"adv_{name}" for name in FUNCTIONS), _COUNT, _MATH),
    *each("adv_exp", _COUNT, "<T taylor_expand_level= is_reuse_source> dst src temp_buffer? count"),
    *each("adv_xor adv_fmod", _COUNT, _BINARY),
    *one("adv_geglu", "GeGLU", _COUNT, _BINARY),
    *one("adv_reglu", "ReGlu", _COUNT, _BINARY),
    *each("adv_gelu adv_faster_gelu adv_faster_gelu_v2", _COUNT, _GELU),
    *each("adv_swish", _COUNT, "<T isReuseSource> dst src count scalar_value"),
    *each("adv_clamp_max adv_clamp_min", _COUNT, "<T isReuseSource> dst src temp_buffer? scalar count"),
    *each(
        "adv_power",
        _COUNT,
        "<T is_reuse_source> dst src0:ub<T> src1:ub<T>|T temp_buffer? count?",
        "<T is_reuse_source> dst src0:T src1:ub<T> temp_buffer? count?",
    ),
    *each("adv_axpy", _COUNT, "<T U is_reuse_source> dst src:ub<U> scalar:U temp_buffer count"),
    *one(
        "adv_swiglu",
        "SwiGLU",
        "cal_count:uint32_t",
        "<T isReuseSource> dst_tensor src_tensor0 src_tensor1 scalar_value:float shared_tmp_buffer? cal_count?",
    ),
    *one(
        "adv_quant",
        "AscendQuant",
        _COUNT,
        f"{_QUANT} scale:float offset:float count?",
        f"{_QUANT} scale:ub<T> offset:ub<T>|T",
        f"{_QUANT} scale:ub<T> offset:T scale_count:uint32_t count",
        f"{_QUANT} scale:ub<T> offset:ub<T> scale_count:uint32_t offsetCount:uint32_t= count",
    ),
    *one("adv_rmsnorm", "RmsNorm", "", "<T basic_block> dst src gamma temp_buffer? epsilon tiling"),
    *each("adv_extract", "dst_index:ub<uint32_t>"),
    *one(
        "adv_softmax",
        "SoftMax",
        "",
        f"{_SOFTMAX} {_SOFTMAX_ARGUMENTS}",
        "<T reuse_source basic_block config> dst src temp_buffer? tiling shape_info",
    ),
    *one("adv_simple_softmax", "SimpleSoftMax", "", f"{_SOFTMAX} {_SOFTMAX_ARGUMENTS}"),
    *one(
        "adv_log_softmax",
        "LogSoftMax",
        "tiling:LogSoftMaxTiling",
        "<T reuse_source data_format_nz> dst sum max src temp_buffer tiling shape_info",
    ),
    *each("adv_softmax_flash_v2", "", f"{_FLASH} out_reduce_max? {_FLASH_ARGUMENTS}"),
    *each(
        "adv_softmax_grad", "", "<T reuse_source data_format_nz> dst grad src temp_buffer? tiling is_front shape_info"
    ),
    *each("adv_softmax_grad_front", "", "<T basic_block data_format_nz> dst grad src temp_buffer? tiling shape_info"),
    *one(
        "adv_adjust_softmax_res",
        "AdjustSoftMaxRes",
        "",
        "<T U data_format_nz step_size_mode> result max:ub<U> from_bits:uint32_t to shape_info=",
    ),
    *each(
        "adv_softmax_flash",
        "",
        "<T isReuseSource basic_block> dst sum:ub<V> max:ub<V> src exp_max in_sum:ub<V> in_max:ub<V> temp_buffer? "
        "tiling is_update shape_info",
    ),
    *each(
        "adv_softmax_flash_v3",
        " ".join(f"{name}:ub<U>" for name in ("mean", "exp_sum", "max", "in_mean", "in_exp_sum", "in_max")),
        "<T U is_update isReuseSource isBasicBlock isDataFormatNZ theConfig:SoftmaxConfig=SOFTMAX_DEFAULT_CFG> "
        "dst mean exp_sum max src exp_max in_mean in_exp_sum in_max temp_buffer? tiling params",
    ),
    *one("adv_arange", "Arange ArithProgression"),
    *each("adv_sum", "", "<T reduceDim:int32_t=-1 isReuseSource isBasicBlock> dst src temp_buffer? params"),
    *one(
        "adv_cumsum",
        "CumSum",
        "",
        "<T config=defaultCumSumConfig> dst last_row src temp_buffer? info",
    ),
    *one(
        "adv_select",
        "Select SelectWithBytesMask",
        "mask:ub<U> info:SelectWithBytesMaskShapeInfo",
        "<T U is_reuse_mask> dst src0 scalar mask temp_buffer info",
        "<T U is_reuse_mask> dst scalar src1 mask temp_buffer info",
    ),
    *one(
        "adv_dropout",
        "DropOut",
        "mask:ub<uint8_t> keep_prob:float info:DropOutShapeInfo",
        "<T isInitBitMode mode> dst src mask temp_buffer? keep_prob info",
    ),
    *each("adv_pad", "", "<T> dst src params temp_buffer? tiling"),
    *one("adv_unpad", "UnPad", "", "<T> dst src params temp_buffer? tiling"),
    *one("adv_transpose", "Transpose ConfusionTranspose", "", "<T> dst src temp_buffer? transpose_type tiling"),
    *one(
        "adv_layernorm",
        "LayerNorm",
        "",
        "<T is_reuse_source> output output_mean output_variance input_x gamma beta temp_buffer? epsilon tiling",
    ),
    *one(
        "adv_deepnorm",
        "DeepNorm",
        "tiling:DeepNormTiling",
        "<T is_reuse_source isBasicBlock> dst mean variance src gx beta gamma temp_buffer? alpha epsilon tiling",
    ),
    *one(
        "adv_layernorm_grad",
        "LayerNormGrad",
        "",
        "<T is_reuse_source> output_pd_x res_for_gamma input_dy input_x input_variance input_mean input_gamma "
        "temp_buffer? epsilon tiling",
    ),
    *one(
        "adv_layernorm_grad_beta",
        "LayerNormGradBeta",
        "tiling:LayerNormGradBetaTiling",
        "<T isReuseSource> output_pd_gamma output_pd_beta res_for_gamma input_dy temp_buffer? tiling",
    ),
    *each(
        "adv_welford_finalize",
        " ".join(f"{side}_{name}:ub<float>" for side in ("input", "output") for name in ("mean", "variance")),
        "<isReuseSource> output_mean output_variance input_mean input_variance counts:ub<int32_t>? temp_buffer? para",
    ),
    *one(
        "adv_antiquant",
        "AscendAntiQuant",
        "src:ub<U> k:uint32_t shape_info:AntiQuantShapeInfo",
        *(
            f"<U T is_transpose=> dst src offset:{kind}? scale:{kind} temp_buffer? k shape_info={{}}"
            for kind in ("ub<T>", "T")
        ),
    ),
]

_VALUE = re.compile(r"\{([^{}]+)\}")
_REUSE = "bool reuse = false"
_WEIGHTS = "{tilemu::If<!config.isNoGamma>(gamma)}, {tilemu::If<!config.isNoBeta>(beta)}"
_DEQUANT = (
    "<class T, class U, DeQuantMode mode = DeQuantMode::DEQUANT_WITH_SINGLE_ROW> AscendDequant(T@ dst, int32_t@ src"
)


# T@ stands for const LocalTensor<T>&.
_SPELT_OUT = [
    *(
        (
            f"<class T, int32_t dim, int32_t axis, {_REUSE}> {name}(T@ dst, T@ src, const uint32_t to[], "
            "const uint32_t from[], SCRATCH)",
            "broadcast({dst}, {src}, ({dim == 1 ? 1 : to[0]}, {to[dim - 1]}), "
            "({dim == 1 ? 1 : from[0]}, {from[dim - 1]}))",
        )
        for name in ("Broadcast", "BroadCast")
    ),
    *(
        (
            f"<class T, class Axes, {_REUSE}> Reduce{kind.title()}(T@ dst, T@ src, SCRATCH, "
            "const uint32_t shape[], bool)",
            f"reduce_{kind}({{dst}}, {{src}}, ({{shape[0]}}, {{shape[1]}}), {{Axes()()}}, is_reuse_source={{reuse}})",
        )
        for kind in ("sum", "mean", "prod", "max", "min", "any", "all")
    ),
    (
        f"<class T, class U = T, {_REUSE}, bool = false, int32_t = -1> Mean(T@ dst, T@ src, SCRATCH, "
        "const MeanParams& params)",
        "mean({dst}, {src}, {params}, accumulator={tilemu::DType<U>()})",
    ),
    (
        f"<class T, bool hasIndex = false, bool hasFinish = false, {_REUSE}, TopKMode mode = TopKMode::TOPK_NORMAL> "
        "TopK(T@ values, int32_t@ places, T@ src, int32_t@ index, bool@ finish, SCRATCH, int32_t k, "
        "const TopkTiling& tiling, const TopKInfo& info, bool isLargest = true)",
        "topk({values}, {places}, {src}, "
        "{tilemu::If<hasIndex>(index)}, {tilemu::If<hasFinish>(finish)}, {k}, {tiling}, {info}, {isLargest}, "
        "mode={mode})",
    ),
    (
        f"<class U, class T, {_REUSE}, const LayerNormConfig& config = LNCFG_NORM> LayerNorm(T@ dst, float@ mean, "
        "float@ rstd, T@ src, U@ gamma, U@ beta, float epsilon, SCRATCH, const LayerNormPara& para, "
        "const LayerNormSeparateTiling& tiling)",
        "layernorm[1]({dst}, {mean}, {rstd}, {src}, " + _WEIGHTS + ", {epsilon}, {para}, {tiling})",
    ),
    (
        f"<class U, class T, {_REUSE}, const NormalizeConfig& config = NLCFG_NORM> Normalize(T@ dst, float@ rstd, "
        "float@ mean, float@ variance, T@ src, U@ gamma, U@ beta, SCRATCH, float epsilon, "
        "const NormalizePara& para)",
        "normalize({dst}, {rstd}, {mean}, {variance}, {src}, " + _WEIGHTS + ", {epsilon}, {para})",
    ),
    (
        f"<class T, class U, {_REUSE}, const WelfordUpdateConfig& config = WFUPDATE_DEFAULT_CFG> "
        "WelfordUpdate(U@ mean, "
        "U@ variance, U@ inMean, U@ inVariance, T@ src, SCRATCH, const WelfordUpdateParam& para)",
        "welford_update({mean}, "
        "{variance}, {inMean}, {inVariance}, {src}, {para}, is_reuse_source={reuse}, is_inplace={config.isInplace})",
    ),
    *(
        (f"{_DEQUANT}, {scale} scale, SCRATCH, {kind} params)", "dequant({dst}, {src}, {scale}, {params}, mode={mode})")
        for scale, kind in (("U@", "DequantParams"), ("U", "DequantParams"), ("U@", "uint32_t"))
    ),
    (
        "<const TransDataConfig& config, class T, class S, class D> TransData(T@ dst, T@ src, SCRATCH, "
        "const TransDataParams<S, D>& params)",
        "trans_data({dst}, {src}, {config.srcFormat}, {config.dstFormat}, "
        f"({', '.join(f'{{params.Size({axis})}}' for axis in range(5))}))",
    ),
    (f"{_DEQUANT}, U@ scale, SCRATCH)", "dequant({dst}, {src}, {scale})"),
]


def arguments(call: str) -> str:
    """`f({x}, {y})` as the arguments of tilemu::Call or tilemu::Ask."""
    text = _VALUE.sub("{}", call)
    return ", ".join([f'"{text}"', *_VALUE.findall(call)])


def spelt_out() -> Iterator[str]:
    for declaration, call in _SPELT_OUT:
        head, rest = re.sub(r"(\w+)@", r"const LocalTensor<\1>&", declaration).split("> ", 1)
        for scratch, text in (("", call), (", const LocalTensor<uint8_t>& tmp", f"{call[:-1]}, temp_buffer={{tmp}})")):
            body = f"tilemu::Call(tilemu::Writes::Ub, {arguments(f'adv_{text}')});"
            yield f"template {head}> TILEMU_UNWATCHED void {rest.replace(', SCRATCH', scratch)} {{ {body} }}"
