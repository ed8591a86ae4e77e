#include "monitor/heap_blocks.h"

#define CLASS_BITS 6

// Two blocks of 2^class bytes or more cannot start in one aligned stretch of that size. So the
// class and the stretch make a key, and a block that holds an address has one of three.
static uint64_t range_key(unsigned class, uint64_t stretch)
{
    return stretch << CLASS_BITS | class;
}

static unsigned class_of(const struct live_block *live)
{
    return 63 - __builtin_clzll(live->block.bytes | 1);
}

static uint64_t range_key_of(const struct live_block *live)
{
    return range_key(class_of(live), live->address >> class_of(live));
}

struct live_block *heap_blocks_holding(struct heap_blocks *blocks, uint64_t address)
{
    struct live_block *latest = NULL;
    for (uint64_t classes = blocks->size_classes; classes; classes &= classes - 1) {
        unsigned class = __builtin_ctzll(classes);
        for (uint64_t back = 0; back < 3; back++) {
            uint64_t place =
                map_get(&blocks->by_range, range_key(class, (address >> class) - back));
            struct live_block *live = place ? &blocks->all.items[place - 1] : NULL;
            if (live && address - live->address < live->block.bytes &&
                (!latest || live->number > latest->number))
                latest = live;
        }
    }
    return latest;
}

bool heap_blocks_add(struct heap_blocks *blocks, uint64_t address, struct live_block live)
{
    if (heap_blocks_count(blocks) >= HEAP_BLOCKS_MOST)
        return false;
    live.address = address;
    uint64_t place = blocks->first_spare;
    if (place) {
        blocks->first_spare = blocks->all.items[place - 1].number;
        blocks->all.items[place - 1] = live;
    } else {
        vector_push(&blocks->all, live);
        place = blocks->all.count;
    }
    map_put(&blocks->by_address, address, place);
    if (blocks->has_ranges) {
        map_put(&blocks->by_range, range_key_of(&live), place);
        blocks->size_classes |= UINT64_C(1) << class_of(&live);
    }
    return true;
}

struct live_block heap_blocks_take(struct heap_blocks *blocks, uint64_t address)
{
    uint64_t place = map_get(&blocks->by_address, address);
    if (!place)
        return (struct live_block){0};
    map_remove(&blocks->by_address, address);
    struct live_block live = blocks->all.items[place - 1];
    if (map_get(&blocks->by_range, range_key_of(&live)) == place)
        map_remove(&blocks->by_range, range_key_of(&live));
    blocks->all.items[place - 1].number = blocks->first_spare;
    blocks->first_spare = place;
    return live;
}

void heap_blocks_fini(struct heap_blocks *blocks)
{
    map_fini(&blocks->by_address);
    map_fini(&blocks->by_range);
    vector_fini(&blocks->all);
    blocks->first_spare = 0;
}
