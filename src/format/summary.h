// What a chunk of events says about itself, first in its payload and again in the index.
#pragma once

#include "base/bytes.h"

#define CHUNK_MAX_EVENTS (1u << 20)

struct summary {
    uint64_t first, last; // the times of its first and last event
    uint64_t sequence;    // how many chunks of this thread came before
    uint32_t thread, count;
    bool starts_off; // measuring is off before the first event
    bool ends_thread;
};

void summary_put(struct buffer *out, const struct summary *summary);
bool summary_get(struct cursor *in, struct summary *out); // false if damaged or past a limit

struct index_entry {
    uint64_t offset, end; // of the whole chunk in the file
    struct summary summary;
};

// An entry is stored relative to the end of the one before; 0 for the first.
void index_entry_put(struct buffer *out, uint64_t previous_end, const struct index_entry *entry);
bool index_entry_get(struct cursor *in, uint64_t previous_end, struct index_entry *out);
