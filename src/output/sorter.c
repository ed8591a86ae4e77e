#include "output/sorter.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define LEAST_BLOCK_ITEMS 64

static int compare_items(const void *left, const void *right, void *state)
{
    const uint64_t *a = left, *b = right;
    for (size_t i = 0; i < ((const struct sorter *)state)->key_words; i++)
        if (a[i] != b[i])
            return a[i] < b[i] ? -1 : 1;
    return 0;
}

static void sort_fresh(struct sorter *sorter)
{
    if (sorter->fresh.count)
        qsort_r(sorter->fresh.items, sorter->fresh.count / sorter->item_bytes, sorter->item_bytes,
                compare_items, sorter);
}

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

static void spill(struct sorter *sorter)
{
    sort_fresh(sorter);
    scratch_append(sorter->folder, &sorter->fd, &sorter->has_file, &sorter->fresh, sorter->err);
    uint64_t begin = sorter->file_bytes;
    sorter->file_bytes += sorter->fresh.count;
    vector_push(&sorter->runs, (struct sorter_run){.next = begin, .end = sorter->file_bytes});
    sorter->fresh.count = 0;
}

void sorter_add(struct sorter *sorter, const void *item)
{
    if (sorter->fresh.count && sorter->fresh.count + sorter->item_bytes > sorter->memory_bytes)
        spill(sorter);
    buffer_append(&sorter->fresh, item, sorter->item_bytes);
}

static void refill(struct sorter *sorter, struct sorter_run *run)
{
    size_t items = sorter->memory_bytes / (sorter->file_bytes / sorter->memory_bytes + 1) /
                   sorter->item_bytes / 2;
    size_t size = (items > LEAST_BLOCK_ITEMS ? items : LEAST_BLOCK_ITEMS) * sorter->item_bytes;
    size = size < run->end - run->next ? size : (size_t)(run->end - run->next);
    vector_reserve(&run->block, size);
    errno = EIO; // for a file that is too short
    if (!sorter->err->code &&
        pread(sorter->fd, run->block.items, size, (off_t)run->next) != (ssize_t)size)
        error_set_errno(sorter->err, "cannot read a temporary file");
    run->next += size;
    run->block.count = size;
    run->at = 0;
}

static bool comes_before(struct sorter *sorter, size_t first, size_t second)
{
    const struct sorter_run *a = &sorter->runs.items[first], *b = &sorter->runs.items[second];
    return compare_items(a->block.items + a->at, b->block.items + b->at, sorter) < 0;
}

static void sink(struct sorter *sorter, size_t at)
{
    for (size_t child; !sorter->err->code && (child = 2 * at + 1) < sorter->runs.count;
         at = child) {
        child += child + 1 < sorter->runs.count && comes_before(sorter, child + 1, child);
        if (!comes_before(sorter, child, at))
            return;
        struct sorter_run run = sorter->runs.items[at];
        sorter->runs.items[at] = sorter->runs.items[child];
        sorter->runs.items[child] = run;
    }
}

static void begin_reading(struct sorter *sorter)
{
    sorter->reading = true;
    VECTOR_EACH (run, &sorter->runs)
        refill(sorter, run);
    sort_fresh(sorter);
    if (sorter->fresh.count) {
        vector_push(&sorter->runs, (struct sorter_run){.block = sorter->fresh});
        sorter->fresh = (struct buffer){0};
    }
    for (size_t at = sorter->runs.count; at--;)
        sink(sorter, at);
}

const void *sorter_peek(struct sorter *sorter)
{
    if (!sorter->reading)
        begin_reading(sorter);
    const struct sorter_run *least = sorter->runs.items;
    return sorter->runs.count && !sorter->err->code ? least->block.items + least->at : NULL;
}

void sorter_pop(struct sorter *sorter)
{
    if (!sorter_peek(sorter))
        return;
    struct sorter_run *least = sorter->runs.items;
    least->at += sorter->item_bytes;
    if (least->at == least->block.count && least->next < least->end) {
        refill(sorter, least);
    } else if (least->at == least->block.count) {
        buffer_fini(&least->block);
        *least = sorter->runs.items[--sorter->runs.count];
    }
    sink(sorter, 0);
}

void sorter_fini(struct sorter *sorter)
{
    VECTOR_EACH (run, &sorter->runs)
        buffer_fini(&run->block);
    vector_fini(&sorter->runs);
    buffer_fini(&sorter->fresh);
    if (sorter->has_file)
        close(sorter->fd);
    sorter->has_file = sorter->reading = false;
    sorter->file_bytes = 0;
}
