// A project's kernel gets this header first, as it gets the vendor's generated ones.
#pragma once

#include "kernel_operator.h"
#include "tilemu/key_constants.h"
#include "tilemu/rounding.h"

#define ASCENDC_TPL_ARGS_DECL(Name, ...) static_assert(true, TILEMU_QUOTED(tilemu_declares(__VA_ARGS__)));
#define ASCENDC_TPL_SEL(...) static_assert(true, TILEMU_QUOTED(tilemu_selects(__VA_ARGS__)));

#define __tiling_data_ptr__ const
#define REGISTER_TILING_FOR_TILINGKEY(condition, Type)
#define REGISTER_NONE_TILING
#define TILING_KEY_LIST(...) tilemu::IsAmong(TILING_KEY_VAR, __VA_ARGS__)

namespace tilemu {

// A kernel's file often ends with a launch for the host, which the device's build never compiles.
template <class Kernel, size_t N, class Blocks, class L2, class Stream>
auto Launcher(Kernel, const char (&)[N], Blocks, L2, Stream) {
    return [](auto...) {};
}

template <class... A>
constexpr bool IsAmong(uint64_t key, A... keys) {
    return ((key == static_cast<uint64_t>(keys)) || ...);
}

}  // namespace tilemu

namespace Ops::Base {

constexpr uint32_t GetUbBlockSize() { return 32; }
constexpr uint32_t GetVRegSize() { return 256; }

}  // namespace Ops::Base
