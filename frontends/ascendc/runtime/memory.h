// Device memory lives in Python. Here it has a range of addresses, which hold copies of the lines last read.
//
// So a loop of scalar reads waits for Python once a line. Each read is still sent, and checked there.
#pragma once

namespace tilemu {

constexpr uint64_t kUbSpan = 1ULL << 32;  // the low half of a UB address is its value on the chip

static void* Map(uint64_t address, size_t size, int flags) {
    return mmap(reinterpret_cast<void*>(address), size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags,
                -1, 0);
}

// As wide a range as the system gives, so that a stray pointer is still nearest to its own array.
static void ReserveAddresses() {
    for (uint64_t size = 1ULL << 45; size >= 4 * kUbSpan; size /= 2) {
        if (void* start = Map(0, size, 0); start != MAP_FAILED) {
            state->device = (reinterpret_cast<uint64_t>(start) + kUbSpan) & -kUbSpan;
            state->deviceSize = size - kUbSpan;
            return;
        }
    }
    fputs("tilemu needs 16 GiB of addresses for device memory: raise `ulimit -v`.\n", stderr);
    _exit(2);
}

// Between launches the range is closed, so that the host crashes on a device pointer, as it does beside a chip.
static void CloseAddresses() {
    if (state->opened) {
        Map(state->device, state->deviceSize, MAP_FIXED);
        memset(state->granules, 0, sizeof state->granules);
        state->opened = false;
        state->unseen = 0;
    }
}

static bool OnDevice(uint64_t address) { return address - state->device < state->deviceSize; }
bool OnDevice(const void* pointer) { return OnDevice(reinterpret_cast<uint64_t>(pointer)); }

static size_t Slot(uint64_t number) { return (number + (number >> 20) * 617) % kLineSlots; }

static void Open(uint64_t address, size_t size) {
    for (uint64_t start = address & -kGranule; start < address + size; start += kGranule) {
        if (uint64_t& opened = state->granules[Slot(start / kGranule)]; opened != start) {
            mprotect(reinterpret_cast<void*>(opened = start), kGranule, PROT_READ | PROT_WRITE);
            state->opened = true;
        }
    }
}

static uint64_t Epoch(uint64_t address) { return state->epochs[address - state->device >= kUbSpan]; }

static bool IsCurrent(uint64_t start) {
    const Line& line = state->lines[Slot(start / kLine)];
    return line.address == start && line.epoch == Epoch(start);
}

static void Install(uint64_t start, char* bytes) {
    Open(start, kLine);
    // Python has not heard of an announced store yet.
    const uint64_t lo = state->store.address > start ? state->store.address : start;
    const uint64_t end = state->store.address + state->store.size, hi = end < start + kLine ? end : start + kLine;
    if (lo < hi) {
        memcpy(bytes + (lo - start), reinterpret_cast<void*>(lo), hi - lo);
    }
    memcpy(reinterpret_cast<void*>(start), bytes, kLine);
    state->lines[Slot(start / kLine)] = {start, Epoch(start)};
    state->ubCopiedAt = start - state->device < kUbSpan ? state->epochs[0] : state->ubCopiedAt;
}

static void Fetch(uint64_t address, size_t size) {
    for (uint64_t start = address & -kLine; start < address + size; start += kLine) {
        if (!IsCurrent(start)) {
            char bytes[kLine] = {};
            const Argument arguments[] = {{&start, &kType<uint64_t>}, {}};
            Queue("fetch({})", arguments);
            Exchange(bytes, kLine);
            Install(start, bytes);
        }
    }
}

uint64_t UbAddress(uint32_t handle, int32_t offset) {
    Located& located = state->located[handle % kHandleSlots];
    if (located.handle != handle || !located.address) {
        // The address is mostly wanted for a read, so its line comes along.
        struct {
            uint64_t address;
            char bytes[kLine];
        } answer;
        Call(Writes::Nothing, "locate({}, {})", handle, offset);
        if (Exchange(&answer, sizeof answer) == sizeof answer) {
            Install((answer.address + offset) & -kLine, answer.bytes);
        }
        located = {handle, answer.address};
    }
    return located.address + offset;
}

void ReadCopy(uint64_t address, void* value, size_t size) {
    if (OnDevice(address)) {
        Fetch(address, size);
        memcpy(value, reinterpret_cast<void*>(address), size);
    } else {
        memset(value, 0, size);  // the call that was sent for this read reports it
    }
}

void UpdateCopy(uint64_t address, const void* value, size_t size) {
    if (OnDevice(address) && (IsCurrent(address & -kLine) || IsCurrent((address + size - 1) & -kLine))) {
        Open(address, size);
        memcpy(reinterpret_cast<void*>(address), value, size);
    }
}

void UpdateUbCopy(uint32_t handle, int32_t offset, const void* value, size_t size) {
    if (state->ubCopiedAt == state->epochs[0]) {
        UpdateCopy(UbAddress(handle, offset), value, size);
    }
}

// Raw accesses cross in pieces that the scalar unit could make.
static uint32_t PieceSize(uint64_t left) { return left >= 8 ? 8 : left >= 4 ? 4 : left >= 2 ? 2 : 1; }

static void CommitStore() {
    uint64_t address = state->store.address, left = state->store.size;
    const uint32_t site = state->store.site;
    for (state->store.size = 0; left;) {
        const uint32_t size = PieceSize(left);
        uint64_t bits = 0;
        memcpy(&bits, reinterpret_cast<void*>(address), size);
        const Argument arguments[] = {
            {&address, &kType<uint64_t>}, {&size, &kType<uint32_t>}, {&bits, &kType<uint64_t>}, {}};
        MakeRoom();
        Append(site, arguments);
        address += size;
        left -= size;
    }
}

// In a struct copy the hook for the store comes before that for the load, so only a load of the same bytes commits.
static void BeforeLoad(uint64_t start, size_t total) {
    if (!core || !OnDevice(start)) {
        return;
    }
    if (start < state->store.address + state->store.size && state->store.address < start + total) {
        CommitStore();
    }
    for (uint64_t address = start; address < start + total; address += PieceSize(start + total - address)) {
        const uint32_t size = PieceSize(start + total - address);
        const Argument arguments[] = {{&address, &kType<uint64_t>}, {&size, &kType<uint32_t>}, {}};
        Queue("load_raw({}, {})", arguments);
    }
    Fetch(start, total);
}

// For a struct that g++ passes to a call from device memory, with no hook. Says whether the access can now be made.
static bool AfterUnseenAccess(uint64_t address) {
    const uint64_t start = address & -kGranule;
    if (!core || !OnDevice(address) || state->unseen == address) {
        return false;
    }
    state->unseen = address;
    BeforeLoad(address, 1);
    Fetch(start, kGranule);
    state->granules[Slot(start / kGranule)] = 0;
    return !mprotect(reinterpret_cast<void*>(start), kGranule, PROT_READ);  // a store still fails, and is not lost
}

static void BeforeStore(uint64_t address, size_t size) {
    if (!core) {
        return;
    }
    if (OnDevice(address)) {
        CommitStore();
        state->mayWait ? void(Exchange(nullptr, 0)) : MakeRoom();  // no other core may run until it is committed
        Open(address, size);
        const Argument types[] = {
            {nullptr, &kType<uint64_t>}, {nullptr, &kType<uint32_t>}, {nullptr, &kType<uint64_t>}, {}};
        state->store = {address, size, SiteNumber("store_raw({}, {}, {})", types, false)};
    } else if (address - reinterpret_cast<uint64_t>(__data_start) < GlobalsSize()) {
        BeforeWritingGlobals();
    }
}

}  // namespace tilemu
