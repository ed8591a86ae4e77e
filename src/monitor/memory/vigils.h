// Lends the debug registers to one hot cache line after another, in all threads that may touch it.
#pragma once

#include "monitor/memory/savings.h"
#include "monitor/memory/watchpoints.h"

#define VIGIL_MOST_THREADS 8

struct watcher {
    uint32_t thread;
    uint64_t address; // of the line, in its process
    unsigned count;
    int fds[WATCHPOINTS_MOST];
    bool is_user;      // it is known to touch the line
    uint64_t switches; // as the turn began
    double ticks;      // that the turn has cost it
};

struct vigil {
    struct watcher watchers[VIGIL_MOST_THREADS];
    unsigned count; // 0 between turns
    uint64_t began_ns;
    uint64_t due_ns;     // of a look that should not wait for the governor's next; 0 for none
    uint64_t looked_ns;  // when the hits were last read
    uint32_t last_guest; // the threads that are not known to touch a line take turns too
    double monitor_ticks;
    struct savings savings;
};

void vigil_start(struct vigil *vigil);
bool vigil_wants_look(const struct vigil *vigil);
// Returns how long the monitor may sleep, which is at most `idle_ns`.
uint64_t vigil_tend(struct monitor *monitor, uint64_t idle_ns);
void vigil_end(struct monitor *monitor);
bool vigil_has(struct monitor *monitor, const struct stream *stream);
// For a hit of this turn, or of the last one that was read late.
void vigil_count_hit(struct monitor *monitor, const struct stream *stream);
