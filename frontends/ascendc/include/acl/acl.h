// The host runtime. Device memory lives in Python, and streams run each task at once, in the order of the calls.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "securec.h"
#include "tilemu/bridge.h"
#include "tilemu/float16.h"

using aclError = int;
using aclFloat16 = uint16_t;
using aclrtContext = void*;
using aclrtStream = void*;
using aclrtEvent = void*;
using aclmdlRI = void*;

constexpr aclError ACL_SUCCESS = 0, ACL_ERROR_NONE = 0, ACL_ERROR_INVALID_PARAM = 100000, ACL_ERROR_BAD_ALLOC = 200000;
constexpr uint32_t ACL_EVENT_SYNC = 1, ACL_EVENT_TIME_LINE = 8;

enum aclrtMemMallocPolicy { ACL_MEM_MALLOC_HUGE_FIRST, ACL_MEM_MALLOC_HUGE_ONLY, ACL_MEM_MALLOC_NORMAL_ONLY };
enum aclrtMemcpyKind {
    ACL_MEMCPY_HOST_TO_HOST,
    ACL_MEMCPY_HOST_TO_DEVICE,
    ACL_MEMCPY_DEVICE_TO_HOST,
    ACL_MEMCPY_DEVICE_TO_DEVICE,
    ACL_MEMCPY_DEFAULT,
};
enum aclrtRunMode { ACL_DEVICE, ACL_HOST };
enum aclrtDevAttr {
    ACL_DEV_ATTR_AICORE_CORE_NUM = 101,
    ACL_DEV_ATTR_CUBE_CORE_NUM,
    ACL_DEV_ATTR_VECTOR_CORE_NUM = 201
};
enum aclmdlRICaptureMode {
    ACL_MODEL_RI_CAPTURE_MODE_GLOBAL,
    ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL,
    ACL_MODEL_RI_CAPTURE_MODE_RELAXED,
};
enum aclDataType {
    ACL_DT_UNDEFINED = -1,
    ACL_FLOAT,
    ACL_FLOAT16,
    ACL_INT8,
    ACL_INT32,
    ACL_UINT8,
    ACL_INT16 = 6,
    ACL_UINT16,
    ACL_UINT32,
    ACL_INT64,
    ACL_UINT64,
    ACL_DOUBLE,
    ACL_BOOL,
    ACL_BF16 = 27,
};

namespace tilemu {

template <class T>
aclError Give(T* place, Same<T> value) {
    return place ? (*place = value, ACL_SUCCESS) : ACL_ERROR_INVALID_PARAM;
}

inline aclError NewObject(void** place) {
    static char object;
    return Give(place, &object);
}

inline aclError Allocate(void** place, size_t size, size_t slack) {
    if (!place || !size) {
        return ACL_ERROR_INVALID_PARAM;
    }
    *place = Ask<void*>("malloc({}, {})", size, slack);
    return *place ? ACL_SUCCESS : ACL_ERROR_BAD_ALLOC;
}

// A bad host pointer crashes here, at the user's line, and not in the middle of a transfer.
TILEMU_UNWATCHED inline void Probe(const void* start, size_t size, bool writes) {
    auto* bytes = static_cast<volatile char*>(const_cast<void*>(start));
    for (size_t at = 0; size && at < size + 4095; at += 4096) {
        const char byte = bytes[at < size ? at : size - 1];
        if (writes) {
            bytes[at < size ? at : size - 1] = byte;
        }
    }
}

}  // namespace tilemu

inline aclError aclInit(const char*) { return ACL_SUCCESS; }
inline aclError aclFinalize() { return ACL_SUCCESS; }
inline aclError aclrtSetDevice(int32_t) { return ACL_SUCCESS; }
inline aclError aclrtResetDevice(int32_t) { return ACL_SUCCESS; }
inline aclError aclrtGetDevice(int32_t* device) { return tilemu::Give(device, 0); }
inline aclError aclrtGetDeviceCount(uint32_t* count) { return tilemu::Give(count, 1); }
inline aclError aclrtGetRunMode(aclrtRunMode* mode) { return tilemu::Give(mode, ACL_HOST); }
inline aclError aclrtCreateContext(aclrtContext* context, int32_t) { return tilemu::NewObject(context); }
inline aclError aclrtSetCurrentContext(aclrtContext) { return ACL_SUCCESS; }
inline aclError aclrtDestroyContext(aclrtContext) { return ACL_SUCCESS; }
inline aclError aclrtCreateStream(aclrtStream* stream) { return tilemu::NewObject(stream); }
inline aclError aclrtDestroyStream(aclrtStream) { return ACL_SUCCESS; }
inline aclError aclrtSynchronizeStream(aclrtStream) { return ACL_SUCCESS; }
inline aclError aclrtSynchronizeStreamWithTimeout(aclrtStream, int32_t) { return ACL_SUCCESS; }
inline aclError aclrtSynchronizeDevice() { return ACL_SUCCESS; }
inline const char* aclGetRecentErrMsg() { return ""; }

inline const char* aclrtGetSocName() {
    struct Name {
        char text[32];
    };
    static const Name name = tilemu::Ask<Name>("chip('name')");
    return name.text;
}

inline aclError aclrtGetDeviceInfo(uint32_t, aclrtDevAttr attribute, int64_t* value) {
    return tilemu::Give(value, tilemu::Ask("chip('cores')") / (attribute == ACL_DEV_ATTR_VECTOR_CORE_NUM ? 1 : 2));
}

// An event holds the predicted time of the launches before it, in nanoseconds.
inline aclError aclrtCreateEvent(aclrtEvent* event) { return tilemu::Give(event, calloc(1, sizeof(int64_t))); }
inline aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t) { return aclrtCreateEvent(event); }
inline aclError aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t) { return aclrtCreateEvent(event); }
inline aclError aclrtDestroyEvent(aclrtEvent event) { return free(event), ACL_SUCCESS; }
inline aclError aclrtSynchronizeEvent(aclrtEvent) { return ACL_SUCCESS; }
inline aclError aclrtStreamWaitEvent(aclrtStream, aclrtEvent) { return ACL_SUCCESS; }

inline aclError aclrtRecordEvent(aclrtEvent event, aclrtStream) {
    return tilemu::Give(static_cast<int64_t*>(event), tilemu::Ask("elapsed()"));
}

inline aclError aclrtEventElapsedTime(float* milliseconds, aclrtEvent start, aclrtEvent end) {
    return tilemu::Give(milliseconds, (*static_cast<int64_t*>(end) - *static_cast<int64_t*>(start)) / 1e6);
}

inline aclError aclrtMalloc(void** place, size_t size, aclrtMemMallocPolicy) {
    return tilemu::Allocate(place, size, 32);
}

inline aclError aclrtMallocAlign32(void** place, size_t size, aclrtMemMallocPolicy) {
    return tilemu::Allocate(place, size, 0);
}

inline aclError aclrtFree(void* address) {
    return address ? tilemu::Ask("free({})", address) : ACL_ERROR_INVALID_PARAM;
}
inline aclError aclrtFreeHost(void* address) { return free(address), ACL_SUCCESS; }

inline aclError aclrtMallocHost(void** place, size_t size) {
    if (!place || !size) {
        return ACL_ERROR_INVALID_PARAM;
    }
    return (*place = calloc(1, size + 64)) ? ACL_SUCCESS : ACL_ERROR_BAD_ALLOC;
}

inline aclError aclrtMemcpy(void* to, size_t capacity, const void* from, size_t size, aclrtMemcpyKind kind) {
    tilemu::Turn turn;
    if (const aclError error = tilemu::Ask("check_copy({}, {}, {}, {}, {})", to, capacity, from, size, kind)) {
        return error;
    }
    const bool toHost = !tilemu::OnDevice(to), fromHost = !tilemu::OnDevice(from);
    tilemu::Probe(to, toHost * size, true);
    tilemu::Probe(from, fromHost * size, false);
    if (toHost && fromHost) {
        memmove(to, from, size);
    } else if (size) {
        tilemu::Call(tilemu::Writes::Nothing, "copy_memory({}, {}, {})", to, from, size);
        tilemu::Exchange(to, toHost * size, from, fromHost * size);
    }
    return ACL_SUCCESS;
}

inline aclError aclrtMemset(void* to, size_t capacity, int32_t byte, size_t size) {
    if (!tilemu::OnDevice(to)) {
        return memset_s(to, capacity, byte, size) ? ACL_ERROR_INVALID_PARAM : ACL_SUCCESS;
    }
    return tilemu::Ask("memset({}, {}, {}, {})", to, capacity, byte, size);
}

inline aclError aclrtMemcpyAsync(void* to, size_t capacity, const void* from, size_t size, aclrtMemcpyKind kind,
                                 aclrtStream) {
    tilemu::Enqueue([=] { aclrtMemcpy(to, capacity, from, size, kind); });
    return ACL_SUCCESS;
}

inline aclError aclrtMemsetAsync(void* to, size_t capacity, int32_t byte, size_t size, aclrtStream) {
    tilemu::Enqueue([=] { aclrtMemset(to, capacity, byte, size); });
    return ACL_SUCCESS;
}

inline aclError aclmdlRICaptureBegin(aclrtStream, aclmdlRICaptureMode) { return tilemu::BeginCapture(), ACL_SUCCESS; }
inline aclError aclmdlRICaptureEnd(aclrtStream, aclmdlRI* graph) { return tilemu::Give(graph, tilemu::EndCapture()); }
inline aclError aclmdlRIExecuteAsync(aclmdlRI graph, aclrtStream) { return tilemu::Replay(graph), ACL_SUCCESS; }
inline aclError aclmdlRIDebugJsonPrint(aclmdlRI, const char*, uint32_t) { return ACL_SUCCESS; }
inline aclError aclmdlRIDestroy(aclmdlRI) { return ACL_SUCCESS; }

inline float aclFloat16ToFloat(aclFloat16 bits) { return tilemu::Float16<5>::Widen(bits); }
inline aclFloat16 aclFloatToFloat16(float value) { return tilemu::Float16<5>::Round(value); }
