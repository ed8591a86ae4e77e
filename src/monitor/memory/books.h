// The state of the intake and of the watches, which only their two files share.
#pragma once

#include "monitor/memory/counter_array.h"
#include "monitor/memory/granules.h"
#include "monitor/memory/intake.h"
#include "monitor/state.h"

struct known_window {
    uint32_t datum;
    uint32_t watches;  // a bit for each that names it
    const char *named; // the name that those were found by
};

struct region_triggers { // a bit for each watch
    uint16_t inside, start, stop;
    bool is_known;
};
_Static_assert(MEMORY_MOST_WATCHES <= 16, "each has a bit");

struct run_memory {
    VECTOR(struct known_window) windows; // by id
    struct map spots;
    struct granule_runs runs; // of the access at hand

    size_t watch_count;
    struct watch_spec specs[MEMORY_MOST_WATCHES];
    bool has_triggers;
    struct {
        const char *of_all, *of_loads;
    } doubts[MEMORY_MOST_WATCHES];
    VECTOR(struct region_triggers) regions; // by id
    struct region_triggers met;             // by any region so far
    bool has_news;                          // for the watches' rows
};

struct thread_watch {
    size_t inside_from; // the depth of the outermost region that `in` names, or 0
    bool has_started, has_stopped;
    uint64_t seen[2]; // accesses, and samples, that came while the other triggers let them
};

struct thread_memory {
    struct stream *stream;
    unsigned shift;
    struct counter_array *array; // NULL until the first access
    uint64_t spill_at;           // 0 while it is empty

    VECTOR(struct stripe) stripes; // the earlier ones of the access that is being read
    bool is_vague;
    uint64_t stripe_bytes;
    uint64_t stripes_taken, runs_counted; // since they were last charged

    size_t depth, events_seen; // the latter, of the batch that is being filled
    struct thread_watch watches[MEMORY_MOST_WATCHES];
};

struct thread_memory *memory_of_thread(struct monitor *monitor, struct stream *stream);

// watches.c
void watches_start(struct monitor *monitor);
uint32_t watches_of_window(struct monitor *monitor, uint32_t window);
// Whether the filters let it through.
bool watch_admits(const struct monitor *monitor, size_t index, const struct stream *stream,
                  const struct touch *touch);
// For an access that it admits and that lies in its range: whether the triggers let it count.
bool watch_count(struct monitor *monitor, size_t index, struct stream *stream,
                 enum touch_source source);
// Unlike intake_watch_doubt(), it concerns one-sided accesses too.
void watch_doubt_all(struct monitor *monitor, size_t index, const char *why);
void watches_publish(struct monitor *monitor);
