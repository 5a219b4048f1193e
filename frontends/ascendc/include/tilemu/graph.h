// Shapes, element types and formats, as the host's libraries take them.
#pragma once

#include <string>
#include <vector>

#include "tilemu/bridge.h"
#include "tilemu_graph_enums.h"

namespace ge {

using graphStatus = uint32_t;
using char_t = char;
constexpr graphStatus GRAPH_SUCCESS = 0, GRAPH_FAILED = 0xFFFFFFFF, GRAPH_PARAM_INVALID = 50331649;
constexpr graphStatus SUCCESS = GRAPH_SUCCESS, FAILED = GRAPH_FAILED;
constexpr int64_t UNKNOWN_DIM = -1, UNKNOWN_DIM_NUM = -2;

// The vendor gives a size of less than a byte as 1000 plus its bits.
inline int GetSizeByDataType(DataType type) {
    const int bits = tilemu::BitsOf(type);
    return bits == 0 ? -1 : bits < 8 ? 1000 + bits : bits / 8;
}

inline int64_t GetSizeInBytes(int64_t count, DataType type) { return (count * tilemu::BitsOf(type) + 7) / 8; }
inline int32_t GetPrimaryFormat(int32_t format) { return format & 0xFF; }
inline const char* GetFormatName(Format format) { return tilemu::NameOf(format); }

struct TypeUtils {
    static bool GetDataTypeLength(DataType type, uint32_t& length) {
        return tilemu::BitsOf(type) && (length = GetSizeByDataType(type));
    }
    static std::string DataTypeToSerialString(DataType type) { return tilemu::NameOf(type); }
    static std::string FormatToSerialString(Format format) { return tilemu::NameOf(format); }
};

class Shape {
public:
    Shape() = default;
    explicit Shape(const std::vector<int64_t>& dims) : dims_(dims) {}
    size_t GetDimNum() const { return dims_.size(); }
    int64_t GetDim(size_t axis) const { return axis < dims_.size() ? dims_[axis] : 0; }
    std::vector<int64_t> GetDims() const { return dims_; }

    int64_t GetShapeSize() const {
        int64_t size = !dims_.empty();
        for (const int64_t dim : dims_) {
            size *= dim;
        }
        return size;
    }

private:
    std::vector<int64_t> dims_;
};

}  // namespace ge
