// How the encoder and the decoder of events agree to spell them. Stored for ever.
//
// Every event takes one 16-bit token and one byte of time. Varints would be no smaller after zstd,
// and their lengths are branches that the processor cannot predict; with fixed sizes, calls and
// returns go through one loop that has no such branch.
#pragma once

#include <stdint.h>

// A token below this is an event's kind. From here on it is an ENTER, plus the region.
#define FIRST_MASKED_KIND 44 // from here on, a record stores only the fields that changed
#define TOKEN_FIRST_REGION 256u
#define TOKEN_REGION_LIMIT (65536u - TOKEN_FIRST_REGION)

// A time byte below this is the ticks since the event before. From here on it holds the low bits
// of the excess, and the rest is a varint in the column of long times.
#define SHORT_TIME_LIMIT 240u
#define LONG_TIME_SHIFT 4

#define STORED_MAX_FIELDS 16

static inline uint64_t zigzag_fold(uint64_t difference)
{
    return difference << 1 ^ (0 - (difference >> 63));
}

static inline uint64_t zigzag_unfold(uint64_t folded)
{
    return folded >> 1 ^ (0 - (folded & 1));
}
