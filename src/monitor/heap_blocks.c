#include "monitor/heap_blocks.h"

bool heap_blocks_add(struct heap_blocks *blocks, uint64_t address, struct live_block live)
{
    if (heap_blocks_count(blocks) >= HEAP_BLOCKS_MOST)
        return false;
    uint64_t place = blocks->first_spare;
    if (place) {
        blocks->first_spare = blocks->all.items[place - 1].number;
        blocks->all.items[place - 1] = live;
    } else {
        vector_push(&blocks->all, live);
        place = blocks->all.count;
    }
    map_put(&blocks->by_address, address, place);
    return true;
}

struct live_block heap_blocks_take(struct heap_blocks *blocks, uint64_t address)
{
    uint64_t place = map_get(&blocks->by_address, address);
    if (!place)
        return (struct live_block){0};
    map_remove(&blocks->by_address, address);
    struct live_block live = blocks->all.items[place - 1];
    blocks->all.items[place - 1].number = blocks->first_spare;
    blocks->first_spare = place;
    return live;
}

void heap_blocks_fini(struct heap_blocks *blocks)
{
    map_fini(&blocks->by_address);
    vector_fini(&blocks->all);
    blocks->first_spare = 0;
}
