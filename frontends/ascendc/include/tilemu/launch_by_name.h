// ACLRT_LAUNCH_KERNEL(name)(blocks, stream, ...), for a host that has only the generated aclrtlaunch_name.h.
//
// The host's file does not know the kernel's parameters, so its arguments are converted in the kernel's own file.
#pragma once

#include "tilemu/bridge.h"

namespace tilemu {

struct AnyArgument {
    uint64_t bits = 0;
    double real = 0;

    AnyArgument() = default;

    template <class T>
    AnyArgument(T value) {
        if constexpr (std::is_pointer_v<T> || std::is_null_pointer_v<T>) {
            bits = reinterpret_cast<uint64_t>(value);
        } else {
            real = static_cast<double>(value);
            bits = std::is_integral_v<T> || std::is_enum_v<T> ? static_cast<uint64_t>(value) : 0;
        }
    }

    template <class T>
    T As() const {
        if constexpr (std::is_pointer_v<T>) {
            return reinterpret_cast<T>(bits);
        } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
            return static_cast<T>(bits);
        } else if constexpr (std::is_convertible_v<double, T>) {
            return static_cast<T>(real);
        } else {
            return *reinterpret_cast<const T*>(bits);  // the host passes a struct by its address
        }
    }
};

inline uint64_t AddressIn(const AnyArgument& argument) {
    return OnDevice(reinterpret_cast<void*>(argument.bits)) ? argument.bits : 0;
}

template <class... A>
void Apply(void (*kernel)(A...), const AnyArgument* next, size_t count) {
    if (count != sizeof...(A)) {
        Fail("assert", "the launch gives as many arguments as the kernel takes");
    }
    Invocation<A...>{kernel, (next++)->template As<A>()...};
}

template <size_t N>
auto ByName(void (*apply)(const AnyArgument*, size_t), const char (&name)[N]) {
    const auto kernel = [apply](auto... arguments) {
        const AnyArgument all[] = {arguments..., {}};
        apply(all, sizeof...(arguments));
    };
    return [kernel, &name](int64_t blocks, void*, auto... arguments) {
        Launcher(kernel, name, blocks)(AnyArgument(arguments)...);
        return 0U;
    };
}

}  // namespace tilemu

#define ACLRT_LAUNCH_KERNEL(name) aclrtlaunch_##name
