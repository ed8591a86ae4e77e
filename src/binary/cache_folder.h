// Weft's folder in the user's cache. Any failure there only means doing the work again.
#pragma once

#include "base/bytes.h"

#include <sys/stat.h>
#include <sys/uio.h>

struct cache_key {
    uint64_t words[2];
};

// One kind of file. Past either limit, those that were changed longest ago are dropped.
struct cache_shelf {
    const char *prefix;
    size_t max_files, max_bytes;
};

// Adds what tells this file from others, and from its own earlier versions, to a key's facts.
void cache_describe_file(struct buffer *facts, const struct stat *status, bool has_build_id);
struct cache_key cache_key_of(const struct buffer *facts);

// Opens a file for reading. -1 if there is none, or if someone else could have written it.
int cache_open(const struct cache_shelf *shelf, struct cache_key key, size_t *size);
// Replaces a file, all at once.
void cache_store(const struct cache_shelf *shelf, struct cache_key key, const struct iovec *parts,
                 size_t count);
