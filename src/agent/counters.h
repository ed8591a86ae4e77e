// --counters: each thread reads its own perf events where a region begins or ends.
//
// Whatever the agent does with signals blocked is Weft's own work, and counting pauses for it.
#pragma once

#include "protocol/raw.h"

#include <stdbool.h>

// Call nothing below, but counters_init(), unless this is set.
extern bool counters_on __attribute__((visibility("hidden")));

// Both need signals blocked. The first is for a program's first thread, once it has a ring.
void counters_init(uint64_t cycles);
// The same when attaching, where each thread begins as it joins.
void counters_prepare(void);
// Closes all threads' descriptors. The link is closed, and no probe is in.
void counters_stop(void);
void counters_begin_thread(uint64_t cycles);
// Waits for a new thread to clear the word, once it has begun.
void counters_await_thread(_Atomic uint32_t *starting);

// For signals_block() and signals_restore(). The first returns whether it was paused already.
bool counters_pause(void);
void counters_resume(void);

// A boundary with work to do between its reading and its event. Signals are blocked in between.
struct boundary {
    uint64_t cycles; // for the event
    uint64_t mask, began, read_at;
};
// False, with nothing to end, if the thread does not count.
bool counters_begin_boundary(struct boundary *boundary);
void counters_end_boundary(const struct boundary *boundary, const union raw_slot *slots,
                           unsigned count);

// cpu_ring_put(), after a reading if `event`, one of the slots, calls for it.
void counters_put(const union raw_slot *slots, unsigned count, const union raw_slot *event);
// A reading that is for no region.
void counters_flush(bool may_be_last);
