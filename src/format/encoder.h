// Turns one thread's events into CHUNK_EVENTS chunks.
#pragma once

#include "format/block.h"
#include "format/defs.h"
#include "format/event.h"
#include "format/summary.h"

struct encoder {
    struct summary summary; // of the chunk being filled
    uint32_t event_limit;   // at which that chunk is full
    uint64_t faults;        // events that broke the vocabulary's rules, and were mended or left out
    bool off;
    struct id_list open;    // regions, outermost first
    uint32_t opening_depth; // how many were open at the chunk's start,
    struct buffer opening;  // and which, as a block
    struct buffer tokens, times, long_times, fields;
    bool used[EVENT_KIND_LIMIT];
    uint64_t previous[EVENT_KIND_LIMIT][RECORD_MAX_FIELDS];
};

struct encoder *encoder_new(uint32_t thread);
void encoder_free(struct encoder *encoder);

// Takes events from `from` on, until the batch ends or the chunk is full. Returns where it stopped.
size_t encoder_add(struct encoder *encoder, struct packer *packer, const struct event_batch *batch,
                   size_t from);

// A full chunk is sealed before more is added. Nothing is added after the thread's end.
bool encoder_is_full(const struct encoder *encoder);

// At least the bytes that sealing now would add to the file and its index.
size_t encoder_size_bound(const struct encoder *encoder);

// Appends the chunk, if it holds any event, and starts the next one.
void encoder_seal(struct encoder *encoder, struct packer *packer, const struct defs *defs,
                  struct buffer *out);

// Frees the buffers after sealing; they grow again on demand.
void encoder_shrink(struct encoder *encoder);
