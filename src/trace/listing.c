// Finds the chunks of events: from the index, or by scanning the file.
#include "format/decoder.h"
#include "trace/reader.h"

static enum decode_result list_events(struct trace *trace, struct loader *loader,
                                      const struct piece *piece)
{
    struct event_chunk chunk;
    enum decode_result result = event_chunk_parse(piece->payload, &chunk);
    if (result != DECODE_OK)
        return result;
    if (loader) {
        loader_require(loader, DEFS_THREAD, chunk.summary.thread);
        for (enum defs_table table = DEFS_RUN; table < DEFS_TABLE_LIMIT; table++)
            loader_require(loader, table, chunk.highest_id[table]);
    }
    if (chunk.summary.thread >= trace->defs.threads.count)
        return DECODE_DAMAGED;
    vector_push(&trace->chunks,
                (struct listed_chunk){.entry = {piece->offset, piece->end, chunk.summary}});
    return DECODE_OK;
}

static enum decode_result list_mark(struct trace *trace, uint64_t offset, struct cursor *payload)
{
    uint64_t time = cursor_varint(payload);
    if (payload->failed || time >= TIME_LIMIT)
        return DECODE_DAMAGED;
    vector_push(&trace->marks, (struct mark){offset, time});
    return DECODE_OK;
}

static enum decode_result list_chunk(struct trace *trace, struct loader *loader,
                                     struct piece *piece)
{
    switch (piece->header.type) {
    case CHUNK_DEFS:
        return loader ? loader_add_chunk(loader, piece->payload) : DECODE_OK;
    case CHUNK_EVENTS:
        return list_events(trace, loader, piece);
    case CHUNK_MARK:
        return list_mark(trace, piece->offset, &piece->payload);
    case CHUNK_INDEX:
        trace->saw_index = true;
        return DECODE_OK;
    default:
        return piece->header.flags & FLAG_MUST_UNDERSTAND ? DECODE_TOO_NEW : DECODE_OK;
    }
}

bool listing_scan(struct trace *trace, struct loader *loader, struct piece *piece, uint64_t end,
                  struct weft_error *err)
{
    while (piece->end < end && source_next(&trace->events, piece)) {
        enum decode_result result =
            piece->intact ? list_chunk(trace, loader, piece) : DECODE_DAMAGED;
        if (result == DECODE_TOO_NEW)
            return losses_fail_too_new(EVENTS_FILE, piece->offset, err);
        if (result == DECODE_DAMAGED)
            losses_add_damage(trace, EVENTS_FILE, piece->offset, piece->end);
    }
    return true;
}

// The first place from `offset` on where bytes are damaged or missing; UINT64_MAX if none is.
static uint64_t next_damage(const struct trace *trace, const struct damage *damage, size_t count,
                            uint64_t offset)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (damage[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < count)
        return damage[low].offset;
    bool shortened = trace->has_link && trace->events.size < trace->link.events_bytes;
    return shortened && trace->events.size ? trace->events.size : UINT64_MAX;
}

static uint64_t last_mark_before(const struct trace *trace, uint64_t offset)
{
    size_t low = 0, high = trace->marks.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (trace->marks.items[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? trace->marks.items[low - 1].time : 0;
}

static bool can_follow(const struct summary *before, const struct summary *next)
{
    return !before->ends_thread && next->sequence > before->sequence && next->first >= before->last;
}

// A thread with no end went on without events for as long as the file can vouch for that.
static void finish_thread(struct trace *trace, uint32_t thread, struct listed_chunk *last,
                          uint64_t damage_offset)
{
    uint64_t quiet = last_mark_before(trace, damage_offset);
    uint64_t stop = defs_run(&trace->defs)->events_until;
    quiet = stop && stop < quiet ? stop : quiet;
    if (last) {
        last->is_last = true;
        if (last->entry.summary.ends_thread)
            return;
        quiet = quiet > last->entry.summary.last ? quiet : last->entry.summary.last;
        last->quiet_until = quiet;
    }
    if (damage_offset != UINT64_MAX)
        losses_note_events(trace, thread, quiet, UINT64_MAX, damage_offset);
}

void listing_finish(struct trace *trace)
{
    VECTOR(struct damage) damage = {0};
    VECTOR_EACH (place, &trace->damage)
        if (strcmp(place->file, EVENTS_FILE) == 0)
            vector_push(&damage, *place);
    losses_note_damage(trace);

    size_t threads = trace->defs.threads.count, kept = 0;
    WEFT_SCOPED(memory_drop) struct listed_chunk **last = memory_zeroed(threads, sizeof *last);
    VECTOR_EACH (chunk, &trace->chunks) {
        const struct summary *summary = &chunk->entry.summary;
        struct listed_chunk *before = last[summary->thread];
        if (before && !can_follow(&before->entry.summary, summary)) {
            losses_note_events(trace, summary->thread, summary->first, summary->last,
                               chunk->entry.offset);
            continue;
        }
        if (summary->sequence != (before ? before->entry.summary.sequence + 1 : 0)) {
            uint64_t from = before ? before->entry.end : FILE_HEADER_BYTES;
            uint64_t offset = next_damage(trace, damage.items, damage.count, from);
            losses_note_events(trace, summary->thread, before ? before->entry.summary.last : 0,
                               summary->first, offset < chunk->entry.offset ? offset : from);
            if (before)
                before->gap_follows = true;
        }
        last[summary->thread] = &trace->chunks.items[kept];
        trace->chunks.items[kept++] = *chunk;
    }
    trace->chunks.count = kept;

    for (uint32_t thread = 1; thread < threads; thread++) {
        uint64_t from = last[thread] ? last[thread]->entry.end : FILE_HEADER_BYTES;
        finish_thread(trace, thread, last[thread],
                      next_damage(trace, damage.items, damage.count, from));
    }
    vector_fini(&damage);
    trace->listed = true;
}

static bool read_index(struct trace *trace)
{
    struct piece piece;
    if (!trace->link.index_offset ||
        !source_chunk_at(&trace->events, trace->link.index_offset, &piece) ||
        piece.header.type != CHUNK_INDEX ||
        list_mark(trace, piece.offset, &piece.payload) != DECODE_OK)
        return false;
    struct listed_chunk chunk = {0};
    while (cursor_left(&piece.payload)) {
        if (!index_entry_get(&piece.payload, chunk.entry.end, &chunk.entry) ||
            chunk.entry.end > piece.offset ||
            chunk.entry.summary.thread >= trace->defs.threads.count)
            return false;
        vector_push(&trace->chunks, chunk);
    }
    return true;
}

bool listing_require(struct trace *trace, struct weft_error *err)
{
    if (trace->listed)
        return true;
    trace->chunks.count = trace->marks.count = trace->damage.count = 0;
    if (!read_index(trace)) {
        trace->chunks.count = trace->marks.count = 0;
        if (!listing_scan(trace, NULL, &(struct piece){0}, UINT64_MAX, err))
            return false;
    }
    listing_finish(trace);
    return true;
}
