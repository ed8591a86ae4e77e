// Merges many lanes of timed items into one order, in bounded memory. What does not fit waits in a
// nameless file. Unlike a sort, it costs little for items that each lane gets in the order of time,
// and items may be of any size.
#pragma once

#include "base/scribe.h"

struct __attribute__((packed, may_alias)) braid_item {
    uint64_t time;
    uint32_t lane, size;
    uint8_t bytes[];
};

// So many bytes after an item may be read, and after a new one written.
#define BRAID_SLACK_BYTES 64

struct braid_extent {
    uint64_t offset, size;
};

struct braid_strand { // a lane, or a sorted run of items that came late
    struct buffer fresh;
    uint64_t latest; // time
    size_t last_at;  // where in `fresh` the last item is
    // Each of its blocks in the file begins with the extent of the next.
    struct braid_extent first;
    uint64_t last_offset;
    struct buffer block; // that is being read
    size_t at;
};

struct braid {
    const char *folder;
    struct weft_error *err; // keeps its first error, after which the braid is empty
    size_t block_bytes, late_bytes;
    VECTOR(struct braid_strand) strands;
    struct buffer late;
    VECTOR(unsigned __int128) heap; // time, lane and strand
    uint64_t file_bytes;
    struct scribe *scribe; // until the reading begins
    int fd;
    bool has_file, reading;
};

// `memory_bytes` is about half of the most that it takes, but for a few hundred bytes a lane.
void braid_init(struct braid *braid, size_t lanes, size_t memory_bytes, const char *folder,
                struct weft_error *err);
void braid_fini(struct braid *braid);

struct buffer *braid_make_room(struct braid *braid, uint32_t lane, uint64_t time, size_t size);

// Returns room for the item's bytes, which lasts until the next call.
static inline void *braid_add(struct braid *braid, uint32_t lane, uint64_t time, size_t size)
{
    struct braid_strand *strand = &braid->strands.items[lane];
    struct buffer *out = &strand->fresh;
    size_t whole = sizeof(struct braid_item) + size;
    if (time < strand->latest || out->count + whole + BRAID_SLACK_BYTES > out->capacity)
        out = braid_make_room(braid, lane, time, whole);
    if (out == &strand->fresh) {
        strand->latest = time;
        strand->last_at = out->count;
    }
    struct braid_item *item = (struct braid_item *)(out->items + out->count);
    *item = (struct braid_item){time, lane, (uint32_t)size};
    out->count += whole;
    return item->bytes;
}

// Room at the end of the lane's last item, if that has this time and would not exceed `most` bytes.
// Otherwise NULL.
static inline void *braid_extend(struct braid *braid, uint32_t lane, uint64_t time, size_t size,
                                 size_t most)
{
    struct braid_strand *strand = &braid->strands.items[lane];
    struct buffer *out = &strand->fresh;
    if (time != strand->latest || !out->count || out->count + size - strand->last_at > most)
        return NULL;
    vector_reserve(out, out->count + size + BRAID_SLACK_BYTES);
    ((struct braid_item *)(out->items + strand->last_at))->size += (uint32_t)size;
    out->count += size;
    return out->items + out->count - size;
}

// The next item by time, then lane, then the order of adding; or NULL. It lasts until the next
// call, and no more may be added.
const struct braid_item *braid_next(struct braid *braid);
