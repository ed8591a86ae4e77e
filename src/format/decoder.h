// Turns a CHUNK_EVENTS payload, which is untrusted, back into events.
#pragma once

#include "format/block.h"
#include "format/chunk.h"
#include "format/columns.h"
#include "format/defs.h"
#include "format/event.h"
#include "format/summary.h"

// A chunk taken apart but not unpacked. It points into the payload.
struct event_chunk {
    struct summary summary;
    uint64_t highest_id[DEFS_TABLE_LIMIT];     // in each table when it was written; 0 if not given
    uint8_t stored_fields[TOKEN_FIRST_REGION]; // by kind, plus 1; 0 for one that it does not use
    uint32_t opening_depth;
    struct block opening, tokens, times, long_times, fields;
};

enum decode_result event_chunk_parse(struct cursor payload, struct event_chunk *out);

// Working memory. All zeroes is a new one.
struct decoder {
    struct packer packer;
    struct buffer tokens, times, long_times, fields;
    VECTOR(struct event) events;
    VECTOR(uint64_t) values;
};

void decoder_fini(struct decoder *decoder);

// The regions that are open before the chunk's first event, outermost first.
bool decoder_opening(struct decoder *decoder, const struct event_chunk *chunk,
                     const struct defs *defs, struct id_list *out);

// False if an id is outside `defs`, or anything else breaks the vocabulary's rules. Records of
// unknown kinds are left out. The batch lasts until the next call.
bool decoder_events(struct decoder *decoder, const struct event_chunk *chunk,
                    const struct defs *defs, struct event_batch *out);
