// The host's tiling library. The rules are in tilemu.tiling.
#pragma once

#include "securec.h"
#include "tilemu/graph.h"
#include "tilemu/platform.h"
#include "tilemu_tilings.h"

namespace tilemu {

// The number of axes, then their sizes.
struct Dims : Integers<17> {
    explicit Dims(const ge::Shape& shape) : Integers<17>{{static_cast<int64_t>(shape.GetDimNum())}} {
        for (int axis = 0; axis < 16; ++axis) {
            at[axis + 1] = shape.GetDim(axis);
        }
    }
};
template <>
inline constexpr Type kType<Dims>{"dims", "uint8", sizeof(Dims)};

// The least and the most scratch.
template <class... A>
void Sizes(uint32_t& least, uint32_t& most, const char* call, const ge::Shape& shape, const A&... values) {
    const auto sizes = Ask<Integers<2>>(call, Dims(shape), values...);
    least = sizes.at[0], most = sizes.at[1];
}

}  // namespace tilemu

namespace AscendC {

using TensorShape = ge::Shape;

#define TILEMU_UNPACK(...) __VA_ARGS__
#define TILEMU_MIN_AND_MAX(Name, parameters, ...)                                               \
    inline uint32_t Get##Name##MinTmpSize(const TensorShape& shape, TILEMU_UNPACK parameters) { \
        uint32_t least, most;                                                                   \
        return tilemu::Sizes(least, most, __VA_ARGS__), least;                                  \
    }                                                                                           \
    inline uint32_t Get##Name##MaxTmpSize(const TensorShape& shape, TILEMU_UNPACK parameters) { \
        uint32_t least, most;                                                                   \
        return tilemu::Sizes(least, most, __VA_ARGS__), most;                                   \
    }
TILEMU_MIN_AND_MAX(SoftMax, (uint32_t size, bool reuse), "tmp_size('softmax', {}, {}, reuse_source={})", shape, size,
                   reuse)
TILEMU_MIN_AND_MAX(LogSoftMax, (uint32_t size, bool reuse), "tmp_size('log_softmax', {}, {}, reuse_source={})", shape,
                   size, reuse)
TILEMU_MIN_AND_MAX(SoftMaxGrad, (uint32_t size, bool front, bool reuse),
                   "tmp_size('softmax_grad', {}, {}, front={}, reuse_source={})", shape, size, front, reuse)
TILEMU_MIN_AND_MAX(SoftMaxFlashV2,
                   (uint32_t size, uint32_t statSize, bool update, bool basic = false, bool brc = false),
                   "tmp_size('softmax_flash_v2', {}, {}, stat_dtype={}, update={}, basic_block={}, output_brc={})",
                   shape, size, statSize, update, basic, brc)

inline void SoftMaxTilingFunc(const TensorShape& shape, uint32_t size, uint32_t tmpBytes, SoftMaxTiling& tiling) {
    tiling = tilemu::Ask<SoftMaxTiling>("tiling('softmax', {}, {}, {})", tilemu::Dims(shape), size, tmpBytes);
}

inline void LogSoftMaxTilingFunc(const TensorShape& shape, uint32_t size, uint32_t tmpBytes, LogSoftMaxTiling& tiling) {
    tiling = tilemu::Ask<LogSoftMaxTiling>("tiling('log_softmax', {}, {}, {})", tilemu::Dims(shape), size, tmpBytes);
}

inline void SoftMaxGradTilingFunc(const TensorShape& shape, uint32_t size, uint32_t tmpBytes, SoftMaxTiling& tiling,
                                  bool isFront = false) {
    tiling = tilemu::Ask<SoftMaxTiling>("tiling('softmax_grad', {}, {}, {}, front={})", tilemu::Dims(shape), size,
                                        tmpBytes, isFront);
}

inline void SoftMaxFlashV2TilingFunc(const TensorShape& shape, uint32_t size, uint32_t statSize, uint32_t tmpBytes,
                                     SoftMaxTiling& tiling, bool isUpdate, bool isBasicBlock = false,
                                     bool isFlashOutputBrc = false) {
    tiling = tilemu::Ask<SoftMaxTiling>(
        "tiling('softmax_flash_v2', {}, {}, {}, stat_dtype={}, update={}, basic_block={}, output_brc={})",
        tilemu::Dims(shape), size, tmpBytes, statSize, isUpdate, isBasicBlock, isFlashOutputBrc);
}

inline bool IsBasicBlockInSoftMax(const SoftMaxTiling& tiling, uint32_t size = 2) {
    return tilemu::Ask("is_basic_block({}, {})", tiling, size);
}

inline bool GetRmsNormMaxMinTmpSize(const TensorShape& shape, uint32_t size, uint32_t& most, uint32_t& least,
                                    bool isBasicBlock = false) {
    return tilemu::Sizes(least, most, "tmp_size('rmsnorm', {}, {}, basic_block={})", shape, size, isBasicBlock), true;
}

inline bool GetRmsNormTilingInfo(const TensorShape& shape, const TensorShape& original, uint32_t tmpBytes,
                                 uint32_t size, RmsNormTiling& tiling, bool isBasicBlock = false) {
    tiling = tilemu::Ask<RmsNormTiling>("tiling('rmsnorm', {}, {}, {}, ori_h={}, basic_block={})", tilemu::Dims(shape),
                                        size, tmpBytes, original.GetDim(original.GetDimNum() - 1), isBasicBlock);
    return true;
}

#define TILEMU_FACTORS(Name, name)                                                                   \
    inline void Get##Name##TmpBufferFactorSize(uint32_t size, uint32_t& buffers, uint32_t& extra) {  \
        const auto factors = tilemu::Ask<tilemu::Integers<2>>("tmp_factors('" #name "', {})", size); \
        buffers = factors.at[0], extra = factors.at[1];                                              \
    }
#define TILEMU_MATH_SIZES(Name, name)                                                                                  \
    TILEMU_FACTORS(Name, name)                                                                                         \
    inline bool Get##Name##MaxMinTmpSize(const TensorShape& shape, uint32_t size, bool reuse, uint32_t& most,          \
                                         uint32_t& least) {                                                            \
        return tilemu::Sizes(least, most, "tmp_size('" #name "', {}, {}, reuse_source={})", shape, size, reuse), true; \
    }
#include "tilemu_math_sizes.h"
TILEMU_MATH_SIZES(Exp, exp)
TILEMU_MATH_SIZES(Xor, xor)
TILEMU_MATH_SIZES(Axpy, axpy)
TILEMU_FACTORS(SwiGLU, swiglu)

inline void GetSwiGLUMaxMinTmpSize(const TensorShape& shape, uint32_t size, uint32_t& most, uint32_t& least, bool) {
    tilemu::Sizes(least, most, "tmp_size('swiglu', {}, {})", shape, size);
}

inline void GetAscendQuantMaxMinTmpSize(const TensorShape& shape, uint32_t size, uint32_t& most, uint32_t& least) {
    tilemu::Sizes(least, most, "tmp_size('quant', {}, {})", shape, size);
}

// A scalar has a shape of one element.
inline void GetPowerMaxMinTmpSize(const TensorShape& base, const TensorShape& exponent, bool isInt, uint32_t size, bool,
                                  uint32_t& most, uint32_t& least) {
    const bool scalar = base.GetShapeSize() <= 1 || exponent.GetShapeSize() <= 1;
    const TensorShape& shape = base.GetShapeSize() > exponent.GetShapeSize() ? base : exponent;
    tilemu::Sizes(least, most, "tmp_size('power', {}, {}, is_int={}, scalar={})", shape, size, isInt, scalar);
}

}  // namespace AscendC

// Tiling data that a host declares field by field. It has the layout of the plain struct that a kernel reads.
#define BEGIN_TILING_DATA_DEF(Name)                         \
    struct alignas(8) Name {                                \
        size_t GetDataSize() const { return sizeof *this; } \
        TILEMU_SAVE_TO_BUFFER
#define TILING_DATA_FIELD_DEF(Type, name)         \
    Type name{};                                  \
    void set_##name(Type value) { name = value; } \
    Type get_##name() const { return name; }
#define TILING_DATA_FIELD_DEF_ARR(Type, count, name)                                     \
    Type name[count]{};                                                                  \
    void set_##name(const Type* values) { __builtin_memcpy(name, values, sizeof name); } \
    Type* get_##name() { return name; }
#define TILING_DATA_FIELD_DEF_STRUCT(Type, name) alignas(8) Type name{};
#define END_TILING_DATA_DEF }
#define REGISTER_TILING_DATA_CLASS(...)
