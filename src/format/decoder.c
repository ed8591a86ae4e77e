#include "format/decoder.h"

#include "format/schema.h"

#include <endian.h>

#define ID_MAX_BYTES 5
#define FIELDS_MAX_BYTES (32u << 20)

static enum decode_result parse_kinds(struct cursor *in, struct event_chunk *out)
{
    for (uint64_t kind; (kind = cursor_varint(in));) {
        uint64_t shape = cursor_varint(in), fields = shape >> 1;
        if (in->failed || kind <= EVENT_CALL || kind >= TOKEN_FIRST_REGION ||
            fields > STORED_MAX_FIELDS)
            return DECODE_DAMAGED;
        const struct record_layout *layout = record_layout((uint32_t)kind);
        if (shape & FLAG_MUST_UNDERSTAND && (!layout || fields > layout->field_count))
            return DECODE_TOO_NEW;
        out->stored_fields[kind] = (uint8_t)(fields + 1);
    }
    return DECODE_OK;
}

enum decode_result event_chunk_parse(struct cursor payload, struct event_chunk *out)
{
    *out = (struct event_chunk){0};
    if (!summary_get(&payload, &out->summary))
        return DECODE_DAMAGED;
    for (uint64_t table; (table = cursor_varint(&payload));) {
        uint64_t highest = cursor_varint(&payload);
        if (schema_of(table))
            out->highest_id[table] = highest;
    }
    enum decode_result result = parse_kinds(&payload, out);
    if (result != DECODE_OK)
        return result;
    uint64_t depth = cursor_varint(&payload), count = out->summary.count;
    out->opening_depth = (uint32_t)depth;
    out->opening = block_get(&payload);
    out->tokens = block_get(&payload);
    out->times = block_get(&payload);
    out->long_times = block_get(&payload);
    out->fields = block_get(&payload);
    // The ratio of the times bounds the count, and the count bounds every other column.
    bool sound = !payload.failed && depth <= (out->summary.starts_off ? 0 : EVENT_MAX_DEPTH) &&
                 out->times.size == count && count <= block_ratio_limit(&out->times) &&
                 out->tokens.size == 2 * count && out->fields.size <= FIELDS_MAX_BYTES;
    return sound ? DECODE_OK : DECODE_DAMAGED;
}

void decoder_fini(struct decoder *decoder)
{
    packer_fini(&decoder->packer);
    buffer_fini(&decoder->tokens);
    buffer_fini(&decoder->times);
    buffer_fini(&decoder->long_times);
    buffer_fini(&decoder->fields);
    vector_fini(&decoder->events);
    vector_fini(&decoder->values);
}

bool decoder_opening(struct decoder *decoder, const struct event_chunk *chunk,
                     const struct defs *defs, struct id_list *out)
{
    struct cursor in;
    if (!block_unpack(&decoder->packer, &chunk->opening,
                      (uint64_t)ID_MAX_BYTES * chunk->opening_depth, &decoder->fields, &in))
        return false;
    for (out->count = 0; out->count < chunk->opening_depth;) {
        uint64_t region = cursor_varint(&in);
        if (in.failed || region >= defs->regions.count)
            return false;
        vector_push(out, (uint32_t)region);
    }
    return !cursor_left(&in);
}

// What reading a kind of record takes, worked out once for a chunk.
struct kind_reading {
    uint64_t previous[RECORD_MAX_FIELDS];
    uint64_t highest[RECORD_MAX_FIELDS]; // that each field may hold
    uint32_t known;                      // how many fields this version has
    bool is_listed;
};

// Where decoding stands in one chunk.
struct reading {
    const struct event_chunk *chunk;
    const struct defs *defs;
    struct cursor tokens, times, long_times, fields;
    size_t at, depth;
    uint64_t time;
    bool off, ended;
    struct event *out;
    struct kind_reading kinds[EVENT_KIND_LIMIT];
};

static void prepare_kinds(struct reading *reading)
{
    for (uint32_t kind = 0; kind < EVENT_KIND_LIMIT; kind++) {
        const struct record_layout *layout =
            reading->chunk->stored_fields[kind] ? record_layout(kind) : NULL;
        if (!layout)
            continue;
        struct kind_reading *each = &reading->kinds[kind];
        each->is_listed = true;
        each->known = layout->field_count;
        for (size_t i = 0; i < each->known; i++) {
            enum defs_table table = schema_field_table(layout->fields[i].type);
            each->highest[i] = table ? defs_count(reading->defs, table) - 1 : UINT64_MAX;
        }
    }
}

static inline uint32_t load_token(const uint8_t *tokens, size_t at)
{
    uint16_t stored;
    memcpy(&stored, tokens + 2 * at, sizeof stored);
    return le16toh(stored);
}

static inline bool is_record(uint32_t token)
{
    return token > EVENT_CALL && token < TOKEN_FIRST_REGION;
}

// The fast path: takes valid calls and returns with short times, and stops at anything else. It
// calls nothing, so its state stays in registers.
static void get_calls(struct reading *reading)
{
    const uint8_t *tokens = reading->tokens.at, *times = reading->times.at;
    size_t at = reading->at, count = reading->chunk->summary.count, depth = reading->depth;
    size_t regions = reading->defs->regions.count;
    uint64_t time = reading->time;
    struct event *out = reading->out;
    for (; at < count; at++) {
        uint32_t token = load_token(tokens, at), leaves = token == EVENT_LEAVE, ticks = times[at];
        uint32_t region = (token - TOKEN_FIRST_REGION) & (leaves - 1); // huge for other kinds
        size_t next_depth = depth + 1 - 2 * (size_t)leaves;
        if (region >= regions || next_depth > EVENT_MAX_DEPTH || ticks >= SHORT_TIME_LIMIT)
            break;
        depth = next_depth;
        time += ticks;
        *out++ = (struct event){time, leaves, region};
    }
    reading->at = at;
    reading->depth = depth;
    reading->time = time;
    reading->out = out;
}

// Nearly all take one byte or two, and which it is cannot be foreseen.
static inline uint64_t get_number(struct cursor *in)
{
    if (__builtin_expect(in->end - in->at < 2 || (in->at[0] & in->at[1]) >= 0x80, 0)) {
        struct cursor copy = *in; // so that the caller's can stay in registers
        uint64_t value = cursor_varint(&copy);
        *in = copy;
        return value;
    }
    uint64_t has_second = in->at[0] >> 7;
    uint64_t value = (in->at[0] & 0x7fu) | ((uint64_t)in->at[1] << 7 & -has_second);
    in->at += 1 + has_second;
    return value;
}

// A time past the chunk's last is refused before any sum can overflow.
static bool get_time(struct reading *reading)
{
    uint64_t byte = reading->times.at[reading->at], last = reading->chunk->summary.last;
    uint64_t high = byte < SHORT_TIME_LIMIT ? 0 : get_number(&reading->long_times);
    if (reading->time > last || high > last >> LONG_TIME_SHIFT)
        return false;
    reading->time += byte + (high << LONG_TIME_SHIFT);
    return true;
}

static bool get_region_event(struct reading *reading, uint32_t token)
{
    uint32_t kind = token >= TOKEN_FIRST_REGION ? EVENT_ENTER : token;
    uint64_t region = 0;
    if (kind == EVENT_LEAVE || kind == EVENT_SUSPEND) {
        if (!reading->depth--)
            return false;
    } else {
        region = token >= TOKEN_FIRST_REGION ? token - TOKEN_FIRST_REGION
                                             : cursor_varint(&reading->fields);
        if (region >= reading->defs->regions.count ||
            (kind != EVENT_CALL && (reading->off || ++reading->depth > EVENT_MAX_DEPTH)))
            return false;
    }
    *reading->out++ = (struct event){reading->time, kind, (uint32_t)region};
    return true;
}

static bool record_is_in_place(struct reading *reading, uint32_t kind)
{
    const struct summary *summary = &reading->chunk->summary;
    switch (kind) {
    case EVENT_THREAD_BEGIN:
        return !summary->sequence && !reading->at && !reading->depth && !reading->off;
    case EVENT_THREAD_END:
        reading->ended = true;
        return !reading->depth && reading->at + 1 == summary->count;
    case EVENT_MEASURE_OFF:
        reading->off = true;
        return !reading->depth;
    case EVENT_MEASURE_ON:
        reading->off = false;
        return true;
    default:
        return true;
    }
}

static bool get_record(struct decoder *decoder, struct reading *reading, uint32_t kind)
{
    if (!reading->chunk->stored_fields[kind])
        return false;
    uint64_t changed = (UINT64_C(1) << (reading->chunk->stored_fields[kind] - 1u)) - 1;
    struct cursor in = reading->fields;
    if (kind >= FIRST_MASKED_KIND)
        changed &= get_number(&in);
    struct kind_reading *each = kind < EVENT_KIND_LIMIT ? &reading->kinds[kind] : NULL;
    size_t known = each ? each->known : 0, first = decoder->values.count;
    vector_reserve(&decoder->values, first + RECORD_MAX_FIELDS);
    uint64_t *values = decoder->values.items + first;
    if (known)
        memcpy(values, each->previous, sizeof each->previous);
    for (; changed; changed &= changed - 1) {
        size_t i = (size_t)__builtin_ctzll(changed);
        uint64_t difference = zigzag_unfold(get_number(&in));
        if (i < known && (values[i] = each->previous[i] += difference) > each->highest[i])
            return false;
    }
    reading->fields = in;
    decoder->values.count = first + known;
    if (each && each->is_listed)
        *reading->out++ = (struct event){reading->time, kind, (uint32_t)first};
    return record_is_in_place(reading, kind);
}

static bool unpack_columns(struct decoder *decoder, struct reading *reading)
{
    const struct event_chunk *chunk = reading->chunk;
    struct packer *packer = &decoder->packer;
    uint64_t count = chunk->summary.count;
    return block_unpack(packer, &chunk->tokens, 2 * count, &decoder->tokens, &reading->tokens) &&
           block_unpack(packer, &chunk->times, count, &decoder->times, &reading->times) &&
           block_unpack(packer, &chunk->long_times, count * VARINT_MAX_BYTES, &decoder->long_times,
                        &reading->long_times) &&
           block_unpack(packer, &chunk->fields, count * (STORED_MAX_FIELDS + 1) * VARINT_MAX_BYTES,
                        &decoder->fields, &reading->fields);
}

bool decoder_events(struct decoder *decoder, const struct event_chunk *chunk,
                    const struct defs *defs, struct event_batch *out)
{
    const struct summary *summary = &chunk->summary;
    vector_reserve(&decoder->events, summary->count);
    vector_reserve(&decoder->values, 1);
    decoder->values.count = 0;
    struct reading reading = {
        .chunk = chunk,
        .defs = defs,
        .depth = chunk->opening_depth,
        .time = summary->first,
        .off = summary->starts_off,
        .out = decoder->events.items,
    };
    if (summary->thread >= defs->threads.count || !unpack_columns(decoder, &reading))
        return false;
    prepare_kinds(&reading);
    for (; reading.at < summary->count; reading.at++) {
        uint32_t token = load_token(reading.tokens.at, reading.at);
        if (!is_record(token) && !reading.off) {
            get_calls(&reading);
            if (reading.at == summary->count)
                break;
            token = load_token(reading.tokens.at, reading.at);
        }
        if (!get_time(&reading) || !(is_record(token) ? get_record(decoder, &reading, token)
                                                      : get_region_event(&reading, token)))
            return false;
    }
    *out = (struct event_batch){summary->thread, (size_t)(reading.out - decoder->events.items),
                                decoder->events.items, decoder->values.items};
    return reading.time == summary->last && reading.ended == summary->ends_thread &&
           !reading.long_times.failed && !cursor_left(&reading.long_times) &&
           !reading.fields.failed && !cursor_left(&reading.fields);
}
