// The library's types that exist only as template arguments.
#pragma once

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

constexpr LayerNormConfig LNCFG_NORM{};
constexpr NormalizeConfig NLCFG_NORM{}, NLCFG_NOBETA{ReducePattern::AR, -1, true, false};
constexpr NormalizeConfig NLCFG_NOGAMMA{ReducePattern::AR, -1, false, true};
constexpr NormalizeConfig NLCFG_NOOPT{ReducePattern::AR, -1, true, true};
constexpr WelfordUpdateConfig WFUPDATE_DEFAULT_CFG{};
constexpr CumSumConfig defaultCumSumConfig{true, false, true};

}  // namespace AscendC
