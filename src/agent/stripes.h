// Lists the pieces of a strided or scattered access in few stripes. Nothing here calls a runtime.
#pragma once

#include "protocol/touches.h"

#include <stddef.h>

#define STRIPES_MOST_LEVELS 32

struct stripes {
    void (*take)(struct stripes *stripes, struct stripe stripe);
    struct stripe last; // it may still grow; none has a count of 0
    uint64_t room;      // the bytes after which the rest is left out
    bool is_vague;      // they could not be listed
};

// One dimension: `count` copies of all that is inside it.
struct level {
    uint64_t count;
    int64_t stride;
};

void stripes_add(struct stripes *stripes, struct stripe stripe);
// Copies of a pattern, from `offset` on. The first level is the innermost.
void stripes_add_grid(struct stripes *stripes, int64_t offset, const struct stripe *pattern,
                      size_t length, const struct level *levels, size_t depth);

static inline void stripes_add_piece(struct stripes *stripes, int64_t offset, uint64_t bytes)
{
    stripes_add(stripes, (struct stripe){offset, bytes, 1, 0});
}

static inline void stripes_add_pieces(struct stripes *stripes, int64_t offset, uint64_t bytes,
                                      const struct level *levels, size_t depth)
{
    stripes_add_grid(stripes, offset, &(struct stripe){0, bytes, 1, 0}, 1, levels, depth);
}
