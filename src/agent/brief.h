// Waits that may be too short and too many to trace. Threads can contend for a tiny lock millions
// of times a second, and tracing each wait would make the next ones longer.
//
// A wait that the allowance refuses is deferred and timed. If it stays brief, it is counted and
// its time is added to a sum in the ring, where the monitor finds it however the thread ends.
//
//     struct brief brief = {&api, object, site};
//     ...put the events that open the wait into `e`...
//     brief_begin(&brief, &e);                     instead of emit_commit()
//     ...wait...
//     if (!brief_end(&brief, succeeded))
//         ...write the events that close it...
#pragma once

#include "agent/allowance.h"

struct brief {
    const struct api *api;
    uint64_t object; // from raw_object(), or 0
    uintptr_t site;
    uint64_t retakes;      // the lock that a wait for another object ends by taking, or 0
    uint64_t bytes;        // what the call transferred; set it before brief_end()
    uint64_t began, ended; // in cycles
    struct tally *tally;   // NULL unless the wait is deferred
};

void brief_begin(struct brief *brief, struct emit *opening);
// Sets `ended`. True if the wait has been counted and added up; if not, its opening is written.
// A wait that is not `uneventful` is traced however short it was.
bool brief_end(struct brief *brief, bool uneventful);

// Counts and adds up an untraced call that has no object and was timed by its adapter.
void brief_add(const struct api *api, uint64_t cycles);

// Writes the sums that have grown, so that they belong to the region that the thread is in.
void briefs_flush(void);
