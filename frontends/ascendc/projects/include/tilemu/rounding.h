// The rounding helpers of the vendor's operator libraries, for hosts and kernels.
#pragma once

namespace Ops::Base {

template <class T>
constexpr T FloorDiv(T value, T unit) {
    return unit ? value / unit : value;
}

template <class T>
constexpr T CeilDiv(T value, T unit) {
    return unit ? value / unit + (value % unit != 0 && (value > 0) == (unit > 0)) : value;
}

template <class T>
constexpr T FloorAlign(T value, T unit) {
    return FloorDiv(value, unit) * unit;
}

template <class T>
constexpr T CeilAlign(T value, T unit) {
    return CeilDiv(value, unit) * unit;
}

}  // namespace Ops::Base
