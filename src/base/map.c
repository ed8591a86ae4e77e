#include "base/map.h"

#include "base/memory.h"

#include <stdlib.h>

static struct map_entry *find(const struct map *map, uint64_t key)
{
    size_t at = map_home(map, key);
    while (map->entries[at].value && map->entries[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

void map_reserve(struct map *map, size_t total)
{
    if (2 * total <= map->capacity)
        return;
    struct map old = *map;
    for (map->capacity = 16; map->capacity < 2 * total;)
        map->capacity *= 2;
    map->entries = memory_zeroed(map->capacity, sizeof *map->entries);
    MAP_EACH (entry, &old)
        *find(map, entry->key) = *entry;
    free(old.entries);
}

void map_put(struct map *map, uint64_t key, uint64_t value)
{
    if (2 * (map->count + 1) > map->capacity)
        map_reserve(map, map->count + 1);
    struct map_entry *entry = find(map, key);
    map->count += !entry->value;
    *entry = (struct map_entry){key, value};
}

uint64_t map_remove(struct map *map, uint64_t key)
{
    struct map_entry *entry = map->count ? find(map, key) : NULL;
    uint64_t value = entry ? entry->value : 0;
    if (!value)
        return 0;
    // Later entries of the same run move up, so that no search stops early at the hole.
    size_t mask = map->capacity - 1, hole = (size_t)(entry - map->entries);
    for (size_t at = (hole + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
        size_t home = map_home(map, map->entries[at].key);
        if (((at - home) & mask) >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole] = (struct map_entry){0, 0};
    map->count--;
    return value;
}

void map_fini(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}
