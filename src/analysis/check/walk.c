// The replay: follows each thread's calls, and turns its records into steps.
#include "analysis/check/inspection.h"

#define MOST_PATHS (1u << 20) // later calls have their caller's path

struct walk {
    struct inspection *inspection;
    struct walker *walkers; // by thread
    struct matcher *matcher;
};

static uint32_t path_below(struct inspection *inspection, uint32_t parent, uint32_t region)
{
    uint64_t key = (uint64_t)parent << 32 | region;
    uint32_t path = (uint32_t)map_get(&inspection->path_ids, key);
    if (path || inspection->paths.count == MOST_PATHS)
        return path ? path : parent;
    vector_push(&inspection->paths, (struct path){parent, region});
    map_put(&inspection->path_ids, key, inspection->paths.count - 1);
    return (uint32_t)inspection->paths.count - 1;
}

struct scene walk_scene(struct inspection *inspection, struct walker *walker, uint64_t time)
{
    struct open_call *calls = walker->calls.items;
    size_t count = walker->calls.count, known = count;
    while (known && !calls[known - 1].path)
        known--;
    for (; known < count; known++)
        calls[known].path =
            path_below(inspection, known ? calls[known - 1].path : 0, calls[known].region);
    struct open_call top = count ? calls[count - 1] : (struct open_call){0};
    return (struct scene){time, walker->thread, top.region, 0, top.path};
}

void walk_put(struct inspection *inspection, const struct step *step)
{
    size_t size = offsetof(struct step, fields) + step->field_count * sizeof *step->fields;
    memcpy(braid_add(&inspection->braid, step->at.thread, step->at.time, size), step, size);
}

static void open_call(struct inspection *inspection, struct walker *walker,
                      const struct event *event)
{
    uint64_t model = inspection->defs->regions.items[event->id].model;
    uint32_t models = walker->calls.count ? vector_last(&walker->calls)->models : 0;
    inspection->lacks.entered[event->id] = true;
    // Global Arrays has no records: those of the layer below are its own.
    models |= model_communicates(model) && model != MODEL_GA ? 1u << model : 0;
    vector_push(&walker->calls, (struct open_call){.began = event->time,
                                                   .region = event->id,
                                                   .models = models,
                                                   .resumed = event->kind != EVENT_ENTER});
}

// A bit for each phase in which some check needs the record.
static unsigned phases_of(const struct inspection *inspection, const struct walker *walker,
                          uint32_t kind, const uint64_t *fields)
{
    enum {
        BEGIN = 1 << PHASE_BEGIN,
        END = 1 << PHASE_END
    };
    uint32_t models = walker->calls.count ? vector_last(&walker->calls)->models : 0;
    bool is_inner = models & (models - 1);
    unsigned orders = inspection->races ? BEGIN | END : 0;
    // The locks and atomics that carry out an outer model's access order nothing of the program's.
    unsigned accesses = is_inner ? 0 : orders, requests = inspection->requests ? END : 0;
    switch (kind) {
    case EVENT_LOCK_ASK:
    case EVENT_LOCK_HOLD:
    case EVENT_LOCK_RELEASE:
    case EVENT_LOCK_RENEW:
    case EVENT_UNTRACED:
    case EVENT_HOOKS_OUT:
    case EVENT_HOOKS_IN:
    case EVENT_MEASURE_OFF:
    case EVENT_THREAD_END:
        return inspection->locks ? END : 0;
    case EVENT_SEND:
        return (orders & BEGIN) |
               (!is_inner && ((const struct record_SEND *)fields)->request ? requests : 0);
    case EVENT_RECEIVE_POST:
        return is_inner ? 0 : requests;
    case EVENT_RECEIVE:
    case EVENT_REQUEST_END:
        return (orders & END) | requests;
    case EVENT_COLLECTIVE:
        return orders |
               (!is_inner && ((const struct record_COLLECTIVE *)fields)->request ? requests : 0);
    case EVENT_RMA_ACCESS:
        return accesses |
               (!is_inner && ((const struct record_RMA_ACCESS *)fields)->request ? requests : 0);
    case EVENT_RMA_COMPLETE:
        return accesses | (((const struct record_RMA_COMPLETE *)fields)->request ? requests : 0);
    case EVENT_RMA_SYNC:
    case EVENT_RMA_GROUP_SYNC:
    case EVENT_RMA_LOCK:
        return accesses;
    case EVENT_WINDOW_CREATE:
    case EVENT_RMA_ORDER:
    case EVENT_RMA_STRIPE:
        return accesses & BEGIN;
    case EVENT_RMA_WAIT_CHANGE:
        return accesses & END;
    default:
        return 0;
    }
}

static void take_record(struct inspection *inspection, struct walker *walker,
                        const struct event_batch *batch, const struct event *event)
{
    const uint64_t *fields = batch->fields + event->id;
    omissions_take(inspection, batch, event);
    if (event->kind == EVENT_TRAFFIC && inspection->collectives)
        agreement_take_sum(inspection, walker->thread, EVENT_FIELDS(batch, event, TRAFFIC));
    unsigned phases = phases_of(inspection, walker, event->kind, fields);
    if (!phases)
        return;
    struct step step;
    step.at = walk_scene(inspection, walker, event->time);
    step.kind = event->kind;
    step.field_count = record_field_counts[event->kind];
    if (step.field_count)
        memcpy(step.fields, fields, step.field_count * sizeof *fields);
    const struct open_call *call = walker->calls.count ? vector_last(&walker->calls) : NULL;
    for (step.phase = PHASE_BEGIN; step.phase <= PHASE_END; step.phase++) {
        step.at.time = step.phase == PHASE_BEGIN && call ? call->began : event->time;
        if (phases >> step.phase & 1)
            walk_put(inspection, &step);
    }
}

static void take_batch(void *state, const struct event_batch *batch)
{
    struct walk *walk = state;
    struct inspection *inspection = walk->inspection;
    struct walker *walker = &walk->walkers[batch->thread];
    walker->thread = batch->thread;
    if (walk->matcher)
        matcher_add_events(walk->matcher, batch);
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        uint32_t kind = event->kind;
        if (kind == EVENT_ENTER || kind == EVENT_RESUME || kind == EVENT_CALL)
            open_call(inspection, walker, event);
        if (inspection->judge)
            judge_see(inspection, walker, batch, event);
        if (kind == EVENT_CALL)
            inspection->lacks.returns[event->id] = true;
        if (kind == EVENT_LEAVE || kind == EVENT_SUSPEND || kind == EVENT_CALL)
            walker->calls.count -= walker->calls.count > 0;
        else if (kind >= EVENT_FIRST_RECORD)
            take_record(inspection, walker, batch, event);
        if (kind == EVENT_THREAD_END)
            vector_fini(&walker->calls);
    }
}

bool walk_replay(struct inspection *inspection, struct weft_error *err)
{
    const struct defs *defs = inspection->defs;
    struct match_listener listener = {inspection->pairs_messages ? messages_take : NULL,
                                      inspection->collectives ? agreement_take : NULL, inspection};
    struct walk walk = {inspection, memory_zeroed(defs->threads.count, sizeof *walk.walkers), NULL};
    if (defs->communicators.count > 1 && (listener.message || listener.collective))
        walk.matcher = matcher_new(defs, &listener);
    bool done = trace_replay(inspection->report->trace, &(struct trace_window){0, UINT64_MAX, NULL},
                             take_batch, &walk, err);
    if (done && walk.matcher)
        matcher_finish(walk.matcher);
    matcher_free(walk.matcher);
    for (size_t thread = 0; thread < defs->threads.count; thread++)
        vector_fini(&walk.walkers[thread].calls);
    free(walk.walkers);
    return done;
}
