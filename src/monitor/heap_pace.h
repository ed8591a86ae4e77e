// The governor's part for --heap. Records are held to a pace by drawing fewer of them. The wrappers
// have no cheaper form, and one unseen free would pass for a leak, so they stay in until they have
// used up their savings. Then they take turns (heap_turns.h).
#pragma once

#include "protocol/heap.h"

#include <stddef.h>

struct monitor;
struct process;
struct stream;

struct heap_mix {                      // the allocations of a stretch of time
    double sizes[HEAP_MOST_SHIFT + 1]; // how many, by the power of two of their size
    double records, record_ticks;      // those that were recorded
    double ticks, wrapper_ticks;
};

struct heap_pace {       // in ticks
    double credit;       // for records
    double wrapper_debt; // less than 0 while it has savings
    uint64_t credited_at;

    uint64_t chosen_at;
    struct heap_mix fresh, past; // since the shift was last chosen, and a fading sum of all before

    unsigned least_shift; // that keeps the agent's set of recorded blocks from filling
    size_t crowded_at;    // so many live blocks raise that

    double fresh_records, fresh_wrappers; // their cost since the governor's last look
};

// The price of a call that is only counted.
double heap_pace_call_ticks(const struct monitor *monitor);

// `own_ticks` is what the thread timed of it.
void heap_pace_add_block(struct monitor *monitor, struct stream *stream, uint64_t bytes,
                         unsigned shift, uint64_t own_ticks);
// Any other event.
void heap_pace_add_step(struct monitor *monitor, struct stream *stream);
void heap_pace_add_calls(struct monitor *monitor, struct stream *stream, uint64_t calls);

// Only under a budget.
void heap_pace_review(struct monitor *monitor, struct process *process, uint64_t now);
// While the hooks take turns, the shift is chosen for each window from the one before.
void heap_pace_begin_turns(struct monitor *monitor, struct process *process);
void heap_pace_end_window(struct monitor *monitor, struct process *process, double ticks);
// The cost for each tick that is to be expected after a look, which came `ticks` after the last.
double heap_pace_forecast(struct process *process, double ticks);
