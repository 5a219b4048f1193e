// The way from C++ to the emulator. Every source file gets this header first.
//
// A call is sent as the text of a Python call with a {} for each argument, such as "exp(dst={}, src={}, count={})".
// The text and the argument types cross once for each call site; after that only the values do.
#pragma once

// Only headers that declare no libc function: kernels have names such as sqrt and index.
#include <cstddef>
#include <cstdint>
#include <type_traits>

// libc would touch device memory unseen, and print ahead of the checks.
#ifndef TILEMU_RUNTIME
#pragma redefine_extname memcpy tilemu_memcpy
#pragma redefine_extname memmove tilemu_memmove
#pragma redefine_extname memset tilemu_memset
#pragma redefine_extname printf tilemu_printf
#endif

// For functions that touch no device memory, and need not pay for the hooks that watch it.
#define TILEMU_UNWATCHED __attribute__((no_sanitize("thread")))

namespace tilemu {

// NumPy's name for an element type.
template <class T>
constexpr const char* ElementName() {
    constexpr const char* integers[2][4] = {{"uint8", "uint16", "uint32", "uint64"},
                                            {"int8", "int16", "int32", "int64"}};
    if constexpr (std::is_enum_v<T>) {
        return ElementName<std::underlying_type_t<T>>();
    } else if constexpr (std::is_same_v<std::remove_cv_t<T>, bool>) {
        return "bool";
    } else if constexpr (std::is_floating_point_v<T>) {
        return sizeof(T) == 4 ? "float32" : "float64";
    } else if constexpr (std::is_integral_v<T> || std::is_pointer_v<T>) {
        return integers[std::is_signed_v<T>][__builtin_ctz(sizeof(T))];
    } else {
        return T::kName;
    }
}

// How an argument crosses: its first `size` bytes, which wire.py reads according to `kind`.
struct Type {
    const char* kind;
    const char* element;
    unsigned size;
};

template <class T>
struct DType {};  // stands for T itself

struct None {};  // an argument that is left out

template <class T>
struct Packed {  // crosses as its bytes
    T value;
};

template <class T>
inline constexpr Type kType{"number", ElementName<T>(), sizeof(T)};
template <class T>
inline constexpr Type kType<DType<T>>{"dtype", ElementName<T>(), 0};
template <>
inline constexpr Type kType<None>{"none", "uint8", 0};
template <class T>
inline constexpr Type kType<Packed<T>>{"bytes", "uint8", sizeof(T)};

struct Argument {
    const void* data;
    const Type* type;
};

// What a call may change. The scalar unit reads from copies of memory, which last until then. A call that
// can wait for another core changes both.
enum class Writes { Nothing, Ub, Gm, Both };

// Queues a call. The arguments end with a null one.
void Post(Writes writes, const char* call, const Argument* arguments);
// Sends the queued calls, the last with `attachment`, and waits for its answer. Returns the answer's size.
size_t Exchange(void* answer, size_t capacity, const void* attachment = nullptr, size_t size = 0);
// Ends the launch, or on the host the program. `reason` is a key in crashes.py.
[[noreturn]] void Fail(const char* reason, const char* detail = "");

// Host threads take turns with the emulator.
struct Turn {
    Turn();
    ~Turn();
};

template <class... A>
TILEMU_UNWATCHED void Call(Writes writes, const char* call, const A&... values) {
    const Argument arguments[] = {{&values, &kType<A>}..., {}};
    Post(writes, call, arguments);
}

// The answer to the last call. Integers come in 8 bytes each, and floats in their own format.
template <class Result>
Result Answer() {
    Result result{};
    Exchange(&result, sizeof result);
    return result;
}

template <class Result = int64_t, class... A>
Result Ask(const char* call, const A&... values) {
    Turn turn;
    Call(Writes::Nothing, call, values...);
    return Answer<Result>();
}

template <size_t N>
struct Integers {
    int64_t at[N];
};

// T, in a place from which it is not deduced.
template <class T>
using Same = std::enable_if_t<true, T>;

// What the running core knows without asking.
struct CoreState {
    int64_t index, blocks;
    uint32_t handles;  // how many tensors, queues and pools it has been given; Python keeps the objects
    void* pipe;
    uint8_t* workspace;
};
CoreState& Core();
bool InKernel();

bool OnDevice(const void* pointer);

// The scalar unit's view of memory. A UB address is a handle and a byte offset.
uint64_t UbAddress(uint32_t handle, int32_t offset);
void ReadCopy(uint64_t address, void* value, size_t size);
void UpdateCopy(uint64_t address, const void* value, size_t size);
void UpdateUbCopy(uint32_t handle, int32_t offset, const void* value, size_t size);

using Task = void (*)(const void* closure);

// Runs a task in stream order, which is now, or keeps it for the graph that is being captured.
void Enqueue(Task task, const void* closure, size_t size);
void BeginCapture();
void* EndCapture();
void Replay(const void* graph);

template <class F>
void Run(const void* closure) {
    (*static_cast<const F*>(closure))();
}

template <class F>
void Enqueue(F task) {
    Enqueue(Run<F>, &task, sizeof task);
}

// Runs `body` on each core, as and when the emulator asks for it.
void RunCores(Task body, const void* closure);

template <class T>
uint64_t AddressIn(const T& argument) {
    if constexpr (std::is_pointer_v<T>) {
        return reinterpret_cast<uint64_t>(argument);
    } else {
        return 0;
    }
}

// source.py turns `kernel<<<blocks, l2, stream>>>(...)` into `Launcher(kernel, "kernel", blocks, l2, stream)(...)`.
template <class Kernel, size_t N, class... Ignored>
auto Launcher(Kernel kernel, const char (&name)[N], int64_t blocks, Ignored...) {
    return [=](auto... arguments) {
        Enqueue([=] {
            Turn turn;
            auto body = [&] { kernel(arguments...); };
            const Packed<uint64_t[sizeof...(arguments) + 1]> addresses{{AddressIn(arguments)...}};
            Call(Writes::Both, "launch({}, {})", blocks, addresses);
            Exchange(nullptr, 0, name, N - 1);
            RunCores(Run<decltype(body)>, &body);
        });
    };
}

// A kernel that Python launches. Its arguments come one after another, each padded to 16 bytes.
void AddEntry(int number, Task task);

template <class... A>
struct Invocation {
    Invocation(void (*kernel)(A...), A... arguments) { kernel(arguments...); }

    template <class T>
    static T& Next(char*& packed) {
        packed += (sizeof(T) + 15) / 16 * 16;
        return *reinterpret_cast<T*>(packed - (sizeof(T) + 15) / 16 * 16);
    }
};

template <class... A>
void Invoke(void (*kernel)(A...), [[maybe_unused]] char* packed) {
    // Braces evaluate from left to right.
    Invocation<A...>{kernel, Invocation<>::Next<std::remove_reference_t<A>>(packed)...};
}

// Tells a kernel from a library function of the same name, such as exp.
template <class... A>
constexpr auto ReturningVoid(void (*kernel)(A...)) {
    return kernel;
}

template <auto kernel>
auto Entry(int number) {
    AddEntry(number, [](const void* packed) { Invoke(kernel, static_cast<char*>(const_cast<void*>(packed))); });
    return kernel;
}

}  // namespace tilemu

// A method of tiling structs.
#define TILEMU_SAVE_TO_BUFFER                                                 \
    void SaveToBuffer(void* buffer, size_t capacity) const {                  \
        if (capacity < sizeof *this) {                                        \
            tilemu::Fail("assert", "the buffer holds the whole tiling data"); \
        }                                                                     \
        __builtin_memcpy(buffer, this, sizeof *this);                         \
    }

// Qualifiers that the vendor's compiler has built in. source.py reads and removes __global__, __cube__ and __mix__.
#define __aicore__
#define __host__
#define __host_aicore__
#define __vector__
#define __gm__
#define __ubuf__
#define __local_mem__
#define __simd_vf__
#define __simd_callee__
#define __BLOCK_LOCAL__
#define __schedmode__(mode)
#define __forceinline__ inline
#ifndef GM_ADDR
#define GM_ADDR uint8_t*
#endif
