// Calls that may block: I/O, sleeps, and waits for other processes.
//
// All of them take at most six integer arguments, so one untyped wrapper serves. A call that the
// allowance refuses is still timed, which costs little beside a system call, and if it turns out
// to have blocked it is traced after all (agent/brief.h).
#include "agent/adapters/pthread/call.h"
#include "agent/process/modules.h"

#include <fcntl.h>
#include <sys/socket.h>

// One call of the C library's reaches another within this much stack. A signal frame is larger.
#define NESTING_BYTES 768

// What a call's arguments and result say.
enum shape {
    SHAPE_PLAIN,
    SHAPE_READS,             // (descriptor, ...) returns bytes
    SHAPE_WRITES,            // likewise
    SHAPE_RECEIVES,          // (descriptor, buffer, size, flags) returns bytes
    SHAPE_RECEIVES_MESSAGE,  // (descriptor, message, flags) returns bytes
    SHAPE_RECEIVES_MESSAGES, // (descriptor, messages, count, flags) returns a count
    SHAPE_SENDS_MESSAGES,    // likewise
    SHAPE_SENDS_FILE,        // (to, from, ...) returns bytes
    SHAPE_SPLICES,           // (from, offset, to, ...) returns bytes
    SHAPE_LOCKS_FILE,        // fcntl, which blocks only for two of its commands
};

typedef long untyped_function(long, long, long, long, long, long);

struct posix_call {
    long arguments[6];
    untyped_function *real;
    const struct api *api;
    enum shape shape;
    struct caller caller;
};

static AGENT_TLS uintptr_t running_frame; // of the call that is in the C library, or was left there

static long call_real(const struct posix_call *call)
{
    const long *a = call->arguments;
    return call->real(a[0], a[1], a[2], a[3], a[4], a[5]);
}

static long call_outermost(const struct posix_call *call)
{
    running_frame = call->caller.frame;
    long result = call_real(call);
    running_frame = 0;
    return result;
}

static bool call_may_block(const struct posix_call *call)
{
    int command = (int)call->arguments[1];
    return call->shape != SHAPE_LOCKS_FILE || command == F_SETLKW || command == F_OFD_SETLKW;
}

// usleep calls nanosleep, and waitpid jumps to wait4. The frame alone proves nothing, since the
// running call may have been left by a jump.
static bool call_is_nested(const struct posix_call *call)
{
    if (running_frame - call->caller.frame >= NESTING_BYTES)
        return false;
    uintptr_t site = thunk_true_return(call->caller.return_address);
    return address_in_agent(site) || (site >= runtime_libc.start && site < runtime_libc.end);
}

static uint64_t messages_bytes(long messages, int count)
{
    uint64_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += ((const struct mmsghdr *)messages)[i].msg_len;
    return bytes;
}

#define NO_TRANSFER (-1)

// The bytes that a call moved, or NO_TRANSFER.
static long transfer_bytes(const struct posix_call *call, long result)
{
    const long *a = call->arguments;
    switch (call->shape) {
    case SHAPE_PLAIN:
    case SHAPE_LOCKS_FILE:
        return NO_TRANSFER;
    case SHAPE_RECEIVES:
    case SHAPE_RECEIVES_MESSAGE:
        return a[call->shape == SHAPE_RECEIVES ? 3 : 2] & MSG_PEEK ? NO_TRANSFER : result;
    case SHAPE_RECEIVES_MESSAGES:
    case SHAPE_SENDS_MESSAGES:
        if ((int)result < 0 || (call->shape == SHAPE_RECEIVES_MESSAGES && a[3] & MSG_PEEK))
            return NO_TRANSFER;
        return (long)messages_bytes(a[1], (int)result);
    default:
        return result;
    }
}

static bool call_copies(const struct posix_call *call)
{
    return call->shape == SHAPE_SENDS_FILE || call->shape == SHAPE_SPLICES;
}

static void emit_transfers(struct emit *e, const struct posix_call *call, uint64_t bytes)
{
    const long *a = call->arguments;
    if (call_copies(call)) {
        EMIT_RECORD(e, IO, IO_READ, (uint32_t)a[call->shape == SHAPE_SPLICES ? 0 : 1], bytes);
        EMIT_RECORD(e, IO, IO_WRITE, (uint32_t)a[call->shape == SHAPE_SPLICES ? 2 : 0], bytes);
    } else {
        EMIT_RECORD(e, IO, call->api->group == GROUP_READ ? IO_READ : IO_WRITE, (uint32_t)a[0],
                    bytes);
    }
}

// These two keep their events out of the frame that lies between nested calls.
static __attribute__((noinline)) void trace_enter(const struct posix_call *call,
                                                  struct brief *brief)
{
    struct emit e;
    emit_begin(&e);
    emit_enter(&e, call->api, call->caller.frame);
    brief_begin(brief, &e);
}

static __attribute__((noinline)) void trace_leave(const struct posix_call *call, long bytes,
                                                  uint64_t cycles)
{
    struct emit e;
    emit_begin_at(&e, cycles);
    if (bytes >= 0)
        emit_transfers(&e, call, (uint64_t)bytes);
    emit_leave(&e, call->caller.frame);
    emit_commit(&e);
}

static __attribute__((noinline)) long call_measure(const struct posix_call *call)
{
    if (call_is_nested(call) || !call_may_block(call))
        return call_real(call);
    if (!caller_is_program(call->caller))
        return call_outermost(call);

    struct brief brief = {.api = call->api};
    trace_enter(call, &brief);
    long result = call_outermost(call);
    long bytes = transfer_bytes(call, result);
    brief.bytes = bytes > 0 ? (uint64_t)bytes : 0;
    // A sum has bytes of one direction only.
    if (!brief_end(&brief, !(brief.bytes && call_copies(call))))
        trace_leave(call, bytes, brief.ended);
    return result;
}

#define POSIX_API(id, name, state, group) \
    static API(id, name, ROLE_CALL, MODEL_POSIX, STATE_##state, API_PLAIN, GROUP_##group)

#define POSIX_WRAPPER(symbol, which_api, its_shape, group)                                       \
    GROUP_WRAPPER(GROUP_##group, libc, long, symbol,                                             \
                  (long a, long b, long c, long d, long e, long f))                              \
    {                                                                                            \
        struct posix_call call = {{a, b, c, d, e, f}, real_##symbol, NULL, its_shape, CALLER()}; \
        call.api = which_api;                                                                    \
        return call_measure(&call);                                                              \
    }

#define CALL(symbol, name, state, shape, group)  \
    POSIX_API(api_##symbol, name, state, group); \
    POSIX_WRAPPER(symbol, &api_##symbol, SHAPE_##shape, group)

#define POLL(symbol, count_argument)                                                        \
    POSIX_API(api_##symbol, #symbol, IO, POLL);                                             \
    POSIX_API(sleeping_##symbol, #symbol, SLEEP, POLL);                                     \
    POSIX_WRAPPER(symbol,                                                                   \
                  (int)call.arguments[count_argument] ? &api_##symbol : &sleeping_##symbol, \
                  SHAPE_PLAIN, POLL)

#include "agent/adapters/posix/calls.def"
