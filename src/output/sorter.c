#include "output/sorter.h"

#include "format/columns.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

// A packed item is a bit for each word that differs from the item before, and for each of those a
// count of bytes and the difference. Words are moved whole, so there is room for one more.
#define PACKED_MAX_BYTES (SORTER_MAX_ITEM_BYTES / 8 * 9 + sizeof(uint32_t) + sizeof(uint64_t))
#define LEAST_BLOCK_BYTES ((size_t)2 << 10)
#define MOST_BLOCK_BYTES ((size_t)64 << 10)
#define SHORT_SORT 8

static bool open_file(const char *folder, int *fd, bool *has_file)
{
    WEFT_SCOPED(memory_drop) char *path = memory_printf("%s/sorting-XXXXXX", folder);
    *fd = mkostemp(path, O_CLOEXEC);
    *has_file = *fd >= 0;
    return *has_file && !unlink(path);
}

static bool write_all(int fd, const struct buffer *bytes)
{
    for (size_t done = 0; done < bytes->count;) {
        ssize_t written = write(fd, bytes->items + done, bytes->count - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += written > 0 ? (size_t)written : 0;
    }
    return true;
}

void scratch_append(const char *folder, int *fd, bool *has_file, const struct buffer *bytes,
                    struct weft_error *err)
{
    if (!err->code && ((!*has_file && !open_file(folder, fd, has_file)) || !write_all(*fd, bytes)))
        error_set_errno(err, "cannot write a temporary file");
}

struct keys {
    const uint64_t *words;
    size_t count; // of a key
};

static inline bool key_is_less(const uint64_t *a, const uint64_t *b, size_t words)
{
    for (size_t i = 0; i < words; i++)
        if (a[i] != b[i])
            return a[i] < b[i];
    return false;
}

static inline bool is_less(struct keys keys, uint32_t a, uint32_t b)
{
    return key_is_less(keys.words + a, keys.words + b, keys.count);
}

// Moves only what lies where the two halves overlap.
static void merge(struct keys keys, uint32_t *order, size_t half, size_t count, uint32_t *spare)
{
    if (!is_less(keys, order[half], order[half - 1]))
        return;
    size_t out = 0;
    for (size_t high = half - 1; out < high;) {
        size_t middle = out + (high - out) / 2;
        if (is_less(keys, order[half], order[middle]))
            high = middle;
        else
            out = middle + 1;
    }
    const uint32_t *left = spare, *end = mempcpy(spare, order + out, (half - out) * sizeof *order);
    for (size_t right = half; left < end && right < count;)
        order[out++] = is_less(keys, order[right], *left) ? order[right++] : *left++;
    memcpy(order + out, left, (size_t)(end - left) * sizeof *order);
}

static void sort_short(struct keys keys, uint32_t *order, size_t count)
{
    for (size_t next = 1; next < count; next++) {
        uint32_t place = order[next];
        size_t at = next;
        for (; at && is_less(keys, place, order[at - 1]); at--)
            order[at] = order[at - 1];
        order[at] = place;
    }
}

static void sort(struct keys keys, uint32_t *order, size_t count, uint32_t *spare)
{
    if (count <= SHORT_SORT) {
        sort_short(keys, order, count);
        return;
    }
    sort(keys, order, count / 2, spare);
    sort(keys, order + count / 2, count - count / 2, spare);
    merge(keys, order, count / 2, count, spare);
}

static inline uint8_t *pack(uint8_t *out, const uint64_t *item, const uint64_t *before,
                            size_t words)
{
    uint32_t changed = 0;
    uint8_t *at = out + sizeof changed;
    for (size_t i = 0; i < words; i++) {
        if (item[i] == before[i])
            continue;
        uint64_t difference = zigzag_fold(item[i] - before[i]), stored = htole64(difference);
        size_t bytes = sizeof difference - (size_t)__builtin_clzll(difference) / 8;
        changed |= 1u << i;
        *at = (uint8_t)bytes;
        memcpy(at + 1, &stored, sizeof stored);
        at += 1 + bytes;
    }
    memcpy(out, &changed, sizeof changed);
    return at;
}

static inline const uint8_t *unpack(const uint8_t *in, uint64_t *item)
{
    uint32_t changed;
    memcpy(&changed, in, sizeof changed);
    for (in += sizeof changed; changed; changed &= changed - 1, in += 1 + *in) {
        uint64_t stored;
        memcpy(&stored, in + 1, sizeof stored);
        item[__builtin_ctz(changed)] +=
            zigzag_unfold(le64toh(stored) & UINT64_MAX >> (64 - 8 * *in));
    }
    return in;
}

static void sort_and_pack(struct sorter *sorter)
{
    static const uint64_t zeroes[SORTER_MAX_ITEM_BYTES / sizeof(uint64_t)];
    struct sorter_batch *batch = &sorter->batch;
    size_t words = sorter->item_bytes / sizeof(uint64_t);
    size_t count = batch->items.count / sorter->item_bytes;
    struct keys keys = {(const uint64_t *)batch->items.items, sorter->key_words};
    vector_reserve(&batch->order, 2 * count);
    uint32_t *order = batch->order.items;
    bool is_reversed = is_less(keys, (uint32_t)((count - 1) * words), 0);
    for (size_t i = 0; i < count; i++)
        order[i] = (uint32_t)((is_reversed ? count - 1 - i : i) * words);
    sort(keys, order, count, order + count);

    struct buffer packed = {batch->packed.items, 0, batch->packed.capacity};
    for (size_t i = 0; i < count; i++) {
        vector_reserve(&packed, packed.count + PACKED_MAX_BYTES);
        uint8_t *end = pack(packed.items + packed.count, keys.words + order[i],
                            i ? keys.words + order[i - 1] : zeroes, words);
        packed.count = (size_t)(end - packed.items);
    }
    batch->packed = packed;
}

static void *write_batch(void *state)
{
    struct sorter *sorter = state;
    struct sorter_batch *batch = &sorter->batch;
    sort_and_pack(sorter);
    scratch_append(sorter->folder, &sorter->fd, &sorter->has_file, &batch->packed, &batch->err);
    uint64_t begin = sorter->file_bytes;
    sorter->file_bytes += batch->packed.count;
    vector_push(&sorter->runs, (struct sorter_run){.next = begin, .end = sorter->file_bytes});
    return NULL;
}

// Waits for the thread, and makes the fresh items the batch.
static void take_fresh(struct sorter *sorter)
{
    if (sorter->is_busy)
        pthread_join(sorter->thread, NULL);
    sorter->is_busy = false;
    if (sorter->batch.err.code && !sorter->err->code)
        *sorter->err = sorter->batch.err;
    struct buffer used = sorter->batch.items;
    sorter->batch.items = sorter->fresh;
    sorter->fresh = (struct buffer){used.items, 0, used.capacity};
}

void sorter_add(struct sorter *sorter, const void *item)
{
    struct buffer *fresh = &sorter->fresh;
    if (fresh->count && fresh->count + sorter->item_bytes > sorter->memory_bytes) {
        take_fresh(sorter);
        sorter->is_busy = !pthread_create(&sorter->thread, NULL, write_batch, sorter);
        if (!sorter->is_busy)
            write_batch(sorter);
    }
    vector_reserve(fresh, fresh->count + sorter->item_bytes);
    memcpy(fresh->items + fresh->count, item, sorter->item_bytes);
    fresh->count += sorter->item_bytes;
}

static void refill(struct sorter *sorter, struct sorter_run *run)
{
    size_t size = sorter->memory_bytes / sorter->runs.count, kept = run->block.count - run->at;
    size = size < LEAST_BLOCK_BYTES  ? LEAST_BLOCK_BYTES
           : size > MOST_BLOCK_BYTES ? MOST_BLOCK_BYTES
                                     : size;
    size = size < run->end - run->next ? size : (size_t)(run->end - run->next);
    vector_reserve(&run->block, kept + size + sizeof(uint64_t));
    memmove(run->block.items, run->block.items + run->at, kept);
    errno = EIO; // for a file that is too short
    if (!sorter->err->code &&
        pread(sorter->fd, run->block.items + kept, size, (off_t)run->next) != (ssize_t)size)
        error_set_errno(sorter->err, "cannot read a temporary file");
    run->next += size;
    run->block.count = kept + size;
    run->at = 0;
}

// False if it has no more.
static inline bool advance(struct sorter *sorter, struct sorter_run *run)
{
    if (run->block.count - run->at < PACKED_MAX_BYTES && run->next < run->end)
        refill(sorter, run);
    if (run->at == run->block.count || sorter->err->code)
        return false;
    run->at = (size_t)(unpack(run->block.items + run->at, run->item) - run->block.items);
    return true;
}

static void sink(struct sorter *sorter, size_t at)
{
    struct sorter_run *runs = sorter->runs.items;
    size_t count = sorter->runs.count, words = sorter->key_words;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && key_is_less(runs[child + 1].item, runs[child].item, words);
        if (!key_is_less(runs[child].item, runs[at].item, words))
            return;
        struct sorter_run run = runs[at];
        runs[at] = runs[child];
        runs[child] = run;
    }
}

static void free_batches(struct sorter *sorter)
{
    buffer_fini(&sorter->fresh);
    buffer_fini(&sorter->batch.items);
    buffer_fini(&sorter->batch.packed);
    vector_fini(&sorter->batch.order);
}

void sorter_begin_reading(struct sorter *sorter)
{
    sorter->reading = true;
    take_fresh(sorter);
    if (sorter->batch.items.count) {
        sort_and_pack(sorter);
        vector_push(&sorter->runs, (struct sorter_run){.block = sorter->batch.packed});
        sorter->batch.packed = (struct buffer){0};
    }
    free_batches(sorter);
    VECTOR_EACH (run, &sorter->runs) {
        run->item = memory_zeroed(1, sorter->item_bytes);
        advance(sorter, run);
    }
    for (size_t at = sorter->runs.count; at--;)
        sink(sorter, at);
}

static void run_fini(struct sorter_run *run)
{
    buffer_fini(&run->block);
    free(run->item);
}

void sorter_pop(struct sorter *sorter)
{
    if (!sorter_peek(sorter))
        return;
    struct sorter_run *least = sorter->runs.items;
    if (!advance(sorter, least)) {
        run_fini(least);
        *least = sorter->runs.items[--sorter->runs.count];
    }
    sink(sorter, 0);
}

void sorter_fini(struct sorter *sorter)
{
    if (sorter->is_busy)
        pthread_join(sorter->thread, NULL);
    VECTOR_EACH (run, &sorter->runs)
        run_fini(run);
    vector_fini(&sorter->runs);
    free_batches(sorter);
    if (sorter->has_file)
        close(sorter->fd);
    sorter->batch.err.code = WEFT_OK;
    sorter->has_file = sorter->is_busy = sorter->reading = false;
    sorter->file_bytes = 0;
}
