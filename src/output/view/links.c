#include "output/view/links.h"

#include "output/sorter.h"

#include <errno.h>
#include <unistd.h>

#define BLOCK_BYTES ((size_t)256 << 10)

static uint64_t zigzag(uint64_t difference)
{
    return difference << 1 ^ -(difference >> 63);
}

static uint64_t unzigzag(uint64_t code)
{
    return code >> 1 ^ -(code & 1);
}

void link_encode(struct buffer *out, const struct view_link *link, uint64_t time)
{
    const uint64_t fields[] = {zigzag(link->from_time - time),
                               zigzag(link->to_time - link->from_time),
                               link->amount,
                               link->from_track,
                               link->to_track,
                               link->kind,
                               link->variety};
    vector_reserve(out, out->count + COUNT_OF(fields) * VARINT_MAX_BYTES);
    uint8_t *at = out->items + out->count;
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        at = varint_put(at, fields[i]);
    out->count = (size_t)(at - out->items);
}

void links_add(struct links *links, const struct view_link *link)
{
    struct link_block *open = &links->open;
    if (!links->fresh.count || link_first(link) < open->first)
        open->first = link_first(link);
    if (link_last(link) > open->last)
        open->last = link_last(link);
    link_encode(&links->fresh, link, links->time);
    links->time = link->from_time;
    if (links->fresh.count < BLOCK_BYTES)
        return;
    scratch_append(links->folder, &links->fd, &links->has_file, &links->fresh, links->err);
    open->bytes = links->fresh.count;
    vector_push(&links->blocks, *open);
    *open = (struct link_block){.offset = open->offset + open->bytes};
    links->fresh.count = links->time = 0;
}

static void visit_block(const struct buffer *bytes, uint64_t begin, uint64_t end,
                        link_visitor *visit, void *state)
{
    struct view_link link = {0};
    for (struct cursor in = cursor_over(bytes->items, bytes->count); cursor_left(&in);) {
        link.from_time += unzigzag(cursor_varint(&in));
        link.to_time = link.from_time + unzigzag(cursor_varint(&in));
        link.amount = cursor_varint(&in);
        link.from_track = (uint32_t)cursor_varint(&in);
        link.to_track = (uint32_t)cursor_varint(&in);
        link.kind = (uint16_t)cursor_varint(&in);
        link.variety = (uint16_t)cursor_varint(&in);
        if (link_first(&link) < end && link_last(&link) >= begin)
            visit(state, &link);
    }
}

void links_visit(struct links *links, uint64_t begin, uint64_t end, link_visitor *visit,
                 void *state)
{
    WEFT_SCOPED(buffer_fini) struct buffer bytes = {0};
    VECTOR_EACH (block, &links->blocks) {
        if (links->err->code || block->first >= end || block->last < begin)
            continue;
        vector_reserve(&bytes, block->bytes);
        bytes.count = block->bytes;
        errno = EIO; // for a file that is too short
        if (pread(links->fd, bytes.items, bytes.count, (off_t)block->offset) ==
            (ssize_t)bytes.count)
            visit_block(&bytes, begin, end, visit, state);
        else
            error_set_errno(links->err, "cannot read a temporary file");
    }
    visit_block(&links->fresh, begin, end, visit, state);
}

void links_fini(struct links *links)
{
    vector_fini(&links->blocks);
    buffer_fini(&links->fresh);
    if (links->has_file)
        close(links->fd);
}
