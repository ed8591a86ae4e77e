#pragma once

#include "monitor/state.h"

#define WALK_MAX_FRAMES 128

struct walk {
    uint32_t functions[2 * WALK_MAX_FRAMES]; // each once, innermost first
    uint64_t addresses[2 * WALK_MAX_FRAMES]; // where in the process each of them is at
    uint32_t call; // among them: an untraced call into a communication runtime, or 0
    size_t count;
    bool whole;
    bool starts_in_function; // the first of them holds the sample's own instruction
};

// Fills in a walk of all zeroes.
void sample_unwind(struct monitor *monitor, struct process *process,
                   const struct timer_sample *sample, bool in_traced_call, struct walk *walk);

// Unwinds a sample, and records it at the stream's present time.
void sample_put_events(struct monitor *monitor, struct stream *stream,
                       const struct timer_sample *sample, uint64_t time);
