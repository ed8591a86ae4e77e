// Sorts any number of items in bounded memory. What does not fit goes to a nameless file.
#pragma once

#include "base/bytes.h"

#define SORTER_MEMORY_BYTES ((size_t)16 << 20)

struct sorter_run {
    uint64_t next, end; // the bytes of the file that have yet to be read
    struct buffer block;
    size_t at;
};

// An item begins with `key_words` words of 64 bits, the most significant first. Set the first five
// members, and the rest to zero.
struct sorter {
    size_t item_bytes, key_words, memory_bytes;
    const char *folder;
    struct weft_error *err; // keeps its first error, after which the sorter is empty

    struct buffer fresh;
    VECTOR(struct sorter_run) runs; // a heap, once the reading has begun
    uint64_t file_bytes;
    int fd;
    bool has_file, reading;
};

void sorter_add(struct sorter *sorter, const void *item);
// The least item, or NULL. It lasts until the next call, and no more may be added.
const void *sorter_peek(struct sorter *sorter);
void sorter_pop(struct sorter *sorter);
void sorter_fini(struct sorter *sorter); // leaves it empty, and fit for use

// Writes to a nameless file in the folder, which it makes unless `*has_file`. It does nothing if
// `err` has an error already.
void scratch_append(const char *folder, int *fd, bool *has_file, const struct buffer *bytes,
                    struct weft_error *err);
