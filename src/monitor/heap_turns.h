// The allocator's hooks, once they are too dear to stay in. They then take turns for good. A free
// may go unseen, so no block is followed, but a window's allocations stand for those in its gap.
#pragma once

#include "monitor/estimate.h"

struct monitor;
struct process;
struct stream;

struct heap_turns { // all zeroes until they begin
    bool in_window;
    double doubt;         // of the latest window
    double covered_until; // in the process's progress
};

// When the hooks have come out.
void heap_turns_begin(struct monitor *monitor, struct process *process, double progress);
// Whether what the hooks see just now is to be counted. Between windows, the estimate has it.
bool heap_turns_let_count(const struct process *process);

void heap_turns_open(struct monitor *monitor, struct process *process);
// Its edges held so many calls that it counts for `stretch` times as long.
void heap_turns_close(struct monitor *monitor, struct process *process, struct window window,
                      double stretch);
// Lets the last window stand for the time since.
void heap_turns_end_thread(struct monitor *monitor, struct stream *stream);
