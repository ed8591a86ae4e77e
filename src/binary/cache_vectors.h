// A cached file that holds a few vectors as they lie in memory, under a checksum.
#pragma once

#include "binary/cache_folder.h"

#define CACHE_MAX_VECTORS 6

struct cache_vector {
    void *vector; // any VECTOR
    size_t item_bytes;
};
#define CACHE_VECTOR(v)         \
    {                           \
        (v), sizeof *(v)->items \
    }

struct cache_vectors {
    struct cache_vector all[CACHE_MAX_VECTORS]; // the unused ones are zero
};

// Fills empty vectors, or leaves them empty.
bool cache_vectors_load(const struct cache_shelf *shelf, struct cache_key key,
                        const struct cache_vectors *vectors);
void cache_vectors_store(const struct cache_shelf *shelf, struct cache_key key,
                         const struct cache_vectors *vectors);
