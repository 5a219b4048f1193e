// Tensors. A LocalTensor is a handle to one that Python keeps, and a range in it; a GlobalTensor is a pointer.
#pragma once

extern "C" const char tilemu_start[] __asm__("__executable_start"), tilemu_data_end[] __asm__("_edata");

namespace tilemu {

inline bool IsInProgram(const volatile void* address) {
    const auto at = reinterpret_cast<uint64_t>(address);
    return at >= reinterpret_cast<uint64_t>(tilemu_start) && at < reinterpret_cast<uint64_t>(tilemu_data_end);
}

}  // namespace tilemu

namespace tilemu {

struct UbRange {
    uint32_t handle = 0;
    int32_t offset = 0, size = 0;  // in bytes
};

struct GmRange {
    uint64_t base = 0;  // as given to SetGlobalBuffer, which tells the array however far the offset strays
    int64_t offset = 0;
    uint32_t uncached = 0;  // a CacheRwMode
    uint32_t shape = 0;     // the handle of its ShapeInfo
};

template <class T>
inline constexpr int64_t kBits = std::is_same_v<T, AscendC::int4b_t> ? 4 : 8 * sizeof(T);

// The handle of what the last call has made.
inline uint32_t NewHandle() { return Core().handles++; }

// The right side of `z = x + y`.
template <class F>
struct Deferred {
    F store;
};
template <class F>
Deferred(F) -> Deferred<F>;

struct SliceList {
    AscendC::SliceInfo axes[AscendC::K_MAX_DIM];
};
template <>
inline constexpr Type kType<SliceList>{"slices", "uint8", sizeof(SliceList)};

inline SliceList Slices(const AscendC::SliceInfo* axes, uint32_t count) {
    SliceList list;
    for (uint32_t i = 0; i < count && i < AscendC::K_MAX_DIM; ++i) {
        list.axes[i] = axes[i];
    }
    return list;
}

}  // namespace tilemu

namespace AscendC {

constexpr SoftmaxConfig SOFTMAX_DEFAULT_CFG{};
constexpr AscendQuantConfig ASCEND_QUANT_DEFAULT_CFG{};

struct ShapeInfo {
    uint32_t shape[K_MAX_DIM] = {}, originalShape[K_MAX_DIM] = {};
    DataFormat dataFormat = DataFormat::ND;
    uint8_t shapeDim = 0, originalShapeDim = 0;

    ShapeInfo() = default;
    ShapeInfo(uint8_t dim, const uint32_t sizes[], DataFormat format = DataFormat::ND)
        : ShapeInfo(dim, sizes, dim, sizes, format) {}
    ShapeInfo(uint8_t dim, const uint32_t sizes[], uint8_t originalDim, const uint32_t originalSizes[],
              DataFormat format)
        : dataFormat(format), shapeDim(dim), originalShapeDim(originalDim) {
        if (dim > K_MAX_DIM || originalDim > K_MAX_DIM) {
            tilemu::Fail("assert", "a ShapeInfo has at most 8 axes");
        }
        __builtin_memcpy(shape, sizes, dim * sizeof *shape);
        __builtin_memcpy(originalShape, originalSizes, originalDim * sizeof *shape);
    }
};

inline uint64_t GetShapeSize(const ShapeInfo& info) {
    uint64_t size = 1;
    for (int i = 0; i < info.shapeDim; ++i) {
        size *= info.shape[i];
    }
    return size;
}

template <class T>
class LocalTensor;
template <class T>
class GlobalTensor;

}  // namespace AscendC

namespace tilemu {
template <class T>
inline constexpr Type kType<AscendC::LocalTensor<T>>{"ub", ElementName<T>(), sizeof(UbRange)};
template <class T>
inline constexpr Type kType<AscendC::GlobalTensor<T>>{"gm", ElementName<T>(), sizeof(GmRange)};
template <>
inline constexpr Type kType<AscendC::ShapeInfo>{"shape", "uint8", 70};
}  // namespace tilemu

namespace AscendC {

template <class T>
class LocalTensor {
public:
    using PrimType = T;
    tilemu::UbRange range_;

    LocalTensor() = default;
    explicit LocalTensor(tilemu::UbRange range) : range_(range) {}
    LocalTensor(TPosition position, uint32_t address, uint32_t count) {
        range_.size = count * tilemu::kBits<T> / 8;
        tilemu::Call(tilemu::Writes::Nothing, "tensor_by_address({}, {}, {})", position, address, range_.size);
        range_.handle = tilemu::NewHandle();
    }

    // Addresses have 32 bits, so an index that has wrapped round points backward.
    TILEMU_UNWATCHED LocalTensor operator[](uint32_t index) const {
        const auto shift = static_cast<uint32_t>(index * tilemu::kBits<T> / 8);
        LocalTensor view = *this;
        view.range_.offset += shift;
        view.range_.size -= shift;
        return view;
    }

    template <class U>
    LocalTensor<U> ReinterpretCast() const {
        return LocalTensor<U>(range_);
    }

    TILEMU_UNWATCHED T GetValue(uint32_t index) const {
        const int32_t offset = range_.offset + index * sizeof(T);
        tilemu::Call(tilemu::Writes::Nothing, "load_ub({}, {}, {})", range_.handle, offset, tilemu::DType<T>{});
        std::remove_cv_t<T> value;
        tilemu::ReadCopy(tilemu::UbAddress(range_.handle, offset), &value, sizeof value);
        return value;
    }

    template <class S>
    TILEMU_UNWATCHED void SetValue(uint32_t index, const S given) const {
        const int32_t offset = range_.offset + index * sizeof(T);
        const T value = static_cast<T>(given);
        tilemu::Call(tilemu::Writes::Nothing, "store_ub({}, {}, {}, {})", range_.handle, offset, tilemu::DType<T>{},
                     value);
        tilemu::UpdateUbCopy(range_.handle, offset, &value, sizeof value);
    }

    T& operator()(uint32_t index) const {
        const int32_t offset = range_.offset + index * sizeof(T);
        tilemu::Call(tilemu::Writes::Nothing, "refer_to_ub({}, {})", range_.handle, offset);
        return *reinterpret_cast<T*>(tilemu::UbAddress(range_.handle, offset));
    }

    template <class F>
    void operator=(const tilemu::Deferred<F>& result) const {
        result.store(*this);
    }

    uint64_t GetPhyAddr(uint32_t index = 0) const {
        return tilemu::UbAddress(range_.handle, (*this)[index].range_.offset);
    }
    int32_t GetPosition() const { return tilemu::Ask("position({})", range_.handle); }
    uint32_t GetSize() const { return range_.size * 8 / tilemu::kBits<T>; }
    uint32_t GetLength() const { return range_.size; }
    void SetSize(uint32_t count) { range_.size = count * tilemu::kBits<T> / 8; }
    void SetBufferLen(uint32_t size) { range_.size = size; }
    void SetUserTag(TTagType tag) { tilemu::Call(tilemu::Writes::Nothing, "set_tag({}, {})", range_.handle, tag); }
    TTagType GetUserTag() const { return tilemu::Ask("tag({})", range_.handle); }
    ShapeInfo GetShapeInfo() const { return tilemu::Ask<ShapeInfo>("shape({})", range_.handle); }

    void SetShapeInfo(const ShapeInfo& info) {
        tilemu::Call(tilemu::Writes::Nothing, "shaped({}, {})", range_.handle, info);
        range_.handle = tilemu::NewHandle();
    }

    template <class S>
    void SetAddrWithOffset(const LocalTensor<S>& source, uint32_t index) {
        range_ = source[index].range_;
    }
};

template <class T>
class GlobalTensor {
public:
    using PrimType = T;
    tilemu::GmRange range_;

    // As on the chip, the count limits nothing: accesses are checked against the array itself.
    void SetGlobalBuffer(T* buffer, uint64_t count = 0) {
        range_.base = reinterpret_cast<uint64_t>(buffer);
        if (tilemu::IsInProgram(buffer)) {  // a table declared __gm__, which the chip's loader would have put in GM
            range_.base = tilemu::Ask<uint64_t>("table({})", range_.base);
        }
        range_.offset = 0;
        count_ = count;
    }

    TILEMU_UNWATCHED GlobalTensor operator[](uint64_t index) const {
        GlobalTensor view = *this;
        view.range_.offset += tilemu::kBits<T> < 8 ? index / 2 : index * sizeof(T);
        view.count_ = index < count_ ? count_ - index : 0;
        return view;
    }

    TILEMU_UNWATCHED T GetValue(uint64_t index) const {
        const int64_t offset = range_.offset + index * sizeof(T);
        tilemu::Call(tilemu::Writes::Nothing, "load_gm({}, {}, {})", range_.base, offset, tilemu::DType<T>{});
        std::remove_cv_t<T> value;
        tilemu::ReadCopy(range_.base + offset, &value, sizeof value);
        return value;
    }

    TILEMU_UNWATCHED void SetValue(uint64_t index, T value) const {
        const int64_t offset = range_.offset + index * sizeof(T);
        tilemu::Call(tilemu::Writes::Nothing, "store_gm({}, {}, {}, {})", range_.base, offset, tilemu::DType<T>{},
                     value);
        tilemu::UpdateCopy(range_.base + offset, &value, sizeof value);
    }

    T& operator()(uint64_t index) const {
        tilemu::Call(tilemu::Writes::Nothing, "refer_to_gm({})", GetPhyAddr(index));
        return *GetPhyAddr(index);
    }

    T* GetPhyAddr(uint64_t index = 0) const { return reinterpret_cast<T*>(range_.base + (*this)[index].range_.offset); }
    uint64_t GetSize() const { return count_; }
    ShapeInfo GetShapeInfo() const {
        return range_.shape ? tilemu::Ask<ShapeInfo>("shape({})", range_.shape) : ShapeInfo();
    }

    void SetShapeInfo(const ShapeInfo& info) {
        tilemu::Call(tilemu::Writes::Nothing, "keep_shape({})", info);
        range_.shape = tilemu::NewHandle();
    }

    template <CacheRwMode rwMode = CacheRwMode::RW>
    void SetL2CacheHint(CacheMode mode) {
        const auto bits = static_cast<uint32_t>(rwMode);
        range_.uncached = mode == CacheMode::CACHE_MODE_DISABLE ? range_.uncached | bits : range_.uncached & ~bits;
    }

private:
    uint64_t count_ = 0;
};

template <class T>
struct MrgSortSrcList {
    LocalTensor<T> src1, src2, src3, src4;

    MrgSortSrcList() = default;
    MrgSortSrcList(const LocalTensor<T>& a, const LocalTensor<T>& b, const LocalTensor<T>& c, const LocalTensor<T>& d)
        : src1(a), src2(b), src3(c), src4(d) {}
};

template <Hardware hard = Hardware::UB>
class LocalMemAllocator {
public:
    uint32_t GetCurAddr() const { return top_; }

    template <TPosition position, class T>
    LocalTensor<T> Alloc(uint32_t count) {
        const LocalTensor<T> tensor(hard == Hardware::UB ? position : TPosition::A1, top_, count);
        top_ += tensor.GetLength();
        return tensor;
    }

    template <TPosition position, class T, uint32_t count>
    LocalTensor<T> Alloc() {
        return Alloc<position, T>(count);
    }

    template <class T>
    LocalTensor<T> Alloc(uint32_t count) {
        return Alloc<TPosition::VECCALC, T>(count);
    }

    template <class T, uint32_t count>
    LocalTensor<T> Alloc() {
        return Alloc<T>(count);
    }

private:
    uint32_t top_ = 0;
};

}  // namespace AscendC
