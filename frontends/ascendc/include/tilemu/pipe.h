// Queues, buffers, pools and the pipe. Python keeps them; each is declared there at its first use, which has its name.
#pragma once

// See float16.h for why these have a namespace of their own.
namespace tilemu::bases {

// What a queue and a TBuf have in common.
class Owner {
public:
    uint32_t handle_ = 0;
    int32_t size_ = 0;    // of each buffer
    uint32_t whole_ = 0;  // the handle that a TBuf gives out, until it gets other memory

    // For custom pools, which place each buffer themselves.
    void InitStartBufHandle(uint8_t*, uint8_t, uint32_t) {}

protected:
    template <class T>
    AscendC::LocalTensor<T> Whole() const {
        return AscendC::LocalTensor<T>({NewHandle(), 0, size_});
    }
};

// What a pipe and a pool have in common.
class Region {
public:
    uint32_t handle_ = 0;

    template <class Queue>
    bool InitBuffer(Queue& queue, int32_t count, uint32_t size) {
        Call(Writes::Nothing, "init_queue({}, {}, {}, {})", handle_, queue.Declared(), count, size);
        queue.size_ = AscendC::AlignUp(size, AscendC::ONE_BLK_SIZE);
        return true;
    }

    template <class Buffer>
    bool InitBuffer(Buffer& buffer, uint32_t size) {
        static_assert(!Buffer::kIsQueue, "a queue takes InitBuffer(queue, number of buffers, bytes in each)");
        Call(Writes::Nothing, "init_buffer({}, {}, {})", handle_, buffer.Declared(), size);
        buffer.size_ = AscendC::AlignUp(size, AscendC::ONE_BLK_SIZE);
        buffer.whole_ = 0;
        return true;
    }

    template <class Pool>
    bool InitBufPool(Pool& pool, uint32_t size) {
        Call(Writes::Nothing, "init_pool({}, {}, {})", handle_, pool.Declared(), size);
        return true;
    }

    template <class Pool, class Shared>
    bool InitBufPool(Pool& pool, uint32_t size, Shared& shared) {
        const uint32_t other = shared.Declared();
        Call(Writes::Nothing, "init_pool({}, {}, {}, {})", handle_, pool.Declared(), size, other);
        return true;
    }

    void Reset() { Call(Writes::Nothing, "reset({})", handle_); }
};

}  // namespace tilemu::bases

namespace AscendC {

using TBufHandle = uint8_t*;

struct TQueConfig {
    bool nd2nz = false, nz2nd = false, scmBlockGroup = false;
    uint32_t bufferLen = 0, bufferNumber = 0, consumerSize = 0;
    TPosition consumer[8] = {};
    bool enableStaticEvtId = false, enableLoopQueue = false;
};

template <TPosition src, TPosition dst, int32_t depth, auto mask = 0>
class TQueBind : public tilemu::bases::Owner {
public:
    static constexpr bool kIsQueue = true;

    uint32_t Declared() {
        if (!handle_) {
            tilemu::Call(tilemu::Writes::Nothing, "new_queue({}, {}, {})", src, dst, depth);
            handle_ = tilemu::NewHandle();
        }
        return handle_;
    }

    template <class T>
    LocalTensor<T> AllocTensor() {
        tilemu::Call(tilemu::Writes::Nothing, "alloc({})", Declared());
        return Whole<T>();
    }

    template <class T>
    bool EnQue(const LocalTensor<T>& tensor) {
        tilemu::Call(tilemu::Writes::Nothing, "enque({}, {})", Declared(), tensor.range_.handle);
        return true;
    }

    template <TPosition from, TPosition to, class T>
    bool EnQue(const LocalTensor<T>& tensor) {
        tilemu::Call(tilemu::Writes::Nothing, "enque({}, {}, ({}, {}))", Declared(), tensor.range_.handle, from, to);
        return true;
    }

    template <class T>
    LocalTensor<T> DeQue() {
        tilemu::Call(tilemu::Writes::Nothing, "deque({})", Declared());
        return Whole<T>();
    }

    template <TPosition from, TPosition to, class T>
    LocalTensor<T> DeQue() {
        tilemu::Call(tilemu::Writes::Nothing, "deque({}, ({}, {}))", Declared(), from, to);
        return Whole<T>();
    }

    template <class T>
    void AllocTensor(LocalTensor<T>& tensor) {
        tensor = AllocTensor<T>();
    }

    template <class T>
    void DeQue(LocalTensor<T>& tensor) {
        tilemu::Call(tilemu::Writes::Nothing, "deque_in_place({}, {})", Declared(), tensor.range_.handle);
    }

    template <class T>
    void FreeTensor(const LocalTensor<T>& tensor) {
        tilemu::Call(tilemu::Writes::Nothing, "free({}, {})", Declared(), tensor.range_.handle);
    }

    void FreeAllEvent() { tilemu::Call(tilemu::Writes::Nothing, "free_all_events({})", Declared()); }
    int32_t GetTensorCountInQue() { return State().at[0]; }
    bool HasTensorInQue() { return State().at[0]; }
    bool VacantInQue() { return State().at[1]; }
    bool HasIdleBuffer() { return State().at[2]; }

    template <class Pool>
    void InitBufHandle(Pool* pool, uint32_t index, TBufHandle, uint32_t address, uint32_t size) {
        tilemu::Call(tilemu::Writes::Nothing, "place({}, {}, {}, {}, {})", pool->Declared(), Declared(), index, address,
                     size);
        size_ = size;
    }

private:
    tilemu::Integers<3> State() { return tilemu::Ask<tilemu::Integers<3>>("queue_state({})", Declared()); }
};

template <TPosition position, int32_t depth, auto mask = 0>
class TQue : public TQueBind<position == TPosition::VECIN ? TPosition::GM : position,
                             position == TPosition::VECOUT ? TPosition::GM : position, depth, mask> {};

template <TPosition position = TPosition::LCM>
class TBuf : public tilemu::bases::Owner {
public:
    static constexpr bool kIsQueue = false;

    uint32_t Declared() {
        if (!handle_) {
            tilemu::Call(tilemu::Writes::Nothing, "new_buffer({})", position);
            handle_ = tilemu::NewHandle();
        }
        return handle_;
    }

    template <class T>
    LocalTensor<T> GetWithOffset(uint32_t count, uint32_t offset) {
        const int32_t size = count * tilemu::kBits<T> / 8;
        tilemu::Call(tilemu::Writes::Nothing, "get({}, {}, {})", Declared(), size, offset);
        return LocalTensor<T>({tilemu::NewHandle(), 0, size});
    }

    template <class T>
    LocalTensor<T> Get(uint32_t count) {
        const int32_t size = count * tilemu::kBits<T> / 8;
        tilemu::Call(tilemu::Writes::Nothing, "get({}, {})", Declared(), size);
        return LocalTensor<T>({tilemu::NewHandle(), 0, size});
    }

    template <class T>
    LocalTensor<T> Get() {
        if (!whole_) {
            tilemu::Call(tilemu::Writes::Nothing, "get({})", Declared());
            whole_ = tilemu::NewHandle();
        }
        return LocalTensor<T>({whole_, 0, size_});
    }

    // A TBuf has the methods of a queue, which synchronise nothing.
    template <class T>
    LocalTensor<T> AllocTensor() {
        return Get<T>();
    }

    template <class T>
    LocalTensor<T> DeQue() {
        return Get<T>();
    }

    template <class T>
    void EnQue(const LocalTensor<T>&) {}
    template <class T>
    void FreeTensor(const LocalTensor<T>&) {}

    template <class Pool>
    void InitBufHandle(Pool* pool, uint32_t index, TBufHandle, uint32_t address, uint32_t size) {
        tilemu::Call(tilemu::Writes::Nothing, "place({}, {}, {}, {}, {})", pool->Declared(), Declared(), index, address,
                     size);
        size_ = size;
        whole_ = 0;
    }
};

template <TPosition position, uint32_t bufIDSize = 4>
class TBufPool : public tilemu::bases::Region {
public:
    static constexpr TPosition poolPos = position;

    uint32_t Declared() {
        if (!handle_) {
            tilemu::Call(tilemu::Writes::Nothing, "new_pool({}, {})", position, bufIDSize);
            handle_ = tilemu::NewHandle();
        }
        return handle_;
    }
};

// The members of a pool whose InitBuffer the kernel writes.
#define EXTERN_IMPL_BUFPOOL(Name, position, bufIDSize)                                  \
public:                                                                                 \
    static constexpr AscendC::TPosition poolPos = position;                             \
    uint32_t Declared() { return pool_.Declared(); }                                    \
    void Init() { used_ = count_ = 0; }                                                 \
    void Reset() { pool_.Reset(), Init(); }                                             \
    AscendC::TBufHandle GetBufHandle(uint8_t) { return nullptr; }                       \
    uint32_t GetCurAddr() { return tilemu::Ask("pool_start({})", Declared()) + used_; } \
    void SetCurAddr(uint32_t address) { used_ += address - GetCurAddr(); }              \
    uint8_t GetCurBufSize() { return count_; }                                          \
    void SetCurBufSize(uint8_t count) { count_ = count; }                               \
                                                                                        \
private:                                                                                \
    AscendC::TBufPool<position, bufIDSize> pool_;                                       \
    uint32_t used_ = 0, count_ = 0

class TPipe : public tilemu::bases::Region {
public:
    TPipe() {
        tilemu::Call(tilemu::Writes::Nothing, "new_pipe()");
        handle_ = tilemu::NewHandle();
        tilemu::Core().pipe = this;
    }

    ~TPipe() {
        if (!destroyed_) {
            Destroy();
        }
    }

    void Destroy() {
        tilemu::Call(tilemu::Writes::Nothing, "destroy({})", handle_);
        destroyed_ = true;
    }

    void Reset() {
        Region::Reset();
        known_ = 0;
        destroyed_ = false;
    }

    void Init() { Reset(); }

    // Queues take no ids of the scalar pipe's events, so those answers hold until the kernel takes one itself.
    TEventID FetchEventID(HardEvent event) {
        const auto index = static_cast<int32_t>(event) - static_cast<int32_t>(HardEvent::S_V);
        if (event < HardEvent::S_V || event > HardEvent::MTE3_S) {
            return tilemu::Ask("fetch_event_id({})", event);
        }
        if (!(known_ >> index & 1)) {
            scalarIds_[index] = tilemu::Ask("fetch_event_id({})", event);
            known_ |= 1 << index;
        }
        return scalarIds_[index];
    }

    template <HardEvent event>
    TEventID FetchEventID() {
        return FetchEventID(event);
    }

    template <HardEvent event>
    TEventID AllocEventID() {
        known_ = 0;
        return tilemu::Ask("alloc_event_id({})", event);
    }

    template <HardEvent event>
    void ReleaseEventID(TEventID id) {
        known_ = 0;
        tilemu::Call(tilemu::Writes::Nothing, "release_event_id({}, {})", id, event);
    }

private:
    bool destroyed_ = false;
    uint8_t known_ = 0;
    TEventID scalarIds_[6] = {};
};

template <class T, TPosition position>
bool PopStackBuffer(LocalTensor<T>& tensor) {
    const int32_t size = tilemu::Ask("stack({})", position);
    tensor = LocalTensor<T>({tilemu::NewHandle(), 0, size});
    return true;
}

}  // namespace AscendC

inline AscendC::TPipe* GetTPipePtr() {
    if (!tilemu::Core().pipe) {
        tilemu::Fail("no pipe");
    }
    return static_cast<AscendC::TPipe*>(tilemu::Core().pipe);
}

namespace AscendC {
using ::GetTPipePtr;
}
