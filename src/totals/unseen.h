// The figures that are estimated for the gaps between a group's turns.
#pragma once

#include "format/vocabulary.h"

#include <stdbool.h>
#include <stdint.h>

// These numbers are stored.
enum unseen_figure {
    // Of an object:
    UNSEEN_ACQUISITIONS,
    UNSEEN_HOLDS, // the acquisitions that UNSEEN_HOLD_TICKS is the time of
    UNSEEN_HOLD_TICKS,
    UNSEEN_WAITS,
    UNSEEN_WAIT_TICKS,
    UNSEEN_NOTIFIES,
    // Of a region:
    UNSEEN_CALL_TICKS = 16,
    UNSEEN_READ_BYTES,
    UNSEEN_WRITTEN_BYTES,
    UNSEEN_FORKS,
    UNSEEN_TEAMS, // the forks that UNSEEN_TEAM_TICKS is the time of
    UNSEEN_TEAM_TICKS,
    // Of the tasks of one entry:
    UNSEEN_SWITCHES = 32,
    UNSEEN_ABSENCES, // the switches that ended an absence within the window, which the rest are of
    UNSEEN_MIGRATIONS,
    UNSEEN_READY_TICKS,
    UNSEEN_BLOCKED_TICKS,
};

static inline bool unseen_is_of_tasks(enum unseen_figure figure)
{
    return figure >= UNSEEN_SWITCHES;
}

static inline bool unseen_is_of_region(enum unseen_figure figure)
{
    return figure >= UNSEEN_CALL_TICKS && !unseen_is_of_tasks(figure);
}

static inline bool unseen_is_ticks(uint64_t figure)
{
    return figure == UNSEEN_HOLD_TICKS || figure == UNSEEN_WAIT_TICKS ||
           figure == UNSEEN_CALL_TICKS || figure == UNSEEN_TEAM_TICKS ||
           figure == UNSEEN_READY_TICKS || figure == UNSEEN_BLOCKED_TICKS;
}

// The second key of the tables `unseen_objects`, `unseen_regions` and `unseen_tasks`.
static inline uint64_t unseen_key(uint64_t group, enum unseen_figure figure)
{
    return group << 8 | figure;
}

// The groups, a bit for each, in whose gaps a lock of this type may be taken or released unseen.
// A wait for a condition does both to its mutex.
static inline uint32_t groups_releasing(uint64_t type)
{
    switch (type) {
    case OBJECT_MUTEX:
        return 1u << GROUP_MUTEX | 1u << GROUP_CONDITION;
    case OBJECT_RWLOCK:
        return 1u << GROUP_RWLOCK;
    case OBJECT_SPINLOCK:
        return 1u << GROUP_SPINLOCK;
    case OBJECT_ORDERED:
        return 1u << GROUP_OMP_CHUNK;
    default:
        return type < OBJECT_LIMIT && object_is_lock(type) ? 1u << GROUP_OMP_LOCK : 0;
    }
}
