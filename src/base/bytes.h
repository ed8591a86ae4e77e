// Writing and reading bytes: a growing buffer, and the one bounds-checked cursor for binary input.
#pragma once

#include "base/vector.h"

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>

#define VARINT_MAX_BYTES 10

struct buffer { // works with the vector macros
    uint8_t *items;
    size_t count, capacity;
};

void buffer_append(struct buffer *out, const void *bytes, size_t size);
void buffer_varint(struct buffer *out, uint64_t value);
void buffer_fini(struct buffer *out);

// LEB128. `out` has room for VARINT_MAX_BYTES; returns the byte after the last one written.
static inline uint8_t *varint_put(uint8_t *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

// A read past the end gives zero and sets `failed` for good, so one check serves many reads.
struct cursor {
    const uint8_t *at, *end;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    const uint8_t *start = bytes;
    return (struct cursor){start, size ? start + size : start, false};
}

static inline size_t cursor_left(const struct cursor *in)
{
    return (size_t)(in->end - in->at);
}

const uint8_t *cursor_bytes(struct cursor *in, size_t size); // NULL when fewer remain
uint64_t cursor_long_varint(struct cursor *in);

// Little-endian, up to 8 bytes.
static inline uint64_t cursor_fixed(struct cursor *in, size_t size)
{
    uint64_t value = 0;
    if (size > cursor_left(in)) {
        cursor_bytes(in, size);
    } else if (size) {
        memcpy(&value, in->at, size);
        in->at += size;
    }
    return le64toh(value);
}

static inline uint64_t cursor_varint(struct cursor *in)
{
    return in->at < in->end && *in->at < 0x80 ? *in->at++ : cursor_long_varint(in);
}
