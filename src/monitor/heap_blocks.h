// The recorded blocks that one process has yet to free, by their addresses.
#pragma once

#include "totals/heap.h"

#define HEAP_BLOCKS_MOST (1u << 23)

struct live_block {
    uint64_t number; // in its process, from 1
    struct heap_block block;
    uint64_t address; // the table fills it in
    uint32_t datum;   // for the memory monitor, once the block has been touched
};

struct heap_blocks {       // all zeroes is an empty one
    struct map by_address; // the index plus one
    VECTOR(struct live_block) all;
    struct map by_range;   // likewise, by size class and place; empty unless `has_ranges`
    uint64_t size_classes; // a bit for each that has been in it
    bool has_ranges;
    uint64_t first_spare; // an index plus one; each spare entry's `number` leads to the next
};

// The address must not be in the table. False if that is full.
bool heap_blocks_add(struct heap_blocks *blocks, uint64_t address, struct live_block live);
// Removes the block that starts at the address. Its number is 0 if there is none.
struct live_block heap_blocks_take(struct heap_blocks *blocks, uint64_t address);
// The block that holds the address, or NULL. If frees went unseen, the latest of those that do.
struct live_block *heap_blocks_holding(struct heap_blocks *blocks, uint64_t address);
void heap_blocks_fini(struct heap_blocks *blocks);

static inline size_t heap_blocks_count(const struct heap_blocks *blocks)
{
    return blocks->by_address.count;
}
