// Calls that the generator cannot write: those that return through a reference, or that choose another call.
#pragma once

namespace AscendC {

constexpr GatherMaskMode defaultGatherMaskMode = GatherMaskMode::VERSION_V2;

template <class T, class U, GatherMaskMode mode = GatherMaskMode::VERSION_V2>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<U>& pattern, bool reduceMode,
                uint32_t mask, const GatherMaskParams& params, uint64_t& kept) {
    tilemu::Call(tilemu::Writes::Ub, "gather_mask({}, {}, {}, {}, {}, {})", dst, src, pattern, reduceMode, mask,
                 params);
    kept = tilemu::Ask("get_gather_mask_remain_count()");
}

template <class T, GatherMaskMode mode = GatherMaskMode::VERSION_V2>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint8_t pattern, bool reduceMode, uint32_t mask,
                const GatherMaskParams& params, uint64_t& kept) {
    tilemu::Call(tilemu::Writes::Ub, "gather_mask({}, {}, {}, {}, {}, {})", dst, src, pattern, reduceMode, mask,
                 params);
    kept = tilemu::Ask("get_gather_mask_remain_count()");
}

inline void GetMrgSortResult(uint16_t& first, uint16_t& second, uint16_t& third, uint16_t& fourth) {
    const auto taken = tilemu::Ask<tilemu::Integers<4>>("get_mrg_sort_result()");
    first = taken.at[0], second = taken.at[1], third = taken.at[2], fourth = taken.at[3];
}

template <class T, bool isExhaustedSuspension = false>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& lists, const uint16_t lengths[4], uint32_t sorted[4],
             uint16_t validBit, int32_t repeatTime) {
    MrgSort(dst, lists, MrgSort4Info(lengths, isExhaustedSuspension, validBit, repeatTime));
    if (isExhaustedSuspension) {
        const auto taken = tilemu::Ask<tilemu::Integers<4>>("get_mrg_sort_result()");
        for (int i = 0; i < 4; ++i) {
            sorted[i] = taken.at[i];
        }
    }
}

template <class T>
void Concat(LocalTensor<T>& concat, const LocalTensor<T>& src, const LocalTensor<T>& tmp, int32_t repeatTime) {
    concat = src;
    tilemu::Call(tilemu::Writes::Nothing, "adv_concat({}, {}, {}, {})", concat, src, tmp, repeatTime);
}

inline void GetStoreAtomicConfig(uint16_t& type, uint16_t& operation) {
    const auto config = tilemu::Ask<tilemu::Integers<2>>("get_store_atomic_config()");
    type = config.at[0], operation = config.at[1];
}

// The newer spellings of the reductions.
#define TILEMU_REDUCTION(Mask)                                                                            \
    template <ReduceType type, class T, class U, bool isSetMask = true>                                   \
    void ReduceDataBlock(const LocalTensor<T>& dst, const LocalTensor<U>& src, Mask mask, int32_t repeat, \
                         int32_t dstStride, int32_t srcBlock, int32_t srcStride) {                        \
        if constexpr (type == ReduceType::SUM) {                                                          \
            BlockReduceSum<T, isSetMask>(dst, src, repeat, mask, dstStride, srcBlock, srcStride);         \
        } else if constexpr (type == ReduceType::MAX) {                                                   \
            BlockReduceMax<T, isSetMask>(dst, src, repeat, mask, dstStride, srcBlock, srcStride);         \
        } else {                                                                                          \
            BlockReduceMin<T, isSetMask>(dst, src, repeat, mask, dstStride, srcBlock, srcStride);         \
        }                                                                                                 \
    }                                                                                                     \
    template <ReduceType type, class T, class U, bool isSetMask = true>                                   \
    void ReducePairElem(const LocalTensor<T>& dst, const LocalTensor<U>& src, Mask mask, int32_t repeat,  \
                        int32_t dstStride, int32_t srcBlock, int32_t srcStride) {                         \
        static_assert(type == ReduceType::SUM, "ReducePairElem only sums");                               \
        PairReduceSum<T, isSetMask>(dst, src, repeat, mask, dstStride, srcBlock, srcStride);              \
    }                                                                                                     \
    template <ReduceType type, class T, class U, bool isSetMask = true>                                   \
    void ReduceRepeat(const LocalTensor<T>& dst, const LocalTensor<U>& src, Mask mask, int32_t repeat,    \
                      int32_t dstStride, int32_t srcBlock, int32_t srcStride,                             \
                      [[maybe_unused]] ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX) {              \
        if constexpr (type == ReduceType::SUM) {                                                          \
            WholeReduceSum<T, isSetMask>(dst, src, mask, repeat, dstStride, srcBlock, srcStride);         \
        } else if constexpr (type == ReduceType::MAX) {                                                   \
            WholeReduceMax<T, isSetMask>(dst, src, mask, repeat, dstStride, srcBlock, srcStride, order);  \
        } else {                                                                                          \
            WholeReduceMin<T, isSetMask>(dst, src, mask, repeat, dstStride, srcBlock, srcStride, order);  \
        }                                                                                                 \
    }
TILEMU_REDUCTION(int32_t)
TILEMU_REDUCTION(const uint64_t*)
#undef TILEMU_REDUCTION

template <class T>
T GetAccVal() {
    return tilemu::Ask<T>("get_acc_val()");
}

template <class T>
T GetReduceRepeatSumSpr() {
    return GetAccVal<T>();
}

// The index comes as the bits of a T.
template <class T>
void GetReduceMaxMinCount(T& value, T& index) {
    const auto bits = tilemu::Ask<tilemu::Integers<2>>("get_reduce_max_min_count()");
    value = GetScalarBitcodeValue<int64_t, T>(bits.at[0]);
    index = GetScalarBitcodeValue<int64_t, T>(bits.at[1]);
}

template <class T>
void GetReduceRepeatMaxMinSpr(T& value, T& index) {
    GetReduceMaxMinCount(value, index);
}

template <class T>
T ReadGmByPassDCache(T* address) {
    tilemu::Call(tilemu::Writes::Both, "load_uncached({}, {})", address, tilemu::DType<T>{});
    return tilemu::Answer<T>();
}

template <class T>
void WriteGmByPassDCache(T* address, tilemu::Same<T> value) {
    tilemu::Call(tilemu::Writes::Gm, "store_uncached({}, {}, {})", address, tilemu::DType<T>{}, value);
}

// The UB has no cache.
template <class T, CacheLine entireType, DcciDst dcciDst>
void DataCacheCleanAndInvalid(const LocalTensor<T>&) {}

// Scalar conversions.
template <class T, class U, RoundMode roundMode>
U ScalarCast(T value) {
    return tilemu::Ask<U>("scalar_cast({}, {}, {})", value, tilemu::DType<U>{}, roundMode);
}

template <class T, class U, RoundMode roundMode>
U Cast(T value) {
    return ScalarCast<T, U, roundMode>(value);
}

inline bfloat16_t Cast(const float& value) { return value; }
inline float Cast(const bfloat16_t& value) { return value; }
inline bfloat16_t ToBfloat16(const float& value) { return value; }

template <class T>
constexpr float ToFloat(const T& value) {
    return value;
}

// `z = x + y` works on all of z.
#define TILEMU_TENSOR_OPERATOR(op, ...)                                    \
    template <class T>                                                     \
    auto operator op(const LocalTensor<T>& a, const LocalTensor<T>& b) {   \
        return tilemu::Deferred{[a, b](const auto& dst) { __VA_ARGS__; }}; \
    }
TILEMU_TENSOR_OPERATOR(+, Add(dst, a, b, dst.GetSize()))
TILEMU_TENSOR_OPERATOR(-, Sub(dst, a, b, dst.GetSize()))
TILEMU_TENSOR_OPERATOR(*, Mul(dst, a, b, dst.GetSize()))
TILEMU_TENSOR_OPERATOR(/, Div(dst, a, b, dst.GetSize()))
TILEMU_TENSOR_OPERATOR(&, And(dst, a, b, dst.GetSize()))
TILEMU_TENSOR_OPERATOR(|, Or(dst, a, b, dst.GetSize()))
TILEMU_TENSOR_OPERATOR(<, Compare(dst, a, b, CMPMODE::LT, a.GetSize()))
TILEMU_TENSOR_OPERATOR(>, Compare(dst, a, b, CMPMODE::GT, a.GetSize()))
TILEMU_TENSOR_OPERATOR(<=, Compare(dst, a, b, CMPMODE::LE, a.GetSize()))
TILEMU_TENSOR_OPERATOR(>=, Compare(dst, a, b, CMPMODE::GE, a.GetSize()))
TILEMU_TENSOR_OPERATOR(==, Compare(dst, a, b, CMPMODE::EQ, a.GetSize()))
TILEMU_TENSOR_OPERATOR(!=, Compare(dst, a, b, CMPMODE::NE, a.GetSize()))
#undef TILEMU_TENSOR_OPERATOR

// The tilings that a kernel works out for itself.
inline SoftMaxTiling SoftMaxFlashV2TilingFunc(const SoftMaxShapeInfo& shape, uint32_t dataSize, uint32_t statSize,
                                              uint32_t tmpBytes, bool isUpdate = false, bool isBasicBlock = false,
                                              bool isDataFormatNZ = false, bool isFlashOutputBrc = false) {
    return tilemu::Ask<SoftMaxTiling>(
        "tiling('kernel_softmax_flash_v2', ({}, {}), {}, {}, stat_dtype={}, update={}, basic_block={}, nz={}, "
        "output_brc={})",
        shape.srcM, shape.srcK, dataSize, tmpBytes, statSize, isUpdate, isBasicBlock, isDataFormatNZ, isFlashOutputBrc);
}

}  // namespace AscendC
