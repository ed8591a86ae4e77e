// What the threads did in one slice of time.
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "format/search.h"

#include <stdbool.h>

enum cause {
    CAUSE_NONE,
    CAUSE_RUNNING,
    CAUSE_LEFT_OUT, // of every figure: joins, a runtime's start, and Weft's own pauses
    CAUSE_SLEEP,
    CAUSE_LOCK,
    CAUSE_BARRIER,
    CAUSE_CONDITION,
    CAUSE_SEMAPHORE,
    CAUSE_FUTEX,
    CAUSE_TASKS,
    CAUSE_IDLE,
    CAUSE_MESSAGE,
    CAUSE_COLLECTIVE,
    CAUSE_ONE_SIDED,
    CAUSE_READ,
    CAUSE_WRITE,
    CAUSE_FILE,
    CAUSE_POLL,
    CAUSE_LIMIT
};

// HYPOTHESIS_LIMIT for a cause that is none's.
static inline enum hypothesis cause_hypothesis(uint32_t cause)
{
    return cause == CAUSE_RUNNING  ? HYPOTHESIS_CPU
           : cause < CAUSE_LOCK    ? HYPOTHESIS_LIMIT
           : cause < CAUSE_MESSAGE ? HYPOTHESIS_SYNC
           : cause < CAUSE_READ    ? HYPOTHESIS_COMM
                                   : HYPOTHESIS_IO;
}

// Running time that no sample has placed yet is observed twice: at once, and with the next samples.
enum sighting {
    SIGHTING_WHOLE,
    SIGHTING_UNPLACED, // for the experiments that name no code or task
    SIGHTING_PLACED,   // for the others
};

struct observation {
    // Its place on each axis, or 0. On AXIS_LINE that is a site, since finding its line is slow.
    uint32_t at[AXIS_LIMIT];
    bool is_small;
    enum sighting sighting;
    double ticks, doubt, grain, operations, bytes; // as in a struct reading
};

struct observations {
    struct observation *items;
    size_t count, capacity;
};

// Call paths, numbered from 1. Path 0 is the empty one.
struct path {
    uint32_t parent, function, depth;
};

struct paths {
    VECTOR(struct path) all;
    struct map by_step;
};

// The path that `function` adds to. Once there are too many, it has that function alone.
uint32_t paths_step(struct paths *paths, uint32_t parent, uint32_t function);
bool paths_begin_with(const struct paths *paths, uint32_t path, uint32_t start);

static inline struct path paths_get(const struct paths *paths, uint32_t path)
{
    return path ? paths->all.items[path - 1] : (struct path){0};
}
