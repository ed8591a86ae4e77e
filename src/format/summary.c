#include "format/summary.h"

#include "format/chunk.h"

enum {
    STARTS_OFF = 1,
    ENDS_THREAD = 2
};

void summary_put(struct buffer *out, const struct summary *summary)
{
    uint8_t bytes[6 * VARINT_MAX_BYTES], *at = bytes;
    at = varint_put(at, summary->thread);
    at = varint_put(at, summary->sequence);
    at = varint_put(at, summary->first);
    at = varint_put(at, summary->last - summary->first);
    at = varint_put(at, summary->count);
    at = varint_put(at, summary->starts_off * STARTS_OFF | summary->ends_thread * ENDS_THREAD);
    buffer_varint(out, (size_t)(at - bytes));
    buffer_append(out, bytes, (size_t)(at - bytes));
}

bool summary_get(struct cursor *in, struct summary *out)
{
    uint64_t size = cursor_varint(in);
    const uint8_t *bytes = cursor_bytes(in, size);
    if (in->failed)
        return false;
    struct cursor fields = cursor_over(bytes, size);
    uint64_t thread = cursor_varint(&fields), sequence = cursor_varint(&fields);
    uint64_t first = cursor_varint(&fields), duration = cursor_varint(&fields);
    uint64_t count = cursor_varint(&fields), flags = cursor_varint(&fields);
    *out = (struct summary){
        .first = first,
        .last = first + duration,
        .sequence = sequence,
        .thread = (uint32_t)thread,
        .count = (uint32_t)count,
        .starts_off = flags & STARTS_OFF,
        .ends_thread = flags & ENDS_THREAD,
    };
    return !fields.failed && thread && thread < UINT32_MAX && sequence < UINT64_MAX && count &&
           count <= CHUNK_MAX_EVENTS && first < TIME_LIMIT && duration < TIME_LIMIT - first;
}

void index_entry_put(struct buffer *out, uint64_t previous_end, const struct index_entry *entry)
{
    buffer_varint(out, entry->offset - previous_end);
    buffer_varint(out, entry->end - entry->offset);
    summary_put(out, &entry->summary);
}

bool index_entry_get(struct cursor *in, uint64_t previous_end, struct index_entry *out)
{
    uint64_t gap = cursor_varint(in), size = cursor_varint(in);
    return !__builtin_add_overflow(previous_end, gap, &out->offset) &&
           !__builtin_add_overflow(out->offset, size, &out->end) && size > CHUNK_HEADER_BYTES &&
           summary_get(in, &out->summary);
}
