// Shapes, tensors and attributes, as shape inference and tiling see them.
#pragma once

#include <initializer_list>

#include "tilemu/graph.h"

namespace gert {

class Shape {
public:
    static constexpr size_t kMaxDimNum = 25;
    static constexpr int64_t kInvalidDimValue = INT64_MIN;

    Shape() = default;
    Shape(std::initializer_list<int64_t> dims) {
        for (const int64_t dim : dims) {
            AppendDim(dim);
        }
    }

    size_t GetDimNum() const { return count_; }
    void SetDimNum(size_t count) { count_ = count, isSet = true; }
    bool IsScalar() const { return count_ == 0; }
    void SetScalar() { SetDimNum(0); }
    int64_t GetDim(size_t axis) const { return axis < kMaxDimNum ? dims_[axis] : kInvalidDimValue; }
    const int64_t& operator[](size_t axis) const { return dims_[axis]; }
    int64_t& operator[](size_t axis) { return dims_[axis]; }
    Shape& AppendDim(int64_t dim) { return SetDim(count_, dim), *this; }
    bool operator!=(const Shape& other) const { return !(*this == other); }

    void SetDim(size_t axis, int64_t dim) {
        if (axis < kMaxDimNum) {
            dims_[axis] = dim;
            SetDimNum(axis < count_ ? count_ : axis + 1);
        }
    }

    int64_t GetShapeSize() const {
        int64_t size = 1;
        for (size_t axis = 0; axis < count_; ++axis) {
            size *= dims_[axis];
        }
        return size;
    }

    bool operator==(const Shape& other) const {
        return count_ == other.count_ && !__builtin_memcmp(dims_, other.dims_, count_ * sizeof *dims_);
    }

    bool isSet = true;  // false for an output that its shape inference has yet to touch

private:
    size_t count_ = 0;
    int64_t dims_[kMaxDimNum] = {};
};

// An array is stored as its shape says, so the original and the stored shape are one.
struct StorageShape {
    const Shape& GetOriginShape() const { return shape; }
    const Shape& GetStorageShape() const { return shape; }
    const Shape& GetShape() const { return shape; }
    Shape& MutableOriginShape() { return shape; }
    Shape& MutableStorageShape() { return shape; }
    bool operator==(const StorageShape& other) const { return shape == other.shape; }
    bool operator!=(const StorageShape& other) const { return shape != other.shape; }

    Shape shape;
};

struct StorageFormat {
    ge::Format GetOriginFormat() const { return format; }
    ge::Format GetStorageFormat() const { return format; }

    ge::Format format;
};

struct Tensor : StorageFormat {
    const StorageShape& GetShape() const { return dims; }
    const Shape& GetOriginShape() const { return dims.shape; }
    const Shape& GetStorageShape() const { return dims.shape; }
    const StorageFormat& GetFormat() const { return *this; }
    ge::DataType GetDataType() const { return dtype; }
    int64_t GetShapeSize() const { return dims.shape.GetShapeSize(); }
    size_t GetSize() const { return ge::GetSizeInBytes(GetShapeSize(), dtype); }
    const void* GetAddr() const { return data; }

    template <class T>
    const T* GetData() const {
        return static_cast<const T*>(data);
    }

    StorageShape dims;
    ge::DataType dtype;
    const void* data;  // null, unless the project says that its host needs the values
};

using CompileTimeTensorDesc = Tensor;

// The elements follow in memory. With the vendor's layout, a host that takes a list for an array misreads it alike.
struct ContinuousVector {
    size_t GetSize() const { return size; }
    size_t GetCapacity() const { return capacity; }
    const void* GetData() const { return this + 1; }

    size_t capacity, size;
    uint8_t reserved[40];
};

template <class T>
struct TypedContinuousVector : ContinuousVector {
    const T* GetData() const { return static_cast<const T*>(ContinuousVector::GetData()); }
};

struct RuntimeAttrs {
    template <class T>
    const T* GetAttrPointer(size_t index) const {
        return index < values.size() ? static_cast<const T*>(values[index]) : nullptr;
    }

    size_t GetAttrNum() const { return values.size(); }
    auto GetInt(size_t index) const { return GetAttrPointer<int64_t>(index); }
    auto GetFloat(size_t index) const { return GetAttrPointer<float>(index); }
    auto GetBool(size_t index) const { return GetAttrPointer<bool>(index); }
    auto GetStr(size_t index) const { return GetAttrPointer<char>(index); }
    auto GetListInt(size_t index) const { return GetAttrPointer<TypedContinuousVector<int64_t>>(index); }
    auto GetListFloat(size_t index) const { return GetAttrPointer<TypedContinuousVector<float>>(index); }

    std::vector<const void*> values;
};

// Only graphs with unknown sizes use ranges, so this is never filled.
template <class T>
struct Range {
    T* GetMin() const { return nullptr; }
    T* GetMax() const { return nullptr; }
};

}  // namespace gert
