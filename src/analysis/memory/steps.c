#include "analysis/memory/steps.h"

#define BIN_BITS 46
#define BIN_MASK ((UINT64_C(1) << BIN_BITS) - 1)

static void change(struct map *changes, uint64_t key, uint64_t by)
{
    if (!by)
        return;
    uint64_t sum = map_get(changes, key) + by;
    if (sum)
        map_put(changes, key, sum);
    else
        map_remove(changes, key);
}

// A change in the midst of a bin reaches the rest of that one, and all of the next.
static void change_at(struct map *changes, uint64_t curve, uint64_t place, unsigned finer,
                      uint64_t by)
{
    uint64_t before = place & ((UINT64_C(1) << finer) - 1),
             key = curve << BIN_BITS | place >> finer;
    change(changes, key, by * ((UINT64_C(1) << finer) - before));
    change(changes, key + 1, by * before);
}

void steps_coarsen(struct steps *steps)
{
    struct map wider = {0};
    map_reserve(&wider, steps->changes.count);
    MAP_EACH (entry, &steps->changes)
        change_at(&wider, entry->key >> BIN_BITS, entry->key & BIN_MASK, 1, entry->value);
    map_fini(&steps->changes);
    *steps = (struct steps){steps->shift + 1, wider};
}

void steps_add(struct steps *steps, uint32_t curve, unsigned shift, uint64_t first, uint64_t end,
               uint64_t each)
{
    while (steps->shift < shift)
        steps_coarsen(steps);
    change_at(&steps->changes, curve, first, steps->shift - shift, each);
    change_at(&steps->changes, curve, end, steps->shift - shift, -each);
}

static int by_key(const void *left, const void *right)
{
    const struct map_entry *a = left, *b = right;
    return (a->key > b->key) - (a->key < b->key);
}

void steps_list(const struct steps *steps, struct step_list *out)
{
    VECTOR(struct map_entry) sorted = {0};
    MAP_EACH (entry, &steps->changes)
        vector_push(&sorted, *entry);
    vector_sort(&sorted, by_key);
    out->count = 0;
    uint64_t count = 0; // each curve's changes add up to nothing
    for (size_t i = 0; i + 1 < sorted.count; i++) {
        const struct map_entry *entry = &sorted.items[i];
        count += entry->value;
        if (count)
            vector_push(out, (struct step){(uint32_t)(entry->key >> BIN_BITS),
                                           entry->key & BIN_MASK, entry[1].key & BIN_MASK, count});
    }
    vector_fini(&sorted);
}
