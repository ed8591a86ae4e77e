// What the files of the builder share.
#pragma once

#include "base/map.h"
#include "import/builder.h"
#include "import/numbering.h"

enum mending {
    MENDED_TIME,      // it went back
    MENDED_LEAVE,     // of a region that was not open
    MENDED_NESTING,   // a region was still open when one around it ended
    MENDED_AFTER_END, // of its thread
    MENDED_LIMIT
};

struct strand { // one thread
    struct id_list open;
    uint64_t too_deep; // open regions past EVENT_MAX_DEPTH
    uint64_t first, last;
    bool has_begun, has_ended, is_off;
    VECTOR(struct event) events; // not yet given to the writer
    VECTOR(uint64_t) fields;
};

struct skipped {
    const char *name;
    uint64_t count;
};

struct builder {
    struct defs defs;
    struct writer *writer;
    VECTOR(struct strand) strands; // by thread
    uint64_t until_flush;          // events
    struct numbering numbering;
    struct map rows;          // by the hash of what defines one: its id
    struct map thread_counts; // by process
    struct map skipped_by_hash;
    VECTOR(struct skipped) skipped;
    uint64_t unnamed_skips; // past the most names that are kept
    uint64_t mended[MENDED_LIMIT];
    bool keeps_as_given;
};

void builder_add_notes(struct builder *builder);
