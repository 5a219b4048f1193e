// The library's types that exist only as template arguments.
#pragma once

#include "tilemu/trans_data_config.h"

namespace tilemu {

// A tensor that a flag turns off may never have been given any memory, so it does not cross.
template <bool isUsed, class T>
auto If(const T& tensor) {
    if constexpr (isUsed) {
        return tensor;
    } else {
        return None{};
    }
}

}  // namespace tilemu

namespace AscendC {

namespace Pattern::Reduce {
using AR = std::integral_constant<ReducePattern, ReducePattern::AR>;
using RA = std::integral_constant<ReducePattern, ReducePattern::RA>;
}  // namespace Pattern::Reduce

struct LayerNormConfig {
    bool isNoBeta = false, isNoGamma = false, isOnlyOutput = false, isOutputRstd = true;
};

struct NormalizeConfig {
    ReducePattern reducePattern = ReducePattern::AR;
    int32_t aLength = -1;
    bool isNoBeta = false, isNoGamma = false, isOnlyOutput = false;
};

struct WelfordUpdateConfig {
    bool isInplace = false;
};

// Of the vendor's layouts, only the shapes that TransData reads.
template <size_t axes>
struct Shape {
    int64_t at[axes];
};

struct Stride {};

template <class S, class = Stride>
struct Layout {
    S shape;
};

template <class... A>
constexpr Shape<sizeof...(A)> MakeShape(const A&... sizes) {
    return {{static_cast<int64_t>(sizes)...}};
}

constexpr Stride MakeStride() { return {}; }

template <class S>
constexpr Layout<S> MakeLayout(const S& shape, Stride) {
    return {shape};
}

template <class S, class D>
struct TransDataParams {
    S srcLayout;
    D dstLayout;

    // NCDHW has five axes, and the other formats have more.
    constexpr int64_t Size(int axis) const {
        return sizeof(S) < sizeof(D) ? srcLayout.shape.at[axis] : dstLayout.shape.at[axis];
    }
};

constexpr LayerNormConfig LNCFG_NORM{};
constexpr NormalizeConfig NLCFG_NORM{}, NLCFG_NOBETA{ReducePattern::AR, -1, true, false};
constexpr NormalizeConfig NLCFG_NOGAMMA{ReducePattern::AR, -1, false, true};
constexpr NormalizeConfig NLCFG_NOOPT{ReducePattern::AR, -1, true, true};
constexpr WelfordUpdateConfig WFUPDATE_DEFAULT_CFG{};
constexpr CumSumConfig defaultCumSumConfig{true, false, true};

}  // namespace AscendC
