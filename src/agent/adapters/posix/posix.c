// Calls that may block: I/O, sleeps, and waits for other processes.
//
// All of them take at most six integer arguments, so one untyped wrapper serves. A call that the
// allowance refuses is still timed, which costs little beside a system call, and if it turns out
// to have blocked it is traced after all. Meanwhile the ring's handover names it, so that it is
// not lost if it never returns.
#include "agent/adapter.h"
#include "agent/allowance.h"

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
    uintptr_t site, frame;
};

static AGENT_TLS uintptr_t running_frame; // of the call that is in the C library, or was left there
static AGENT_TLS uintptr_t pending_frame; // of the call that the handover names

static long call_real(const struct posix_call *call)
{
    const long *a = call->arguments;
    return call->real(a[0], a[1], a[2], a[3], a[4], a[5]);
}

static long call_outermost(const struct posix_call *call)
{
    running_frame = call->frame;
    long result = call_real(call);
    running_frame = 0;
    return result;
}

static bool call_is_recorded(const struct posix_call *call)
{
    int command = (int)call->arguments[1];
    if (call->shape == SHAPE_LOCKS_FILE && command != F_SETLKW && command != F_OFD_SETLKW)
        return false;
    // usleep calls nanosleep, which calls clock_nanosleep.
    if (running_frame - call->frame < NESTING_BYTES && call->site >= runtime_libc.start &&
        call->site < runtime_libc.end)
        return false;
    return !site_is_internal(call->site);
}

static uint64_t messages_bytes(long messages, int count)
{
    uint64_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += ((const struct mmsghdr *)messages)[i].msg_len;
    return bytes;
}

static void emit_transfer(struct emit *e, enum io_operation operation, long descriptor,
                          uint64_t bytes)
{
    EMIT_RECORD(e, IO, operation, (uint32_t)descriptor, bytes);
}

static void emit_transfers(struct emit *e, const struct posix_call *call, long result)
{
    const long *a = call->arguments;
    switch (call->shape) {
    case SHAPE_READS:
    case SHAPE_WRITES:
        if (result >= 0)
            emit_transfer(e, call->shape == SHAPE_READS ? IO_READ : IO_WRITE, a[0], result);
        break;
    case SHAPE_RECEIVES:
    case SHAPE_RECEIVES_MESSAGE:
        if (result >= 0 && !(a[call->shape == SHAPE_RECEIVES ? 3 : 2] & MSG_PEEK))
            emit_transfer(e, IO_READ, a[0], result);
        break;
    case SHAPE_RECEIVES_MESSAGES:
        if ((int)result >= 0 && !(a[3] & MSG_PEEK))
            emit_transfer(e, IO_READ, a[0], messages_bytes(a[1], (int)result));
        break;
    case SHAPE_SENDS_MESSAGES:
        if ((int)result >= 0)
            emit_transfer(e, IO_WRITE, a[0], messages_bytes(a[1], (int)result));
        break;
    case SHAPE_SENDS_FILE:
    case SHAPE_SPLICES:
        if (result >= 0) {
            emit_transfer(e, IO_READ, a[call->shape == SHAPE_SPLICES ? 0 : 1], result);
            emit_transfer(e, IO_WRITE, a[call->shape == SHAPE_SPLICES ? 2 : 0], result);
        }
        break;
    case SHAPE_PLAIN:
    case SHAPE_LOCKS_FILE:
        break;
    }
}

static void trace_enter(const struct api *api, uintptr_t frame, uint64_t cycles)
{
    struct emit e;
    emit_begin_at(&e, cycles);
    emit_enter(&e, api, frame);
    emit_commit(&e);
}

static void trace_leave(const struct posix_call *call, long result, uint64_t cycles)
{
    struct emit e;
    emit_begin_at(&e, cycles);
    emit_transfers(&e, call, result);
    emit_leave(&e, call->frame);
    emit_commit(&e);
}

// A signal handler interrupted the pending call, or a jump left it. Either way it is traced now.
static void pending_trace(struct ring *ring)
{
    uintptr_t frame = pending_frame;
    pending_frame = 0;
    uint64_t began = ring ? atomic_exchange(&ring->handover.cycles, 0) : 0;
    if (began)
        trace_enter(&__start_weft_apis[ring->handover.opens - 1], frame, began);
}

static long call_timed(const struct posix_call *call, struct ring *ring, struct tally *tally)
{
    struct handover *handover = &ring->handover;
    uint64_t began = cpu_cycles();
    handover->closes[0] = handover->closes[1] = 0;
    handover->opens = api_id(call->api) + 1;
    atomic_store_explicit(&handover->cycles, began, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    pending_frame = call->frame;

    long result = call_outermost(call);

    uint64_t ended = cpu_cycles();
    bool pending = pending_frame == call->frame;
    pending_frame = 0;
    atomic_signal_fence(memory_order_seq_cst);
    if (thread_self->ring != ring) // a signal handler forked
        return result;
    atomic_store_explicit(&handover->cycles, 0, memory_order_release);
    if (pending && ended - began < allowance_period_cycles()) {
        tally_count(tally);
        return result;
    }
    if (pending)
        trace_enter(call->api, call->frame, began);
    trace_leave(call, result, ended);
    return result;
}

static __attribute__((noinline)) long call_measure(const struct posix_call *call)
{
    if (!call_is_recorded(call))
        return call_real(call);
    if (pending_frame)
        pending_trace(thread_self->ring);

    struct tally *tally = allowance_ask(call->api, 0);
    struct ring *ring = thread_self->ring;
    if (tally && !ring)
        return call_real(call);
    if (tally && !atomic_load_explicit(&ring->handover.cycles, memory_order_relaxed))
        return call_timed(call, ring, tally);

    trace_enter(call->api, call->frame, cpu_cycles());
    long result = call_outermost(call);
    trace_leave(call, result, cpu_cycles());
    return result;
}

#define POSIX_API(id, name, state) \
    static API(id, name, ROLE_CALL, MODEL_POSIX, STATE_##state, API_PLAIN)

#define POSIX_WRAPPER(symbol, which_api, its_shape)                                 \
    WRAPPER(libc, long, symbol, (long a, long b, long c, long d, long e, long f))   \
    {                                                                               \
        struct posix_call call = {{a, b, c, d, e, f}, real_##symbol, NULL,          \
                                  its_shape,          CALL_SITE(),   CALL_FRAME()}; \
        call.api = which_api;                                                       \
        return call_measure(&call);                                                 \
    }

#define CALL(symbol, name, state, shape)  \
    POSIX_API(api_##symbol, name, state); \
    POSIX_WRAPPER(symbol, &api_##symbol, SHAPE_##shape)

#define POLL(symbol, count_argument)                                                        \
    POSIX_API(api_##symbol, #symbol, IO);                                                   \
    POSIX_API(sleeping_##symbol, #symbol, SLEEP);                                           \
    POSIX_WRAPPER(symbol,                                                                   \
                  (int)call.arguments[count_argument] ? &api_##symbol : &sleeping_##symbol, \
                  SHAPE_PLAIN)

#include "agent/adapters/posix/calls.def"
