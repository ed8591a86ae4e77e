// The variables and ranges of --watch: where they lie in each process, and the watchpoints that
// count their accesses exactly. One that is too large or too busy for that is left to the samples.
#pragma once

#include "monitor/memory/options.h"
#include "monitor/memory/savings.h"
#include "monitor/memory/watchpoints.h"

struct process;

struct run_statics {
    uint32_t sampled;      // a bit for each watch that has no watchpoints, or no longer
    struct savings starts; // what new threads begin with, so that a stream of them gains nothing
};

struct process_statics {
    struct {
        uint64_t begin, end; // both 0 until it has been found
    } ranges[MEMORY_MOST_WATCHES];
    uint32_t module_steps;
    bool has_begun;
};

struct static_point {
    int fd;
    struct watched_bytes bytes;
    uint32_t watches;
    uint64_t granted, hits;
};

struct thread_statics {
    struct static_point points[WATCHPOINTS_MOST];
    unsigned count;
    uint32_t armed; // the watches that it has been given watchpoints for
    struct savings savings;
    struct perf_registers latest; // of the latest hit
    unsigned latest_points;       // that the same instruction has hit
    uint32_t latest_watches;      // and the watches that have counted it
};

// Finds the watches in modules that are new, and gives watchpoints to the threads that lack them.
void statics_update(struct monitor *monitor, struct process *process);
// After the thread's hits have been read: checks that none is missing, and grants more.
void statics_review(struct monitor *monitor, struct stream *stream);
// Switches the thread's watchpoints off. Once their hits have been read, it may end.
void statics_stop(const struct stream *stream);
void statics_end_thread(struct monitor *monitor, struct stream *stream);
// Leaves these watches to the samples from now on.
void statics_give_up(struct monitor *monitor, uint32_t watches, const char *why);

// The watches that these bytes belong to.
uint32_t statics_watches_at(const struct monitor *monitor, const struct process *process,
                            uint64_t address, uint64_t bytes);
bool statics_cover_word(const struct stream *stream, uint64_t address);
// NULL for the hit of a vigil. `watches` are those that have yet to count its instruction.
const struct static_point *statics_take_hit(struct monitor *monitor, struct stream *stream,
                                            const struct hit *hit, uint32_t *watches);
