#include "format/encoder.h"

#include "format/chunk.h"
#include "format/columns.h"

#include <endian.h>

#define USUAL_CHUNK_EVENTS 65536u
#define FULL_FIELDS_BYTES (1u << 20)
// Each chunk repeats the open regions, so a deep stack makes for longer chunks.
#define EVENTS_PER_OPEN_REGION 8
#define PLAIN_RUN_CALLS 8
#define MIXED_EVENTS 256
#define FIELDS_IN(name) (sizeof(struct record_##name) / sizeof(uint64_t))
#define OVERHEAD_BOUND_BYTES (192 + 3 * EVENT_KIND_LIMIT)

_Static_assert(EVENT_KIND_LIMIT <= TOKEN_FIRST_REGION, "every kind needs a token");
_Static_assert(EVENT_ENTER == 0 && EVENT_LEAVE == 1, "add_calls() computes with these");

struct encoder *encoder_new(uint32_t thread)
{
    struct encoder *encoder = NEW(struct encoder);
    encoder->summary.thread = thread;
    encoder->event_limit = USUAL_CHUNK_EVENTS;
    return encoder;
}

void encoder_shrink(struct encoder *encoder)
{
    buffer_fini(&encoder->opening);
    buffer_fini(&encoder->tokens);
    buffer_fini(&encoder->times);
    buffer_fini(&encoder->long_times);
    buffer_fini(&encoder->fields);
}

void encoder_free(struct encoder *encoder)
{
    encoder_shrink(encoder);
    vector_fini(&encoder->open);
    free(encoder);
}

bool encoder_is_full(const struct encoder *encoder)
{
    return encoder->times.count >= encoder->event_limit || encoder->summary.ends_thread ||
           encoder->fields.count >= FULL_FIELDS_BYTES;
}

size_t encoder_size_bound(const struct encoder *encoder)
{
    if (!encoder->times.count)
        return 0;
    return OVERHEAD_BOUND_BYTES + encoder->opening.count + encoder->tokens.count +
           encoder->times.count + encoder->long_times.count + encoder->fields.count;
}

static void start_chunk(struct encoder *encoder, struct packer *packer, uint64_t time)
{
    struct summary *summary = &encoder->summary;
    if (time > summary->last && time < TIME_LIMIT)
        summary->last = time;
    summary->first = summary->last;
    summary->starts_off = encoder->off;

    struct buffer *regions = &encoder->fields; // empty until the first event is in
    VECTOR_EACH (region, &encoder->open)
        buffer_varint(regions, *region);
    encoder->opening.count = 0;
    block_put(packer, &encoder->opening, regions, PACK_REPEATS);
    regions->count = 0;
    encoder->opening_depth = (uint32_t)encoder->open.count;

    uint32_t limit = EVENTS_PER_OPEN_REGION * encoder->opening_depth;
    limit = limit > USUAL_CHUNK_EVENTS ? limit : USUAL_CHUNK_EVENTS;
    encoder->event_limit = limit < CHUNK_MAX_EVENTS ? limit : CHUNK_MAX_EVENTS;
}

static uint8_t time_byte(struct encoder *encoder, uint64_t ticks)
{
    if (ticks < SHORT_TIME_LIMIT)
        return (uint8_t)ticks;
    ticks -= SHORT_TIME_LIMIT;
    buffer_varint(&encoder->long_times, ticks >> LONG_TIME_SHIFT);
    return (uint8_t)(SHORT_TIME_LIMIT + ticks % (1 << LONG_TIME_SHIFT));
}

static inline void store_token(uint8_t *out, uint32_t token)
{
    uint16_t stored = htole16((uint16_t)token);
    memcpy(out, &stored, sizeof stored);
}

static inline uint8_t *put_differences(uint8_t *restrict out, const uint64_t *restrict values,
                                       uint64_t *restrict previous, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        out = varint_put(out, zigzag_fold(values[i] - previous[i]));
        previous[i] = values[i];
    }
    return out;
}

static inline __attribute__((always_inline)) unsigned
changes_in(const uint64_t *values, const uint64_t *previous, size_t count)
{
    unsigned changed = 0;
#pragma GCC unroll 13
    for (size_t i = count; i--;)
        changed = 2 * changed + (values[i] != previous[i]);
    return changed;
}

// The same bytes as put_changes(), for a constant count and fields that change in a steady pattern.
static inline __attribute__((always_inline)) uint8_t *
put_changes_of(uint8_t *restrict out, const uint64_t *restrict values, uint64_t *restrict previous,
               size_t count)
{
    unsigned changed = changes_in(values, previous, count);
    out = varint_put(out, changed);
#pragma GCC unroll 13
    for (size_t i = 0; i < count; i++)
        if (changed >> i & 1)
            out = put_differences(out, values + i, previous + i, 1);
    return out;
}

static inline uint8_t *put_changes(uint8_t *restrict out, const uint64_t *restrict values,
                                   uint64_t *restrict previous, size_t count)
{
    // A constant count lets the most common records be compared without a loop.
    unsigned changed = count == FIELDS_IN(SEND) ? changes_in(values, previous, FIELDS_IN(SEND))
                                                : changes_in(values, previous, count);
    out = varint_put(out, changed);
    for (; changed; changed &= changed - 1) {
        int i = __builtin_ctz(changed);
        out = put_differences(out, values + i, previous + i, 1);
    }
    return out;
}

// The fast path: takes plain calls and returns with short times, and stops at anything else. It
// calls nothing, so its state stays in registers. The tokens and times have room for `count` more.
__attribute__((noinline)) static size_t add_calls(struct encoder *encoder,
                                                  const struct event *events, size_t count)
{
    uint8_t *tokens = encoder->tokens.items + encoder->tokens.count;
    uint8_t *times = encoder->times.items + encoder->times.count;
    uint32_t *open = encoder->open.items;
    size_t depth = encoder->open.count, room = encoder->open.capacity, done = 0;
    room = room < EVENT_MAX_DEPTH ? room : EVENT_MAX_DEPTH;
    uint64_t last = encoder->summary.last;
    if (encoder->off || depth >= room || last + count * SHORT_TIME_LIMIT >= TIME_LIMIT)
        return 0;
    for (; done < count; done++, events++) {
        uint32_t region = events->id;
        size_t leaves = events->kind, next_depth = depth + 1 - 2 * leaves;
        uint64_t ticks = events->time - last;
        if (leaves > 1 || region >= TOKEN_REGION_LIMIT || next_depth >= room ||
            ticks >= SHORT_TIME_LIMIT)
            break;
        open[depth] = region; // a return writes above the top, where it does no harm
        depth = next_depth;
        store_token(tokens + 2 * done, ((region + TOKEN_FIRST_REGION) & (leaves - 1)) | leaves);
        times[done] = (uint8_t)ticks;
        last += ticks;
    }
    encoder->open.count = depth;
    encoder->summary.last = last;
    encoder->tokens.count += 2 * done;
    encoder->times.count += done;
    return done;
}

// The same for calls with records inside, as into a communication runtime, and for switches of
// tasks. It stops after a few calls that have none. The fields have room for `count` records.
__attribute__((noinline)) static size_t
add_mixed(struct encoder *encoder, const struct event *events, size_t count, const uint64_t *fields)
{
    uint8_t *tokens = encoder->tokens.items + encoder->tokens.count;
    uint8_t *times = encoder->times.items + encoder->times.count;
    uint8_t *out = encoder->fields.items + encoder->fields.count;
    uint64_t last = encoder->summary.last;
    size_t room = encoder->open.capacity, done = 0;
    room = room < EVENT_MAX_DEPTH ? room : EVENT_MAX_DEPTH;
    for (unsigned plain = 0; done < count && plain < PLAIN_RUN_CALLS && !encoder->off; done++) {
        struct event event = events[done];
        uint32_t token = event.kind;
        if (event.time < last || event.time >= TIME_LIMIT)
            break;
        if (event.kind >= FIRST_MASKED_KIND && event.kind < EVENT_KIND_LIMIT) {
            const uint64_t *values = fields + event.id;
            uint64_t *previous = encoder->previous[event.kind];
            if (event.kind == EVENT_TASK_IN)
                out = put_changes_of(out, values, previous, FIELDS_IN(TASK_IN));
            else if (event.kind == EVENT_TASK_OUT)
                out = put_changes_of(out, values, previous, FIELDS_IN(TASK_OUT));
            else
                out = put_changes(out, values, previous, record_field_counts[event.kind]);
            encoder->used[event.kind] = true;
            plain = 0;
        } else if ((event.kind == EVENT_LEAVE || event.kind == EVENT_SUSPEND) &&
                   encoder->open.count) {
            encoder->open.count--;
        } else if (event.kind == EVENT_CALL) {
            out = varint_put(out, event.id);
        } else if (event.kind == EVENT_RESUME && encoder->open.count < room) {
            encoder->open.items[encoder->open.count++] = event.id;
            out = varint_put(out, event.id);
        } else if (event.kind == EVENT_ENTER && event.id < TOKEN_REGION_LIMIT &&
                   encoder->open.count < room) {
            encoder->open.items[encoder->open.count++] = event.id;
            token = TOKEN_FIRST_REGION + event.id;
            plain++;
        } else {
            break;
        }
        store_token(tokens + 2 * done, token);
        times[done] = time_byte(encoder, event.time - last);
        last = event.time;
    }
    encoder->summary.last = last;
    encoder->tokens.count += 2 * done;
    encoder->times.count += done;
    encoder->fields.count = (size_t)(out - encoder->fields.items);
    return done;
}

static void put_event(struct encoder *encoder, uint32_t token, uint64_t time)
{
    if (time < encoder->summary.last || time >= TIME_LIMIT) {
        time = encoder->summary.last;
        encoder->faults++;
    }
    store_token(encoder->tokens.items + encoder->tokens.count, token);
    encoder->tokens.count += 2;
    encoder->times.items[encoder->times.count++] = time_byte(encoder, time - encoder->summary.last);
    encoder->summary.last = time;
}

static void put_fields(struct encoder *encoder, uint32_t kind, const uint64_t *values, size_t count)
{
    struct buffer *fields = &encoder->fields;
    vector_reserve(fields, fields->count + (count + 1) * VARINT_MAX_BYTES);
    uint8_t *at = (kind < FIRST_MASKED_KIND ? put_differences : put_changes)(
        fields->items + fields->count, values, encoder->previous[kind], count);
    fields->count = (size_t)(at - fields->items);
}

static bool add_region_event(struct encoder *encoder, const struct event *event)
{
    if (event->kind == EVENT_LEAVE || event->kind == EVENT_SUSPEND) {
        if (!encoder->open.count)
            return false;
        encoder->open.count--;
        put_event(encoder, event->kind, event->time);
        return true;
    }
    if (event->kind != EVENT_CALL) {
        if (encoder->off || encoder->open.count == EVENT_MAX_DEPTH)
            return false;
        vector_push(&encoder->open, event->id);
    }
    if (event->kind == EVENT_ENTER && event->id < TOKEN_REGION_LIMIT) {
        put_event(encoder, TOKEN_FIRST_REGION + event->id, event->time);
    } else {
        put_event(encoder, event->kind, event->time);
        buffer_varint(&encoder->fields, event->id);
    }
    return true;
}

static bool add_record(struct encoder *encoder, const struct event *event, const uint64_t *fields)
{
    const struct record_layout *layout = record_layout(event->kind);
    if (!layout ||
        (event->kind == EVENT_THREAD_BEGIN && (encoder->summary.sequence || encoder->times.count)))
        return false;
    put_event(encoder, event->kind, event->time);
    encoder->used[event->kind] = true;
    if (layout->field_count || event->kind >= FIRST_MASKED_KIND)
        put_fields(encoder, event->kind, fields + event->id, layout->field_count);
    if (event->kind == EVENT_MEASURE_OFF || event->kind == EVENT_MEASURE_ON)
        encoder->off = event->kind == EVENT_MEASURE_OFF;
    encoder->summary.ends_thread = event->kind == EVENT_THREAD_END;
    return true;
}

// Adds at most one event. A reader rejects a whole chunk that breaks the rules, so a caller's
// mistake is mended here instead. Returns false if `event` has to be offered again.
static bool add_any(struct encoder *encoder, const struct event *event, const uint64_t *fields)
{
    if (encoder->open.count &&
        (event->kind == EVENT_THREAD_END || event->kind == EVENT_MEASURE_OFF)) {
        encoder->faults++;
        add_region_event(encoder, &(struct event){event->time, EVENT_SUSPEND, 0});
        return false;
    }
    encoder->faults += !(event->kind <= EVENT_CALL ? add_region_event(encoder, event)
                                                   : add_record(encoder, event, fields));
    return true;
}

size_t encoder_add(struct encoder *encoder, struct packer *packer, const struct event_batch *batch,
                   size_t from)
{
    while (from < batch->count && !encoder_is_full(encoder)) {
        if (!encoder->times.count)
            start_chunk(encoder, packer, batch->events[from].time);
        size_t count = batch->count - from, room = encoder->event_limit - encoder->times.count;
        count = count < room ? count : room;
        vector_reserve(&encoder->tokens, encoder->tokens.count + 2 * count);
        vector_reserve(&encoder->times, encoder->times.count + count);
        const struct event *events = &batch->events[from];
        size_t done = events->kind <= EVENT_LEAVE ? add_calls(encoder, events, count) : 0;
        if (done < count &&
            (events[done].kind >= FIRST_MASKED_KIND ||
             (events[done].kind > EVENT_LEAVE && events[done].kind <= EVENT_CALL))) {
            size_t most = count - done < MIXED_EVENTS ? count - done : MIXED_EVENTS;
            vector_reserve(&encoder->fields, encoder->fields.count +
                                                 most * (RECORD_MAX_FIELDS + 1) * VARINT_MAX_BYTES);
            done += add_mixed(encoder, events + done, most, batch->fields);
        }
        from += done + (done < count && add_any(encoder, events + done, batch->fields));
    }
    return from;
}

// With these sizes a reader can stand in for lost definitions without decoding any event.
static void put_table_sizes(const struct defs *defs, struct buffer *out)
{
    static const enum defs_table tables[] = {
        DEFS_SITE,         DEFS_REGION, DEFS_OBJECT, DEFS_TEXT,  DEFS_THREAD,
        DEFS_COMMUNICATOR, DEFS_WINDOW, DEFS_FRAME,  DEFS_DATUM, DEFS_SPOT};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        if (defs_count(defs, tables[i]) > 1) {
            buffer_varint(out, tables[i]);
            buffer_varint(out, defs_count(defs, tables[i]) - 1);
        }
    }
    buffer_varint(out, 0);
}

static void put_kinds(struct encoder *encoder, struct buffer *out)
{
    for (uint32_t kind = EVENT_FIRST_RECORD; kind < EVENT_KIND_LIMIT; kind++) {
        if (encoder->used[kind]) {
            buffer_varint(out, kind);
            buffer_varint(out, (uint64_t)record_layout(kind)->field_count << 1);
            encoder->used[kind] = false;
            memset(encoder->previous[kind], 0, sizeof encoder->previous[kind]);
        }
    }
    buffer_varint(out, 0);
}

static void put_column(struct packer *packer, struct buffer *out, struct buffer *column,
                       enum packing packing)
{
    block_put(packer, out, column, packing);
    column->count = 0;
}

void encoder_seal(struct encoder *encoder, struct packer *packer, const struct defs *defs,
                  struct buffer *out)
{
    if (!encoder->times.count)
        return;
    size_t start = chunk_begin(out);
    encoder->summary.count = (uint32_t)encoder->times.count;
    summary_put(out, &encoder->summary);
    put_table_sizes(defs, out);
    put_kinds(encoder, out);
    buffer_varint(out, encoder->opening_depth);
    buffer_append(out, encoder->opening.items, encoder->opening.count);
    put_column(packer, out, &encoder->tokens, PACK_REPEATS);
    // Packing these would save half a byte an event, for a tenth more of the monitor's time.
    put_column(packer, out, &encoder->times, PACK_NEVER);
    put_column(packer, out, &encoder->long_times, PACK_NOISE);
    put_column(packer, out, &encoder->fields, PACK_REPEATS);
    chunk_end(out, start, CHUNK_EVENTS, 0);
    encoder->summary.sequence++;
}
