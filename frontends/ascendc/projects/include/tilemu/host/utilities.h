// The helpers that the vendor's operator libraries share.
#pragma once

#include <algorithm>

#include "tilemu/float16.h"
#include "tilemu/host/contexts.h"
#include "tilemu/host/messages.h"
#include "tilemu/rounding.h"

namespace Ops::Base {

using fp16_t = tilemu::Float16<5>;
using bfloat16 = tilemu::Float16<8>;

inline uint32_t GetUbBlockSize(const void*) { return 32; }
inline uint32_t GetVRegSize(const void*) { return 256; }
inline uint32_t GetUbSize(const void*) { return TILEMU_UB_BYTES; }
inline uint32_t GetAivCoreNum(const void*) { return platform_ascendc::PlatformAscendC().GetCoreNumAiv(); }
inline uint32_t GetWorkspaceSize(const void*) { return platform_ascendc::PlatformAscendC().GetLibApiWorkSpaceSize(); }
inline bool IsRegbaseSocVersion(const void*) { return __NPU_ARCH__ == 3510; }

inline std::string ToString(ge::DataType type) { return tilemu::NameOf(type); }
inline std::string ToString(ge::Format format) { return tilemu::NameOf(format); }

inline std::string ToString(const gert::Shape& shape) {
    return tilemu::Text(std::vector<int64_t>(&shape[0], &shape[shape.GetDimNum()]));
}

inline const gert::Shape& EnsureNotScalar(const gert::Shape& shape) {
    static const gert::Shape one{1};
    return shape.IsScalar() ? one : shape;
}

// Arrays have known sizes.
inline bool IsUnknownRank(const gert::Shape&) { return false; }
inline bool IsUnknownShape(const gert::Shape&) { return false; }
inline void SetUnknownRank(gert::Shape& shape) { shape = {ge::UNKNOWN_DIM_NUM}; }

inline void SetUnknownShape(int64_t rank, gert::Shape& shape) {
    for (shape.SetScalar(); rank > 0; --rank) {
        shape.AppendDim(ge::UNKNOWN_DIM);
    }
}

template <class T>
void GetValueToShape(const gert::Tensor* tensor, gert::Shape& shape) {
    shape.SetScalar();
    for (int64_t axis = 0; axis < tensor->GetShapeSize(); ++axis) {
        shape.AppendDim(tensor->GetData<T>()[axis]);
    }
}

template <class T>
bool GetConstInt(const gert::ComputeNodeInfo* context, int64_t input, T& value) {
    const gert::Tensor* tensor = context->GetInputTensor(input);
    if (!tensor || !tensor->data) {
        return false;
    }
    return value =
               ge::GetSizeByDataType(tensor->dtype) == 4 ? *tensor->GetData<int32_t>() : *tensor->GetData<int64_t>(),
           true;
}

inline bool BroadcastShape(const gert::Shape* first, const gert::Shape* second, gert::Shape* result) {
    const bool isLonger = first->GetDimNum() > second->GetDimNum();
    const gert::Shape shorter = isLonger ? *second : *first;
    *result = isLonger ? *first : *second;
    for (size_t axis = 0; axis < shorter.GetDimNum(); ++axis) {
        int64_t& dim = (*result)[axis + result->GetDimNum() - shorter.GetDimNum()];
        if (dim != 1 && shorter[axis] != 1 && dim != shorter[axis]) {
            return tilemu::Log("the shapes of the inputs do not broadcast"), false;
        }
        dim = dim == 1 ? shorter[axis] : dim;
    }
    return true;
}

inline bool BroadcastShape(const std::vector<const gert::Shape*>& shapes, gert::Shape* result) {
    gert::Shape common;
    for (const gert::Shape* shape : shapes) {
        if (!BroadcastShape(&common, shape, &common)) {
            return false;
        }
    }
    return *result = common, true;
}

inline ge::graphStatus InferShape4Elewise(gert::InferShapeContext* context) {
    for (gert::Tensor& output : context->outputs.all) {
        output.dims.shape = *context->GetInputShape(0);
    }
    return ge::GRAPH_SUCCESS;
}

inline ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context, size_t inputs) {
    std::vector<const gert::Shape*> shapes;
    while (shapes.size() < inputs) {
        shapes.push_back(context->GetInputShape(shapes.size()));
    }
    return BroadcastShape(shapes, context->GetOutputShape(0)) ? ge::GRAPH_SUCCESS : ge::GRAPH_FAILED;
}

inline ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context) {
    return InferShape4Broadcast(context, 2);
}

template <class T>
ge::graphStatus ReduceDims(const gert::Shape& shape, const T* axes, int32_t count, bool keeps, gert::Shape* result) {
    const int64_t rank = shape.GetDimNum();
    result->SetScalar();
    for (int64_t axis = 0; axis < rank; ++axis) {
        const bool isReduced = std::count(axes, axes + count, axis) || std::count(axes, axes + count, axis - rank);
        if (keeps || !isReduced) {
            result->AppendDim(isReduced ? 1 : shape[axis]);
        }
    }
    return ge::GRAPH_SUCCESS;
}

template <class T>
ge::graphStatus ReduceDimsWithKeepDims(const gert::Shape* shape, const T* axes, int32_t count, gert::Shape* result) {
    return ReduceDims(*shape, axes, count, true, result);
}

template <class T>
ge::graphStatus ReduceDimsWithoutKeepDims(const gert::Shape* shape, const T* axes, int32_t count, gert::Shape* result) {
    return ReduceDims(*shape, axes, count, false, result);
}

// The second input has the axes, and the first attribute says whether they are kept.
inline ge::graphStatus InferShape4Reduce(gert::InferShapeContext* context) {
    const gert::Tensor* tensor = context->GetInputTensor(1);
    OP_CHECK_IF(!tensor || !tensor->data, OP_LOGE(context, "no second input has the axes"), return ge::GRAPH_FAILED);
    gert::Shape axes;
    tensor->dtype == ge::DT_INT32 ? GetValueToShape<int32_t>(tensor, axes) : GetValueToShape<int64_t>(tensor, axes);
    const bool* keeps = context->GetAttrs()->GetBool(0);
    return ReduceDims(*context->GetInputShape(0), &axes[0], axes.GetDimNum(), keeps && *keeps,
                      context->GetOutputShape(0));
}

struct EleBaseTilingDataV2;  // of the 950, whose headers the other chips' sources may include

struct CompileInfoCommon {
    uint32_t aivNum, aicNum;
    uint64_t ubSize;
    int32_t socVersion;
};

// A tiling in steps, which a project's class fills in.
class TilingBaseClass {
public:
    explicit TilingBaseClass(gert::TilingContext* context) : context_(context) {}
    virtual ~TilingBaseClass() = default;
    virtual void Reset(gert::TilingContext* context) { context_ = context; }

    ge::graphStatus DoTiling() {
        ge::graphStatus status;
        if ((status = GetShapeAttrsInfo()) || (status = GetPlatformInfo()) ||
            (status = IsCapable() ? ge::GRAPH_SUCCESS : ge::GRAPH_PARAM_INVALID) || (status = DoOpTiling()) ||
            (status = DoLibApiTiling()) || (status = GetWorkspaceSize()) || (status = PostTiling())) {
            return status;
        }
        return context_->SetTilingKey(GetTilingKey());
    }

protected:
    virtual bool IsCapable() = 0;
    virtual ge::graphStatus GetPlatformInfo() = 0;
    virtual ge::graphStatus GetShapeAttrsInfo() = 0;
    virtual ge::graphStatus DoOpTiling() = 0;
    virtual ge::graphStatus DoLibApiTiling() = 0;
    virtual uint64_t GetTilingKey() const = 0;
    virtual ge::graphStatus GetWorkspaceSize() = 0;
    virtual ge::graphStatus PostTiling() = 0;
    virtual void DumpTilingInfo() {}

    gert::TilingContext* context_;
    uint32_t blockDim_ = 0, numBlocks_ = 0;
    uint64_t workspaceSize_ = 0, tilingKey_ = 0;
    struct {
        uint64_t ubSize, blockDim, numBlocks, aicNum;
    } aicoreParams_{};
};

}  // namespace Ops::Base
