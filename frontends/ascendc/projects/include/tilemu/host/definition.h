// An operator's definition, and the registration of its functions. Each call goes to definition.py as it is made.
#pragma once

#include "tilemu/host/contexts.h"
#include "tilemu/host/messages.h"

namespace tilemu {

// A part of a definition, which its path names: "Exp", "Exp/input/x", or "7/input/x" in the seventh chip's config.
template <class Self>
class Part {
public:
    explicit Part(std::string path) : path_(path) { Tell("declare", path_); }

protected:
    template <class... A>
    Self& Set(const char* property, const A&... values) {
        Tell("define", path_, property, values...);
        return static_cast<Self&>(*this);
    }

    std::string path_;
};

template <class T>
void* CompileInfo() {
    static T info{};
    return &info;
}

template <class Context>
using Step = ge::graphStatus (*)(Context*);

}  // namespace tilemu

#define TILEMU_PROPERTY(Name, Type) \
    auto& Name(Type value) { return Set(#Name, value); }
// For what only graphs and the vendor's build need.
#define TILEMU_NO_EFFECT(Name) \
    template <class... A>      \
    auto& Name(A...) {         \
        return *this;          \
    }

namespace ops {

enum Option { IGNORE, OPTIONAL, REQUIRED, DYNAMIC, VIRTUAL };
enum class FollowType { ALL, DTYPE, FORMAT, SHAPE };
enum class DependScope { ALL, TILING };

struct OpParamDef : tilemu::Part<OpParamDef> {
    using Part::Part;
    TILEMU_PROPERTY(ParamType, Option)
    TILEMU_PROPERTY(DataType, std::vector<ge::DataType>)
    TILEMU_PROPERTY(DataTypeList, std::vector<ge::DataType>)
    TILEMU_PROPERTY(Format, std::vector<ge::Format>)
    TILEMU_PROPERTY(FormatList, std::vector<ge::Format>)
    TILEMU_PROPERTY(InitValue, double)
    auto& Follow(const char* input, FollowType what = FollowType::ALL) { return Set("Follow", input, what); }
    auto& ValueDepend(Option, DependScope = DependScope::ALL) { return Set("ValueDepend"); }
    auto& OutputShapeDependOnCompute() { return Set("OutputShapeDependOnCompute"); }
    auto& Scalar() { return Set("Scalar"); }
    auto& ScalarList() { return Set("Scalar"); }
    auto& UnknownShapeFormat(std::vector<ge::Format>) { return *this; }
    auto& DataTypeForBinQuery(std::vector<ge::DataType>) { return *this; }
    TILEMU_NO_EFFECT(AutoContiguous)
    TILEMU_NO_EFFECT(IgnoreContiguous)
    TILEMU_NO_EFFECT(To)
    TILEMU_NO_EFFECT(Version)
    TILEMU_NO_EFFECT(Comment)
};

#define TILEMU_ATTRIBUTE(Name, Type)    \
    auto& Name() { return Set(#Name); } \
    TILEMU_PROPERTY(Name, Type)

struct OpAttrDef : tilemu::Part<OpAttrDef> {
    using Part::Part;
    TILEMU_PROPERTY(AttrType, Option)
    TILEMU_ATTRIBUTE(Bool, bool)
    TILEMU_ATTRIBUTE(Float, float)
    TILEMU_ATTRIBUTE(Int, int64_t)
    TILEMU_ATTRIBUTE(String, const char*)
    TILEMU_ATTRIBUTE(ListBool, std::vector<bool>)
    TILEMU_ATTRIBUTE(ListFloat, std::vector<float>)
    TILEMU_ATTRIBUTE(ListInt, std::vector<int64_t>)
    TILEMU_NO_EFFECT(Version)
    TILEMU_NO_EFFECT(Comment)
};

// What holds for one chip, in place of the definition's own.
struct OpAICoreConfig : tilemu::Part<OpAICoreConfig> {
    explicit OpAICoreConfig(const char* = nullptr) : Part(tilemu::Text(++count)) {}
    auto& Input(const char* name) { return *new OpParamDef(path_ + "/input/" + name); }
    auto& Output(const char* name) { return *new OpParamDef(path_ + "/output/" + name); }
    auto& ExtendCfgInfo(const char* key, const char* value) { return Set(key, value); }
    TILEMU_NO_EFFECT(DynamicCompileStaticFlag)
    TILEMU_NO_EFFECT(DynamicFormatFlag)
    TILEMU_NO_EFFECT(DynamicRankSupportFlag)
    TILEMU_NO_EFFECT(DynamicShapeSupportFlag)
    TILEMU_NO_EFFECT(NeedCheckSupportFlag)
    TILEMU_NO_EFFECT(PrecisionReduceFlag)

    static inline int count = 0;
    friend struct OpAICoreDef;
};

struct OpAICoreDef : tilemu::Part<OpAICoreDef> {
    using Part::Part;
    auto& SetTiling(tilemu::Step<gert::TilingContext> function) { return Set("Tiling", function); }
    TILEMU_NO_EFFECT(SetCheckSupport)
    TILEMU_NO_EFFECT(SetOpSelectFormat)

    auto& AddConfig(const char* soc, const OpAICoreConfig& config = OpAICoreConfig()) {
        return tilemu::Tell("add_config", path_, soc, config.path_), *this;
    }
};

struct OpDef : tilemu::Part<OpDef> {
    explicit OpDef(const char* name) : Part(name) { Set("OpDef"); }
    auto& Input(const char* name) { return *new OpParamDef(path_ + "/input/" + name); }
    auto& Output(const char* name) { return *new OpParamDef(path_ + "/output/" + name); }
    auto& Attr(const char* name) { return *new OpAttrDef(path_ + "/attribute/" + name); }
    auto& AICore() { return *new OpAICoreDef(path_); }
    auto& SetInferShape(tilemu::Step<gert::InferShapeContext> function) { return Set("InferShape", function); }
    auto& SetInferDataType(tilemu::Step<gert::InferDataTypeContext> function) { return Set("InferDataType", function); }
    TILEMU_NO_EFFECT(SetInferShapeRange)
    TILEMU_NO_EFFECT(Comment)
    TILEMU_NO_EFFECT(EnableFallBack)
};

}  // namespace ops

namespace gert {

enum class TilingPlacement { TILING_ON_HOST, TILING_ON_AICPU };

struct OpImplRegisterV2 : tilemu::Part<OpImplRegisterV2> {
    using Part::Part;
    TILEMU_PROPERTY(InferShape, tilemu::Step<InferShapeContext>)
    TILEMU_PROPERTY(InferDataType, tilemu::Step<InferDataTypeContext>)
    TILEMU_PROPERTY(InputsDataDependency, std::vector<int32_t>)
    TILEMU_NO_EFFECT(InferShapeRange)
    auto& Tiling(tilemu::Step<TilingContext> function, size_t = 0) { return Set("Tiling", function); }
    auto& OutputShapeDependOnCompute(std::vector<int32_t>) { return *this; }

    auto& TilingInputsDataDependency(std::vector<int32_t> inputs, std::vector<TilingPlacement> = {}) {
        return Set("TilingInputsDataDependency", inputs);
    }

    template <class T>
    auto& TilingParse(tilemu::Step<TilingParseContext> function) {
        return Set("TilingParse", function, &tilemu::CompileInfo<T>);
    }
};

}  // namespace gert

#define TILEMU_JOIN(a, b) a##b
#define TILEMU_NUMBERED(name, number) TILEMU_JOIN(name, number)
#define TILEMU_AT_START [[maybe_unused]] static auto TILEMU_NUMBERED(tilemu_at_start_, __COUNTER__)

#define OP_ADD(Name, ...) TILEMU_AT_START = Name(#Name)
#define IMPL_OP(Name) TILEMU_AT_START = gert::OpImplRegisterV2(#Name)
#define IMPL_OP_INFERSHAPE IMPL_OP
#define IMPL_OP_OPTILING IMPL_OP
#define DEVICE_IMPL_OP_OPTILING IMPL_OP

// A key that ends the operator's name, as in Exp_2, gives that key a struct of its own.
#undef REGISTER_TILING_DATA_CLASS
#define REGISTER_TILING_DATA_CLASS(Name, Struct) \
    TILEMU_AT_START = (tilemu::Tell("tiling_struct", #Name, #Struct), Struct());
