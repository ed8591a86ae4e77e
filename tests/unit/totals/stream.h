// Made-up event streams for the tests of the totals and of the layers above. A tick is 1 ns.
#pragma once

#include "totals/totals.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

struct script { // one thread's events
    VECTOR(struct event) events;
    VECTOR(uint64_t) fields;
};

struct stream {
    struct defs defs;
    VECTOR(struct script) scripts; // by thread
    uint32_t thread;               // the one being written
    uint64_t random;
};

static inline uint64_t stream_random(struct stream *s, uint64_t limit)
{
    s->random = s->random * 6364136223846793005u + 1442695040888963407u;
    return (s->random >> 32) * limit >> 32;
}

// It starts with process 1 and module 1.
static inline void stream_init(struct stream *s)
{
    *s = (struct stream){.random = 1};
    defs_init(&s->defs);
    defs_add(&s->defs, DEFS_ANCHOR, &(struct def_anchor){0, 0});
    defs_add(&s->defs, DEFS_ANCHOR, &(struct def_anchor){1000000000, 1000000000});
    defs_add(&s->defs, DEFS_PROCESS, &(struct def_process){.pid = 100, .name = "app"});
    defs_add(&s->defs, DEFS_MODULE, &(struct def_module){.path = "/bin/app", .name = "app"});
    defs_run(&s->defs)->ending = ENDING_EXITED;
    defs_run(&s->defs)->finished = 1;
}

static inline void stream_fini(struct stream *s)
{
    VECTOR_EACH (script, &s->scripts) {
        vector_fini(&script->events);
        vector_fini(&script->fields);
    }
    vector_fini(&s->scripts);
    defs_fini(&s->defs);
}

#define STREAM(s)                                \
    WEFT_SCOPED(stream_fini) struct stream s##_; \
    struct stream *s = &s##_;                    \
    stream_init(s)

static inline uint32_t define_site(struct stream *s, const char *function, const char *file,
                                   uint64_t line)
{
    return defs_add(&s->defs, DEFS_SITE,
                    &(struct def_site){1, 16 * s->defs.sites.count, function, file, line});
}

static inline uint32_t define_region(struct stream *s, const char *name, enum region_role role,
                                     enum thread_state state)
{
    struct def_region region = {
        name, define_site(s, name, NULL, 0), role, MODEL_PROGRAM, state, 0, .group = GROUP_NONE};
    return defs_add(&s->defs, DEFS_REGION, &region);
}

static inline uint32_t define_function(struct stream *s, const char *name)
{
    return define_region(s, name, ROLE_FUNCTION, STATE_RUNNING);
}

static inline uint32_t define_object(struct stream *s, enum object_type type, const char *name)
{
    return defs_add(&s->defs, DEFS_OBJECT,
                    &(struct def_object){1, type, 64 * s->defs.objects.count, name});
}

static inline void put(struct stream *s, uint64_t time, uint32_t kind, uint32_t id)
{
    vector_push(&s->scripts.items[s->thread].events, (struct event){time, kind, id});
    struct def_run *run = defs_run(&s->defs);
    run->end = time > run->end ? time : run->end;
}

static inline void put_record(struct stream *s, uint64_t time, uint32_t kind,
                              const uint64_t *fields)
{
    struct script *script = &s->scripts.items[s->thread];
    put(s, time, kind, (uint32_t)script->fields.count);
    for (unsigned i = 0; i < record_layout(kind)->field_count; i++)
        vector_push(&script->fields, fields[i]);
}

#define PUT(s, time, name, ...) \
    put_record(s, time, EVENT_##name, (const uint64_t[RECORD_MAX_FIELDS]){__VA_ARGS__})

static inline void enter(struct stream *s, uint64_t time, uint32_t region)
{
    put(s, time, EVENT_ENTER, region);
}

static inline void leave(struct stream *s, uint64_t time)
{
    put(s, time, EVENT_LEAVE, 0);
}

static inline void call(struct stream *s, uint64_t begin, uint64_t end, uint32_t region)
{
    enter(s, begin, region);
    leave(s, end);
}

// Later events go to this thread.
static inline uint32_t begin_thread(struct stream *s, uint64_t time, const char *name)
{
    struct def_thread thread = {1, 99 + s->defs.threads.count, s->defs.threads.count - 1, name,
                                .entry = 0};
    s->thread = defs_add(&s->defs, DEFS_THREAD, &thread);
    vector_extend(&s->scripts, (size_t)s->thread + 1);
    PUT(s, time, THREAD_BEGIN, 0);
    return s->thread;
}

static inline void end_thread(struct stream *s, uint64_t time)
{
    PUT(s, time, THREAD_END, 0);
}

// Hands over the threads in turns, in batches of random sizes up to `longest`.
static inline void stream_play(struct stream *s, size_t longest,
                               void (*consume)(void *, const struct event_batch *), void *state)
{
    size_t *done = memory_zeroed(s->scripts.count, sizeof *done);
    for (bool more = true; more;) {
        more = false;
        for (uint32_t thread = 1; thread < s->scripts.count; thread++) {
            const struct script *script = &s->scripts.items[thread];
            size_t left = script->events.count - done[thread],
                   count = 1 + stream_random(s, longest);
            count = count < left ? count : left;
            if (count)
                consume(state,
                        &(struct event_batch){thread, count, script->events.items + done[thread],
                                              script->fields.items});
            done[thread] += count;
            more |= count < left;
        }
    }
    free(done);
}

static inline void feed_totals(void *totals, const struct event_batch *batch)
{
    totals_add_events(totals, batch);
}

// The totals at the run's end, after a trip through their stored form.
static inline struct tables stream_totals(struct stream *s)
{
    struct totals *totals = totals_new(&s->defs);
    stream_play(s, 50, feed_totals, totals);
    struct buffer bytes = {0};
    totals_encode(totals, defs_run(&s->defs)->end, &bytes);
    totals_free(totals);
    struct tables tables;
    struct weft_error err;
    if (!tables_decode(cursor_over(bytes.items, bytes.count), &s->defs, &tables, &err))
        fail_msg("%s", err.text);
    buffer_fini(&bytes);
    return tables;
}

#define TOTALS(name, s) WEFT_SCOPED(tables_fini) struct tables name = stream_totals(s)

// Threads of random calls among `functions` functions, with pauses, locks, teams and gaps.
static inline void stream_fill_at_random(struct stream *s, uint32_t functions, size_t steps)
{
    for (uint32_t i = 1; i <= functions; i++) {
        WEFT_SCOPED(memory_drop) char *name = memory_printf("f%u", i);
        define_function(s, name);
    }
    uint32_t pause = define_region(s, "pause", ROLE_PSEUDO, STATE_TOOL);
    uint32_t locking = define_region(s, "lock", ROLE_CALL, STATE_SYNC);
    uint32_t parallel = define_region(s, "omp parallel", ROLE_PARALLEL, STATE_RUNNING);
    uint32_t mutex = define_object(s, OBJECT_MUTEX, "mutex");
    for (uint32_t thread = 0; thread < 3; thread++) {
        uint64_t time = stream_random(s, 100), depth = 0;
        bool holding = false;
        begin_thread(s, time, "worker");
        for (size_t step = 0; step < steps; step++) {
            uint64_t choice = stream_random(s, 100), later = time + 4 + stream_random(s, 20);
            if (choice < 42) {
                enter(s, later, 1 + (uint32_t)stream_random(s, functions));
                depth++;
            } else if (choice < 84 && depth) {
                leave(s, later);
                depth--;
            } else if (choice < 87) {
                call(s, time + 1, later, pause);
            } else if (choice < 90) {
                put(s, later, EVENT_CALL, 1 + (uint32_t)stream_random(s, functions));
            } else if (choice < 96 && holding) {
                PUT(s, later, LOCK_RELEASE, mutex);
                holding = false;
            } else if (choice < 96) {
                enter(s, time + 1, locking);
                PUT(s, time + 1, LOCK_ASK, mutex, 0, 1, 1);
                PUT(s, later, LOCK_HOLD, mutex, 0, 1);
                leave(s, later);
                holding = true;
            } else if (choice < 99) {
                enter(s, time + 1, parallel);
                PUT(s, time + 1, TEAM_FORK, step + 1, 1);
                PUT(s, time + 2, TEAM_BEGIN, step + 1, 0, 1);
                leave(s, later);
            } else {
                for (; depth; depth--)
                    put(s, time + 1, EVENT_SUSPEND, 0);
                PUT(s, time + 1, MEASURE_OFF, 0);
                PUT(s, later, MEASURE_ON, 0);
                holding = false;
            }
            time = later;
        }
        for (; depth; depth--)
            leave(s, ++time);
        end_thread(s, time + 5);
    }
}
