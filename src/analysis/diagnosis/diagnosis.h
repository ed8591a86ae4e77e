// Who waited for whom, why, and what a change would gain. Unlike the rest of a report, this reads
// the recording's events.
#pragma once

#include "analysis/report.h"
#include "base/progress.h"

enum change_kind {
    CHANGE_FASTER,
    CHANGE_BALANCE,
    CHANGE_FREE_LOCK,
    CHANGE_IDEAL_NETWORK,
};

struct change {
    enum change_kind kind;
    const char *glob; // of functions and regions, or of locks
    double percent;   // of the time that goes away
};

#define MOST_CHANGES 6

// Times are ticks, and threads are ids of the defs.
struct seen_wait {
    uint32_t thread, other; // `other` ended it, or is 0
    uint64_t begin, end;
    const char *kind;
    bool is_estimate;
};

struct diagnosis_listener { // either function may be NULL
    // Kernel threads' waits, about in the order of their ends.
    void (*wait)(void *state, const struct seen_wait *wait);
    // The critical path, from its end to its start, in stretches on one thread each.
    void (*critical)(void *state, uint32_t thread, uint64_t begin, uint64_t end);
    void *state; // the two may be called at the same time, each from one thread
};

struct diagnosis_options {
    const struct change *changes;
    size_t change_count;
    struct diagnosis_listener listener;
    struct progress *progress; // may be NULL
    size_t memory_bytes;       // for working data, before it goes to a file; 0 for the default
};

// Fills in `report->diagnosis`, for the report's selection. `options` may be NULL.
bool report_diagnose(struct report *report, const struct diagnosis_options *options,
                     struct weft_error *err);
// After a failure, leaves a report that says why it has none.
void report_lacks_diagnosis(struct report *report, const char *why);
