// A growing array of any type. All zeroes is an empty one. Arguments may be evaluated twice.
#pragma once

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

#define VECTOR(type)            \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

void *vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size) WEFT_FRESH;

// Makes room for `total` items. Pointers into the vector go stale.
#define vector_reserve(v, total)                                                            \
    ((total) > (v)->capacity || !(v)->items                                                 \
         ? (void)((v)->items =                                                              \
                      vector_grow((v)->items, &(v)->capacity, (total), sizeof *(v)->items)) \
         : (void)0)

#define vector_push(v, ...) \
    (vector_reserve(v, (v)->count + 1), (v)->items[(v)->count] = (__VA_ARGS__), (void)(v)->count++)

// Grows the vector to at least `total` items; new ones are zero.
#define vector_extend(v, total)                                                             \
    do {                                                                                    \
        size_t total_ = (total);                                                            \
        if (total_ > (v)->count) {                                                          \
            vector_reserve(v, total_);                                                      \
            memset((v)->items + (v)->count, 0, (total_ - (v)->count) * sizeof *(v)->items); \
            (v)->count = total_;                                                            \
        }                                                                                   \
    } while (0)

#define vector_last(v) (&(v)->items[(v)->count - 1])
#define vector_sort(v, compare) \
    ((v)->count ? qsort((v)->items, (v)->count, sizeof *(v)->items, compare) : (void)0)
#define vector_fini(v) (free((v)->items), (v)->items = NULL, (void)((v)->count = (v)->capacity = 0))

#define VECTOR_EACH(item, v) \
    for (__typeof__(*(v)->items) *item = (v)->items; item && item < (v)->items + (v)->count; item++)
