// Batches of calls go out, and commands come in. process.py is the other end.
#pragma once

namespace tilemu {

static pthread_mutex_t turns = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

Turn::Turn() {
    if (!core) {
        pthread_mutex_lock(&turns);
    }
}

Turn::~Turn() {
    if (!core) {
        pthread_mutex_unlock(&turns);
    }
}

static void Transmit(iovec* parts, size_t count) {
    msghdr message{};
    message.msg_iov = parts;
    message.msg_iovlen = count;
    while (message.msg_iovlen) {
        ssize_t sent = sendmsg(state->socket, &message, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) {
            _exit(1);  // Python has gone
        }
        for (; message.msg_iovlen && sent >= static_cast<ssize_t>(message.msg_iov->iov_len); --message.msg_iovlen) {
            sent -= message.msg_iov++->iov_len;
        }
        if (sent > 0) {
            message.msg_iov->iov_base = static_cast<char*>(message.msg_iov->iov_base) + sent;
            message.msg_iov->iov_len -= sent;
        }
    }
}

// With a null destination, the bytes are dropped.
static void Receive(void* destination, size_t size) {
    for (size_t done = 0; done < size;) {
        if (state->inboxStart == state->inboxEnd) {
            const bool direct = destination && size - done > sizeof state->inbox;
            char* into = direct ? static_cast<char*>(destination) + done : state->inbox;
            const ssize_t got = recv(state->socket, into, direct ? size - done : sizeof state->inbox, 0);
            if (got == 0 || (got < 0 && errno != EINTR)) {
                _exit(1);
            }
            if (got < 0 || direct) {
                done += got < 0 ? 0 : got;
                continue;
            }
            state->inboxStart = 0;
            state->inboxEnd = got;
        }
        const size_t held = state->inboxEnd - state->inboxStart, part = held < size - done ? held : size - done;
        if (destination) {
            memcpy(static_cast<char*>(destination) + done, state->inbox + state->inboxStart, part);
        }
        state->inboxStart += part;
        done += part;
    }
}

static Command NextCommand() {
    Receive(&state->command, sizeof state->command);
    return state->command;
}

// `last` says that the core, or the host, will make no more calls.
static void SendBatch(bool last, const void* attachment = nullptr, size_t size = 0) {
    uint64_t header[] = {state->definitionsSize, state->callsSize, size, last};
    iovec parts[] = {{header, sizeof header},
                     {state->definitions, state->definitionsSize},
                     {state->calls, state->callsSize},
                     {const_cast<void*>(attachment), size}};
    Transmit(parts, 4);
    state->definitionsSize = state->callsSize = 0;
    state->mayWait = false;
}

size_t Exchange(void* answer, size_t capacity, const void* attachment, size_t size) {
    if (!core) {
        fflush(stdout);  // keeps the program's output in order with the emulator's
    }
    SendBatch(false, attachment, size);
    if (NextCommand().target != (core ? core->known.index : kHost)) {
        Yield();
    }
    const size_t sent = state->command.size, kept = sent < capacity ? sent : capacity;
    Receive(answer, kept);
    Receive(nullptr, sent - kept);
    return kept;
}

// The unwinder is slow, but it gets through libc and through signals.
static void Unwind(Frames& frames) {
    if (sigsetjmp(state->unwound, 1)) {
        state->unwinding = false;  // it crashed on a stack that was overwritten, but the innermost frames are known
        return;
    }
    state->unwinding = true;
    _Unwind_Backtrace(
        [](_Unwind_Context* context, void* found) {
            Frames& frames = *static_cast<Frames*>(found);
            int interrupted = 0;
            const uint64_t address = _Unwind_GetIPInfo(context, &interrupted);
            frames.addresses[frames.count++] = address - !interrupted;
            return frames.count < kFrames ? _URC_NO_REASON : _URC_END_OF_STACK;
        },
        &frames);
    state->unwinding = false;
}

// A frame record is the caller's record and then the return address, on x86-64 and on aarch64 alike.
static void WalkFrames(Frames& frames) {
    auto* record = static_cast<uint64_t*>(__builtin_frame_address(0));
    const auto top = reinterpret_cast<uint64_t>(core->stack) + kGuard + kStack;
    while (frames.count < kFrames) {
        frames.addresses[frames.count++] = (record[1] & 0x7FFFFFFFFF) - 1;  // aarch64 may sign the high bits
        if (record[0] <= reinterpret_cast<uint64_t>(record) || record[0] > top - 16) {
            break;
        }
        record = reinterpret_cast<uint64_t*>(record[0]);
    }
}

// Adds the line "call|types|addresses" to the next batch. Sites are numbered in the order of these lines.
static void Define(const char* call, const Argument* arguments, const Frames& frames) {
    char* end = state->definitions + state->definitionsSize;
    end += sprintf(end, "%s|", call);
    for (; arguments->type; ++arguments) {
        end += sprintf(end, "%s:%s:%u ", arguments->type->kind, arguments->type->element, arguments->type->size);
    }
    *end++ = '|';
    for (int i = 0; i < frames.count; ++i) {
        end += sprintf(end, "%lx ", frames.addresses[i]);
    }
    *end++ = '\n';
    state->definitionsSize = end - state->definitions;
}

// A site is a call with all of its callers. They also settle its template arguments, and so its types.
static uint32_t SiteNumber(const char* call, const Argument* arguments, bool unwind) {
    Frames frames;
    unwind ? Unwind(frames) : WalkFrames(frames);
    auto hash = reinterpret_cast<uint64_t>(call);
    for (int i = 0; i < frames.count; ++i) {
        hash = (hash ^ hash >> 29 ^ frames.addresses[i]) * 0x9E3779B97F4A7C15;
    }
    size_t slot = hash >> 32;
    for (; state->sites[slot %= kSiteSlots].hash; ++slot) {
        if (state->sites[slot].hash == hash) {
            return state->sites[slot].number;
        }
    }
    Define(call, arguments, frames);
    state->sites[slot] = {hash, state->siteCount++};
    if (state->siteCount % (kSiteSlots / 2) == 0) {
        memset(state->sites, 0, sizeof state->sites);  // forgotten sites just get new numbers
    }
    return state->siteCount - 1;
}

static void Append(uint32_t site, const Argument* arguments) {
    char* end = static_cast<char*>(mempcpy(state->calls + state->callsSize, &site, sizeof site));
    for (; arguments->type; ++arguments) {
        end = static_cast<char*>(mempcpy(end, arguments->data, arguments->type->size));
    }
    state->callsSize = end - state->calls;
    state->ticks = 0;
}

static void MakeRoom() {
    if (state->callsSize > kBatch || state->definitionsSize > kBatch) {
        Exchange(nullptr, 0);
    }
}

static void Queue(const char* call, const Argument* arguments) {
    MakeRoom();
    Append(SiteNumber(call, arguments, !core), arguments);
}

// Tells Python of a scalar that the kernel's own arithmetic seems to have made +inf or NaN. A -inf is mostly a mask.
static void NoteNonFinite(const Argument& argument) {
    const Type& type = *argument.type;
    if (type.element[0] != 'f' || type.kind[0] != 'n' || type.size > 4) {  // not a number of float16 or float32
        return;
    }
    uint32_t bits = 0;
    memcpy(&bits, argument.data, type.size);
    const uint32_t infinity = type.size == 4 ? 0x7F800000 : 0x7C00, magnitude = bits & ~(1u << (8 * type.size - 1));
    const int causes = bits == infinity ? FE_DIVBYZERO | FE_OVERFLOW : magnitude > infinity ? FE_INVALID : 0;
    if (causes && fetestexcept(causes)) {
        const Argument value[] = {argument, {}};
        Queue("made_non_finite({})", value);
    }
}

void Post(Writes writes, const char* call, const Argument* arguments) {
    for (const Argument* argument = arguments; argument->type; ++argument) {
        BeforeLoad(reinterpret_cast<uint64_t>(argument->data), argument->type->size);  // as in Abs(y, x, tiling->count)
    }
    CommitStore();
    for (const Argument* argument = arguments; core && argument->type; ++argument) {
        NoteNonFinite(*argument);
    }
    Queue(call, arguments);
    state->epochs[0] += writes == Writes::Ub || writes == Writes::Both;
    state->epochs[1] += writes == Writes::Gm || writes == Writes::Both;
    state->mayWait |= writes == Writes::Both;
}

}  // namespace tilemu
