// In the style of the vendor's operator libraries. `trouble` makes the tiling function go wrong.
#include "../op_kernel/scale_tiling.h"
#include "log/log.h"
#include "register/op_def_registry.h"
#include "register/op_impl_registry.h"

struct CompileInfo {
    uint64_t ubSize;
};

static ge::graphStatus Parse(gert::TilingParseContext* context) {
    platform_ascendc::PlatformAscendC(context->GetPlatformInfo())
        .GetCoreMemSize(platform_ascendc::CoreMemType::UB, context->GetCompiledInfo<CompileInfo>()->ubSize);
    return ge::GRAPH_SUCCESS;
}

static ge::graphStatus Tile(gert::TilingContext* context) {
    const gert::RuntimeAttrs* attributes = context->GetAttrs();
    const std::string trouble = attributes->GetStr(3);
    const gert::Tensor* x = context->GetInputTensor(0);
    const uint64_t room = context->GetCompileInfo<CompileInfo>()->ubSize;
    const bool tooLarge = x->GetSize() > room;
    OP_CHECK_IF(tooLarge, OP_LOGE(context, "x is over %lu bytes", room), return ge::GRAPH_FAILED);  // refuses

    auto* tiling = context->GetTilingData<ScaleTiling>();
    tiling->length = x->GetShapeSize() / (trouble != "divide");  // divides
    tiling->factor = trouble == "values" ? *x->GetData<float>() : *attributes->GetFloat(0);
    std::copy_n(attributes->GetListInt(2)->GetData(), attributes->GetListInt(2)->GetSize(), tiling->axes);
    if (trouble == "list as array") std::copy_n(attributes->GetAttrPointer<int64_t>(2), 2, tiling->axes);
    for (const bool loops = trouble == "loop"; loops;) tiling->length++;  // loops
    if (trouble == "throw") throw 1;                                      // throws
    if (trouble == "exit") exit(3);
    context->SetBlockDim(trouble != "no cores");
    ASCENDC_TPL_SEL_PARAM(context, x->GetDataType(), *attributes->GetInt(1), !!context->GetOptionalInputShape(1));
    return ge::GRAPH_SUCCESS;
}

namespace ops {

struct Scale : OpDef {
    explicit Scale(const char* name) : OpDef(name) {
        Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT, ge::DT_FLOAT16});
        Input("bias").ParamType(OPTIONAL).Follow("x", FollowType::DTYPE);
        Output("y").ParamType(REQUIRED).DataType({ge::DT_FLOAT, ge::DT_FLOAT16});
        Attr("factor").AttrType(REQUIRED).Float();
        Attr("shift").AttrType(OPTIONAL).Int(0);
        Attr("axes").AttrType(OPTIONAL).ListInt({7, -1});
        Attr("trouble").AttrType(OPTIONAL).String("");
        OpAICoreConfig config;
        config.Input("x").DataType({ge::DT_FLOAT16});
        config.Output("y").DataType({ge::DT_FLOAT16});
        AICore().AddConfig("ascend910b").AddConfig("ascend310p", config);
    }
};
OP_ADD(Scale);

}  // namespace ops

IMPL_OP_INFERSHAPE(Scale).InferShape(Ops::Base::InferShape4Elewise);
IMPL_OP_OPTILING(Scale).Tiling(Tile).TilingParse<CompileInfo>(Parse);
