// What a project's functions are called with. One class holds all that any of them can ask.
#pragma once

#include "tilemu/host/tensors.h"
#include "tilemu/platform.h"

namespace gert {

// One input or output of the definition stands for no tensor, one, or a list.
struct AnchorInstanceInfo {
    size_t GetInstanceStart() const { return start; }
    size_t GetInstanceNum() const { return count; }

    size_t start, count;
};

struct Tensors {
    Tensor* At(size_t index) const { return index < all.size() ? const_cast<Tensor*>(&all[index]) : nullptr; }
    const AnchorInstanceInfo* Anchor(size_t index) const { return index < anchors.size() ? &anchors[index] : nullptr; }

    Tensor* At(size_t anchor, size_t index) const {
        return Anchor(anchor) && index < anchors[anchor].count ? At(anchors[anchor].start + index) : nullptr;
    }

    std::vector<Tensor> all;
    std::vector<AnchorInstanceInfo> anchors;
};

struct ComputeNodeInfo {
    const char* GetNodeName() const { return name; }
    const char* GetNodeType() const { return name; }
    const ComputeNodeInfo* GetComputeNodeInfo() const { return this; }
    const RuntimeAttrs* GetAttrs() const { return &attributes; }
    size_t GetComputeNodeInputNum() const { return inputs.all.size(); }
    size_t GetComputeNodeOutputNum() const { return outputs.all.size(); }
    size_t GetInputsNum() const { return inputs.all.size(); }
    size_t GetOutputsNum() const { return outputs.all.size(); }
    size_t GetIrInputsNum() const { return inputs.anchors.size(); }
    auto GetInputInstanceInfo(size_t index) const { return inputs.Anchor(index); }
    auto GetIrInputInstanceInfo(size_t index) const { return inputs.Anchor(index); }
    auto GetIrOutputInstanceInfo(size_t index) const { return outputs.Anchor(index); }
    const Tensor* GetOutputDesc(size_t index) const { return outputs.At(index); }

// A plain index counts the tensors that are there, and the others count the inputs of the definition.
#define TILEMU_INPUT_GETTERS(Result, What, pick)                                              \
    Result GetInput##What(size_t index) const { return pick(inputs.At(index)); }              \
    Result GetRequiredInput##What(size_t anchor) const { return pick(inputs.At(anchor, 0)); } \
    Result GetOptionalInput##What(size_t anchor) const { return pick(inputs.At(anchor, 0)); } \
    Result GetDynamicInput##What(size_t anchor, size_t index) const { return pick(inputs.At(anchor, index)); }

    TILEMU_INPUT_GETTERS(const Tensor*, Desc, )
    TILEMU_INPUT_GETTERS(const Tensor*, Tensor, )

    const char* name;
    Tensors inputs, outputs;
    RuntimeAttrs attributes;

protected:
    static StorageShape* StorageShapeOf(Tensor* tensor) { return tensor ? &tensor->dims : nullptr; }
    static Shape* ShapeOf(Tensor* tensor) { return tensor ? &tensor->dims.shape : nullptr; }
    static ge::DataType TypeOf(const Tensor* tensor) { return tensor ? tensor->dtype : ge::DT_UNDEFINED; }
};

using ExtendedKernelContext = ComputeNodeInfo;

struct InferShapeContext : ComputeNodeInfo {
    TILEMU_INPUT_GETTERS(const Shape*, Shape, ShapeOf)
    Shape* GetOutputShape(size_t index) const { return ShapeOf(outputs.At(index)); }
};

struct InferShapeRangeContext : ComputeNodeInfo {
    const Range<Shape>* GetInputShapeRange(size_t) const { return nullptr; }
    Range<Shape>* GetOutputShapeRange(size_t) const { return nullptr; }
};

struct InferDataTypeContext : ComputeNodeInfo {
    TILEMU_INPUT_GETTERS(ge::DataType, DataType, TypeOf)
    ge::DataType GetOutputDataType(size_t index) const { return TypeOf(outputs.At(index)); }

    ge::graphStatus SetOutputDataType(size_t index, ge::DataType dtype) {
        return outputs.At(index) ? (outputs.At(index)->dtype = dtype, ge::GRAPH_SUCCESS) : ge::GRAPH_FAILED;
    }
};

struct TilingData {
    void* GetData() { return bytes; }
    const void* GetData() const { return bytes; }
    size_t GetCapacity() const { return sizeof bytes; }
    size_t GetDataSize() const { return size; }
    void SetDataSize(size_t used) { size = used; }

    template <class T>
    ge::graphStatus Append(const T& value) {
        if (size + sizeof value > sizeof bytes) {
            return ge::GRAPH_FAILED;
        }
        __builtin_memcpy(bytes + size, &value, sizeof value);
        return size += sizeof value, ge::GRAPH_SUCCESS;
    }

    size_t size = 0;
    alignas(16) char bytes[1 << 16] = {};
};

struct TilingParseContext : ComputeNodeInfo {
    fe::PlatFormInfos* GetPlatformInfo() const { return const_cast<fe::PlatFormInfos*>(&platform); }
    const char* GetCompiledJson() const { return "{}"; }

    template <class T>
    T* GetCompiledInfo() const {
        return static_cast<T*>(compileInfo);
    }

    fe::PlatFormInfos platform;
    void* compileInfo = nullptr;
};

struct TilingContext : TilingParseContext {
    TILEMU_INPUT_GETTERS(const StorageShape*, Shape, StorageShapeOf)
    const StorageShape* GetOutputShape(size_t index) const { return StorageShapeOf(outputs.At(index)); }

    template <class T = void>
    const T* GetCompileInfo() const {
        return GetCompiledInfo<T>();
    }

    template <class T>
    T* GetTilingData() {
        static_assert(sizeof(T) <= sizeof data.bytes, "tiling data may take up to 64 KiB");
        data.size = sizeof(T);
        dataType = __PRETTY_FUNCTION__;
        return reinterpret_cast<T*>(data.bytes);
    }

    TilingData* GetRawTilingData() { return &data; }
    size_t* GetWorkspaceSizes(size_t count) { return count <= std::size(workspaces) ? workspaces : nullptr; }
    uint32_t GetBlockDim() const { return blocks; }
    uint32_t GetSimdNumBlocks() const { return blocks; }
    uint64_t GetTilingKey() const { return key; }
    int32_t GetDeterministic() const { return 0; }
    ge::graphStatus SetBlockDim(uint32_t count) { return blocks = count, ge::GRAPH_SUCCESS; }
    ge::graphStatus SetSimdNumBlocks(uint32_t count) { return SetBlockDim(count); }
    ge::graphStatus SetTilingKey(uint64_t value) { return key = value, ge::GRAPH_SUCCESS; }

    // InitValue alone fills an output, a launch here has the chip to itself, and only the 950's threads need a cache.
    ge::graphStatus SetNeedAtomic(bool) { return ge::GRAPH_SUCCESS; }
    ge::graphStatus SetScheduleMode(uint32_t) { return ge::GRAPH_SUCCESS; }
    ge::graphStatus SetLocalMemorySize(uint32_t) { return ge::GRAPH_SUCCESS; }

    uint32_t blocks = 0;
    uint64_t key = 0;
    size_t workspaces[16] = {};
    const char* dataType = "";  // a text with the name of the tiling struct in it
    TilingData data;
};

}  // namespace gert
