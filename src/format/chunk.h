// What both files of a recording are made of: a header, then checksummed chunks. docs/format.md
// gives the bytes. Every number here is stored for ever.
#pragma once

#include "base/bytes.h"

#define FORMAT_MAJOR 1
#define FORMAT_MINOR 0

#define EVENTS_FILE "0.events"
#define TOTALS_FILE "0.totals"
#define TOTALS_DRAFT_FILE "0.totals.new"

#define FILE_HEADER_BYTES 32
#define CHUNK_HEADER_BYTES 20
#define CHUNK_SYNC "\xf7WFc"
#define CHUNK_SYNC_BYTES 4
#define CHUNK_MAX_BYTES (1u << 30) // of a payload

// Times stay below this, so that sums and differences of two never overflow.
#define TIME_LIMIT ((uint64_t)1 << 62)

// On a chunk, a table or a record kind: a reader that does not know it must give up.
#define FLAG_MUST_UNDERSTAND 1

enum chunk_type {
    CHUNK_DEFS = 1,
    CHUNK_EVENTS = 2,
    CHUNK_MARK = 3,
    CHUNK_INDEX = 4,
    CHUNK_TOTALS = 5,
    CHUNK_LINK = 6,
    CHUNK_TYPE_LIMIT
};

enum decode_result {
    DECODE_OK,
    DECODE_DAMAGED,
    DECODE_TOO_NEW, // holds something flagged must-understand that this version does not know
};

struct file_header {
    unsigned major, minor;
    uint64_t pair; // the same in both files, and different in every recording
};

void file_header_put(struct buffer *out, const struct file_header *header);
bool file_header_get(const uint8_t bytes[FILE_HEADER_BYTES], struct file_header *out);

struct chunk_header {
    unsigned type, flags;
    uint32_t size; // of the payload
    uint64_t checksum;
};

// The payload is whatever is appended between the two calls. chunk_begin() returns `start`.
size_t chunk_begin(struct buffer *out);
void chunk_end(struct buffer *out, size_t start, unsigned type, unsigned flags);

bool chunk_header_get(const uint8_t bytes[CHUNK_HEADER_BYTES], struct chunk_header *out);
bool chunk_is_intact(const struct chunk_header *header, const uint8_t *payload);

// The payload of CHUNK_LINK: the events file as it was when the totals were stored.
struct link {
    uint64_t events_bytes;
    uint64_t index_offset; // 0 if there is no index
    bool closed;           // nothing more will be written to either file
};

void link_put(struct buffer *out, const struct link *link);
bool link_get(struct cursor in, struct link *out);

// A whole CHUNK_MARK: every event up to `time` stands before it in the file.
void mark_put(struct buffer *out, uint64_t time);
