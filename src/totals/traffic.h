// What calls into communication runtimes moved, from their own records and from TRAFFIC sums.
#pragma once

#include "totals/offsets.h"
#include "totals/strand.h"

struct traffic { // all zeroes is a new one
    struct offsets offsets;
    struct recent_send *sends; // with a request, which may yet be cancelled
    struct map files;          // process and descriptor -> 1 + the text of its name
};

void traffic_fini(struct traffic *traffic);

// Takes any record, and ignores those that are not its own.
void traffic_add_record(struct traffic *traffic, const struct tally *tally,
                        const struct event_batch *batch, const struct event *event);
