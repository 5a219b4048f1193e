// What a project's host tells Python: a topic and some fields, as text. host.py has a method for each topic.
#pragma once

#include <cstdio>
#include <string>
#include <vector>

#include "tilemu/graph.h"

namespace tilemu {

template <class T>
std::string Text(const T& value) {
    if constexpr (std::is_floating_point_v<T>) {
        char digits[32];
        return snprintf(digits, sizeof digits, "%.9g", static_cast<double>(value)), digits;
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
        return std::to_string(static_cast<int64_t>(value));
    } else {
        return std::string(value);
    }
}

template <class T>
std::string Text(const std::vector<T>& values) {
    std::string text = "[";
    for (const T& value : values) {
        text += (text.size() > 1 ? "," : "") + Text(value);
    }
    return text + "]";
}

// Python keeps a function as its address, and sends that back when it is to be called.
template <class Result, class... A>
std::string Text(Result (*function)(A...)) {
    return Text(reinterpret_cast<int64_t>(function));
}

template <class... A>
void Tell(const char* topic, const A&... fields) {
    std::string text = topic;
    ((text += '\0', text += Text(fields)), ...);
    Call(Writes::Nothing, "tell()");
    Exchange(nullptr, 0, text.data(), text.size());
}

template <class... A>
void Log(const char* format, const A&... values) {
    char text[1024];
    snprintf(text, sizeof text, format, values..., 0);
    Tell("log", &text[0]);
}

}  // namespace tilemu

// Errors are kept for the message of a failure. The other levels are off, as they are by default beside a chip.
#define OP_LOGE(node, ...) tilemu::Log(__VA_ARGS__)
#define TILEMU_QUIET(...) static_cast<void>(0)
#define TILEMU_COMPLAIN(about, node, ...) tilemu::Tell("complaint", about, __VA_ARGS__)
#include "tilemu_log_macros.h"

#define OP_CHECK_IF(condition, log, action) \
    do {                                    \
        if (condition) {                    \
            log;                            \
            action;                         \
        }                                   \
    } while (0)
#define OP_TILING_CHECK OP_CHECK_IF
#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer) \
    OP_CHECK_IF((pointer) == nullptr, OP_LOGE(context, "%s is null", #pointer), return ge::GRAPH_FAILED)
#define OPS_CHECK_NULL_WITH_CONTEXT OP_CHECK_NULL_WITH_CONTEXT

#define likely(condition) (!!(condition))
#define unlikely(condition) (!!(condition))
