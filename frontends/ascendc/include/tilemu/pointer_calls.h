// The compiler's vector intrinsics, and the library's inner functions, that kernels call on raw pointers.
// Each is a call of the API on tensors at those pointers. The intrinsics use the mask register as it is.
#pragma once

namespace tilemu {

template <class T>
AscendC::LocalTensor<T> Ub(T* pointer) {
    Call(Writes::Nothing, "tensor_at({})", pointer);
    return AscendC::LocalTensor<T>({NewHandle(), 0, 0});
}

template <class T>
AscendC::GlobalTensor<T> Gm(T* pointer) {
    AscendC::GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(pointer);
    return tensor;
}

template <class T>
uint8_t* Bytes(T* pointer) {
    return static_cast<uint8_t*>(static_cast<void*>(pointer));
}

constexpr uint64_t kAsSet = AscendC::MASK_PLACEHOLDER;

}  // namespace tilemu

// `S...` are the strides, in the order of the call's parameter struct.
#define TILEMU_UNARY(name, Call)                                                                                  \
    template <class T, class... S>                                                                                \
    void name(T* dst, T* src, int32_t repeat, S... strides) {                                                     \
        AscendC::Call<T, false>(tilemu::Ub(dst), tilemu::Ub(src), tilemu::kAsSet, repeat, {int32_t(strides)...}); \
    }
#define TILEMU_BINARY(name, Call)                                                                      \
    template <class T, class... S>                                                                     \
    void name(T* dst, T* a, T* b, int32_t repeat, S... strides) {                                      \
        AscendC::Call<T, false>(tilemu::Ub(dst), tilemu::Ub(a), tilemu::Ub(b), tilemu::kAsSet, repeat, \
                                {int32_t(strides)...});                                                \
    }
#define TILEMU_WITH_SCALAR(name, Call)                                                            \
    template <class T, class... S>                                                                \
    void name(T* dst, T* src, tilemu::Same<T> scalar, int32_t repeat, S... strides) {             \
        AscendC::Call<T, false>(tilemu::Ub(dst), tilemu::Ub(src), scalar, tilemu::kAsSet, repeat, \
                                {int32_t(strides)...});                                           \
    }
#define TILEMU_BY_BLOCKS(name, Call)                                                                   \
    template <class T, class... S>                                                                     \
    void name(T* dst, T* src, int32_t repeat, S... strides) {                                          \
        AscendC::Call<T, false>(tilemu::Ub(dst), tilemu::Ub(src), repeat, tilemu::kAsSet, strides...); \
    }
#define TILEMU_COPY(name, To, From)                                                                     \
    template <class T, class U>                                                                         \
    void name(T* dst, U* src, uint8_t, int32_t count, int32_t blocks, int32_t srcGap, int32_t dstGap) { \
        const AscendC::DataCopyParams params(count, blocks, srcGap, dstGap);                            \
        AscendC::DataCopy(tilemu::To(tilemu::Bytes(dst)), tilemu::From(tilemu::Bytes(src)), params);    \
    }

TILEMU_UNARY(vabs, Abs)
TILEMU_UNARY(vexp, Exp)
TILEMU_UNARY(vln, Ln)
TILEMU_UNARY(vnot, Not)
TILEMU_UNARY(vrec, Reciprocal)
TILEMU_UNARY(vrelu, Relu)
TILEMU_UNARY(vrsqrt, Rsqrt)
TILEMU_UNARY(vsqrt, Sqrt)
TILEMU_BINARY(vadd, Add)
TILEMU_BINARY(vsub, Sub)
TILEMU_BINARY(vmul, Mul)
TILEMU_BINARY(vdiv, Div)
TILEMU_BINARY(vmax, Max)
TILEMU_BINARY(vmin, Min)
TILEMU_BINARY(vand, And)
TILEMU_BINARY(vor, Or)
TILEMU_WITH_SCALAR(vadds, Adds)
TILEMU_WITH_SCALAR(vmuls, Muls)
TILEMU_WITH_SCALAR(vmaxs, Maxs)
TILEMU_WITH_SCALAR(vmins, Mins)
TILEMU_BY_BLOCKS(vcgadd, BlockReduceSum)
TILEMU_BY_BLOCKS(vcgmax, BlockReduceMax)
TILEMU_BY_BLOCKS(vcgmin, BlockReduceMin)
TILEMU_BY_BLOCKS(vcpadd, PairReduceSum)
TILEMU_COPY(copy_gm_to_ubuf, Ub, Gm)
TILEMU_COPY(copy_ubuf_to_gm, Gm, Ub)
TILEMU_COPY(copy_ubuf_to_ubuf, Ub, Ub)

template <class T>
void vector_dup(T* dst, tilemu::Same<T> value, int32_t repeat, int32_t block, int32_t, int32_t stride, int32_t) {
    AscendC::Duplicate<T, false>(tilemu::Ub(dst), value, tilemu::kAsSet, repeat, block, stride);
}

template <class T>
void vcadd(T* dst, T* src, int32_t repeat, int32_t dstStride, int32_t block, int32_t stride, bool accumulates) {
    if (accumulates) {
        tilemu::Call(tilemu::Writes::Nothing, "unsupported('vcadd into the accumulator', 'use ReduceSum')");
    }
    AscendC::WholeReduceSum<T, false>(tilemu::Ub(dst), tilemu::Ub(src), tilemu::kAsSet, repeat, dstStride, block,
                                      stride);
}

namespace AscendC {

TILEMU_BY_BLOCKS(BlockReduceSumIntrinsicsImpl, BlockReduceSum)
TILEMU_BY_BLOCKS(BlockReduceMaxIntrinsicsImpl, BlockReduceMax)
TILEMU_BY_BLOCKS(BlockReduceMinIntrinsicsImpl, BlockReduceMin)

template <class T>
void DuplicateImpl(T* dst, const tilemu::Same<T>& value, int32_t count) {
    Duplicate(tilemu::Ub(dst), value, count);
}

template <class T>
void DataCopyGM2UBImpl(T* dst, T* src, const DataCopyParams& params) {
    DataCopy(tilemu::Ub(dst), tilemu::Gm(src), params);
}

template <class T>
void DataCopyUB2GMImpl(T* dst, T* src, const DataCopyParams& params) {
    DataCopy(tilemu::Gm(dst), tilemu::Ub(src), params);
}

template <class T, class Params, class Padding>
void DataCopyPadGm2UBImpl(T* dst, T* src, const Params& params, const Padding& padding) {
    DataCopyPad(tilemu::Ub(dst), tilemu::Gm(src), params, padding);
}

template <class T, class Params = DataCopyExtParams>
void DataCopyPadUB2GMImpl(T* dst, T* src, const Params& params) {
    DataCopyPad(tilemu::Gm(dst), tilemu::Ub(src), params);
}

template <class T>
void TransDataTo5HDImpl(T* dst[NCHW_CONV_ADDR_LIST_SIZE], T* src[NCHW_CONV_ADDR_LIST_SIZE],
                        const TransDataTo5HDParams& params) {
    TransDataTo5HD<T>(reinterpret_cast<uint64_t*>(dst), reinterpret_cast<uint64_t*>(src), params);
}

}  // namespace AscendC

#undef TILEMU_UNARY
#undef TILEMU_BINARY
#undef TILEMU_WITH_SCALAR
#undef TILEMU_BY_BLOCKS
#undef TILEMU_COPY
