// A block is a run of bytes inside a chunk, stored as it is or compressed with zstd.
#pragma once

#include "base/bytes.h"

// Where nothing else bounds a block, it unpacks to at most this many times its stored size. A
// writer stores it uncompressed otherwise, so a small file can never demand much memory or time.
#define BLOCK_MAX_RATIO 32

enum packing {
    PACK_REPEATS, // bytes that repeat earlier ones; the reader bounds the size by other means
    PACK_BOUNDED, // the same, within BLOCK_MAX_RATIO
    PACK_NOISE,   // some values are commoner than others, but runs do not repeat; within the ratio
    PACK_NEVER,
};

// Keeps zstd's working memory between blocks. All zeroes is a new one.
struct packer {
    struct ZSTD_CCtx_s *repeats, *noise;
    struct ZSTD_DCtx_s *unpack;
};

void packer_fini(struct packer *packer);

void block_put(struct packer *packer, struct buffer *out, const struct buffer *bytes,
               enum packing packing);

struct block {
    uint64_t size;        // unpacked
    struct cursor stored; // the bytes themselves, or one zstd frame
    bool compressed;
};

// Steps over a block without unpacking it. Sets `in->failed` if it is cut short.
struct block block_get(struct cursor *in);

static inline uint64_t block_ratio_limit(const struct block *block)
{
    return BLOCK_MAX_RATIO * (uint64_t)cursor_left(&block->stored);
}

// `out` points into the block or into `scratch`. False if it is damaged or larger than `max_bytes`.
bool block_unpack(struct packer *packer, const struct block *block, uint64_t max_bytes,
                  struct buffer *scratch, struct cursor *out);
