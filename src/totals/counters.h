// The totals of --counters. They follow the events on their own, so a run without any pays nothing.
#pragma once

#include "format/counters.h"
#include "format/event.h"
#include "totals/tables.h"

// The columns of the counters' tables, after the keys.
enum quantity {
    QUANTITY_READINGS,
    QUANTITY_TICKS,  // that the readings cover, less Weft's pauses
    QUANTITY_OWN,    // the part of those that the readings took
    QUANTITY_UNREAD, // ticks that no reading covers
    QUANTITY_ENABLED_NS,
    QUANTITY_MISSED_NS,
    QUANTITY_COUNTS,
    // The most by which each count may be wrong, since some boundaries had no reading.
    QUANTITY_DOUBTS = QUANTITY_COUNTS + COUNTERS_MAX,
    QUANTITY_LIMIT = QUANTITY_DOUBTS + COUNTERS_MAX
};

struct __attribute__((may_alias)) counted_row {
    uint64_t thread, region;
    uint64_t of[QUANTITY_LIMIT];
};
_Static_assert(sizeof(struct counted_row) == sizeof(struct total_counted_self), "tables.def");

enum thread_part { // in place of the region, in the table of threads
    PART_WHOLE,
    PART_OUTSIDE,
};

struct counting;

struct counting *counting_new(const struct defs *defs);
void counting_free(struct counting *counting);
// A thread that ends goes into `ended`.
void counting_add_events(struct counting *counting, const struct event_batch *batch,
                         struct tables *ended);
// Adds the live threads as if they ended at `now`.
void counting_snapshot(const struct counting *counting, uint64_t now, struct tables *out);
