// The codec of events, below the checksums. The input is read twice: as a chunk's payload, which
// must be refused or obey every rule, and as events, which must come back from their chunk.
#include "format/decoder.h"
#include "format/encoder.h"
#include "trace/rules.h"

#define ROWS 100
#define REGIONS 70000 // past the last that has a token of its own

static struct defs defs;
static struct decoder decoder;
static struct packer packer;

static void make_defs(void)
{
    static const union def_row blank;
    defs_init(&defs);
    for (enum defs_table table = DEFS_ANCHOR; table < DEFS_TABLE_LIMIT; table++)
        while (defs_count(&defs, table) < (table == DEFS_REGION ? REGIONS : ROWS))
            defs_add(&defs, table, &blank);
}

static bool decode(struct cursor payload, struct event_batch *batch)
{
    struct event_chunk chunk;
    if (event_chunk_parse(payload, &chunk) != DECODE_OK)
        return false;
    struct id_list open = {0};
    bool sound = decoder_opening(&decoder, &chunk, &defs, &open) &&
                 decoder_events(&decoder, &chunk, &defs, batch);
    if (sound) {
        struct thread_rules rules = {
            .begun = !batch->count || batch->events[0].kind != EVENT_THREAD_BEGIN,
            .off = chunk.summary.starts_off,
            .depth = open.count,
            .time = chunk.summary.first,
        };
        for (size_t i = 0; i < batch->count; i++)
            rules_check_event(&rules, &defs, &batch->events[i], batch->fields);
        RULE(rules.time <= chunk.summary.last && rules.ended == chunk.summary.ends_thread);
    }
    vector_fini(&open);
    return sound;
}

static void expect_same_event(const struct event_batch *a, const struct event_batch *b, size_t at)
{
    const struct event *left = &a->events[at], *right = &b->events[at];
    const struct record_layout *layout = record_layout(left->kind);
    RULE(left->time == right->time && left->kind == right->kind);
    RULE(layout || left->id == right->id);
    for (size_t i = 0; layout && i < layout->field_count; i++)
        RULE(a->fields[left->id + i] == b->fields[right->id + i]);
}

// Kinds and times are anything at all: the encoder mends what breaks a rule, and counts it.
static void round_trip(struct cursor in)
{
    VECTOR(struct event) events = {0};
    VECTOR(uint64_t) fields = {0};
    vector_reserve(&events, 1);
    vector_reserve(&fields, 1);
    for (uint64_t time = 0; cursor_left(&in);) {
        uint32_t kind = (uint32_t)cursor_fixed(&in, 1) % 64, id = 0;
        kind = kind < EVENT_KIND_LIMIT ? kind : kind % 2;
        const struct record_layout *layout = record_layout(kind);
        if (layout)
            id = (uint32_t)fields.count;
        else if (kind % 2 == 0)
            id = (uint32_t)(cursor_varint(&in) % REGIONS);
        for (size_t i = 0; layout && i < layout->field_count; i++) {
            uint64_t value = cursor_varint(&in);
            vector_push(&fields, layout->fields[i].type == FIELD_NUMBER ? value : value % ROWS);
        }
        time += cursor_varint(&in);
        vector_push(&events, (struct event){time, kind, id});
    }

    struct event_batch told = {1, events.count, events.items, fields.items}, heard;
    struct encoder *encoder = encoder_new(1);
    WEFT_SCOPED(buffer_fini) struct buffer chunk = {0};
    size_t taken = encoder_add(encoder, &packer, &told, 0), bound = encoder_size_bound(encoder);
    encoder_seal(encoder, &packer, &defs, &chunk);
    RULE(chunk.count <= bound);
    if (chunk.count) {
        RULE(decode(cursor_over(chunk.items + CHUNK_HEADER_BYTES, chunk.count - CHUNK_HEADER_BYTES),
                    &heard));
        RULE(encoder->faults || heard.count == taken);
        for (size_t i = 0; !encoder->faults && i < taken; i++)
            expect_same_event(&told, &heard, i);
    }
    encoder_free(encoder);
    vector_fini(&events);
    vector_fini(&fields);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct event_batch batch;
    if (!defs.store)
        make_defs();
    decode(cursor_over(data, size), &batch);
    // The seeds are whole files, so the payload behind each sync word gets a try too.
    for (const uint8_t *at = data, *end = data + size;
         (at = memmem(at, (size_t)(end - at), CHUNK_SYNC, CHUNK_SYNC_BYTES)) &&
         end - at >= CHUNK_HEADER_BYTES;) {
        at += CHUNK_HEADER_BYTES;
        decode(cursor_over(at, (size_t)(end - at)), &batch);
    }
    round_trip(cursor_over(data, size));
    return 0;
}
