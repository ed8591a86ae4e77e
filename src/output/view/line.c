#include "output/view/line.h"

#define LEAST_SHARE_BYTES 16
#define SPAN_MAX_BYTES ((5 + 2 * SPAN_MAX_PARTS) * VARINT_MAX_BYTES)
#define COARSEST (UINT64_C(1) << 63)

enum {
    IS_SUMMARY = 1,
    HAS_DETAIL = 2,
    IS_CUT = 4,
    HEAD_SHIFT = 3,
};

struct line *line_new(struct lines *lines, unsigned weight, unsigned most_parts)
{
    struct line *line = NEW(struct line);
    line->lines = lines;
    line->weight = weight;
    line->most_parts = most_parts;
    vector_push(&lines->all, line);
    return line;
}

static struct span_part *least_part(struct span *span)
{
    struct span_part *least = span->parts;
    for (unsigned i = 1; i < span->part_count; i++)
        least = span->parts[i].ticks < least->ticks ? &span->parts[i] : least;
    return least;
}

static inline void add_part(struct span *span, struct span_part part)
{
    for (unsigned i = 0; i < span->part_count; i++) {
        if (span->parts[i].label == part.label) {
            span->parts[i].ticks += part.ticks;
            return;
        }
    }
    if (span->part_count < SPAN_MAX_PARTS) {
        span->parts[span->part_count++] = part;
        return;
    }
    struct span_part *least = least_part(span);
    span->rest += least->ticks;
    *least = part;
}

static uint8_t *put_summary(uint8_t *at, struct span *span, unsigned most_parts)
{
    while (span->part_count > most_parts) {
        struct span_part *least = least_part(span);
        span->rest += least->ticks;
        *least = span->parts[--span->part_count];
    }
    at = varint_put(at, span->part_count << HEAD_SHIFT | IS_SUMMARY);
    at = varint_put(varint_put(at, span->count), span->rest);
    for (unsigned i = 0; i < span->part_count; i++)
        at = varint_put(varint_put(at, span->parts[i].label), span->parts[i].ticks);
    return at;
}

static void write_pending(struct line *line)
{
    struct span *span = &line->pending;
    if (!span->count)
        return;
    uint8_t bytes[SPAN_MAX_BYTES];
    uint8_t *at = varint_put(varint_put(bytes, span->begin - line->end), span->end - span->begin);
    if (span->count > 1) {
        at = put_summary(at, span, line->most_parts);
    } else {
        at = varint_put(at, span->parts[0].label << HEAD_SHIFT | (span->is_cut ? IS_CUT : 0) |
                                (span->detail ? HAS_DETAIL : 0));
        at = span->detail ? varint_put(at, span->detail) : at;
    }
    buffer_append(&line->bytes, bytes, (size_t)(at - bytes));
    line->lines->bytes += (size_t)(at - bytes);
    line->end = span->end;
    line->spans++;
    span->count = 0;
}

void span_decode(struct cursor *in, struct span *span)
{
    span->begin = span->end + cursor_varint(in);
    span->end = span->begin + cursor_varint(in);
    uint64_t head = cursor_varint(in);
    span->is_cut = head & IS_CUT;
    span->detail = head & HAS_DETAIL ? cursor_varint(in) : 0;
    span->count = head & IS_SUMMARY ? cursor_varint(in) : 1;
    span->rest = head & IS_SUMMARY ? cursor_varint(in) : 0;
    span->part_count = head & IS_SUMMARY ? (unsigned)(head >> HEAD_SHIFT) : 1;
    span->parts[0] = (struct span_part){head >> HEAD_SHIFT, span->end - span->begin};
    for (unsigned i = 0; head & IS_SUMMARY && i < span->part_count; i++) {
        span->parts[i].label = cursor_varint(in);
        span->parts[i].ticks = cursor_varint(in);
    }
}

// A span joins the summary before it at any grain above this. A long one ends in a later cell than
// it began in, so nothing joins it.
static inline uint64_t distance(uint64_t earlier_begin, uint64_t begin, uint64_t end)
{
    return (earlier_begin ^ begin) | (end - begin);
}

// The finest grain that leaves at most two thirds of the spans.
static uint64_t next_grain(const struct line *line)
{
    uint64_t joining[65] = {0}, left = line->spans;
    struct span span = {0};
    for (struct cursor in = cursor_over(line->bytes.items, line->bytes.count); cursor_left(&in);) {
        uint64_t earlier = span.begin;
        span_decode(&in, &span);
        uint64_t apart = distance(earlier, span.begin, span.end);
        joining[apart ? 64 - __builtin_clzll(apart) : 0]++;
    }
    for (unsigned shift = 0; shift < 63; shift++) {
        left -= joining[shift];
        if (UINT64_C(1) << shift > line->grain && left * 3 <= line->spans * 2)
            return UINT64_C(1) << shift;
    }
    return COARSEST;
}

static void coarsen(struct line *line)
{
    write_pending(line);
    line->grain = next_grain(line);
    WEFT_SCOPED(buffer_fini) struct buffer finer = line->bytes;
    line->lines->bytes -= finer.count;
    line->bytes = (struct buffer){0};
    line->end = line->spans = 0;
    struct span span = {0}, *pending = &line->pending;
    for (struct cursor in = cursor_over(finer.items, finer.count); cursor_left(&in);) {
        span_decode(&in, &span);
        if (!pending->count || distance(pending->begin, span.begin, span.end) >= line->grain) {
            write_pending(line);
            *pending = span;
            continue;
        }
        pending->end = span.end;
        pending->count += span.count;
        pending->rest += span.rest;
        for (unsigned i = 0; i < span.part_count; i++)
            add_part(pending, span.parts[i]);
    }
}

static void fit_share(struct line *line)
{
    while (line->bytes.count > line->lines->share_bytes * line->weight && line->spans > 1 &&
           line->grain < COARSEST)
        coarsen(line);
}

// It leaves some room, so that the next span does not start all this again.
static void fit_budget(struct lines *lines)
{
    if (!lines->share_bytes)
        lines->share_bytes = lines->budget_bytes + LEAST_SHARE_BYTES;
    while (lines->bytes > lines->budget_bytes / 8 * 7 && lines->share_bytes > LEAST_SHARE_BYTES) {
        lines->share_bytes -= lines->share_bytes / 8;
        VECTOR_EACH (line, &lines->all)
            fit_share(*line);
    }
}

void line_add(struct line *line, uint64_t begin, uint64_t end, uint64_t label, uint64_t detail,
              bool is_cut)
{
    struct span *pending = &line->pending;
    begin = begin > pending->end ? begin : pending->end;
    end = end > begin ? end : begin;
    if (pending->count && distance(pending->begin, begin, end) < line->grain) {
        pending->end = end;
        pending->count++;
        add_part(pending, (struct span_part){label, end - begin});
        return;
    }
    write_pending(line);
    pending->begin = begin;
    pending->end = end;
    pending->count = pending->part_count = 1;
    pending->rest = 0;
    pending->detail = detail;
    pending->is_cut = is_cut;
    pending->parts[0] = (struct span_part){label, end - begin};
    if (line->lines->share_bytes)
        fit_share(line);
    if (line->lines->bytes > line->lines->budget_bytes)
        fit_budget(line->lines);
}

void lines_finish(struct lines *lines)
{
    for (;;) {
        VECTOR_EACH (line, &lines->all)
            write_pending(*line);
        if (lines->bytes <= lines->budget_bytes ||
            (lines->share_bytes && lines->share_bytes <= LEAST_SHARE_BYTES))
            return;
        fit_budget(lines);
    }
}

void lines_fini(struct lines *lines)
{
    VECTOR_EACH (line, &lines->all) {
        buffer_fini(&(*line)->bytes);
        free(*line);
    }
    vector_fini(&lines->all);
}
