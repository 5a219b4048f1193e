// y = x / (1 + exp(-beta * x)): its definition, and how it is split over cores and tiles.
#include <algorithm>

#include "register/op_def_registry.h"
#include "swish_tiling.h"
#include "tiling/platform/platform_ascendc.h"

#ifndef TILE
#define TILE 1024  // elements
#endif
#ifndef BUFFERS
#define BUFFERS 2  // in each queue
#endif

namespace optiling {

constexpr uint64_t kLeastPerCore = 512;  // fewer elements are not worth the start of a core

static uint64_t DivideUp(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit; }

static ge::graphStatus TileSwish(gert::TilingContext* context) {
    const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    const uint64_t length = context->GetInputShape(0)->GetStorageShape().GetShapeSize();
    const uint64_t perCore =
        DivideUp(std::max(length, uint64_t{1}), platform.GetCoreNumAiv() * kLeastPerCore) * kLeastPerCore;
    const uint64_t cores = std::max(DivideUp(length, perCore), uint64_t{1});

    SwishTilingData tiling;
    tiling.set_length(length);
    tiling.set_perCore(perCore);
    tiling.set_tile(TILE);
    tiling.set_buffers(BUFFERS);
    tiling.set_beta(*context->GetAttrs()->GetFloat(0));
    tiling.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
    context->GetRawTilingData()->SetDataSize(tiling.GetDataSize());
    context->SetBlockDim(cores);
    context->GetWorkspaceSizes(1)[0] = 0;
    return ge::GRAPH_SUCCESS;
}

}  // namespace optiling

namespace ops {

static ge::graphStatus InferSwish(gert::InferShapeContext* context) {
    *context->GetOutputShape(0) = *context->GetInputShape(0);
    return ge::GRAPH_SUCCESS;
}

class Swish : public OpDef {
public:
    explicit Swish(const char* name) : OpDef(name) {
        const std::vector<ge::DataType> dtypes = {ge::DT_FLOAT16, ge::DT_FLOAT, ge::DT_BF16};
        const std::vector<ge::Format> formats(dtypes.size(), ge::FORMAT_ND);
        Input("x").ParamType(REQUIRED).DataType(dtypes).Format(formats);
        Output("y").ParamType(REQUIRED).DataType(dtypes).Format(formats);
        Attr("beta").AttrType(OPTIONAL).Float(1.0f);
        SetInferShape(InferSwish);
        AICore().SetTiling(optiling::TileSwish).AddConfig("ascend910b");
    }
};

OP_ADD(Swish);

}  // namespace ops
