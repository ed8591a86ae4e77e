#include "base/bytes.h"

void buffer_append(struct buffer *out, const void *bytes, size_t size)
{
    if (!size)
        return;
    vector_reserve(out, out->count + size);
    memcpy(out->items + out->count, bytes, size);
    out->count += size;
}

void buffer_varint(struct buffer *out, uint64_t value)
{
    vector_reserve(out, out->count + VARINT_MAX_BYTES);
    out->count = (size_t)(varint_put(out->items + out->count, value) - out->items);
}

void buffer_fini(struct buffer *out)
{
    vector_fini(out);
}

static uint64_t cursor_fail(struct cursor *in)
{
    in->at = in->end;
    in->failed = true;
    return 0;
}

const uint8_t *cursor_bytes(struct cursor *in, size_t size)
{
    if (size > cursor_left(in)) {
        cursor_fail(in);
        return NULL;
    }
    const uint8_t *bytes = in->at;
    if (size)
        in->at += size;
    return bytes;
}

uint64_t cursor_long_varint(struct cursor *in)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && in->at < in->end; shift += 7) {
        uint8_t byte = *in->at++;
        if (shift == 63 && byte > 1)
            break;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    return cursor_fail(in);
}
