// Chooses the chunks that a window needs, decodes them, and feeds each thread's stream.
#include "format/decoder.h"
#include "trace/merge/merge.h"
#include "trace/stream.h"

#define OPEN_PARTS 16

struct lane {
    struct stream stream;
    size_t first_chunk; // the last one that starts before the window: it gives the state there
    bool in_step;       // the stream's state is the one that the next chunk starts in
};

struct replay {
    struct trace *trace;
    struct sink sink;
    struct decoder decoder;
    struct id_list opening;
    struct lane *lanes; // by thread
    size_t lane_count;
    // Each open region was once an event in the file. This stops a small file from reopening
    // millions of them at every chunk.
    uint64_t reopenings_left;
    struct part *open[OPEN_PARTS]; // of several parts, those that hold a descriptor
    size_t opened;
};

struct visit {
    uint64_t time;
    uint32_t part, chunk;
};

static void replay_fini(struct replay *replay)
{
    for (size_t thread = 0; thread < replay->lane_count; thread++)
        vector_fini(&replay->lanes[thread].stream.open);
    for (size_t i = 0; i < OPEN_PARTS && replay->open[i]; i++)
        source_park(&replay->open[i]->events);
    free(replay->lanes);
    vector_fini(&replay->opening);
    decoder_fini(&replay->decoder);
}

static bool summaries_agree(const struct summary *a, const struct summary *b)
{
    return a->thread == b->thread && a->first == b->first && a->last == b->last &&
           a->sequence == b->sequence && a->ends_thread == b->ends_thread;
}

static enum decode_result play_chunk(struct replay *replay, struct part *part,
                                     const struct index_entry *entry, struct lane *lane)
{
    const struct defs *defs = &part->defs;
    struct stream *stream = &lane->stream;
    struct piece piece;
    if (!source_chunk_at(&part->events, entry->offset, &piece) ||
        piece.header.type != CHUNK_EVENTS || piece.end != entry->end)
        return DECODE_DAMAGED;
    struct event_chunk chunk;
    enum decode_result result = event_chunk_parse(piece.payload, &chunk);
    if (result != DECODE_OK)
        return result;
    struct event_batch batch;
    if (!summaries_agree(&chunk.summary, &entry->summary) ||
        !decoder_events(&replay->decoder, &chunk, defs, &batch))
        return DECODE_DAMAGED;

    if (lane->in_step) {
        if (chunk.opening_depth != stream->open.count || chunk.summary.starts_off != stream->off)
            return DECODE_DAMAGED;
    } else {
        if (chunk.opening_depth > replay->reopenings_left)
            return DECODE_DAMAGED;
        replay->reopenings_left -= chunk.opening_depth;
        if (!decoder_opening(&replay->decoder, &chunk, defs, &replay->opening))
            return DECODE_DAMAGED;
        for (size_t i = 0; part->clock && i < replay->opening.count; i++)
            replay->opening.items[i] = part->ids[DEFS_REGION][replay->opening.items[i]];
        stream_regain(stream, &replay->sink, part_time(part, chunk.summary.first),
                      chunk.summary.starts_off, &replay->opening);
    }
    if (part->clock) {
        batch.thread = stream->thread;
        batch.count = merge_events(part, replay->decoder.events.items, batch.count,
                                   replay->decoder.values.items);
    }
    stream_feed(stream, &replay->sink, &batch);
    return DECODE_OK;
}

static bool hold_open(struct replay *replay, struct part *part, struct weft_error *err)
{
    if (part->events.fd >= 0 || !part->clock)
        return true;
    struct part **slot = &replay->open[replay->opened++ % OPEN_PARTS];
    if (*slot)
        source_park(&(*slot)->events);
    *slot = part;
    return source_resume(&part->events, replay->trace->folder_fd, err);
}

static uint32_t thread_of(const struct part *part, const struct listed_chunk *chunk)
{
    uint32_t own = chunk->entry.summary.thread;
    return part->clock ? part->ids[DEFS_THREAD][own] : own;
}

static bool visit_chunk(struct replay *replay, struct part *part, size_t index,
                        struct weft_error *err)
{
    struct listed_chunk *chunk = &part->chunks.items[index];
    const struct summary *summary = &chunk->entry.summary;
    const struct sink *sink = &replay->sink;
    struct lane *lane = &replay->lanes[thread_of(part, chunk)];
    struct stream *stream = &lane->stream;
    if (index < lane->first_chunk || stream->done)
        return true;
    uint64_t first = part_time(part, summary->first), last = part_time(part, summary->last);
    if (first >= sink->end || (summary->ends_thread && last < sink->begin)) {
        stream_finish(stream, sink, sink->end);
        return true;
    }
    if (!hold_open(replay, part, err))
        return false;
    enum decode_result result =
        chunk->damaged ? DECODE_DAMAGED : play_chunk(replay, part, &chunk->entry, lane);
    if (result == DECODE_TOO_NEW)
        return losses_fail_too_new(part->files.events, chunk->entry.offset, err);
    if (result == DECODE_DAMAGED) {
        if (!chunk->damaged)
            losses_note_events(part, summary->thread, summary->first, summary->last,
                               chunk->entry.offset);
        chunk->damaged = true;
        stream_lose(stream, sink, first);
    } else if (chunk->gap_follows) {
        stream_lose(stream, sink, last);
    }
    lane->in_step = result == DECODE_OK && !chunk->gap_follows;
    if (chunk->is_last)
        stream_finish(stream, sink,
                      summary->ends_thread ? last : part_time(part, chunk->quiet_until));
    return true;
}

static bool prepare_part(struct replay *replay, struct part *part, const bool *threads,
                         struct weft_error *err)
{
    if (!part->listed && (!hold_open(replay, part, err) || !listing_require(part, err)))
        return false;
    replay->reopenings_left += BLOCK_MAX_RATIO * part->events.size;
    for (size_t i = 0; i < part->chunks.count; i++) {
        uint32_t thread = thread_of(part, &part->chunks.items[i]);
        struct lane *lane = &replay->lanes[thread];
        lane->stream.thread = thread;
        lane->stream.done = threads && !threads[thread];
        if (part_time(part, part->chunks.items[i].entry.summary.first) < replay->sink.begin)
            lane->first_chunk = i;
    }
    return true;
}

static int compare_visits(const void *left, const void *right)
{
    const struct visit *a = left, *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    if (a->part != b->part)
        return a->part < b->part ? -1 : 1;
    return (a->chunk > b->chunk) - (a->chunk < b->chunk);
}

static bool visit_by_time(struct replay *replay, struct weft_error *err)
{
    struct trace *trace = replay->trace;
    VECTOR(struct visit) visits = {0};
    for (uint32_t index = 0; index < trace->parts.count; index++) {
        const struct part *part = trace->parts.items[index];
        for (uint32_t chunk = 0; chunk < part->chunks.count; chunk++) {
            uint64_t time = part_time(part, part->chunks.items[chunk].entry.summary.first);
            vector_push(&visits, (struct visit){time, index, chunk});
        }
    }
    vector_sort(&visits, compare_visits);
    bool done = true;
    VECTOR_EACH (visit, &visits)
        done = done && visit_chunk(replay, trace->parts.items[visit->part], visit->chunk, err);
    vector_fini(&visits);
    VECTOR_EACH (part, &trace->parts)
        merge_losses(trace, *part);
    return done;
}

bool replay_parts(struct trace *trace, const struct trace_window *window, trace_consumer *consume,
                  void *state, struct weft_error *err)
{
    WEFT_SCOPED(replay_fini)
    struct replay replay = {
        .trace = trace,
        .sink = {window->begin, window->end, consume, state},
        .lanes = memory_zeroed(trace->defs->threads.count, sizeof(struct lane)),
        .lane_count = trace->defs->threads.count,
        .reopenings_left = EVENT_MAX_DEPTH,
    };
    VECTOR_EACH (part, &trace->parts)
        if (!prepare_part(&replay, *part, window->threads, err))
            return false;
    if (window->begin >= window->end)
        return true;
    if (trace_is_merged(trace))
        return visit_by_time(&replay, err);
    for (size_t i = 0; i < trace->parts.items[0]->chunks.count; i++)
        if (!visit_chunk(&replay, trace->parts.items[0], i, err))
            return false;
    return true;
}
