#include "format/block.h"

#define ZSTD_STATIC_LINKING_ONLY // only for the name of one parameter, whose refusal is harmless
#include <zstd.h>

// Below this, zstd's frame and set-up cost more than it saves.
#define SMALLEST_PACKED_BYTES 96
#define SMALLEST_PACKED_NOISE_BYTES 1024

void packer_fini(struct packer *packer)
{
    ZSTD_freeCCtx(packer->repeats);
    ZSTD_freeCCtx(packer->noise);
    ZSTD_freeDCtx(packer->unpack);
    *packer = (struct packer){0};
}

static ZSTD_CCtx *new_context(bool noise)
{
    ZSTD_CCtx *context = ZSTD_createCCtx();
    if (!context)
        return NULL;
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, 1);
    if (noise) {
        // Searching noise for matches is slow and finds little. Taking huge steps leaves only the
        // Huffman coder, which zstd would turn off at such a speed unless told.
        ZSTD_CCtx_setParameter(context, ZSTD_c_targetLength, ZSTD_TARGETLENGTH_MAX);
        ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, ZSTD_HASHLOG_MIN);
        ZSTD_CCtx_setParameter(context, ZSTD_c_literalCompressionMode, 1);
    }
    return context;
}

static bool put_compressed(struct packer *packer, struct buffer *out, const struct buffer *bytes,
                           enum packing packing)
{
    bool noise = packing == PACK_NOISE;
    if (bytes->count < (noise ? SMALLEST_PACKED_NOISE_BYTES : SMALLEST_PACKED_BYTES))
        return false;
    ZSTD_CCtx **context = noise ? &packer->noise : &packer->repeats;
    if (!*context && !(*context = new_context(noise)))
        return false;

    size_t room = ZSTD_compressBound(bytes->count), sizes_room = 2 * (size_t)VARINT_MAX_BYTES;
    vector_reserve(out, out->count + sizes_room + room);
    uint8_t *frame = out->items + out->count + sizes_room;
    size_t size = ZSTD_compress2(*context, frame, room, bytes->items, bytes->count);
    if (ZSTD_isError(size) || size + VARINT_MAX_BYTES >= bytes->count ||
        (packing != PACK_REPEATS && bytes->count > BLOCK_MAX_RATIO * size))
        return false;
    uint8_t *at = varint_put(varint_put(out->items + out->count, bytes->count << 1 | 1), size);
    memmove(at, frame, size);
    out->count = (size_t)(at - out->items) + size;
    return true;
}

void block_put(struct packer *packer, struct buffer *out, const struct buffer *bytes,
               enum packing packing)
{
    if (packing != PACK_NEVER && put_compressed(packer, out, bytes, packing))
        return;
    buffer_varint(out, bytes->count << 1);
    buffer_append(out, bytes->items, bytes->count);
}

struct block block_get(struct cursor *in)
{
    uint64_t head = cursor_varint(in);
    struct block block = {.size = head >> 1, .compressed = head & 1};
    uint64_t stored_size = block.compressed ? cursor_varint(in) : block.size;
    const uint8_t *stored = cursor_bytes(in, stored_size);
    if (in->failed)
        return (struct block){0};
    block.stored = cursor_over(stored, stored_size);
    return block;
}

bool block_unpack(struct packer *packer, const struct block *block, uint64_t max_bytes,
                  struct buffer *scratch, struct cursor *out)
{
    if (block->size > max_bytes)
        return false;
    if (!block->compressed) {
        *out = block->stored;
        return true;
    }
    if (!packer->unpack && !(packer->unpack = ZSTD_createDCtx()))
        return false;
    vector_reserve(scratch, block->size);
    *out = cursor_over(scratch->items, block->size);
    return ZSTD_decompressDCtx(packer->unpack, scratch->items, block->size, block->stored.at,
                               cursor_left(&block->stored)) == block->size;
}
