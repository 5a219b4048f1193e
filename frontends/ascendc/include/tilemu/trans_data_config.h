// Both kernels and hosts use it.
#pragma once

#include "tilemu_enums.h"

namespace AscendC {

struct TransDataConfig {
    DataFormat srcFormat, dstFormat;
};

}  // namespace AscendC
