// The threads that are running when Weft comes, and the calls that they are in.
//
// Each gets a stream at once, though it takes a ring only with its first event. An open call's
// return address is changed to a thunk's, as if its entry had been seen, so its return is.
#pragma once

#include "monitor/attach/walk.h"

struct found_thread {
    struct halted halted;
    struct walk walk;
    uint64_t stack_low, stack_high, entry;
    bool is_helper; // of a communication runtime, and so left out
    VECTOR(struct open_call {
        size_t frame;      // in the walk
        uint32_t function; // its raw id; or 0, for a call into a runtime
        uint32_t api;
    })
    calls; // outermost first
};

struct found {
    struct target *target;
    struct process *process;
    VECTOR(struct found_thread) threads;
    struct map thunks; // by return address: those that earlier attaches have used
    struct map apis;   // by hook and state: the API, plus one
};

// Before the stop.
void found_init(struct found *found, struct target *target, struct process *process);
void found_fini(struct found *found);

// In the stop: unwinds every thread. False if a module has to be warmed first.
bool found_walk(struct found *found, const struct halt *halt);
// Then readies their agent's state, and has the returns of their open calls caught.
void found_prepare(struct found *found);

// After it: warms what found_walk() lacked, or gives each thread its stream.
void found_warm(const struct found *found);
void found_begin_streams(struct found *found, uint64_t time, uint64_t stop_ticks);

// After the probes are out, in a stop: puts the true return addresses back, for backtraces. Returns
// a module that has to be warmed to get further, or NULL.
struct target_module *found_remove_thunks(const struct target *target, const struct halt *halt);

enum ring_owner {
    RING_IS_NEW,
    RING_IS_TAKEN, // by the stream of a thread that was found
    RING_IS_BLANK, // it is too early to tell
};
enum ring_owner found_take_ring(struct process *process, struct ring *ring, uint32_t unit);
