// Made-up runs for the diagnosis, written thread by thread in milliseconds, and looking at it.
#pragma once

#include "analysis/diagnosis/diagnosis.h"
#include "analysis/ranks.h"
#include "analysis/recorded.h"
#include "format/traffic.h"

#define MS(ms) ((uint64_t)((ms)*1000000))
#define WORLD 1  // the communicator
#define WINDOW 1 // which all of it shares
#define assert_ms(seconds, expected) assert_near((seconds)*1e3, (double)(expected))

// Regions are defined as they are first named. A function's line is its region's id.
static inline uint32_t region_named(struct stream *s, const char *name, enum region_role role,
                                    enum region_model model, enum thread_state state)
{
    for (uint32_t id = 1; id < s->defs.regions.count; id++)
        if (!strcmp(s->defs.regions.items[id].name, name))
            return id;
    uint32_t site =
        role == ROLE_FUNCTION ? define_site(s, name, "app.c", s->defs.regions.count) : 0;
    return defs_add(&s->defs, DEFS_REGION,
                    &(struct def_region){name, site, role, model, state, 0, .group = GROUP_NONE});
}

static inline uint32_t function_named(struct stream *s, const char *name)
{
    return region_named(s, name, ROLE_FUNCTION, MODEL_PROGRAM, STATE_RUNNING);
}

static inline void work(struct stream *s, const char *function, double ms)
{
    uint64_t now = thread_now(s);
    call(s, now, now + MS(ms), function_named(s, function));
}

static inline void open_call(struct stream *s, const char *name)
{
    enum region_model model = !strncmp(name, "MPI_", 4) ? MODEL_MPI : MODEL_PTHREAD;
    uint64_t now = thread_now(s);
    enter(s, now, region_named(s, name, ROLE_CALL, model, STATE_SYNC));
}

// A call from now until `until_ms`, with one record.
#define CALL(s, name, until_ms, record, ...)       \
    do {                                           \
        open_call(s, name);                        \
        PUT(s, MS(until_ms), record, __VA_ARGS__); \
        leave(s, MS(until_ms));                    \
    } while (0)

#define NOW(s) ((double)thread_now(s) / 1e6)

static inline void send_to(struct stream *s, uint64_t peer, uint64_t tag, uint64_t bytes,
                           double until_ms)
{
    CALL(s, "MPI_Send", until_ms, SEND, WORLD, peer, tag, bytes, 1);
}

static inline void receive_from(struct stream *s, uint64_t peer, uint64_t tag, uint64_t bytes,
                                double until_ms)
{
    CALL(s, "MPI_Recv", until_ms, RECEIVE, WORLD, peer, tag, bytes, 1);
}

static inline void meet(struct stream *s, enum collective_operation operation, uint64_t root,
                        uint64_t sequence, double until_ms)
{
    CALL(s, "MPI_Collective", until_ms, COLLECTIVE, WORLD, 0, operation, root, 8, 8, sequence);
}

static inline void fence(struct stream *s, uint64_t sequence, double until_ms)
{
    CALL(s, "MPI_Win_fence", until_ms, COLLECTIVE, WORLD, WINDOW, COLLECTIVE_BARRIER, PEER_NONE, 0,
         0, sequence);
}

static inline uint32_t define_members(struct stream *s, enum communicator_kind kind, uint64_t size,
                                      const char *members)
{
    uint32_t id = define_communicator(s, "", size);
    s->defs.communicators.items[id].kind = kind;
    s->defs.communicators.items[id].members = defs_string(&s->defs, members);
    return id;
}

// Later events go to this rank, which is in main.
static inline void as_rank(struct stream *s, uint64_t rank, uint64_t ranks)
{
    if (s->defs.communicators.count == 1) {
        WEFT_SCOPED(memory_drop)
        char *members = memory_printf(ranks > 1 ? "0-%d" : "%d", (int)ranks - 1);
        define_window(s, "grid", define_members(s, COMMUNICATOR_WORLD, ranks, members));
    }
    begin_rank(s, 1, rank, ranks);
    enter(s, 0, function_named(s, "main"));
}

// Or to a new thread of the latest process, which is in `entry`.
static inline uint32_t as_thread(struct stream *s, const char *entry, double from_ms)
{
    uint32_t function = function_named(s, entry), thread = begin_thread(s, MS(from_ms), "app");
    struct def_thread *row = &s->defs.threads.items[thread];
    row->process = s->defs.processes.count - 1;
    row->number = thread > 1 && row[-1].process == row->process ? row[-1].number + 1 : 0;
    row->entry = s->defs.regions.items[function].site;
    enter(s, MS(from_ms), function);
    return thread;
}

// Ends every thread at its last event, and stores the run.
static inline void finish(struct stream *s)
{
    for (s->thread = 1; s->thread < s->scripts.count; s->thread++) {
        size_t depth = 0;
        VECTOR_EACH (event, &s->scripts.items[s->thread].events)
            depth += (event->kind == EVENT_ENTER || event->kind == EVENT_RESUME) -
                     (event->kind == EVENT_LEAVE || event->kind == EVENT_SUSPEND);
        uint64_t now = thread_now(s);
        for (; depth; depth--)
            leave(s, now);
        end_thread(s, now);
    }
    record(s, STORE_TOTALS);
}

static inline struct report diagnose_with(struct selection selection,
                                          struct diagnosis_options options)
{
    struct report report = open_report(selection);
    struct weft_error err;
    if (!report_diagnose(&report, &options, &err))
        fail_msg("%s", err.text);
    return report;
}

#define DIAGNOSE_PART(name, selection) \
    WEFT_SCOPED(report_fini)           \
    struct report name = diagnose_with(selection, (struct diagnosis_options){0})
#define DIAGNOSE(name, s) \
    finish(s);            \
    DIAGNOSE_PART(name, (struct selection){0})

// The gain that is predicted for the stored run.
static inline double gain_s(enum change_kind kind, const char *glob, double percent)
{
    struct change change = {kind, glob, percent};
    WEFT_SCOPED(report_fini)
    struct report report = diagnose_with(
        (struct selection){0}, (struct diagnosis_options){.changes = &change, .change_count = 1});
    return report.diagnosis.predictions.items->gain_s;
}

// NULL matches anything, and "" nothing.
static inline bool is_word(const char *text, const char *wanted)
{
    return !wanted || !strcmp(text ? text : "", wanted);
}

static inline double waited_s(const struct report *report, const char *kind, const char *detail,
                              const char *cause)
{
    double seconds = 0;
    VECTOR_EACH (row, &report->diagnosis.waits)
        if (is_word(row->is.kind, kind) && is_word(row->is.detail, detail) &&
            is_word(row->cause, cause))
            seconds += row->is.seconds;
    return seconds;
}

// All of the run's waiting is of this one sort.
#define assert_only_wait(report, kind, detail, cause, ms)     \
    do {                                                      \
        assert_ms(waited_s(report, kind, detail, cause), ms); \
        assert_ms((report)->diagnosis.summary.waiting_s, ms); \
    } while (0)

static inline double on_path_s(const struct report *report, const char *function)
{
    double seconds = 0;
    VECTOR_EACH (row, &report->diagnosis.critical_path)
        seconds += is_word(row->function, function) ? row->seconds : 0;
    return seconds;
}
