#include "trace/stream.h"

static const uint64_t no_fields[RECORD_MAX_FIELDS];

typedef void batch_taker(struct stream *, const struct sink *, const struct event_batch *);

// Passes on `count` events of one kind and time, with these regions if any.
static void make_up(batch_taker *take, struct stream *stream, const struct sink *sink,
                    uint32_t kind, uint64_t time, size_t count, const uint32_t *regions)
{
    struct event events[TRACE_MADE_UP_EVENTS];
    for (size_t done = 0; done < count;) {
        struct event_batch batch = {stream->thread, 0, events, no_fields};
        for (; done < count && batch.count < TRACE_MADE_UP_EVENTS; done++)
            events[batch.count++] = (struct event){time, kind, regions ? regions[done] : 0};
        take(stream, sink, &batch);
    }
}

static void hand_over(struct stream *stream, const struct sink *sink,
                      const struct event_batch *batch)
{
    (void)stream;
    sink->consume(sink->state, batch);
}

static void show_start(struct stream *stream, const struct sink *sink, uint64_t time)
{
    make_up(hand_over, stream, sink, EVENT_THREAD_BEGIN, time, 1, NULL);
    make_up(hand_over, stream, sink, EVENT_MEASURE_OFF, time, stream->off, NULL);
    make_up(hand_over, stream, sink, EVENT_RESUME, time, stream->open.count, stream->open.items);
    stream->visible = true;
}

static void retire(struct stream *stream)
{
    stream->done = true;
    vector_fini(&stream->open);
}

void stream_finish(struct stream *stream, const struct sink *sink, uint64_t time)
{
    if (!stream->done && stream->alive && (stream->visible || time > sink->begin)) {
        time = time < sink->end ? time : sink->end;
        if (!stream->visible)
            show_start(stream, sink, sink->begin);
        make_up(hand_over, stream, sink, EVENT_SUSPEND, time, stream->open.count, NULL);
        make_up(hand_over, stream, sink, EVENT_MEASURE_ON, time, stream->off, NULL);
        make_up(hand_over, stream, sink, EVENT_THREAD_END, time, 1, NULL);
    }
    retire(stream);
}

static void follow(struct stream *stream, const struct event *events, size_t count)
{
    _Static_assert(EVENT_ENTER == 0 && EVENT_LEAVE == 1 && EVENT_RESUME == 2 && EVENT_SUSPEND == 3,
                   "even kinds open a region, and odd ones close it");
    vector_reserve(&stream->open, stream->open.count + 1);
    size_t depth = stream->open.count, room = stream->open.capacity;
    uint32_t *open = stream->open.items;
    for (const struct event *event = events; event < events + count; event++) {
        if (__builtin_expect(event->kind <= EVENT_SUSPEND, 1)) {
            open[depth] = event->id; // no branch: closing writes above the top
            depth += 1 - 2 * (size_t)(event->kind & 1);
            if (__builtin_expect(depth == room, 0)) {
                vector_reserve(&stream->open, depth + 1);
                open = stream->open.items;
                room = stream->open.capacity;
            }
        } else if (event->kind == EVENT_MEASURE_OFF || event->kind == EVENT_MEASURE_ON) {
            stream->off = event->kind == EVENT_MEASURE_OFF;
        }
    }
    stream->open.count = depth;
    stream->alive |= count > 0;
}

static size_t count_before(const struct event_batch *batch, uint64_t time)
{
    size_t low = 0, high = batch->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (batch->events[middle].time < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void stream_feed(struct stream *stream, const struct sink *sink, const struct event_batch *batch)
{
    if (stream->done || !batch->count)
        return;
    size_t first = count_before(batch, sink->begin), end = count_before(batch, sink->end);
    follow(stream, batch->events, first);
    if (first < end) {
        struct event_batch inside = {stream->thread, end - first, batch->events + first,
                                     batch->fields};
        if (!stream->visible && inside.events->kind != EVENT_THREAD_BEGIN)
            show_start(stream, sink, stream->alive ? sink->begin : inside.events->time);
        stream->visible = true;
        follow(stream, inside.events, inside.count);
        hand_over(stream, sink, &inside);
    }
    if (end < batch->count)
        stream_finish(stream, sink, sink->end);
    else if (batch->events[end - 1].kind == EVENT_THREAD_END)
        retire(stream);
}

void stream_lose(struct stream *stream, const struct sink *sink, uint64_t time)
{
    make_up(stream_feed, stream, sink, EVENT_SUSPEND, time, stream->open.count, NULL);
    make_up(stream_feed, stream, sink, EVENT_MEASURE_OFF, time, !stream->off, NULL);
}

void stream_regain(struct stream *stream, const struct sink *sink, uint64_t time, bool off,
                   const struct id_list *open)
{
    uint32_t change = off ? EVENT_MEASURE_OFF : EVENT_MEASURE_ON;
    make_up(stream_feed, stream, sink, change, time, stream->off != off, NULL);
    make_up(stream_feed, stream, sink, EVENT_RESUME, time, open->count, open->items);
}
