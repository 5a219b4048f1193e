// In the style of the vendor's project generator. Its Tile clashes with that of scale.cpp in one unit.
#include "register/op_def_registry.h"
#include "register/tilingdata_base.h"
#include "tiling/tiling_api.h"

namespace optiling {

BEGIN_TILING_DATA_DEF(Inner)
TILING_DATA_FIELD_DEF(int16_t, weight);
END_TILING_DATA_DEF;

BEGIN_TILING_DATA_DEF(TotalsTiling)
TILING_DATA_FIELD_DEF_ARR(int32_t, 3, lengths);
TILING_DATA_FIELD_DEF_STRUCT(Inner, inner);
TILING_DATA_FIELD_DEF_STRUCT(SoftMaxTiling, softmax);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(Totals, TotalsTiling)

}  // namespace optiling

static ge::graphStatus Tile(gert::TilingContext* context) {
    optiling::TotalsTiling tiling;
    for (size_t index = 0; context->GetDynamicInputShape(0, index); ++index) {
        tiling.get_lengths()[index] = context->GetDynamicInputShape(0, index)->GetStorageShape().GetShapeSize();
    }
    tiling.inner.set_weight(*context->GetRequiredInputTensor(1)->GetData<int64_t>());
    AscendC::SoftMaxTilingFunc(ge::Shape({8, 64}), 4, 32768, tiling.softmax);
    tiling.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
    context->GetRawTilingData()->SetDataSize(tiling.GetDataSize());
    const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    context->GetWorkspaceSizes(1)[0] = 4 + (*context->GetAttrs()->GetBool(1) ? platform.GetLibApiWorkSpaceSize() : 0);
    context->SetTilingKey(*context->GetAttrs()->GetInt(0));
    return context->SetBlockDim(1);
}

namespace ops {

struct Totals : OpDef {
    explicit Totals(const char* name) : OpDef(name) {
        Input("xs").ParamType(DYNAMIC).DataTypeList({ge::DT_INT32});
        Input("weight").DataTypeList({ge::DT_INT64}).ValueDepend(REQUIRED);
        Output("each").DataTypeList({ge::DT_INT32});
        Output("all").DataTypeList({ge::DT_FLOAT, ge::DT_INT64});
        Attr("key").AttrType(OPTIONAL).Int(1);
        Attr("reserve").AttrType(OPTIONAL).Bool(true);
        SetInferShape([](gert::InferShapeContext* context) {
            *context->GetOutputShape(0) = {static_cast<int64_t>(context->GetComputeNodeInputNum() - 1)};
            return ge::GRAPH_SUCCESS;
        });
        SetInferDataType(
            [](gert::InferDataTypeContext* context) { return context->SetOutputDataType(1, ge::DT_INT64); });
        AICore().SetTiling(Tile).AddConfig("ascend910b");
    }
};
OP_ADD(Totals);

struct Positives : OpDef {
    explicit Positives(const char* name) : OpDef(name) {
        Input("x").DataType({ge::DT_INT32});
        Output("x").DataType({ge::DT_INT32});
        Output("kept").DataType({ge::DT_INT32}).OutputShapeDependOnCompute();
        Output("count").DataType({ge::DT_INT32}).InitValue(100);
        SetInferShape([](gert::InferShapeContext* context) {
            *context->GetOutputShape(1) = {ge::UNKNOWN_DIM};
            return ge::GRAPH_SUCCESS;
        });
        AICore().SetTiling([](gert::TilingContext* context) {
            context->SetBlockDim(1);
            return context->GetRawTilingData()->Append(context->GetInputTensor(0)->GetShapeSize());
        });
    }
};
OP_ADD(Positives);

}  // namespace ops
