// What the writers and the readers of COUNTERS records agree on. The agent uses this too.
#pragma once

#include "format/vocabulary.h"

#define COUNTERS_MAX 8

// A COUNTERS record's fields, with the counts as an array.
struct __attribute__((may_alias)) counters_reading {
    uint64_t ticks, paused, own, enabled_ns, missed_ns;
    uint64_t counts[COUNTERS_MAX];
};

enum counter_modes {
    COUNTER_USER = 1,
    COUNTER_KERNEL = 2,
};

enum counter_source {
    COUNTER_FROM_PERF,
    COUNTER_FROM_RUSAGE, // context switches, for a user who may not count in the kernel
    COUNTER_SOURCE_LIMIT
};

// Whether counters are read where such a region begins and ends. The others are calls into
// runtimes, whose counts stay with their caller.
static inline bool counters_bound_role(uint64_t role)
{
    return role != ROLE_CALL && role != ROLE_CRITICAL && role != ROLE_ORDERED;
}
