// Vectors of records whose first field is a 64-bit address.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Stable. It is a radix sort, because qsort would take a fifth of the time of a large plan.
void sorted_order(void *items, size_t count, size_t size);
// How many of the sorted records lie below the address.
size_t sorted_below(const void *items, size_t count, size_t size, uint64_t address);

#define sort_by_address(v) sorted_order((v)->items, (v)->count, sizeof *(v)->items)
#define count_below(v, address) sorted_below((v)->items, (v)->count, sizeof *(v)->items, address)
// The last record at or below the address, or NULL.
#define last_up_to(v, address)                         \
    __extension__({                                    \
        size_t count_ = count_below(v, (address) + 1); \
        count_ ? &(v)->items[count_ - 1] : NULL;       \
    })
