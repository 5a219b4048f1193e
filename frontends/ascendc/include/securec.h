// The bounds-checked functions of the vendor's host toolkit.
#pragma once

#include <cstddef>

using errno_t = int;
#ifndef EOK
#define EOK 0
#endif

inline errno_t memmove_s(void* to, size_t capacity, const void* from, size_t size) {
    return !to || !from || size > capacity ? 34 : (__builtin_memmove(to, from, size), EOK);
}

inline errno_t memcpy_s(void* to, size_t capacity, const void* from, size_t size) {
    return memmove_s(to, capacity, from, size);
}

inline errno_t memset_s(void* to, size_t capacity, int byte, size_t size) {
    return !to || size > capacity ? 34 : (__builtin_memset(to, byte, size), EOK);
}
