// Chooses the chunks that a window needs, decodes them, and feeds each thread's stream.
#include "base/parallel.h"
#include "format/decoder.h"
#include "trace/late/late.h"
#include "trace/merge/merge.h"
#include "trace/stream.h"

#include <pthread.h>

#define OPEN_PARTS 16

struct lane {
    struct stream stream;
    size_t first_chunk; // the last one that starts before the window: it gives the state there
    size_t reader;
    uint64_t events;
    bool in_step; // the stream's state is the one that the next chunk starts in
};

struct visit {
    uint64_t time;
    uint32_t part, chunk;
};

// What all readers of one replay share. Each thread's lane belongs to one of them.
struct schedule {
    struct trace *trace;
    struct lane *lanes; // by thread
    VECTOR(struct visit) visits;
    struct replay *readers;
    size_t reader_count;
    trace_keeper *keep;   // may be NULL
    pthread_mutex_t lock; // over the notes of losses
};

struct replay { // one reader
    struct schedule *schedule;
    struct sink sink;
    struct decoder decoder;
    struct id_list opening;
    uint64_t events; // that it has been given
    // Each open region was once an event in the file. This stops a small file from reopening
    // millions of them at every chunk.
    uint64_t reopenings_left;
    struct {
        const struct part *part;
        struct source events;
    } open[OPEN_PARTS];
    size_t opened;
    bool failed;
    struct weft_error error;
};

static void close_source(struct source *source, const struct part *part)
{
    if (part && source->fd == part->events.fd)
        buffer_fini(&source->window);
    else if (part)
        source_park(source);
}

static void schedule_fini(struct schedule *schedule)
{
    for (size_t thread = 0; thread < schedule->trace->defs->threads.count; thread++)
        vector_fini(&schedule->lanes[thread].stream.open);
    for (size_t index = 0; index < schedule->reader_count; index++) {
        struct replay *replay = &schedule->readers[index];
        for (size_t i = 0; i < OPEN_PARTS; i++)
            close_source(&replay->open[i].events, replay->open[i].part);
        vector_fini(&replay->opening);
        decoder_fini(&replay->decoder);
    }
    free(schedule->readers);
    free(schedule->lanes);
    vector_fini(&schedule->visits);
}

static bool summaries_agree(const struct summary *a, const struct summary *b)
{
    return a->thread == b->thread && a->first == b->first && a->last == b->last &&
           a->sequence == b->sequence && a->ends_thread == b->ends_thread;
}

static enum decode_result play_chunk(struct replay *replay, struct part *part,
                                     struct source *source, const struct index_entry *entry,
                                     struct lane *lane)
{
    const struct defs *defs = &part->defs;
    struct stream *stream = &lane->stream;
    struct piece piece;
    if (!source_chunk_at(source, entry->offset, &piece) || piece.header.type != CHUNK_EVENTS ||
        piece.end != entry->end)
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
    if (replay->schedule->trace->renumbering)
        renumbering_apply(replay->schedule->trace->renumbering, &batch,
                          replay->decoder.values.items);
    stream_feed(stream, &replay->sink, &batch);
    if (replay->schedule->keep)
        replay->schedule->keep(replay->sink.state, &replay->decoder);
    return DECODE_OK;
}

// A reader has a buffer of its own for each part, and only a few of several parts are open.
static struct source *source_of(struct replay *replay, const struct part *part,
                                struct weft_error *err)
{
    for (size_t i = 0; i < OPEN_PARTS; i++)
        if (replay->open[i].part == part)
            return &replay->open[i].events;
    size_t slot = replay->opened++ % OPEN_PARTS;
    struct source *source = &replay->open[slot].events;
    close_source(source, replay->open[slot].part);
    replay->open[slot].part = part;
    *source = part->events;
    source->window = (struct buffer){0};
    return source_resume(source, replay->schedule->trace->folder_fd, err) ? source : NULL;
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
    struct schedule *schedule = replay->schedule;
    struct lane *lane = &schedule->lanes[thread_of(part, chunk)];
    struct stream *stream = &lane->stream;
    if (&schedule->readers[lane->reader] != replay || index < lane->first_chunk || stream->done)
        return true;
    uint64_t first = part_time(part, summary->first), last = part_time(part, summary->last);
    if (first >= sink->end || (summary->ends_thread && last < sink->begin)) {
        stream_finish(stream, sink, sink->end);
        return true;
    }
    struct source *source = source_of(replay, part, err);
    if (!source)
        return false;
    enum decode_result result =
        chunk->damaged ? DECODE_DAMAGED : play_chunk(replay, part, source, &chunk->entry, lane);
    if (result == DECODE_TOO_NEW)
        return losses_fail_too_new(part->files.events, chunk->entry.offset, err);
    if (result == DECODE_DAMAGED) {
        pthread_mutex_lock(&schedule->lock);
        if (!chunk->damaged)
            losses_note_events(part, summary->thread, summary->first, summary->last,
                               chunk->entry.offset);
        pthread_mutex_unlock(&schedule->lock);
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

static bool list_chunks(struct trace *trace, struct part *part, struct weft_error *err)
{
    if (part->listed)
        return true;
    bool is_parked = part->events.fd < 0;
    bool done = source_resume(&part->events, trace->folder_fd, err) && listing_require(part, err);
    if (is_parked)
        source_park(&part->events);
    return done;
}

static void plan_part(struct schedule *schedule, uint32_t index, const struct trace_window *window)
{
    const struct part *part = schedule->trace->parts.items[index];
    for (uint32_t i = 0; i < part->chunks.count; i++) {
        const struct summary *summary = &part->chunks.items[i].entry.summary;
        uint32_t thread = thread_of(part, &part->chunks.items[i]);
        uint64_t time = part_time(part, summary->first);
        struct lane *lane = &schedule->lanes[thread];
        lane->stream.thread = thread;
        lane->stream.done = window->threads && !window->threads[thread];
        if (time < window->begin)
            lane->first_chunk = i;
        else if (time < window->end && !lane->stream.done)
            lane->events += summary->count;
        vector_push(&schedule->visits, (struct visit){time, index, i});
    }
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

// Each thread goes to the reader that has the fewest events so far.
static void share_threads(struct schedule *schedule)
{
    for (size_t thread = 0; thread < schedule->trace->defs->threads.count; thread++) {
        struct lane *lane = &schedule->lanes[thread];
        for (size_t index = 1; index < schedule->reader_count; index++)
            if (schedule->readers[index].events < schedule->readers[lane->reader].events)
                lane->reader = index;
        schedule->readers[lane->reader].events += lane->events;
    }
}

static void read_share(void *state, size_t index)
{
    struct schedule *schedule = state;
    struct replay *replay = &schedule->readers[index];
    VECTOR_EACH (visit, &schedule->visits)
        replay->failed =
            replay->failed || !visit_chunk(replay, schedule->trace->parts.items[visit->part],
                                           visit->chunk, &replay->error);
}

static bool read_shares(struct trace *trace, const struct trace_window *window,
                        trace_consumer *consume, trace_keeper *keep, void *const *states,
                        size_t count, struct weft_error *err)
{
    WEFT_SCOPED(schedule_fini)
    struct schedule schedule = {
        .trace = trace,
        .lanes = memory_zeroed(trace->defs->threads.count, sizeof(struct lane)),
        .readers = memory_zeroed(count, sizeof(struct replay)),
        .reader_count = count,
        .keep = keep,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    uint64_t reopenings = EVENT_MAX_DEPTH;
    for (uint32_t index = 0; index < trace->parts.count; index++) {
        if (!list_chunks(trace, trace->parts.items[index], err))
            return false;
        reopenings += BLOCK_MAX_RATIO * trace->parts.items[index]->events.size;
        plan_part(&schedule, index, window);
    }
    if (window->begin >= window->end)
        return true;
    for (size_t i = 0; i < count; i++)
        schedule.readers[i] =
            (struct replay){.schedule = &schedule,
                            .sink = {window->begin, window->end, consume, states[i]},
                            .reopenings_left = reopenings};
    share_threads(&schedule);
    if (trace_is_merged(trace))
        vector_sort(&schedule.visits, compare_visits);
    parallel_run(count, read_share, &schedule);
    if (trace_is_merged(trace))
        VECTOR_EACH (part, &trace->parts)
            merge_losses(trace, *part);
    for (size_t i = 0; i < count; i++) {
        if (schedule.readers[i].failed) {
            *err = schedule.readers[i].error;
            return false;
        }
    }
    return true;
}

bool replay_parts_shared(struct trace *trace, const struct trace_window *window,
                         trace_consumer *consume, void *const *states, size_t count,
                         struct weft_error *err)
{
    return read_shares(trace, window, consume, NULL, states, count, err);
}

bool trace_replay_keeping(struct trace *trace, const struct trace_window *window,
                          trace_consumer *consume, trace_keeper *keep, void *state,
                          struct weft_error *err)
{
    return trace_align(trace, err) && read_shares(trace, window, consume, keep, &state, 1, err);
}

bool replay_parts(struct trace *trace, const struct trace_window *window, trace_consumer *consume,
                  void *state, struct weft_error *err)
{
    return replay_parts_shared(trace, window, consume, &state, 1, err);
}

static bool chunk_has(struct part *part, const struct index_entry *entry, uint32_t first,
                      uint32_t last)
{
    struct piece piece;
    struct event_chunk chunk;
    if (!source_chunk_at(&part->events, entry->offset, &piece) ||
        piece.header.type != CHUNK_EVENTS || event_chunk_parse(piece.payload, &chunk) != DECODE_OK)
        return false; // a replay will tell of that
    while (first <= last && !chunk.stored_fields[first])
        first++;
    return first <= last;
}

bool trace_find_threads_with(struct trace *trace, uint32_t first, uint32_t last, bool *threads,
                             struct weft_error *err)
{
    VECTOR_EACH (part, &trace->parts) {
        bool is_parked = (*part)->events.fd < 0;
        if (!list_chunks(trace, *part, err) ||
            !source_resume(&(*part)->events, trace->folder_fd, err))
            return false;
        VECTOR_EACH (chunk, &(*part)->chunks) {
            bool *has = &threads[thread_of(*part, chunk)];
            *has = *has || chunk_has(*part, &chunk->entry, first, last);
        }
        if (is_parked)
            source_park(&(*part)->events);
    }
    return true;
}
