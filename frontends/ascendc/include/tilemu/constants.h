// Constants, type traits and small integer helpers.
#pragma once

using half = tilemu::Float16<5>;
using bfloat16_t = tilemu::Float16<8>;
using float16_t = half;
using float32_t = float;

enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };

#include "tilemu_graph_macros.h"

#ifndef likely
#define likely(condition) (!!(condition))
#define unlikely(condition) (!!(condition))
#endif

namespace AscendC {

using QuePosition = TPosition;
using TEventID = int8_t;
using TTagType = int32_t;
enum class ReduceType { SUM, MAX, MIN };

struct int4b_t {
    static constexpr const char* kName = "int4";
    uint8_t storage;
};

constexpr int32_t MIX = 0, AIC = 1, AIV = 2;
constexpr uint16_t ONE_BLK_SIZE = 32;
constexpr int32_t DEFAULT_C0_SIZE = 32, DEFAULT_BLOCK_SIZE = 256, ONE_REPEAT_BYTE_SIZE = 256, BLOCK_CUBE = 16;
constexpr int32_t DEFAULT_BLK_NUM = 8, DEFAULT_BLK_STRIDE = 1, DEFAULT_REDUCE_DST_REP_STRIDE = 1;
constexpr int32_t MAX_REPEAT_TIMES = 255, ONE_BYTE_BIT_SIZE = 8, HALF_FACTOR = 2;
constexpr uint8_t DEFAULT_REPEAT_STRIDE = 8, HALF_DEFAULT_REPEAT_STRIDE = 4, ONE_FOURTH_DEFAULT_REPEAT_STRIDE = 2;
constexpr uint8_t DEFAULT_DATA_COPY_NBURST = 1, DEFAULT_DATA_COPY_STRIDE = 0;
constexpr uint8_t B8_BYTE_SIZE = 1, B16_BYTE_SIZE = 2, B32_BYTE_SIZE = 4, B64_BYTE_SIZE = 8;
constexpr uint8_t B16_DATA_NUM_PER_BLOCK = 16, B32_DATA_NUM_PER_BLOCK = 8;
constexpr int32_t B16_DATA_NUM_PER_REPEAT = 128, B32_DATA_NUM_PER_REPEAT = 64;
constexpr uint32_t ONE_BLK_HALF_NUM = 16, ONE_BLK_FLOAT_NUM = 8, ONE_REPEAT_HALF_SIZE = 128, ONE_REPEAT_FLOAT_SIZE = 64;
constexpr uint32_t HALF_REPEAT_SIZE = 128, FLOAT_REPEAT_SIZE = 64, BRCB_BROADCAST_NUMBER = 8;
constexpr uint8_t MRG_SORT_ELEMENT_LEN = 4, VDEQ_TENSOR_SIZE = 16;
constexpr int32_t NCHW_CONV_ADDR_LIST_SIZE = 16, K_MAX_DIM = 8;
constexpr uint32_t F32_INF = 0x7F800000, F32_NEG_INF = 0xFF800000, F32_NAN = 0x7FC00000;
constexpr uint64_t FULL_MASK = ~0ULL, MASK_PLACEHOLDER = 0, MASK_PLACEHOLDER_LIST[2] = {};
constexpr uint32_t TOTAL_UB_SIZE = TILEMU_UB_BYTES, TMP_UB_SIZE = 8 * 1024, TMP_UB_OFFSET = TOTAL_UB_SIZE - TMP_UB_SIZE;
constexpr int32_t TOTAL_VEC_LOCAL_SIZE = TMP_UB_OFFSET;

namespace Std {
using std::bool_constant, std::false_type, std::integral_constant, std::true_type;
using std::conditional, std::conditional_t, std::enable_if, std::enable_if_t;
using std::is_base_of, std::is_base_of_v, std::is_convertible, std::is_convertible_v, std::is_same, std::is_same_v;
using std::is_integral, std::is_integral_v, std::remove_cv_t, std::remove_reference_t;

template <class T>
constexpr T min(const T& a, const T& b) {
    return b < a ? b : a;
}

template <class T>
constexpr T max(const T& a, const T& b) {
    return a < b ? b : a;
}
}  // namespace Std

template <class T, class U>
struct IsSameType : std::is_same<T, U> {};
template <bool condition, class T, class U>
struct Conditional : std::conditional<condition, T, U> {};
template <class T>
using PrimT = T;

template <class T, class... Types>
constexpr bool SupportType() {
    return (std::is_same_v<T, Types> || ...);
}

constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr uint32_t ConstCeil(uint32_t a, uint32_t b) { return DivCeil(a, b); }
constexpr uint32_t Ceil(uint32_t a, uint32_t b) { return DivCeil(a, b); }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return DivCeil(a, b) * b; }
constexpr int32_t CeilDivision(int32_t a, int32_t b) { return b ? (a + b - 1) / b : 0; }
constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }

template <class T, class U = uint64_t>
U GetScalarBitcodeValue(T value) {
    U bits{};
    __builtin_memcpy(&bits, &value, sizeof(T) < sizeof(U) ? sizeof(T) : sizeof(U));
    return bits;
}

}  // namespace AscendC

using AscendC::int4b_t;

// The compiler's own scalar functions. The empty pack makes any other function of the same name the better match.
namespace tilemu::builtins {

template <class T, class U>
using Common = std::enable_if_t<std::is_arithmetic_v<T> && std::is_arithmetic_v<U>, std::common_type_t<T, U>>;

template <class T, class U, class... None>
constexpr Common<T, U> min(T a, U b, None...) {
    static_assert(sizeof...(None) == 0, "min takes two numbers");
    return static_cast<Common<T, U>>(b) < static_cast<Common<T, U>>(a) ? b : a;
}

template <class T, class U, class... None>
constexpr Common<T, U> max(T a, U b, None...) {
    static_assert(sizeof...(None) == 0, "max takes two numbers");
    return static_cast<Common<T, U>>(a) < static_cast<Common<T, U>>(b) ? b : a;
}

template <class T, class... None>
constexpr Common<T, T> abs(T x, None...) {
    return x <= 0 ? 0 - x : x;
}

template <class T, class... None>
Common<T, T> sqrt(T x, None...) {
    return static_cast<T>(__builtin_sqrtl(x));
}

}  // namespace tilemu::builtins

using namespace tilemu::builtins;
