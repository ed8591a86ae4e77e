// Vector clocks over ranks: how far each rank had come, as far as one of them can know. A clock is
// shared until it changes, so a message or an access that carries one costs no copy.
#pragma once

#include "base/map.h"

#include <stdbool.h>

struct clock {
    size_t users;
    uint64_t times[];
};

struct knowledge {       // all zeroes is none
    struct clock *clock; // may be NULL
    uint64_t now;        // of `rank`, whose place in the clock may be out of date; 0 for no rank
    uint32_t rank;
};

static inline uint64_t knowledge_of(const struct knowledge *knowledge, uint32_t rank)
{
    return knowledge->now && rank == knowledge->rank ? knowledge->now
           : knowledge->clock                        ? knowledge->clock->times[rank]
                                                     : 0;
}

struct knowledge knowledge_copy(const struct knowledge *knowledge);
void knowledge_fini(struct knowledge *knowledge);
// Returns whether it may have learnt anything.
bool knowledge_learn(struct knowledge *knowledge, const struct knowledge *more, size_t ranks);

struct depot { // where knowledge is left for others
    struct knowledge knowledge;
    uint64_t givers, takers;
};

struct depot *depots_give(struct map *depots, uint64_t key, const struct knowledge *knowledge,
                          size_t ranks);
static inline struct depot *depots_find(const struct map *depots, uint64_t key)
{
    return (struct depot *)map_get(depots, key);
}
void depots_close(struct map *depots, uint64_t key);
void depots_fini(struct map *depots);
