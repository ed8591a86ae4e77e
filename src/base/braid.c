#include "base/braid.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define LEAST_BLOCK_BYTES 256
#define MOST_BLOCK_BYTES ((size_t)64 << 10)

typedef unsigned __int128 braid_key;
_Static_assert(sizeof(struct braid_extent) == SCRIBE_LINK_BYTES, "a link is an extent");

void braid_init(struct braid *braid, size_t lanes, size_t memory_bytes, const char *folder,
                struct weft_error *err)
{
    size_t share = memory_bytes / (lanes + 1);
    *braid = (struct braid){folder, err,
                            .block_bytes = share < LEAST_BLOCK_BYTES  ? LEAST_BLOCK_BYTES
                                           : share > MOST_BLOCK_BYTES ? MOST_BLOCK_BYTES
                                                                      : share,
                            .late_bytes = memory_bytes / 4};
    vector_extend(&braid->strands, lanes);
}

static bool open_file(struct braid *braid)
{
    WEFT_SCOPED(memory_drop) char *path = memory_printf("%s/.weft-merging-XXXXXX", braid->folder);
    braid->fd = mkostemp(path, O_CLOEXEC);
    braid->has_file = braid->fd >= 0;
    if (!braid->has_file || unlink(path))
        return false;
    braid->scribe = scribe_new(braid->fd);
    return true;
}

static void fail_to_write(struct braid *braid)
{
    if (!braid->err->code)
        error_set_errno(braid->err, "cannot write a temporary file in %s", braid->folder);
}

// The link at the start of the block is a hole in the file until there is a next one.
static void spill(struct braid *braid, struct braid_strand *strand)
{
    struct braid_extent block = {braid->file_bytes, sizeof block + strand->fresh.count};
    if (!braid->err->code &&
        ((!braid->has_file && !open_file(braid)) ||
         !scribe_put(braid->scribe, &strand->fresh, block.offset + sizeof block,
                     strand->first.size ? &block : NULL, strand->last_offset)))
        fail_to_write(braid);
    if (!strand->first.size)
        strand->first = block;
    strand->last_offset = block.offset;
    braid->file_bytes += block.size;
    strand->fresh.count = 0;
}

static const struct braid_item *item_at(const struct buffer *bytes, size_t at)
{
    return (const struct braid_item *)(bytes->items + at);
}

static braid_key key_of(const struct braid_item *item, uint32_t place)
{
    return (braid_key)item->time << 64 | (uint64_t)item->lane << 32 | place;
}

static int compare_keys(const void *left, const void *right)
{
    const braid_key *a = left, *b = right;
    return (*a > *b) - (*a < *b);
}

static void make_run(struct braid *braid)
{
    struct buffer *late = &braid->late;
    for (size_t at = 0; at < late->count; at += sizeof(struct braid_item) + item_at(late, at)->size)
        vector_push(&braid->heap, key_of(item_at(late, at), (uint32_t)at));
    vector_sort(&braid->heap, compare_keys);
    struct braid_strand run = {0};
    VECTOR_EACH (key, &braid->heap) {
        const struct braid_item *item = item_at(late, (uint32_t)*key);
        if (run.fresh.count >= braid->block_bytes)
            spill(braid, &run);
        buffer_append(&run.fresh, item, sizeof *item + item->size);
    }
    vector_reserve(&run.fresh, run.fresh.count + BRAID_SLACK_BYTES);
    vector_push(&braid->strands, run);
    braid->heap.count = late->count = 0;
}

struct buffer *braid_make_room(struct braid *braid, uint32_t lane, uint64_t time, size_t size)
{
    struct braid_strand *strand = &braid->strands.items[lane];
    struct buffer *out = time < strand->latest ? &braid->late : &strand->fresh;
    if (out == &braid->late && out->count >= braid->late_bytes)
        make_run(braid);
    else if (out != &braid->late && out->count >= braid->block_bytes / 4 * 3)
        spill(braid, strand);
    vector_reserve(out, out->count + size + BRAID_SLACK_BYTES);
    return out;
}

// False if the strand has no more.
static bool load_block(struct braid *braid, struct braid_strand *strand)
{
    struct braid_extent extent = strand->first;
    if (!extent.size) {
        buffer_fini(&strand->block);
        strand->block = strand->fresh;
        strand->fresh = (struct buffer){0};
        strand->at = 0;
        return strand->block.count;
    }
    vector_reserve(&strand->block, extent.size + BRAID_SLACK_BYTES);
    errno = EIO; // for a file that is too short
    if (pread(braid->fd, strand->block.items, extent.size, (off_t)extent.offset) !=
        (ssize_t)extent.size)
        return weft_fail_errno(braid->err, "cannot read a temporary file");
    memcpy(&strand->first, strand->block.items, sizeof extent);
    strand->block.count = extent.size;
    strand->at = sizeof extent;
    return true;
}

static void begin_reading(struct braid *braid)
{
    braid->reading = true;
    if (braid->late.count)
        make_run(braid);
    buffer_fini(&braid->late);
    if (!scribe_end(braid->scribe))
        fail_to_write(braid);
    braid->scribe = NULL;
    VECTOR_EACH (strand, &braid->strands)
        if (!braid->err->code && load_block(braid, strand))
            vector_push(&braid->heap, key_of(item_at(&strand->block, strand->at),
                                             (uint32_t)(strand - braid->strands.items)));
    vector_sort(&braid->heap, compare_keys);
}

static void pass_least(struct braid *braid)
{
    braid_key *heap = braid->heap.items;
    uint32_t place = (uint32_t)heap[0];
    struct braid_strand *strand = &braid->strands.items[place];
    strand->at += sizeof(struct braid_item) + item_at(&strand->block, strand->at)->size;
    braid_key key = strand->at < strand->block.count || load_block(braid, strand)
                        ? key_of(item_at(&strand->block, strand->at), place)
                        : heap[--braid->heap.count];
    size_t at = 0, count = braid->heap.count;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count)
            child += heap[child + 1] < heap[child];
        if (key < heap[child])
            break;
        heap[at] = heap[child];
    }
    heap[at] = key;
}

const struct braid_item *braid_next(struct braid *braid)
{
    if (!braid->reading)
        begin_reading(braid);
    else if (braid->heap.count && !braid->err->code)
        pass_least(braid);
    if (!braid->heap.count || braid->err->code)
        return NULL;
    const struct braid_strand *strand = &braid->strands.items[(uint32_t)braid->heap.items[0]];
    return item_at(&strand->block, strand->at);
}

void braid_fini(struct braid *braid)
{
    scribe_end(braid->scribe);
    braid->scribe = NULL;
    VECTOR_EACH (strand, &braid->strands) {
        buffer_fini(&strand->fresh);
        buffer_fini(&strand->block);
    }
    vector_fini(&braid->strands);
    buffer_fini(&braid->late);
    vector_fini(&braid->heap);
    if (braid->has_file)
        close(braid->fd);
    braid->has_file = false;
}
