// What a host can learn of the chip. The figures come from the emulator's chip table.
#pragma once

#include <string>

#include "tilemu/bridge.h"

enum class NpuArch : uint32_t {
    DAV_1001 = 1001,
    DAV_2002 = 2002,
    DAV_2201 = 2201,
    DAV_3002 = 3002,
    DAV_3003 = 3003,
    DAV_3102 = 3102,
    DAV_3113 = 3113,
    DAV_3510 = 3510,
    DAV_5102 = 5102,
    DAV_RESV = 0xFFFF,
};

namespace fe {

enum class LocalMemType { L2 = 4, UB = 5 };

struct PlatFormInfos {
    uint32_t GetCoreNum() const { return tilemu::Ask("chip('cores')"); }
    bool GetPlatformRes(const std::string&, const std::string&, std::string&) const { return false; }  // none is known
    void GetLocalMemSize(LocalMemType type, uint64_t& size) const {
        size = type == LocalMemType::UB ? TILEMU_UB_BYTES : tilemu::Ask("chip('l2_mib')") << 20;
    }
};

}  // namespace fe

namespace platform_ascendc {

// The memories of the cube core are left out, so that a use of one is an error at its line.
using CoreMemType = fe::LocalMemType;

enum class SocVersion {
    ASCEND910,
    ASCEND910B,
    ASCEND310P,
    ASCEND310B,
    ASCEND950,
    ASCEND910_55,
    ASCEND910_95 = ASCEND950,
    ASCEND910_93 = 13,
    KIRINX90 = 21,
    KIRIN9030,
    RESERVED_VERSION = 99999,
};

enum class ReservedSize { RESERVED_SIZE_8K, RESERVED_SIZE_16K, RESERVED_SIZE_32K };

class PlatformAscendC {
public:
    explicit PlatformAscendC(const fe::PlatFormInfos* = nullptr) {}
    uint32_t GetCoreNum() const { return chip_.GetCoreNum(); }
    uint32_t GetCoreNumAiv() const { return GetCoreNum(); }
    uint32_t GetCoreNumAic() const { return tilemu::Ask("chip('ai_cores')"); }
    uint32_t GetLibApiWorkSpaceSize() const { return tilemu::Ask("chip('library_workspace')"); }
    uint32_t GetVecRegLen() const { return 256; }
    NpuArch GetCurNpuArch() const { return static_cast<NpuArch>(__NPU_ARCH__); }
    void ReserveLocalMemory(ReservedSize size) { reserved_ = 8192 << static_cast<int>(size); }

    void GetCoreMemSize(CoreMemType type, uint64_t& size) const {
        chip_.GetLocalMemSize(type, size);
        if (type == CoreMemType::UB) {  // on the Atlas A2 the last 256 bytes are kept for messages to the cube core
            size -= reserved_ + (GetSocVersion() == SocVersion::ASCEND910B ? 256 : 0);
        }
    }

    SocVersion GetSocVersion() const {
        return __NPU_ARCH__ == 2201   ? SocVersion::ASCEND910B
               : __NPU_ARCH__ == 2002 ? SocVersion::ASCEND310P
               : __NPU_ARCH__ == 3510 ? SocVersion::ASCEND950
                                      : SocVersion::ASCEND910;
    }

    // A launch's block count, where each block has several vector cores.
    uint32_t CalcTschBlockDim(uint32_t slices, uint32_t cubeCores, uint32_t vectorCores) const {
        const uint32_t ratio = cubeCores && vectorCores > cubeCores ? vectorCores / cubeCores : 1;
        return (slices + ratio - 1) / ratio;
    }

private:
    fe::PlatFormInfos chip_;
    uint32_t reserved_ = 0;
};

struct PlatformAscendCManager {
    static PlatformAscendC* GetInstance(const char* = nullptr) {
        static PlatformAscendC platform;
        return &platform;
    }
};

}  // namespace platform_ascendc
