// Each core is a coroutine, which runs only when Python asks for its next batch. A fork would cost 0.5 ms a core.
#pragma once

extern "C" char __data_start[], _end[];
int64_t tilemu_block_idx, tilemu_block_num;

namespace tilemu {

static void CloseAddresses();

bool InKernel() { return core; }

CoreState& Core() {
    if (!core) {
        Fail("outside a kernel");
    }
    return core->known;
}

static size_t GlobalsSize() { return _end - __data_start; }

// Cores have their own globals. Few kernels write any, so they are copied only from the first write on.
static void BeforeWritingGlobals() {
    if (!state->hostGlobals) {
        state->hostGlobals = static_cast<char*>(memcpy(malloc(GlobalsSize()), __data_start, GlobalsSize()));
    }
    core->ownsGlobals = true;
}

static void Yield() { swapcontext(&core->context, &state->scheduler); }

[[noreturn]] static void EndCore() {
    core->running = false;
    setcontext(&state->scheduler);
    abort();
}

static void CoreMain() {
    feclearexcept(FE_ALL_EXCEPT);
    state->body(state->closure);
    CommitStore();
    SendBatch(true);
    NextCommand();
    EndCore();
}

static Coroutine* FindOrStart(int64_t index) {
    Coroutine* spare = nullptr;
    for (Coroutine* other = state->coroutines; other; other = other->next) {
        if (other->running && other->known.index == index) {
            return other;
        }
        spare = other->running ? spare : other;
    }
    if (!spare) {
        spare = static_cast<Coroutine*>(calloc(1, sizeof(Coroutine)));
        spare->stack = static_cast<char*>(
            mmap(nullptr, kGuard + kStack + kGuard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
        mprotect(spare->stack + kGuard, kStack, PROT_READ | PROT_WRITE);
        spare->next = state->coroutines;
        state->coroutines = spare;
    }
    spare->known = {index, state->launch.blocks, 0, nullptr, nullptr};
    spare->running = true;
    spare->ownsGlobals = false;
    return spare;
}

static void Resume(int64_t index) {
    core = FindOrStart(index);
    if (!core->known.handles) {
        core->known.handles = 1;  // handle 0 is that of a tensor that has no memory
        getcontext(&core->context);
        core->context.uc_stack = {};
        core->context.uc_stack.ss_sp = core->stack + kGuard;
        core->context.uc_stack.ss_size = kStack;
        makecontext(&core->context, CoreMain, 0);
    }
    if (core->ownsGlobals) {
        memcpy(__data_start, core->globals, GlobalsSize());
    }
    tilemu_block_idx = index;
    tilemu_block_num = state->launch.blocks;
    ++state->epochs[0];
    ++state->epochs[1];
    memset(state->located, 0, sizeof state->located);
    state->ticks = 0;
    swapcontext(&state->scheduler, &core->context);
    if (core->ownsGlobals) {
        core->globals = core->globals ? core->globals : static_cast<char*>(malloc(GlobalsSize()));
        memcpy(core->globals, __data_start, GlobalsSize());
        memcpy(__data_start, state->hostGlobals, GlobalsSize());
    }
    core = nullptr;
}

void RunCores(Task body, const void* closure) {
    state->body = body;
    state->closure = closure;
    Receive(&state->launch, sizeof state->launch);
    NextCommand();
    while (state->command.target != kHost) {
        Resume(state->command.target);
    }
    for (Coroutine* left = state->coroutines; left; left = left->next) {
        left->running = false;  // after a hang, some never ended
    }
    free(state->hostGlobals);
    state->hostGlobals = nullptr;
    CloseAddresses();
}

}  // namespace tilemu
