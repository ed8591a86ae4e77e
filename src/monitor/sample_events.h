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

// The agent, whose wrappers stand between a runtime's function and the program's.
struct binary *sample_agent_at(struct monitor *monitor, const struct process *process,
                               uint64_t address);
// The return address that a thunk stands for, or 0 if the process will not tell. Any other address
// comes back as it is.
uint64_t sample_true_return(struct process *process, uint64_t address);
