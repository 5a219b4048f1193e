// A tensor list is a table in GM, of 64-bit words: the byte offset of the pointers, a descriptor for each tensor, and
// the pointers. A descriptor has the number of axes in the low half of its first word, and then the sizes. The high
// half is the tensor's index, or in the first descriptor the length of the list.
#pragma once

namespace AscendC {

template <class T>
class TensorDesc {
public:
    void SetShapeAddr(uint64_t* shape) { shape_ = shape; }
    uint64_t GetDim() { return dim_; }
    uint64_t GetIndex() { return index_; }
    uint64_t GetShape(uint32_t axis) { return shape_[axis]; }
    T* GetDataPtr() { return data_; }

    GlobalTensor<T> GetDataObj() {
        uint64_t count = 1;
        for (uint32_t axis = 0; axis < dim_; ++axis) {
            count *= shape_[axis];
        }
        GlobalTensor<T> tensor;
        tensor.SetGlobalBuffer(data_, count);
        return tensor;
    }

private:
    friend class ListTensorDesc;
    uint64_t* shape_ = nullptr;
    uint32_t dim_ = 0, index_ = 0;
    T* data_ = nullptr;
};

class ListTensorDesc {
public:
    ListTensorDesc() = default;
    ListTensorDesc(void* table, uint32_t length = ~0U, uint32_t shapeSize = ~0U) { Init(table, length, shapeSize); }

    void Init(void* table, uint32_t = ~0U, uint32_t = ~0U) {
        table_ = static_cast<uint64_t*>(table);
        pointersAt_ = table_[0] / sizeof(uint64_t);
        const uint64_t first = table_[1];
        dim_ = static_cast<uint32_t>(first);
        count_ = first >> 32 ? first >> 32 : (table_[pointersAt_ - DescriptorWords()] >> 32) + 1;
    }

    uint32_t GetSize() { return count_; }

    template <class T>
    T* GetDataPtr(uint32_t index) {
        return reinterpret_cast<T*>(table_[pointersAt_ + index]);
    }

    template <class T>
    void GetDesc(TensorDesc<T>& descriptor, uint32_t index) {
        descriptor.dim_ = dim_;
        descriptor.index_ = index;
        descriptor.data_ = GetDataPtr<T>(index);
        for (uint32_t axis = 0; axis < dim_; ++axis) {
            descriptor.shape_[axis] = table_[2 + index * DescriptorWords() + axis];
        }
    }

private:
    uint32_t DescriptorWords() const { return dim_ ? 1 + dim_ : 2; }

    uint64_t* table_ = nullptr;
    uint32_t pointersAt_ = 0, dim_ = 0, count_ = 0;
};

}  // namespace AscendC
