// Finds the chunks of events: from the index, or by scanning the file.
#include "format/decoder.h"
#include "trace/reader.h"

static enum decode_result list_events(struct part *part, struct loader *loader,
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
    if (chunk.summary.thread >= part->defs.threads.count)
        return DECODE_DAMAGED;
    vector_push(&part->chunks,
                (struct listed_chunk){.entry = {piece->offset, piece->end, chunk.summary}});
    return DECODE_OK;
}

static enum decode_result list_mark(struct part *part, uint64_t offset, struct cursor *payload)
{
    uint64_t time = cursor_varint(payload);
    if (payload->failed || time >= TIME_LIMIT)
        return DECODE_DAMAGED;
    vector_push(&part->marks, (struct mark){offset, time});
    return DECODE_OK;
}

static enum decode_result list_chunk(struct part *part, struct loader *loader, struct piece *piece)
{
    switch (piece->header.type) {
    case CHUNK_DEFS:
        return loader ? loader_add_chunk(loader, piece->payload) : DECODE_OK;
    case CHUNK_EVENTS:
        return list_events(part, loader, piece);
    case CHUNK_MARK:
        return list_mark(part, piece->offset, &piece->payload);
    case CHUNK_INDEX:
        part->saw_index = true;
        return DECODE_OK;
    default:
        return piece->header.flags & FLAG_MUST_UNDERSTAND ? DECODE_TOO_NEW : DECODE_OK;
    }
}

bool listing_scan(struct part *part, struct loader *loader, struct piece *piece, uint64_t end,
                  struct weft_error *err)
{
    while (piece->end < end && source_next(&part->events, piece)) {
        enum decode_result result =
            piece->intact ? list_chunk(part, loader, piece) : DECODE_DAMAGED;
        if (result == DECODE_TOO_NEW)
            return losses_fail_too_new(part->files.events, piece->offset, err);
        if (result == DECODE_DAMAGED)
            losses_add_damage(part, part->files.events, piece->offset, piece->end);
    }
    return true;
}

// The first place from `offset` on where bytes are damaged or missing; UINT64_MAX if none is.
static uint64_t next_damage(const struct part *part, const struct damage *damage, size_t count,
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
    bool shortened = part->has_link && part->events.size < part->link.events_bytes;
    return shortened && part->events.size ? part->events.size : UINT64_MAX;
}

static uint64_t last_mark_before(const struct part *part, uint64_t offset)
{
    size_t low = 0, high = part->marks.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (part->marks.items[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? part->marks.items[low - 1].time : 0;
}

static bool can_follow(const struct summary *before, const struct summary *next)
{
    return !before->ends_thread && next->sequence > before->sequence && next->first >= before->last;
}

// A thread with no end went on without events for as long as the file can vouch for that.
static void finish_thread(struct part *part, uint32_t thread, struct listed_chunk *last,
                          uint64_t damage_offset)
{
    uint64_t quiet = last_mark_before(part, damage_offset);
    uint64_t stop = defs_run(&part->defs)->events_until;
    quiet = stop && stop < quiet ? stop : quiet;
    if (last) {
        last->is_last = true;
        if (last->entry.summary.ends_thread)
            return;
        quiet = quiet > last->entry.summary.last ? quiet : last->entry.summary.last;
        last->quiet_until = quiet;
    }
    if (damage_offset != UINT64_MAX)
        losses_note_events(part, thread, quiet, UINT64_MAX, damage_offset);
}

void listing_finish(struct part *part)
{
    VECTOR(struct damage) damage = {0};
    VECTOR_EACH (place, &part->damage)
        if (strcmp(place->file, part->files.events) == 0)
            vector_push(&damage, *place);
    losses_note_damage(part);

    size_t threads = part->defs.threads.count, kept = 0;
    WEFT_SCOPED(memory_drop) struct listed_chunk **last = memory_zeroed(threads, sizeof *last);
    VECTOR_EACH (chunk, &part->chunks) {
        const struct summary *summary = &chunk->entry.summary;
        struct listed_chunk *before = last[summary->thread];
        if (before && !can_follow(&before->entry.summary, summary)) {
            losses_note_events(part, summary->thread, summary->first, summary->last,
                               chunk->entry.offset);
            continue;
        }
        if (summary->sequence != (before ? before->entry.summary.sequence + 1 : 0)) {
            uint64_t from = before ? before->entry.end : FILE_HEADER_BYTES;
            uint64_t offset = next_damage(part, damage.items, damage.count, from);
            losses_note_events(part, summary->thread, before ? before->entry.summary.last : 0,
                               summary->first, offset < chunk->entry.offset ? offset : from);
            if (before)
                before->gap_follows = true;
        }
        last[summary->thread] = &part->chunks.items[kept];
        part->chunks.items[kept++] = *chunk;
    }
    part->chunks.count = kept;

    for (uint32_t thread = 1; thread < threads; thread++) {
        uint64_t from = last[thread] ? last[thread]->entry.end : FILE_HEADER_BYTES;
        finish_thread(part, thread, last[thread],
                      next_damage(part, damage.items, damage.count, from));
    }
    vector_fini(&damage);
    part->listed = true;
}

static bool read_index(struct part *part)
{
    struct piece piece;
    if (!part->link.index_offset ||
        !source_chunk_at(&part->events, part->link.index_offset, &piece) ||
        piece.header.type != CHUNK_INDEX ||
        list_mark(part, piece.offset, &piece.payload) != DECODE_OK)
        return false;
    struct listed_chunk chunk = {0};
    while (cursor_left(&piece.payload)) {
        if (!index_entry_get(&piece.payload, chunk.entry.end, &chunk.entry) ||
            chunk.entry.end > piece.offset ||
            chunk.entry.summary.thread >= part->defs.threads.count)
            return false;
        vector_push(&part->chunks, chunk);
    }
    return true;
}

bool listing_require(struct part *part, struct weft_error *err)
{
    if (part->listed)
        return true;
    part->chunks.count = part->marks.count = part->damage.count = 0;
    if (!read_index(part)) {
        part->chunks.count = part->marks.count = 0;
        if (!listing_scan(part, NULL, &(struct piece){0}, UINT64_MAX, err))
            return false;
    }
    listing_finish(part);
    return true;
}
