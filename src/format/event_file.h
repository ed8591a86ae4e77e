// The events file as it is written. It always ends at the end of a chunk, and knows its index.
#pragma once

#include "base/bytes.h"

struct event_file {
    int fd;
    uint64_t size;
    struct buffer index;  // an entry for each chunk of events in the file
    uint64_t indexed_end; // where the last of those ends
    uint64_t lost_from;   // the earliest event of a chunk that is not in the file; else UINT64_MAX
};

void event_file_init(struct event_file *file, int fd);
void event_file_fini(struct event_file *file);

// Appends bytes that hold no events: all of them or none. Returns 0 or an errno value.
int event_file_append(struct event_file *file, const struct buffer *bytes);

#define EVENT_FILE_AT_LIMIT (-1)

// Appends as many of the chunks as keep the file and its index within `limit_bytes`, and as the
// disk takes. Returns 0 if that is all of them, else EVENT_FILE_AT_LIMIT or an errno value.
int event_file_append_chunks(struct event_file *file, const struct buffer *chunks,
                             uint64_t limit_bytes);

// Accounts for chunks that will never be appended.
void event_file_forgo(struct event_file *file, const struct buffer *chunks);

// Drops whole chunks until the file is no longer than `size`, but never its header.
void event_file_cut(struct event_file *file, uint64_t size);

// Takes back the last event_file_append(), which began at `size`.
void event_file_rewind(struct event_file *file, uint64_t size);
