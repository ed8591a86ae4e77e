// The inside of a matcher.
//
// Nothing says that a partner will never come. A later sequence from the other side nearly does,
// but requests end out of order, and a rank's threads are replayed a chunk at a time. So a record
// that has been overtaken still gets some time, and is only looked at again in a sweep. Sweeps come
// as the tables grow, so that a small trace is matched exactly, and a large one in linear time.
#pragma once

#include "base/key.h"
#include "base/map.h"
#include "format/traffic.h"
#include "trace/match/match.h"

struct rank {
    uint64_t job;
    uint32_t number, live_threads;
    bool began;
    uint64_t thinned; // 1 + the latest time at which messages had no records; 0 if there was none
};

struct sweep {
    bool final;
    uint64_t forced_before; // what came before this is given up, overtaken or not
};

struct spares { // blocks of one size that were given back; malloc() keeps only a few at hand
    void **items;
    size_t count, capacity;
};

struct matcher {
    const struct defs *defs;
    struct match_listener listener;
    struct track *tracks; // by thread
    struct map ranks;     // job and number -> struct rank

    uint64_t now; // the latest start of a batch
    uint64_t grace_ticks, patience_ticks;
    bool lossy;      // the recording is
    bool incomplete; // or some rank is missing, or has calls with no events
    size_t next_sweep;

    struct map ends;     // channel and sequence -> struct open_end
    struct map highest;  // channel and side -> the highest sequence seen
    struct map requests; // process and request -> struct request
    struct map groups;   // scope and sequence -> struct group
    struct map scopes;   // window and communicator -> struct scope
    size_t members, seats;
    struct spares spare_ends, spare_requests;
};

// Where a record was made. `rank` is NULL if its process is none.
struct origin {
    struct match_call call;
    uint64_t process;
    const struct rank *rank;
};

static inline void *map_pointer(const struct map *map, uint64_t key)
{
    return (void *)map_get(map, key);
}

// Notes in `since` when a record was first found overtaken. True once its grace is over.
static inline bool grace_is_over(const struct matcher *matcher, bool overtaken, uint64_t *since)
{
    if (!overtaken || !*since)
        *since = overtaken ? matcher->now + 1 : 0;
    return overtaken && matcher->now >= *since + matcher->grace_ticks;
}

// messages.c
void messages_add(struct matcher *matcher, const struct origin *origin, uint32_t kind,
                  const uint64_t *fields);
// Each sweep returns when the oldest record that it kept had come, or UINT64_MAX.
uint64_t messages_sweep(struct matcher *matcher, struct sweep sweep);

// collectives.c
void collectives_add(struct matcher *matcher, const struct origin *origin,
                     const struct record_COLLECTIVE *record);
uint64_t collectives_sweep(struct matcher *matcher, struct sweep sweep);
