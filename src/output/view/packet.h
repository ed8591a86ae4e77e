// What the page gets its data in: a JSON object, and bytes that it refers to by [offset, size].
#pragma once

#include "base/bytes.h"

#include <jansson.h>

struct packet {
    json_t *head;
    struct buffer body;
};

struct packet packet_make(void);
// Appends the bytes, and returns the reference to them.
json_t *packet_attach(struct packet *packet, const void *bytes, size_t size);
// The reference to all that was appended to the body since it had `offset` bytes.
json_t *packet_since(const struct packet *packet, size_t offset);
// Appends the packet to `out` as a zlib stream.
void packet_compress(const struct packet *packet, struct buffer *out);
void packet_fini(struct packet *packet);

// A name from the recording: printable, and cut short if it is very long. NULL is "".
json_t *packet_text(const char *text);

// Every number of the page's is a double.
static inline json_t *packet_number(uint64_t value)
{
    return value >> 53 ? json_real((double)value) : json_integer((json_int_t)value);
}
