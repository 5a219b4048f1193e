// The 16-bit floats, as structs: compilers disagree on their own types, and some have none.
#pragma once

#include "tilemu/bridge.h"

// A namespace of their own, or a user's call with a half among its arguments would find our functions too.
namespace tilemu::floats {

template <int kExponentBits>
struct Float16 {
    static constexpr const char* kName = kExponentBits == 5 ? "float16" : "bfloat16";
    static constexpr int kFractionBits = 15 - kExponentBits;
    static constexpr int kBias = (1 << (kExponentBits - 1)) - 1;
    static constexpr uint64_t kInfinity = 0x7FFF >> kFractionBits << kFractionBits;

    uint16_t bits;

    Float16() = default;

    // g++ calls no hook when it copies a plain struct into or out of a call, and these may lie in device memory.
    constexpr Float16(const Float16& other) : bits(other.bits) {}
    constexpr Float16& operator=(const Float16& other) { return bits = other.bits, *this; }

    template <class T, class = std::enable_if_t<std::is_convertible_v<T, double>>>
    constexpr Float16(T value) : bits(Round(static_cast<double>(value))) {}

    constexpr operator float() const { return Widen(bits); }

    // To the nearest, ties to even.
    TILEMU_UNWATCHED static constexpr uint16_t Round(double value) {
        const uint64_t wide = __builtin_bit_cast(uint64_t, value), sign = wide >> 48 & 0x8000;
        if (value != value) {
            return sign | kInfinity | 1 << (kFractionBits - 1);
        }
        const int exponent = static_cast<int>(wide >> 52 & 0x7FF) - 1023 + kBias;
        const int dropped = 52 - kFractionBits + (exponent < 1 ? 1 - exponent : 0);
        if (dropped > 53) {
            return sign;
        }
        const uint64_t significand = (wide << 12 >> 12) | 1ULL << 52;
        const uint64_t kept = (significand + (1ULL << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
        const uint64_t magnitude = kept + (exponent < 1 ? 0 : static_cast<uint64_t>(exponent - 1) << kFractionBits);
        if (magnitude >= kInfinity && !__builtin_isinf(value) && !__builtin_is_constant_evaluated() && InKernel()) {
            Call(Writes::Nothing, "made_non_finite({})", sign ? -__builtin_inff() : __builtin_inff());
        }
        return sign | (magnitude < kInfinity ? magnitude : kInfinity);
    }

    TILEMU_UNWATCHED static constexpr float Widen(uint32_t narrow) {
        const uint32_t sign = (narrow & 0x8000) << 16, shifted = (narrow & 0x7FFF) << (23 - kFractionBits);
        if ((narrow & kInfinity) == kInfinity) {
            return __builtin_bit_cast(float, sign | 0x7F800000 | shifted);
        }
        return __builtin_bit_cast(float, sign | shifted) * __builtin_bit_cast(float, (254 - kBias) << 23);
    }

    // The scalar unit has no 16-bit arithmetic.
    static constexpr float Operand(Float16 value) {
        if (!__builtin_is_constant_evaluated() && InKernel()) {
            Call(Writes::Nothing, "narrow_arithmetic({})", DType<Float16>{});
        }
        return value;
    }

    constexpr Float16 operator-() const { return -static_cast<float>(*this); }
    constexpr Float16& operator+=(float other) { return *this = Operand(*this) + other; }
    constexpr Float16& operator-=(float other) { return *this = Operand(*this) - other; }
    constexpr Float16& operator*=(float other) { return *this = Operand(*this) * other; }
    constexpr Float16& operator/=(float other) { return *this = Operand(*this) / other; }
};

// Two of a kind give that kind. Any other arithmetic goes through float.
#define TILEMU_OPERATOR(op)                                        \
    template <int E>                                               \
    constexpr Float16<E> operator op(Float16<E> a, Float16<E> b) { \
        return Float16<E>::Operand(a) op static_cast<float>(b);    \
    }
TILEMU_OPERATOR(+)
TILEMU_OPERATOR(-)
TILEMU_OPERATOR(*)
TILEMU_OPERATOR(/)
#undef TILEMU_OPERATOR

}  // namespace tilemu::floats

namespace tilemu {
using floats::Float16;
}
