// What a core knows of itself, the macros around a kernel, and printing.
#pragma once

extern "C" int printf(const char* format, ...);

// Lets a half print as a number.
template <class... A, class = std::enable_if_t<(std::is_class_v<A> || ...)>>
int printf(const char* format, A... values) {
    return printf(format, std::conditional_t<std::is_class_v<A>, float, A>(values)...);
}

namespace AscendC {

using ::printf;

template <class... A>
void PRINTF(const char* format, A... values) {
    printf(format, values...);
}

inline int64_t GetBlockIdx() { return tilemu::Core().index; }
inline int64_t GetBlockNum() { return tilemu::Core().blocks; }
inline int64_t GetSubBlockIdx() { return 0; }
inline int64_t GetSubBlockNum() { return 1; }
inline int64_t GetTaskRatio() { return 1; }
inline int64_t GetTaskRation() { return 1; }
inline void GetArchVersion(uint32_t& version) { version = __NPU_ARCH__; }
[[noreturn]] inline void Trap() { tilemu::Fail("trap"); }

// A kernel gets its workspace already past the library's part.
inline GM_ADDR GetUserWorkspace(GM_ADDR workspace) { return workspace; }
inline void SetSysWorkspace(GM_ADDR workspace) { tilemu::Core().workspace = workspace; }
inline void SetSysWorkspaceForce(GM_ADDR workspace) { SetSysWorkspace(workspace); }

// Hints to the caches and the profiler, which change no result.
template <class T>
void DataCachePreload(const GlobalTensor<uint64_t>&, T) {}
inline void Barrier() {}  // only for the compiler
inline void ICachePreLoad(int64_t) {}
inline void MetricsProfStart() {}
inline void MetricsProfStop() {}
inline void PrintTimeStamp(uint32_t) {}
template <int count = 1>
void Nop() {}

// These let kernels overlap only when they are fused into one; each launch here ends before the next starts.
template <pipe_t vectorPipe = PIPE_MTE3, pipe_t cubePipe = PIPE_FIX, bool force = false>
void SetNextTaskStart() {}
template <bool force = false>
void WaitPreTaskEnd() {}

}  // namespace AscendC

inline GM_ADDR GetSysWorkSpacePtr() { return tilemu::Core().workspace; }

namespace AscendC {
using ::GetSysWorkSpacePtr;
}

using AscendC::PRINTF;

// Vector kernels often open this namespace without using it.
namespace matmul {}

constexpr int32_t g_coreType = AscendC::AIV;
#define ASCEND_IS_AIV constexpr(true)
#define ASCEND_IS_AIC constexpr(false)
#define ASCEND_IS_NOT_AIV constexpr(false)
#define ASCEND_IS_NOT_AIC constexpr(true)

enum KernelMetaType {
    KERNEL_TYPE_AIV_ONLY,
    KERNEL_TYPE_MIX_AIV_1_0,
    KERNEL_TYPE_AIC_ONLY,
    KERNEL_TYPE_MIX_AIC_1_0,
    KERNEL_TYPE_MIX_AIC_1_1,
    KERNEL_TYPE_MIX_AIC_1_2,
};
#define KERNEL_TASK_TYPE(key, type) \
    static_assert(type <= KERNEL_TYPE_MIX_AIV_1_0, "this kernel runs on the cube core, which tilemu does not emulate")
#define KERNEL_TASK_TYPE_DEFAULT(type)                                                                   \
    KERNEL_TASK_TYPE(0, type);                                                                           \
    [[maybe_unused]] const bool tilemuVectorOnly = type == KERNEL_TYPE_AIV_ONLY && tilemu::InKernel() && \
                                                   (tilemu::Call(tilemu::Writes::Nothing, "vector_only()"), true)

// The device's build drops these.
#define ASSERT(...)
#define ASCENDC_ASSERT(...)
#define ASCENDC_DEBUG_ASSERT(...)
#define KERNEL_LOG(...)

#define ascendc_assert(condition, ...) ((condition) ? void() : tilemu::Fail("assert", #condition))
#ifndef assert
#define assert(...) ascendc_assert(__VA_ARGS__)
#endif

// Tiling data is a plain struct in GM. The key comes from -D TILING_KEY_VAR=...
#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key))
#define REGISTER_TILING_DEFAULT(Type) using TilemuTilingData [[maybe_unused]] = Type
#define GET_TILING_DATA_WITH_STRUCT(Type, name, address) Type name = *reinterpret_cast<const Type*>(address)
#define GET_TILING_DATA_PTR_WITH_STRUCT(Type, name, address) const Type* name = reinterpret_cast<const Type*>(address)
#define GET_TILING_DATA_MEMBER(Type, member, name, address) auto name = reinterpret_cast<const Type*>(address)->member
#ifndef GET_TILING_DATA
#define GET_TILING_DATA(name, address) GET_TILING_DATA_WITH_STRUCT(TilemuTilingData, name, address)
#endif
