// What every program is linked with. The parts form one unit, so that the first build starts one compiler for them.
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

// After libc's headers, and without the renaming of its functions.
#define TILEMU_RUNTIME
#include "tilemu/bridge.h"

#include "state.h"
#include "transport.h"
#include "cores.h"
#include "memory.h"
#include "crashes.h"
#include "hooks.h"

namespace tilemu {

void AddEntry(int number, Task task) {
    state->entries = static_cast<Task*>(realloc(state->entries, (number + 1) * sizeof task));
    state->entries[number] = task;
}

struct Node {
    Node* next;
    Task task;
    alignas(16) char closure[16];  // and on
};

void Enqueue(Task task, const void* closure, size_t size) {
    if (!state->captured) {
        return task(closure);
    }
    Node* node = static_cast<Node*>(calloc(1, sizeof(Node) + size));
    node->task = task;
    memcpy(node->closure, closure, size);
    state->captured = state->captured->next = node;
}

void BeginCapture() { state->graph = state->captured = static_cast<Node*>(calloc(1, sizeof(Node))); }

void* EndCapture() {
    state->captured = nullptr;
    return state->graph;
}

void Replay(const void* graph) {
    for (const Node* node = static_cast<const Node*>(graph)->next; node; node = node->next) {
        node->task(node->closure);
    }
}

// Runs before the program's own constructors.
__attribute__((constructor(101))) static void Start() {
    const char* socket = getenv("TILEMU_SOCKET");
    if (!socket) {
        fputs("This program needs the emulator: start it with `tilemu run`.\n", stderr);
        _exit(2);
    }
    state = static_cast<State*>(calloc(1, sizeof(State)));
    state->socket = atoi(socket);
    state->parent = getppid();
    fcntl(state->socket, F_SETFD, FD_CLOEXEC);
    ReserveAddresses();
    CatchSignals();
    state->serves = Ask("hello({}, {})", state->device, state->deviceSize);
}

// Runs after them, because this file is linked last. It takes the place of main when Python launches the kernels.
__attribute__((constructor)) static void Serve() {
    while (state->serves) {
        const Command command = NextCommand();
        char* arguments = static_cast<char*>(malloc(command.size + 1));
        Receive(arguments, command.size);
        RunCores(state->entries[command.target], arguments);
        free(arguments);
    }
}

}  // namespace tilemu

__attribute__((weak)) int main() { tilemu::Fail("no main"); }
