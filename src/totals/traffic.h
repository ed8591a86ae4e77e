// What calls into communication runtimes moved, from their own records and from TRAFFIC sums.
#pragma once

#include "totals/offsets.h"
#include "totals/strand.h"

#define TRAFFIC_RECENT_BITS 9

struct recent_rows { // where the like of a recent message or access goes
    uint64_t key[3];
    uint32_t moved, row, sends; // counted from 0
};

struct traffic { // all zeroes is a new one
    struct recent_rows recent[1 << TRAFFIC_RECENT_BITS];
    struct offsets offsets;
    struct recent_send *sends; // with a request, which may yet be cancelled
    struct map files;          // process and descriptor -> 1 + the text of its name
};

void traffic_fini(struct traffic *traffic);

// Takes any record, and ignores those that are not its own.
void traffic_add_record(struct traffic *traffic, const struct tally *tally,
                        const struct event_batch *batch, const struct event *event);

// The same for a record of `region`'s that is like a recent one, or that adds to no total. It needs
// nothing of the strand. False, with nothing done, for any other.
bool traffic_add_quickly(struct traffic *traffic, struct tables *tables, uint64_t process,
                         uint32_t region, uint32_t kind, const uint64_t *fields);
