// What the gaps between the turns of groups of hooks did to the figures.
#pragma once

#include "analysis/pass.h"
#include "totals/estimate.h"
#include "totals/unseen.h"

struct gaps {
    uint32_t *groups;             // by process: a bit for each group that was ever out
    uint32_t any;                 // in any process
    double relative[GROUP_LIMIT]; // the standard error of a group's unseen calls, over their number
    bool has_slow_path;           // GROUP_MUTEX_WAIT saw the waits for mutexes
};

void gaps_init(struct gaps *gaps, const struct analysis *analysis);
void gaps_fini(struct gaps *gaps);

// The groups that were out where this object lives.
uint32_t gaps_around(const struct analysis *analysis, const struct gaps *gaps, uint64_t object);

// Adds to `sum` the estimate of one figure of an object or a region, over all groups.
void gaps_add_unseen(const struct analysis *analysis, const struct gaps *gaps,
                     enum unseen_figure figure, uint64_t id, struct estimate *sum);

static inline struct estimate gaps_unseen(const struct analysis *analysis, const struct gaps *gaps,
                                          enum unseen_figure figure, uint64_t id)
{
    struct estimate sum = {0};
    gaps_add_unseen(analysis, gaps, figure, id, &sum);
    return sum;
}

static inline uint64_t estimated_count(uint64_t seen, struct estimate unseen)
{
    return seen + (uint64_t)fmin(fmax(unseen.sum, 0) + 0.5, 0x1p62);
}

// Half a 95% interval, or NAN when nothing was estimated.
static inline double estimate_error(struct estimate unseen)
{
    return unseen.sum > 0 ? Z_95 * sqrt(unseen.variance) : NAN;
}

// The share that was seen, or NAN when nothing was estimated.
static inline double estimate_coverage(uint64_t seen, struct estimate unseen)
{
    return unseen.sum > 0 ? (double)seen / ((double)seen + unseen.sum) : NAN;
}
