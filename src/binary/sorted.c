#include "binary/sorted.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum {
    DIGIT_BITS = 9,
    DIGITS = 1 << DIGIT_BITS,
};

static uint64_t key_at(const void *items, size_t index, size_t size)
{
    uint64_t key;
    memcpy(&key, (const char *)items + index * size, sizeof key);
    return key;
}

void sorted_order(void *items, size_t count, size_t size)
{
    uint64_t differing = 0;
    bool ordered = true;
    for (size_t i = 1; i < count; i++) {
        differing |= key_at(items, i, size) ^ key_at(items, 0, size);
        ordered &= key_at(items, i - 1, size) <= key_at(items, i, size);
    }
    if (ordered)
        return;
    char *spare = memory_resize(NULL, count, size), *from = items, *to = spare;
    for (unsigned shift = 0; shift < 64 && differing >> shift; shift += DIGIT_BITS) {
        size_t next[DIGITS + 1] = {0};
        for (size_t i = 0; i < count; i++)
            next[(key_at(from, i, size) >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            next[digit] += next[digit - 1];
        for (size_t i = 0; i < count; i++)
            memcpy(to + size * next[(key_at(from, i, size) >> shift) % DIGITS]++, from + size * i,
                   size);
        char *filled = to;
        to = from;
        from = filled;
    }
    if (from != items)
        memcpy(items, from, count * size);
    free(spare);
}

size_t sorted_below(const void *items, size_t count, size_t size, uint64_t address)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (key_at(items, middle, size) < address)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}
