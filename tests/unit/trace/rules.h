// What trace.h promises about any input, checked without the reader's own code. The unit tests and
// the fuzz targets share it, so a broken promise aborts.
#pragma once

#include "format/schema.h"
#include "trace/trace.h"

#include <stdio.h>

#define RULE(holds)    \
    ((holds) ? (void)0 \
             : (fprintf(stderr, "%s:%d: broken: %s\n", __FILE__, __LINE__, #holds), abort()))

struct thread_rules {
    bool begun, ended, off;
    uint64_t depth, time;
};

static inline void rules_check_defs(const struct defs *defs)
{
    RULE(defs->runs.count == 2);
    RULE(defs_seconds_per_tick(defs) > 0);
    for (enum defs_table table = DEFS_RUN; table < DEFS_TABLE_LIMIT; table++) {
        const struct schema *schema = schema_of(table);
        for (size_t id = 0; id < defs_count(defs, table); id++) {
            void *row = defs_row(defs, table, id);
            for (const struct column *column = schema->columns;
                 column < schema->columns + schema->column_count; column++) {
                if (column->type == COLUMN_STRING)
                    RULE(*column_string(column, row) != NULL);
                else if (column->type == COLUMN_ID)
                    RULE(*column_number(column, row) < defs_count(defs, column->range));
                else if (column->type == COLUMN_ENUM)
                    RULE(*column_number(column, row) < column->range);
            }
        }
    }
}

static inline void rules_check_event(struct thread_rules *thread, const struct defs *defs,
                                     const struct event *event, const uint64_t *fields)
{
    RULE(thread->begun != (event->kind == EVENT_THREAD_BEGIN) && !thread->ended);
    RULE(event->time >= thread->time);
    thread->begun = true;
    thread->time = event->time;
    if (event->kind == EVENT_LEAVE || event->kind == EVENT_SUSPEND) {
        RULE(thread->depth-- > 0 && event->id == 0);
    } else if (event->kind <= EVENT_CALL) {
        RULE(event->id < defs->regions.count);
        RULE(event->kind == EVENT_CALL || (!thread->off && ++thread->depth <= EVENT_MAX_DEPTH));
    } else {
        const struct record_layout *layout = record_layout(event->kind);
        RULE(layout != NULL);
        for (size_t i = 0; i < layout->field_count; i++) {
            enum defs_table table = schema_field_table(layout->fields[i].type);
            RULE(!table || fields[event->id + i] < defs_count(defs, table));
        }
        if (event->kind == EVENT_THREAD_END || event->kind == EVENT_MEASURE_OFF)
            RULE(thread->depth == 0);
        if (event->kind == EVENT_MEASURE_OFF || event->kind == EVENT_MEASURE_ON)
            thread->off = event->kind == EVENT_MEASURE_OFF;
        thread->ended = event->kind == EVENT_THREAD_END;
    }
}

struct replay_rules {
    const struct defs *defs;
    const struct trace_window *window;
    struct thread_rules *threads;
    size_t thread_count;
    trace_consumer *consume;
    void *state;
};

static inline void rules_check_batch(void *state, const struct event_batch *batch)
{
    struct replay_rules *rules = state;
    RULE(batch->thread > 0 && batch->thread < rules->thread_count && batch->count > 0);
    RULE(!rules->window->threads || rules->window->threads[batch->thread]);
    RULE(batch->events[0].time >= rules->window->begin);
    RULE(batch->events[batch->count - 1].time <= rules->window->end);
    for (size_t i = 0; i < batch->count; i++)
        rules_check_event(&rules->threads[batch->thread], rules->defs, &batch->events[i],
                          batch->fields);
    if (rules->consume)
        rules->consume(rules->state, batch);
}

// trace_replay(), with every promise checked. `consume` may be NULL.
static inline bool rules_replay(struct trace *trace, const struct trace_window *window,
                                trace_consumer *consume, void *state, struct weft_error *err)
{
    const struct defs *defs = trace_defs(trace);
    size_t count = defs->threads.count;
    WEFT_SCOPED(memory_drop) struct thread_rules *threads = memory_zeroed(count, sizeof *threads);
    struct replay_rules rules = {defs, window, threads, count, consume, state};
    rules_check_defs(defs);
    if (!trace_replay(trace, window, rules_check_batch, &rules, err))
        return false;
    RULE(defs->threads.count == count);
    for (size_t thread = 0; thread < count; thread++)
        RULE(threads[thread].begun == threads[thread].ended);
    return true;
}
