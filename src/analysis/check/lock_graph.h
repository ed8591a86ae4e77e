// Which locks were taken while which others were held, and the cycles in that order.
#pragma once

#include "analysis/check/inspection.h"

#define NESTING_GUARDS 4

struct claim { // a lock, and how it was taken
    uint32_t lock, object;
    bool shared;
};

struct nesting {
    struct claim outer, inner;
    struct scene outer_at, inner_at;
    struct scene other_outer_at, other_inner_at; // a second thread that did the same, if any did
    struct claim guards[NESTING_GUARDS];         // the first others that were held
    unsigned guard_count;
    uint64_t count;
};

typedef VECTOR(struct nesting) nestings;

struct cycle_listener {
    // Each nesting's inner lock is the next one's outer. Unless `alone`, the first two were seen on
    // different threads.
    void (*found)(void *state, const struct nesting *const *cycle, size_t length, bool alone);
    void *state;
};

// Reports a cycle through each pair of places, unless a common lock guards it or readers
// share a link of it. Locks are numbered below `locks`. False if some may have been overlooked.
bool lock_graph_search(const struct inspection *inspection, nestings *all, size_t locks,
                       struct cycle_listener listener);
