// The granules that an access touches. One that several of its pieces lie in counts once.
#pragma once

#include "base/vector.h"
#include "protocol/touches.h"

#define GRANULES_MOST_RUNS (1u << 22)

struct granule_run {
    uint64_t first, end;
};

struct granule_runs {
    struct granule_run *items;
    size_t count, capacity;
};

struct byte_range {
    uint64_t begin, end;
};

// Adds those of the stripe's bytes that lie in the range, which is below DATA_OFFSET_LIMIT. False
// if that would make too many runs.
bool granules_add(struct granule_runs *runs, struct stripe stripe, struct byte_range range,
                  unsigned shift);
// Sorts the runs, and joins those that overlap or meet.
void granules_settle(struct granule_runs *runs);
