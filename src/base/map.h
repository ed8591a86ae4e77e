// A hash map from 64-bit keys to non-zero 64-bit values. All zeroes is an empty one.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_entry {
    uint64_t key, value; // a zero value marks a free entry
};

struct map {
    struct map_entry *entries;
    size_t count, capacity; // the capacity is a power of two
};

static inline size_t map_home(const struct map *map, uint64_t key)
{
    uint64_t mixed = (key ^ key >> 32) * 0x9e3779b97f4a7c15u;
    return (size_t)(mixed >> 32) & (map->capacity - 1);
}

// Returns zero for a key that is absent.
static inline uint64_t map_get(const struct map *map, uint64_t key)
{
    if (!map->capacity)
        return 0;
    for (size_t at = map_home(map, key);; at = (at + 1) & (map->capacity - 1))
        if (map->entries[at].key == key || !map->entries[at].value)
            return map->entries[at].value;
}

void map_put(struct map *map, uint64_t key, uint64_t value);
// Makes room for `total` entries.
void map_reserve(struct map *map, size_t total);
uint64_t map_remove(struct map *map, uint64_t key); // returns what map_get() did
void map_fini(struct map *map);

// Visits the entries in no order. The body must not add or remove any.
#define MAP_EACH(entry, map)                                         \
    for (struct map_entry *entry = (map)->entries;                   \
         entry && entry < (map)->entries + (map)->capacity; entry++) \
        if (entry->value)
