// Crashes and endless loops become calls too, so that Python can name their line.
#pragma once

namespace tilemu {

void Fail(const char* reason, const char* detail) {
    char text[1024];
    snprintf(text, sizeof text, "%s\n%s", reason, detail);
    const Argument none[] = {{}};
    CommitStore();
    Append(SiteNumber("crash()", none, true), none);
    if (!core) {
        fflush(stdout);
    }
    SendBatch(true, text, strlen(text));
    NextCommand();
    if (core) {
        EndCore();  // other cores may have to run before Python comes to this call
    }
    _exit(1);
}

static void OnCrash(int signal, siginfo_t* info, void*) {
    if (state->unwinding) {
        siglongjmp(state->unwound, 1);
    }
    if (signal != SIGSEGV && signal != SIGBUS) {
        Fail(signal == SIGFPE ? "division" : "abort", strsignal(signal));
    }
    const auto address = reinterpret_cast<uint64_t>(info->si_addr);
    if (AfterUnseenAccess(address)) {
        return;
    }
    char text[32];
    snprintf(text, sizeof text, "%#lx", address);
    const bool overflow =
        core ? address - reinterpret_cast<uint64_t>(core->stack) < kGuard : state->hostStack - address < 2 * kStack;
    Fail(overflow ? "stack" : !OnDevice(address) ? "pointer" : core ? "unseen store" : "device pointer", text);
}

static void OnTick(int) {
    if (getppid() != state->parent) {
        _exit(1);
    }
    if (core && (state->ticks = state->ticks + 1) > state->launch.patience) {
        state->launch.patience = 1;  // for the other cores, which may be in the same loop
        Fail("endless loop");
    }
}

static void CatchSignals() {
    stack_t stack{};
    stack.ss_sp = malloc(stack.ss_size = 256 * 1024);
    sigaltstack(&stack, nullptr);
    state->hostStack = reinterpret_cast<uint64_t>(__builtin_frame_address(0));
    struct sigaction action{};
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    action.sa_sigaction = OnCrash;
    const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
    for (const int signal : crashes) {
        sigaction(signal, &action, nullptr);
    }
    action.sa_flags = SA_RESTART | SA_ONSTACK;
    action.sa_handler = OnTick;
    sigaction(SIGVTALRM, &action, nullptr);
    const itimerval tenthOfASecond{{0, 100000}, {0, 100000}};  // of CPU time, so a busy machine raises no alarm
    setitimer(ITIMER_VIRTUAL, &tenthOfASecond, nullptr);
}

}  // namespace tilemu
