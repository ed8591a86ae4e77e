#include "format/order_log.h"

#include <xxhash.h>

static void put_fixed_32(struct buffer *out, uint32_t value)
{
    value = htole32(value);
    buffer_append(out, &value, sizeof value);
}

static void put_text(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text) + 1);
}

static struct buffer begin_chunk(enum order_chunk kind)
{
    struct buffer body = {0};
    buffer_varint(&body, kind);
    return body;
}

static void end_chunk(struct buffer *out, struct buffer *body)
{
    put_fixed_32(out, (uint32_t)body->count);
    put_fixed_32(out, (uint32_t)XXH3_64bits(body->items, body->count));
    buffer_append(out, body->items, body->count);
    buffer_fini(body);
}

void order_put_events(struct buffer *out, struct packer *packer, uint32_t lane,
                      const uint64_t *words, size_t count)
{
    WEFT_SCOPED(buffer_fini) struct buffer bytes = {0};
    vector_reserve(&bytes, count * sizeof *words);
    for (size_t i = 0; i < count; i++, bytes.count += sizeof *words)
        memcpy(bytes.items + bytes.count, &(uint64_t){htole64(words[i])}, sizeof *words);
    struct buffer body = begin_chunk(ORDER_CHUNK_EVENTS);
    buffer_varint(&body, lane);
    block_put(packer, &body, &bytes, PACK_REPEATS);
    end_chunk(out, &body);
}

void order_put_program(struct buffer *out, const struct order_program *program)
{
    struct buffer body = begin_chunk(ORDER_CHUNK_PROGRAM);
    buffer_varint(&body, program->identity);
    buffer_varint(&body, program->rank);
    put_text(&body, program->name);
    put_text(&body, program->command);
    end_chunk(out, &body);
}

void order_put_module(struct buffer *out, uint32_t key, const char *name)
{
    struct buffer body = begin_chunk(ORDER_CHUNK_MODULE);
    buffer_varint(&body, key);
    put_text(&body, name);
    end_chunk(out, &body);
}

void order_put_site(struct buffer *out, uint64_t site, const struct order_place *place)
{
    struct buffer body = begin_chunk(ORDER_CHUNK_SITE);
    buffer_varint(&body, site);
    put_text(&body, place->function);
    put_text(&body, place->file);
    buffer_varint(&body, place->line);
    end_chunk(out, &body);
}

void order_put_state(struct buffer *out, const struct order_state *state)
{
    struct buffer body = begin_chunk(ORDER_CHUNK_STATE);
    const uint64_t fields[] = {state->finished, state->status,           state->signal,
                               state->crashed,  state->longest_quiet_ms, state->last_quiet_ms};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        buffer_varint(&body, fields[i]);
    end_chunk(out, &body);
}
