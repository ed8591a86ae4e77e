// What ties tracks together: arrows, and the stretches of the critical path. They are found once,
// in no order, and wait in a nameless file for each scene to pick its own.
#pragma once

#include "base/bytes.h"

enum link_kind { // viewer/data/scene.js has the same order
    LINK_MESSAGE,
    LINK_ACCESS, // to remote memory
    LINK_WAKE,   // of a task
    LINK_WAIT,   // what ended a thread's wait
    LINK_PATH,   // a stretch of the critical path, on `from_track`
};

struct view_link {
    uint64_t from_time, to_time;
    uint64_t amount; // bytes, or the ticks that were waited
    uint32_t from_track, to_track;
    uint16_t kind;
    uint16_t variety; // an access's enum rma_operation; twice a wait's kind, and 1 if estimated
};

struct link_block {
    uint64_t first, last, offset, bytes;
};

struct links { // set the first two members, and the rest to zero
    const char *folder;
    struct weft_error *err; // keeps its first error

    VECTOR(struct link_block) blocks;
    struct link_block open; // the one in `fresh`
    struct buffer fresh;
    uint64_t time; // of its last link
    int fd;
    bool has_file;
};

typedef void link_visitor(void *state, const struct view_link *link);

void links_add(struct links *links, const struct view_link *link);
// Visits those that touch the interval.
void links_visit(struct links *links, uint64_t begin, uint64_t end, link_visitor *visit,
                 void *state);
void links_fini(struct links *links);

// `time` is the `from_time` of the link before, or 0.
void link_encode(struct buffer *out, const struct view_link *link, uint64_t time);

static inline uint64_t link_first(const struct view_link *link)
{
    return link->from_time < link->to_time ? link->from_time : link->to_time;
}

static inline uint64_t link_last(const struct view_link *link)
{
    return link->from_time < link->to_time ? link->to_time : link->from_time;
}
