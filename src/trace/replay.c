// Chooses the chunks that a window needs, decodes them, and feeds each thread's stream.
#include "format/decoder.h"
#include "trace/reader.h"
#include "trace/stream.h"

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
};

static void replay_fini(struct replay *replay)
{
    for (size_t thread = 0; thread < replay->lane_count; thread++)
        vector_fini(&replay->lanes[thread].stream.open);
    free(replay->lanes);
    vector_fini(&replay->opening);
    decoder_fini(&replay->decoder);
}

static bool summaries_agree(const struct summary *a, const struct summary *b)
{
    return a->thread == b->thread && a->first == b->first && a->last == b->last &&
           a->sequence == b->sequence && a->ends_thread == b->ends_thread;
}

static enum decode_result play_chunk(struct replay *replay, const struct index_entry *entry,
                                     struct lane *lane)
{
    const struct defs *defs = &replay->trace->defs;
    struct stream *stream = &lane->stream;
    struct piece piece;
    if (!source_chunk_at(&replay->trace->events, entry->offset, &piece) ||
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
        stream_regain(stream, &replay->sink, chunk.summary.first, chunk.summary.starts_off,
                      &replay->opening);
    }
    stream_feed(stream, &replay->sink, &batch);
    return DECODE_OK;
}

static bool visit_chunk(struct replay *replay, struct listed_chunk *chunk, struct lane *lane,
                        struct weft_error *err)
{
    const struct summary *summary = &chunk->entry.summary;
    const struct sink *sink = &replay->sink;
    struct stream *stream = &lane->stream;
    if (summary->first >= sink->end || (summary->ends_thread && summary->last < sink->begin)) {
        stream_finish(stream, sink, sink->end);
        return true;
    }
    enum decode_result result =
        chunk->damaged ? DECODE_DAMAGED : play_chunk(replay, &chunk->entry, lane);
    if (result == DECODE_TOO_NEW)
        return losses_fail_too_new(EVENTS_FILE, chunk->entry.offset, err);
    if (result == DECODE_DAMAGED) {
        if (!chunk->damaged)
            losses_note_events(replay->trace, summary->thread, summary->first, summary->last,
                               chunk->entry.offset);
        chunk->damaged = true;
        stream_lose(stream, sink, summary->first);
    } else if (chunk->gap_follows) {
        stream_lose(stream, sink, summary->last);
    }
    lane->in_step = result == DECODE_OK && !chunk->gap_follows;
    if (chunk->is_last)
        stream_finish(stream, sink, summary->ends_thread ? summary->last : chunk->quiet_until);
    return true;
}

bool trace_replay(struct trace *trace, const struct trace_window *window, trace_consumer *consume,
                  void *state, struct weft_error *err)
{
    if (!listing_require(trace, err))
        return false;
    if (window->begin >= window->end)
        return true;
    WEFT_SCOPED(replay_fini)
    struct replay replay = {
        .trace = trace,
        .sink = {window->begin, window->end, consume, state},
        .lanes = memory_zeroed(trace->defs.threads.count, sizeof(struct lane)),
        .lane_count = trace->defs.threads.count,
        .reopenings_left = EVENT_MAX_DEPTH + BLOCK_MAX_RATIO * trace->events.size,
    };
    for (size_t i = 0; i < trace->chunks.count; i++) {
        const struct summary *summary = &trace->chunks.items[i].entry.summary;
        replay.lanes[summary->thread].stream.thread = summary->thread;
        if (summary->first < window->begin)
            replay.lanes[summary->thread].first_chunk = i;
    }
    for (size_t i = 0; i < trace->chunks.count; i++) {
        struct listed_chunk *chunk = &trace->chunks.items[i];
        uint32_t thread = chunk->entry.summary.thread;
        struct lane *lane = &replay.lanes[thread];
        if (i < lane->first_chunk || lane->stream.done ||
            (window->threads && !window->threads[thread]))
            continue;
        if (!visit_chunk(&replay, chunk, lane, err))
            return false;
    }
    return true;
}
