#include "format/chunk.h"

#include <xxhash.h>

static const uint8_t file_magic[8] = {0x89, 'W', 'E', 'F', 'T', '\r', '\n', 0x1a};

static uint8_t *put_fixed(uint8_t *out, uint64_t value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        *out++ = (uint8_t)(value >> 8 * i);
    return out;
}

void file_header_put(struct buffer *out, const struct file_header *header)
{
    uint8_t bytes[FILE_HEADER_BYTES], *at = mempcpy(bytes, file_magic, sizeof file_magic);
    at = put_fixed(at, header->major, 4);
    at = put_fixed(at, header->minor, 4);
    at = put_fixed(at, header->pair, 8);
    put_fixed(at, XXH3_64bits(bytes, (size_t)(at - bytes)), 8);
    buffer_append(out, bytes, sizeof bytes);
}

bool file_header_get(const uint8_t bytes[FILE_HEADER_BYTES], struct file_header *out)
{
    struct cursor in = cursor_over(bytes, FILE_HEADER_BYTES);
    cursor_bytes(&in, sizeof file_magic);
    out->major = (unsigned)cursor_fixed(&in, 4);
    out->minor = (unsigned)cursor_fixed(&in, 4);
    out->pair = cursor_fixed(&in, 8);
    return memcmp(bytes, file_magic, sizeof file_magic) == 0 &&
           cursor_fixed(&in, 8) == XXH3_64bits(bytes, FILE_HEADER_BYTES - 8);
}

size_t chunk_begin(struct buffer *out)
{
    size_t start = out->count;
    vector_extend(out, start + CHUNK_HEADER_BYTES);
    return start;
}

void chunk_end(struct buffer *out, size_t start, unsigned type, unsigned flags)
{
    uint8_t *header = out->items + start, *at = mempcpy(header, CHUNK_SYNC, CHUNK_SYNC_BYTES);
    size_t size = out->count - start - CHUNK_HEADER_BYTES;
    at = put_fixed(at, type, 1);
    at = put_fixed(at, flags, 1);
    at = put_fixed(at, size, 4);
    at = put_fixed(at, XXH3_64bits(header + CHUNK_HEADER_BYTES, size), 8);
    put_fixed(at, XXH3_64bits(header, (size_t)(at - header)), 2);
}

bool chunk_header_get(const uint8_t bytes[CHUNK_HEADER_BYTES], struct chunk_header *out)
{
    struct cursor in = cursor_over(bytes, CHUNK_HEADER_BYTES);
    cursor_bytes(&in, CHUNK_SYNC_BYTES);
    out->type = (unsigned)cursor_fixed(&in, 1);
    out->flags = (unsigned)cursor_fixed(&in, 1);
    out->size = (uint32_t)cursor_fixed(&in, 4);
    out->checksum = cursor_fixed(&in, 8);
    return memcmp(bytes, CHUNK_SYNC, CHUNK_SYNC_BYTES) == 0 && out->size <= CHUNK_MAX_BYTES &&
           cursor_fixed(&in, 2) == (uint16_t)XXH3_64bits(bytes, CHUNK_HEADER_BYTES - 2);
}

bool chunk_is_intact(const struct chunk_header *header, const uint8_t *payload)
{
    return XXH3_64bits(payload, header->size) == header->checksum;
}

void link_put(struct buffer *out, const struct link *link)
{
    size_t start = chunk_begin(out);
    buffer_varint(out, link->events_bytes);
    buffer_varint(out, link->index_offset);
    buffer_varint(out, link->closed);
    chunk_end(out, start, CHUNK_LINK, 0);
}

bool link_get(struct cursor in, struct link *out)
{
    out->events_bytes = cursor_varint(&in);
    out->index_offset = cursor_varint(&in);
    out->closed = cursor_varint(&in) & 1;
    return !in.failed;
}

void mark_put(struct buffer *out, uint64_t time)
{
    size_t start = chunk_begin(out);
    buffer_varint(out, time);
    chunk_end(out, start, CHUNK_MARK, 0);
}
