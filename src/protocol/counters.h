// The events that the monitor asks every thread to count, and what reading them gives.
#pragma once

#include "format/counters.h"

#include <linux/perf_event.h>

#define COUNTERS_READ_FORMAT \
    (PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

// Those that come from perf are one group, so they all cover the same time. Its leader, the first,
// starts disabled.
struct counters_plan {
    uint32_t count;
    uint8_t sources[COUNTERS_MAX]; // enum counter_source
    struct perf_event_attr events[COUNTERS_MAX];
};

struct counters_group_values {
    uint64_t count, enabled_ns, running_ns;
    uint64_t values[COUNTERS_MAX];
};
