// All that the runtime remembers. It is on the heap, because each core gets its own copy of the program's globals.
#pragma once

namespace tilemu {

constexpr size_t kBatch = 32 * 1024;    // bytes of calls that are sent at a time
constexpr size_t kLine = 4096;          // bytes of device memory that are fetched at a time
constexpr size_t kGranule = 64 * 1024;  // bytes of addresses that are opened at a time: the largest page size
constexpr size_t kStack = 8 << 20, kGuard = 1 << 20;
constexpr int kFrames = 32, kSiteSlots = 1 << 15, kLineSlots = 4096, kHandleSlots = 64;

struct Frames {
    int count = 0;
    uint64_t addresses[kFrames];  // innermost first; each lies within its instruction
};

// From Python: resume this core, or start this kernel, with `size` bytes that follow.
struct Command {
    int64_t target;
    uint64_t size;
};
constexpr int64_t kHost = -1;  // as a target, it ends the launch

struct Coroutine {
    CoreState known;
    ucontext_t context;
    char* stack;
    char* globals;  // its copy, once some core has written one
    bool ownsGlobals, running;
    Coroutine* next;
};

struct Line {
    uint64_t address, epoch;
};

struct Located {
    uint32_t handle;
    uint64_t address;
};

struct Node;

struct State {
    int socket;
    pid_t parent;
    uint64_t hostStack;  // an address near its top
    bool serves;
    Task* entries;
    Node *graph, *captured;

    // Transport
    struct {
        uint64_t hash;
        uint32_t number;
    } sites[kSiteSlots];
    uint32_t siteCount;
    char calls[2 * kBatch], definitions[2 * kBatch], inbox[2 * kLine];
    size_t callsSize, definitionsSize, inboxStart, inboxEnd;
    Command command;
    bool unwinding;
    sigjmp_buf unwound;
    bool mayWait;  // whether a queued call may make this core wait for another

    // Cores
    struct {
        int64_t blocks, patience;  // the ticks for which a core may compute without a call
    } launch;
    Task body;
    const void* closure;
    ucontext_t scheduler;
    Coroutine* coroutines;
    char* hostGlobals;  // as they were before the first core wrote one
    volatile int64_t ticks;

    // Memory
    uint64_t device, deviceSize;  // the addresses of the UB, then those of GM
    uint64_t epochs[2];           // of the UB and of GM: each grows when that memory may have changed
    uint64_t ubCopiedAt;          // the latest epoch in which it had a line of the UB
    Line lines[kLineSlots];
    uint64_t granules[kLineSlots];
    bool opened;
    uint64_t unseen;  // the last address that was reached without a hook
    Located located[kHandleSlots];
    struct {
        uint64_t address, size;
        uint32_t site;
    } store;  // a raw store that has been announced, but whose value may not be there yet
};

static State* state;
static thread_local Coroutine* core;  // null on the host

static void CommitStore();
static void BeforeLoad(uint64_t start, size_t total);
static void Yield();

}  // namespace tilemu
