// What Weft cost, by thread and over time.
#pragma once

#include "totals/strand.h"

#define TIMELINE_BUCKETS 128
#define TIMELINE_FIRST_SHIFT 26 // some tens of milliseconds

// When the run outgrows the buckets, each two become one. All zeroes is an empty one.
struct timeline {
    unsigned doublings;
    struct timeline_bucket {
        double observed, predicted, busy;
    } buckets[TIMELINE_BUCKETS];
};

// Takes a COST or a COST_PREDICTED record.
void costs_add_record(const struct tally *tally, struct timeline *timeline,
                      const struct event_batch *batch, const struct event *event);
void costs_store(const struct timeline *timeline, struct tables *out);
