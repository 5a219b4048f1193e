// Under -fsanitize=thread the compiler calls a hook before each access to memory. Ours take the sanitizer's place.
#pragma once

extern "C" {

void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_vptr_update(void*, void*) {}
void __tsan_vptr_read(void*) {}
void __tsan_ignore_thread_begin() {}
void __tsan_ignore_thread_end() {}
void __tsan_read_range(uint64_t address, size_t size) { tilemu::BeforeLoad(address, size); }
void __tsan_write_range(uint64_t address, size_t size) { tilemu::BeforeStore(address, size); }

#define ACCESS_HOOKS(size)                                                                   \
    void __tsan_read##size(uint64_t address) { __tsan_read_range(address, size); }           \
    void __tsan_write##size(uint64_t address) { __tsan_write_range(address, size); }         \
    void __tsan_unaligned_read##size(uint64_t address) { __tsan_read_range(address, size); } \
    void __tsan_unaligned_write##size(uint64_t address) { __tsan_write_range(address, size); }
ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4)
ACCESS_HOOKS(8)
ACCESS_HOOKS(16)

// g++ also hands over the host's atomics, such as the counts in shared_ptr.
#define ATOMIC_HOOK(bits, name, builtin)                                                    \
    uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t* at, uint##bits##_t value) { \
        return builtin(at, value, __ATOMIC_SEQ_CST);                                        \
    }
#define ATOMIC_SWAP_HOOK(bits, name)                                                                        \
    bool __tsan_atomic##bits##_##name(uint##bits##_t* at, uint##bits##_t* expected, uint##bits##_t value) { \
        return __atomic_compare_exchange_n(at, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
    }
#define ATOMIC_HOOKS(bits)                                                                                          \
    uint##bits##_t __tsan_atomic##bits##_load(uint##bits##_t* at) { return __atomic_load_n(at, __ATOMIC_SEQ_CST); } \
    ATOMIC_HOOK(bits, store, __atomic_exchange_n)                                                                   \
    ATOMIC_HOOK(bits, exchange, __atomic_exchange_n)                                                                \
    ATOMIC_HOOK(bits, fetch_add, __atomic_fetch_add)                                                                \
    ATOMIC_HOOK(bits, fetch_sub, __atomic_fetch_sub)                                                                \
    ATOMIC_HOOK(bits, fetch_and, __atomic_fetch_and)                                                                \
    ATOMIC_HOOK(bits, fetch_or, __atomic_fetch_or)                                                                  \
    ATOMIC_HOOK(bits, fetch_xor, __atomic_fetch_xor)                                                                \
    ATOMIC_SWAP_HOOK(bits, compare_exchange_strong)                                                                 \
    ATOMIC_SWAP_HOOK(bits, compare_exchange_weak)
ATOMIC_HOOKS(8)
ATOMIC_HOOKS(16)
ATOMIC_HOOKS(32)
ATOMIC_HOOKS(64)
void __tsan_atomic_thread_fence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_atomic_signal_fence() {}

void* tilemu_memmove(void* to, const void* from, size_t size) {
    tilemu::BeforeLoad(reinterpret_cast<uint64_t>(from), size);
    tilemu::BeforeStore(reinterpret_cast<uint64_t>(to), size);
    return memmove(to, from, size);
}

void* tilemu_memset(void* to, int byte, size_t size) {
    tilemu::BeforeStore(reinterpret_cast<uint64_t>(to), size);
    return memset(to, byte, size);
}

void* tilemu_memcpy(void* to, const void* from, size_t size) { return tilemu_memmove(to, from, size); }
void* __tsan_memcpy(void* to, const void* from, size_t size) { return tilemu_memmove(to, from, size); }
void* __tsan_memmove(void* to, const void* from, size_t size) { return tilemu_memmove(to, from, size); }
void* __tsan_memset(void* to, int byte, size_t size) { return tilemu_memset(to, byte, size); }

// A kernel runs ahead of the checks, so its text waits in line with its calls.
int tilemu_printf(const char* format, ...) {
    va_list values;
    va_start(values, format);
    char* text = nullptr;
    const int size = tilemu::core ? vasprintf(&text, format, values) : vprintf(format, values);
    va_end(values);
    if (tilemu::core && size >= 0) {
        tilemu::Call(tilemu::Writes::Nothing, "print()");
        tilemu::Exchange(nullptr, 0, text, size);
        free(text);
    }
    return size;
}

// aarch64 does not trap on a division by zero, so the compiler is asked to check.
void __ubsan_handle_divrem_overflow() { tilemu::Fail("division"); }

// The sanitizer's description of an index. `info` is twice the logarithm of a type's width, plus 1 if it has a sign.
// The type's name follows it.
struct Subscript {
    const char* file;
    uint32_t line, column;
    const struct {
        uint16_t kind, info;
    } *array, *index;
};

void __ubsan_handle_out_of_bounds(const Subscript* subscript, int64_t index) {
    const int spare = 64 - (1 << (subscript->index->info >> 1));
    if (tilemu::core && spare >= 0) {
        index =
            subscript->index->info & 1 ? static_cast<int64_t>(static_cast<uint64_t>(index) << spare) >> spare : index;
        const char* type = reinterpret_cast<const char*>(subscript->array + 1);
        tilemu::Call(tilemu::Writes::Nothing, "stray_index({})", index);
        tilemu::Exchange(nullptr, 0, type, strlen(type));
    }
}

void __stack_chk_fail() { tilemu::Fail("smashed"); }

void __assert_fail(const char* condition, const char*, unsigned, const char*) { tilemu::Fail("assert", condition); }
}
