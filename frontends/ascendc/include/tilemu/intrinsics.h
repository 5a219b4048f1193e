// The compiler's intrinsics that kernels call beside the API.
#pragma once

// The runtime sets these for each core. Macros would catch the kernels' own members of these names.
extern const int64_t block_idx __asm__("tilemu_block_idx"), block_num __asm__("tilemu_block_num");

inline int64_t get_block_idx() { return AscendC::GetBlockIdx(); }
inline int64_t get_block_num() { return AscendC::GetBlockNum(); }
inline int64_t get_subblockid() { return AscendC::GetSubBlockIdx(); }
inline int64_t get_subblockdim() { return AscendC::GetSubBlockNum(); }
inline uint64_t get_rsvd_cnt() { return tilemu::Ask("get_gather_mask_remain_count()"); }
inline void set_mask_count() { AscendC::SetMaskCount(); }
inline void set_mask_norm() { AscendC::SetMaskNorm(); }
inline void set_vector_mask(uint64_t high, uint64_t low) { AscendC::SetVectorMask<half>(high, low); }
inline void set_atomic_none() { AscendC::SetAtomicNone(); }
inline void pipe_barrier(pipe_t pipe) { tilemu::Call(tilemu::Writes::Nothing, "pipe_barrier({})", pipe); }

inline void set_flag(pipe_t from, pipe_t to, int32_t id) {
    tilemu::Call(tilemu::Writes::Nothing, "flag_between('set_flag', {}, {}, {})", from, to, id);
}

inline void wait_flag(pipe_t from, pipe_t to, int32_t id) {
    tilemu::Call(tilemu::Writes::Nothing, "flag_between('wait_flag', {}, {}, {})", from, to, id);
}

namespace AscendC {

template <pipe_t from, pipe_t to>
struct TQueSync {
    void SetFlag(TEventID id) { set_flag(from, to, id); }
    void WaitFlag(TEventID id) { wait_flag(from, to, id); }
};

struct AscendCUtils {
    template <class T>
    static void SetMask(uint64_t high, uint64_t low) {
        SetVectorMask<T>(high, low);
    }

    template <class T>
    static void SetMask(int32_t length) {
        SetVectorMask<T>(length);
    }

    static void SetOverflow(uint64_t) {}  // a float that overflows is always inf here
    static void ResetMask() { AscendC::ResetMask(); }
};

}  // namespace AscendC
