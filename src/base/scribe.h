// Writes blocks at given places in a file, from a thread of its own.
#pragma once

#include "base/bytes.h"

#define SCRIBE_LINK_BYTES 16

struct scribe;

struct scribe *scribe_new(int fd);
// Takes the bytes, and leaves an empty buffer in their place. After them it writes the few bytes of
// `link`, unless that is NULL. False, with errno set, if an earlier write failed.
bool scribe_put(struct scribe *scribe, struct buffer *bytes, uint64_t offset, const void *link,
                uint64_t link_offset);
// Waits for all blocks, and frees the scribe, which may be NULL; false as above.
bool scribe_end(struct scribe *scribe);
