// Templated tiling keys on the host, which packs the template's arguments into one number. keys.py unpacks them.
#pragma once

#include "tilemu/host/messages.h"
#include "tilemu/key_constants.h"

namespace tilemu {

template <class... A>
uint64_t PackKey(const char* declaration, const A&... arguments) {
    Tell("template_arguments", declaration, static_cast<uint64_t>(arguments)...);
    return Ask<uint64_t>("packed_key()");
}

}  // namespace tilemu

#define ASCENDC_TPL_ARGS_DECL(Name, ...) \
    [[maybe_unused]] static const char* tilemuKeyDeclaration = TILEMU_QUOTED(__VA_ARGS__)
#define ASCENDC_TPL_SEL(...)
#define GET_TPL_TILING_KEY(...) tilemu::PackKey(tilemuKeyDeclaration, __VA_ARGS__)
#define ASCENDC_TPL_SEL_PARAM(context, ...) (context)->SetTilingKey(GET_TPL_TILING_KEY(__VA_ARGS__))
