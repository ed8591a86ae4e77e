// What the efficiency figures rest on, taken from a trace's events.
#pragma once

#include "format/counters.h"
#include "trace/match/match.h"
#include "trace/rules.h"

#define FIGURES_THREADS 64

struct figures {
    const struct defs *defs;
    struct thread_figures {
        struct id_list open;
        uint64_t time, running, useful_counts[COUNTERS_MAX];
        bool is_measured;
    } threads[FIGURES_THREADS];
    uint64_t kinds[EVENT_KIND_LIMIT];
};

static inline void figures_add(void *state, const struct event_batch *batch)
{
    struct figures *figures = state;
    RULE(batch->thread < FIGURES_THREADS);
    struct thread_figures *thread = &figures->threads[batch->thread];
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        uint32_t top = thread->open.count ? *vector_last(&thread->open) : 0;
        bool runs = thread->is_measured && figures->defs->regions.items[top].state == STATE_RUNNING;
        thread->running += runs ? event->time - thread->time : 0;
        thread->time = event->time;
        figures->kinds[event->kind]++;
        if (event->kind == EVENT_ENTER || event->kind == EVENT_RESUME)
            vector_push(&thread->open, event->id);
        else if (event->kind == EVENT_LEAVE || event->kind == EVENT_SUSPEND)
            thread->open.count--;
        else if (event->kind == EVENT_THREAD_BEGIN || event->kind == EVENT_MEASURE_ON)
            thread->is_measured = true;
        else if (event->kind == EVENT_MEASURE_OFF)
            thread->is_measured = false;
        const struct counters_reading *reading = (const void *)(batch->fields + event->id);
        for (size_t i = 0; event->kind == EVENT_COUNTERS && runs && i < COUNTERS_MAX; i++)
            thread->useful_counts[i] += reading->counts[i];
    }
}

static inline struct figures figures_of(struct trace *trace)
{
    struct figures figures = {.defs = trace_defs(trace)};
    struct weft_error err;
    RULE(rules_replay(trace, &(struct trace_window){0, UINT64_MAX, NULL}, figures_add, &figures,
                      &err));
    for (size_t i = 0; i < FIGURES_THREADS; i++)
        vector_fini(&figures.threads[i].open);
    return figures;
}
