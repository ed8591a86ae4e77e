// What the two halves of the Argobots adapter share.
#pragma once

#include "agent/tasks.h"

// How a work unit starts in release 1.2, whatever its configuration. Its address is its handle.
struct abt_unit {
    uintptr_t previous, next;
    int is_in_pool;
    uint32_t type;
    uintptr_t unit, last_stream, parent, function, argument;
    uint32_t state, request;
    uintptr_t pool, keys, id;
    struct abt_context { // only a ULT has one
        uintptr_t sp, top, bytes;
    } context;
};

enum {
    ABT_UNIT_ROOT = 1 << 1,
    ABT_UNIT_MAIN_SCHEDULER = 1 << 3,
    ABT_UNIT_YIELDS = 1 << 4,
};

static inline const struct abt_unit *abt_unit_of(const struct abt_context *context)
{
    return (const struct abt_unit *)((uintptr_t)context - offsetof(struct abt_unit, context));
}

static inline bool abt_is_scheduler(const struct abt_unit *unit)
{
    return unit->type & (ABT_UNIT_ROOT | ABT_UNIT_MAIN_SCHEDULER);
}

// The ULT is about to run for the first time.
void abt_note_start(const struct abt_unit *unit);
