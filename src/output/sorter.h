// Sorts any number of items in bounded memory. What does not fit goes to a nameless file.
//
// Items tend to come nearly in order or in reverse, and to differ little from their neighbours. The
// sort is quick on those, and the file has only the differences. A second thread sorts and writes
// one batch while the next is added.
#pragma once

#include "base/bytes.h"

#include <pthread.h>

#define SORTER_MEMORY_BYTES ((size_t)4 << 20) // of a batch; it takes up to four times this
#define SORTER_MAX_ITEM_BYTES 256

#define SORTER_ITEM(type)                                                                         \
    _Static_assert(sizeof(type) % sizeof(uint64_t) == 0 && sizeof(type) <= SORTER_MAX_ITEM_BYTES, \
                   "a sorter takes it")

struct sorter_run {     // a sorted batch
    uint64_t next, end; // the bytes of the file that have yet to be read
    struct buffer block;
    size_t at;
    uint64_t *item; // its least
};

struct sorter_batch {
    struct buffer items, packed;
    VECTOR(uint32_t) order; // where each item is, in words; as many more are the sort's to use
    struct weft_error err;
};

// An item is whole words of 64 bits. It begins with `key_words` of them, the most significant
// first. Set the first five members, and the rest to zero. It must not move once it has items.
struct sorter {
    size_t item_bytes, key_words, memory_bytes;
    const char *folder;
    struct weft_error *err; // keeps its first error, after which the sorter is empty

    struct buffer fresh;
    struct sorter_batch batch; // the thread's while it is busy, as are the file's members
    pthread_t thread;
    VECTOR(struct sorter_run) runs; // a heap, once the reading has begun
    uint64_t file_bytes;
    int fd;
    bool has_file, is_busy, reading;
};

void sorter_add(struct sorter *sorter, const void *item);
void sorter_begin_reading(struct sorter *sorter);

// The least item, or NULL. It lasts until the next is taken, and no more may be added.
static inline const void *sorter_peek(struct sorter *sorter)
{
    if (!sorter->reading)
        sorter_begin_reading(sorter);
    return sorter->runs.count && !sorter->err->code ? sorter->runs.items->item : NULL;
}

void sorter_pop(struct sorter *sorter);
void sorter_fini(struct sorter *sorter); // leaves it empty, and fit for use

// Writes to a nameless file in the folder, which it makes unless `*has_file`. It does nothing if
// `err` has an error already.
void scratch_append(const char *folder, int *fd, bool *has_file, const struct buffer *bytes,
                    struct weft_error *err);
