// Recording and enforcing the order of a run. A wrapper (agent/order/hook.h) has this shape:
//
//     struct order_call call;
//     if (!order_begin(&call, &link_NAME, POINT_X))
//         return real_NAME(...);
//     if (order_replays())
//         order_fetch(&call);          // checks the call, waits for its edges, sets call.values
//     ... the real call, or what stands for it ...
//     order_take(&call, object);       // while the object is held; nothing in a replay
//     order_value(&call, result);      // likewise
//     order_end(&call);                // logs the event, or says that it has been replayed
//
// A thread that differs from its log, or that has used it up, never comes back: the monitor
// reports it and ends the program. So no wrapper has to find its way back to running freely.
#pragma once

#include "agent/order/hook.h"
#include "protocol/lanes.h"

#define ORDER_SITE_CACHE 128
#define ORDER_PAIR_CACHE 128
#define ORDER_SLEEP_SITE_BITS 4

struct order_thread {
    uint32_t index; // of its lane. This and the ring stay for the lane's next thread.
    uint64_t *ring;
    struct order_lane *lane; // NULL in a child that was forked behind the C library's back
    uint64_t at, end;        // its place in the ring, and how far it may go without asking
    uint64_t count;          // the lane's events so far
    uint64_t limit;          // in a replay, the count of its last event
    uint64_t identity;       // the same in every run
    uint64_t children;       // threads and processes
    uint64_t miss_head;      // in a replay, of the polls that are yet to fail
    uint64_t misses;
    uint32_t first_lane;
    bool is_busy; // with its log, so a signal handler must keep off
    // In a real call for an event. Hooked calls that it makes are no events; a callback into the
    // program clears this and puts it back.
    bool is_inside;

    // From order_route(), of the latest call.
    const struct order_link *routed;
    uint64_t site;
    uintptr_t return_address, relayed_from;
    uint32_t caller; // an enum order_caller
    uint32_t module_steps;
    struct known_site {
        uintptr_t address;
        uint64_t site_and_caller;
    } sites[ORDER_SITE_CACHE];
    struct site_pair {
        uint64_t pair;
        bool is_same_line;
    } pairs[ORDER_PAIR_CACHE];

    uint64_t once_calls, once_count; // since the event of that count
    struct once_attempt *once;
    int64_t deadline_ns;     // of its last timed wait on a condition
    uint64_t deadline_count; // and that wait's event
    int deadline_clock;
    uint32_t sleep_calls[1 << ORDER_SLEEP_SITE_BITS];
    uint64_t sleep_count; // the calls are those since the event of this count

    uint64_t openmp[96];       // for agent/order/openmp
    struct explorer *explorer; // NULL unless the run is explored
};

extern enum order_mode order_mode __attribute__((visibility("hidden")));
extern struct order_hub *order_hub __attribute__((visibility("hidden")));
// NULL unless the thread's order is kept.
extern AGENT_TLS struct order_thread *order_self __attribute__((visibility("hidden")));

static inline bool order_replays(void)
{
    return order_mode == ORDER_REPLAY;
}

// A unit of zeroed memory that all the processes of this monitor share.
void *order_commons(void);

struct order_call {
    struct order_thread *thread;
    uint64_t site;
    uint8_t point, edge_count, value_count;
    bool is_same_build; // as the one that logged the event that was fetched
    // If set, it is called over and over while the thread waits, so that a runtime can progress.
    void (*poll)(void *context);
    void *context;
    uint64_t edges[ORDER_MAX_EDGES];
    uint64_t values[ORDER_MAX_VALUES];
};

// Starts another event of the same thread, at a site of the caller's choice.
static inline void order_begin_at(struct order_call *call, struct order_thread *thread,
                                  enum order_point point, uint64_t site)
{
    call->thread = thread;
    call->site = site;
    call->point = point;
    call->edge_count = call->value_count = 0;
    call->poll = NULL;
}

// False if this call is no event.
static inline bool order_begin(struct order_call *call, const struct order_link *link,
                               enum order_point point)
{
    struct order_thread *thread = order_self;
    if (!thread || thread->routed != link)
        return false;
    thread->routed = NULL;
    order_begin_at(call, thread, point, thread->site);
    return true;
}

// The stamp that the thread's next event will have. It is the same in a recording and its replay.
static inline uint64_t order_next_stamp(const struct order_thread *thread)
{
    return order_stamp(thread->index - thread->first_lane, thread->count + 1);
}

// --- Recording. These do nothing in a replay.

// Where an object's last user is noted. Objects may share a place, which only adds edges.
typedef _Atomic uint64_t order_object;
order_object *order_object_at(const void *address);
// The same for all the processes of this monitor.
order_object *order_object_of_host(uint64_t key);

// The event comes after the object's last user, and becomes that.
void order_take(struct order_call *call, order_object *object);
// It only comes after.
void order_follow(struct order_call *call, const order_object *object);
// It comes after the event with this stamp, which may be 0.
void order_follow_stamp(struct order_call *call, uint64_t stamp);

static inline void order_value(struct order_call *call, uint64_t value)
{
    if (!order_replays())
        call->values[call->value_count++] = value;
}

// Replaces the first values of an event that any thread has logged, for an outcome that is learnt
// late: a replay fetches the event with the new ones.
void order_amend(struct order_thread *thread, uint64_t stamp, const uint64_t *values,
                 unsigned count);

// In place of order_end(), for a poll that found nothing. A run of them is one event.
void order_miss(struct order_call *call);

// --- Replaying.

// Takes the thread's next event, which must be this call's, and waits for its edges. The values
// past `value_count` are undefined, but for the first, which is then 0.
void order_fetch(struct order_call *call);
// Before that, in a poll: whether this one is to find nothing. Then it is over.
bool order_misses(struct order_call *call);
// Whether the very next event is this call's. If so, call->values are set, and it is yet to be
// fetched.
bool order_is_next(struct order_call *call);
// Passes over loose events, and gives the point of the next; POINT_NONE at the end of the log.
enum order_point order_peek(struct order_thread *thread);
// Waits until `ready`, which another thread or process is to bring about.
void order_wait(struct order_call *call, bool (*ready)(void *context), void *context);

_Noreturn void order_diverge(struct order_call *call, const char *what, uint64_t recorded,
                             uint64_t found);

// A value that the replay cannot choose, such as an argument. It is logged, or else compared.
static inline void order_check(struct order_call *call, unsigned index, const char *what,
                               uint64_t value)
{
    if (!order_replays())
        call->values[call->value_count++] = value;
    else if (call->values[index] != value)
        order_diverge(call, what, call->values[index], value);
}

// For a call that blocks, before order_fetch(): true if the log has ended here. It returns only
// once nothing else is left to replay. The wrapper then makes the real call, in which a deadlock
// repeats itself, and calls order_hold() if that returns.
bool order_is_over(struct order_call *call);
_Noreturn void order_hold(struct order_call *call);

// --- Both.

// Returns the event's stamp.
uint64_t order_end(struct order_call *call);

// Around a real call that may block: `state` is LANE_BLOCKED or LANE_SLEEPS. It sets `is_inside`.
void order_block(struct order_call *call, enum lane_state state);
void order_resume(struct order_call *call);

// Before each step whose place among the other threads' could vary. Exploring delays it.
void order_approach(struct order_call *call);

// Zeroed memory for any thread to free, at a multiple of 16. The process ends if there is none.
void *order_allocate(size_t bytes);
void order_free(void *memory);
