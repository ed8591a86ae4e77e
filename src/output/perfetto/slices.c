// The replay, and the slices that stand for regions.
#include "analysis/results.h"
#include "output/perfetto/reel.h"

static struct mark mark_of_region(struct reel *reel, uint32_t region)
{
    const struct def_region *row = &reel->defs->regions.items[region];
    struct mark mark = {MARK_BEGIN, .name = reel_intern_region_name(reel, region)};
    mark.category = reel_intern(reel, INTERNED_CATEGORY, model_word(row->model));
    mark.source = reel_intern_source(reel, row->site);
    return mark;
}

static void prepare_look(struct reel *reel, uint32_t region)
{
    struct mark mark = mark_of_region(reel, region);
    struct look *look = &reel->looks[region];
    uint8_t *at = proto_number(look->bytes, MARK_TYPE, MARK_BEGIN);
    at = proto_number(at, MARK_NAME_IID, mark.name);
    at = proto_number(at, MARK_CATEGORY_IIDS, mark.category);
    if (mark.source)
        at = proto_number(at, MARK_SOURCE_LOCATION_IID, mark.source);
    look->size = (uint8_t)(at - look->bytes);
}

// Returns whether it is to be written.
static inline bool push(struct reel *reel, struct strip *strip, struct slice slice)
{
    vector_push(&strip->open, slice);
    reel->too_deep += strip->open.count > MAX_SLICE_DEPTH;
    return strip->open.count <= MAX_SLICE_DEPTH;
}

static inline void enter(struct reel *reel, uint32_t id, uint64_t time, uint32_t region)
{
    const struct look *look = &reel->looks[region];
    if (!push(reel, &reel->strips[id], (struct slice){time, .region = region}))
        return;
    if (!look->size)
        prepare_look(reel, region);
    struct open_event event = reel_open_event(reel, time, true);
    uint8_t *at = proto_number(event.fields, MARK_TRACK_UUID, id);
    memcpy(at, look, sizeof *look);
    reel_close_event(reel, event, at + look->size);
}

static inline void leave(struct reel *reel, uint32_t id, uint64_t time, bool returns)
{
    struct strip *strip = &reel->strips[id];
    if (!strip->open.count || strip->open.count-- > MAX_SLICE_DEPTH)
        return;
    struct open_event event = reel_open_event(reel, time, false);
    uint8_t *at = proto_number(event.fields, MARK_TRACK_UUID, id);
    reel_close_event(reel, event, proto_number(at, MARK_TYPE, MARK_END));
    uint32_t waker = strip->open.items[strip->open.count].waker;
    if (waker && returns)
        reel_add_wake(reel, id, waker, time);
}

static void annotate(struct reel *reel, struct mark *mark, enum word_id name,
                     enum annotation_type type, uint64_t value)
{
    mark_annotate(mark, reel->words[name], type, value);
}

static void begin_slice(struct reel *reel, uint32_t id, struct mark *mark, struct slice slice)
{
    mark->time = slice.began;
    mark->uuid = id;
    if (push(reel, &reel->strips[id], slice))
        reel_put_mark(reel, mark);
}

static void resume(struct reel *reel, uint32_t id, uint64_t time, uint32_t region)
{
    struct mark mark = mark_of_region(reel, region);
    annotate(reel, &mark, WORD_RESUMED, ANNOTATION_BOOL, 1);
    begin_slice(reel, id, &mark, (struct slice){time, .region = region});
}

static void add_untimed_call(struct reel *reel, uint32_t id, uint64_t time, uint32_t region)
{
    struct mark mark = mark_of_region(reel, region);
    mark.type = MARK_INSTANT;
    mark.time = time;
    mark.uuid = id;
    reel_put_mark(reel, &mark);
}

static void begin_pause(struct reel *reel, uint32_t id, uint64_t time)
{
    struct mark mark = {MARK_BEGIN, .name = reel_intern(reel, INTERNED_NAME, "(not measured)")};
    mark.category = reel_intern(reel, INTERNED_CATEGORY, model_word(MODEL_TOOL));
    begin_slice(reel, id, &mark, (struct slice){.began = time});
}

static uint32_t intern_label(struct reel *reel, struct track_label label)
{
    uint64_t key = track_label_key(label);
    uint32_t iid = (uint32_t)map_get(&reel->interned, key);
    if (!iid) {
        WEFT_SCOPED(memory_drop) char *text = track_label_text(&reel->tracks, label);
        iid = reel_intern(reel, INTERNED_NAME, text);
        map_put(&reel->interned, key, iid);
    }
    return iid;
}

static void describe_life(struct reel *reel, struct mark *mark,
                          const struct record_TRACK_LIFE *life)
{
    annotate(reel, mark, WORD_TASK, ANNOTATION_NUMBER, life->task);
    if (life->name)
        annotate(reel, mark, WORD_NAME, ANNOTATION_STRING,
                 reel_intern(reel, INTERNED_STRING, reel->defs->texts.items[life->name].text));
    if (life->parent)
        annotate(reel, mark, WORD_PARENT, ANNOTATION_NUMBER, life->parent);
    mark->source = reel_intern_source(reel, life->site);
}

static void begin_of_tasks(struct reel *reel, const struct event_batch *batch,
                           const struct event *event, uint64_t time)
{
    struct slice slice = {.began = time};
    struct mark mark = {MARK_BEGIN, .category = reel->category_of_tasks};
    mark.name = intern_label(reel, track_label_of(&reel->tracks, batch, event));
    const struct record_TRACK_AWAY *away = EVENT_FIELDS(batch, event, TRACK_AWAY);
    if (event->kind == TRACK_LIFE) {
        describe_life(reel, &mark, EVENT_FIELDS(batch, event, TRACK_LIFE));
    } else if (event->kind == TRACK_RUN) {
        annotate(reel, &mark, WORD_TASK, ANNOTATION_NUMBER,
                 EVENT_FIELDS(batch, event, TRACK_RUN)->task);
    } else if (away->is_woken && away->waker) {
        annotate(reel, &mark, WORD_WOKEN_BY, ANNOTATION_NUMBER, away->waker);
        slice.waker = tracks_find(&reel->tracks, reel_process(reel, batch->thread), away->waker);
    }
    if (batch->fields[event->id])
        annotate(reel, &mark, WORD_RESUMED, ANNOTATION_BOOL, 1);
    begin_slice(reel, batch->thread, &mark, slice);
}

static void add_other(struct reel *reel, const struct event_batch *batch, const struct event *event,
                      uint64_t time)
{
    uint32_t id = batch->thread;
    switch (event->kind) {
    case EVENT_RESUME:
        resume(reel, id, time, event->id);
        break;
    case EVENT_CALL:
        add_untimed_call(reel, id, time, event->id);
        break;
    case EVENT_MEASURE_OFF:
        begin_pause(reel, id, time);
        break;
    case EVENT_MEASURE_ON:
        leave(reel, id, time, false);
        break;
    case TRACK_LIFE:
    case TRACK_RUN:
    case TRACK_AWAY:
        begin_of_tasks(reel, batch, event, time);
        break;
    case EVENT_THREAD_END:
        while (reel->strips[id].open.count) // a pause may last to the end
            leave(reel, id, time, false);
        reel_add_instant(reel, batch, event, time);
        vector_fini(&reel->strips[id].open);
        vector_fini(&reel->strips[id].callers);
        break;
    default:
        reel_add_instant(reel, batch, event, time);
        reel_add_counts(reel, batch, event, time);
    }
}

static void add_events(void *state, const struct event_batch *batch)
{
    struct reel *reel = state;
    uint32_t id = batch->thread;
    if (!batch->count || tracks_failed(&reel->tracks))
        return;
    if (!reel->strips[id].has_begun) {
        reel->strips[id].has_begun = true;
        reel->job->threads += id < reel->defs->threads.count;
        reel_track(reel, id);
        reel_set_hooks(reel, id, reel_time(reel, batch->events->time),
                       reel->tracks.all.items[id].groups_out);
    }
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        uint64_t time = reel_time(reel, event->time);
        if (event->kind == EVENT_ENTER)
            enter(reel, id, time, event->id);
        else if (event->kind == EVENT_LEAVE || event->kind == EVENT_SUSPEND)
            leave(reel, id, time, event->kind == EVENT_LEAVE);
        else
            add_other(reel, batch, event, time);
    }
}

void reel_add_tracks(struct reel *reel)
{
    static const char *const words[WORD_LIMIT] = {
        [WORD_RESUMED] = "resumed", [WORD_TASK] = "task",         [WORD_NAME] = "name",
        [WORD_PARENT] = "parent",   [WORD_WOKEN_BY] = "woken_by",
    };
    for (size_t i = 0; i < WORD_LIMIT; i++)
        reel->words[i] = reel_intern(reel, INTERNED_ANNOTATION_NAME, words[i]);
    reel->category_of_tasks = reel_intern(reel, INTERNED_CATEGORY, model_word(MODEL_TASKS));
    tracks_replay(&reel->tracks, NULL, add_events, reel);
}
