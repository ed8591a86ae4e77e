// Made-up streams of parallel jobs.
#pragma once

#include "analysis/checks.h"

// Adds a process with one thread, which later events go to. Returns the process.
static inline uint32_t begin_rank(struct stream *s, uint64_t job, uint64_t rank, uint64_t ranks)
{
    uint32_t process = defs_add(&s->defs, DEFS_PROCESS,
                                &(struct def_process){.pid = 1000 + s->defs.processes.count,
                                                      .name = "app",
                                                      .ending = ENDING_EXITED,
                                                      .job = job,
                                                      .rank = rank,
                                                      .ranks = ranks});
    uint32_t thread = begin_thread(s, 0, "app");
    s->defs.threads.items[thread].process = process;
    s->defs.threads.items[thread].number = 0;
    return process;
}

static inline uint32_t define_call(struct stream *s, const char *name, enum region_model model,
                                   enum hook_group group, const char *caller, uint64_t line)
{
    return defs_add(&s->defs, DEFS_REGION,
                    &(struct def_region){name, define_site(s, caller, "app.c", line), ROLE_CALL,
                                         model, STATE_SYNC, 0, .group = group});
}

static inline uint32_t define_communicator(struct stream *s, const char *name, uint64_t size)
{
    return defs_add(&s->defs, DEFS_COMMUNICATOR,
                    &(struct def_communicator){.key = s->defs.communicators.count,
                                               .job = 1,
                                               .model = MODEL_MPI,
                                               .name = name,
                                               .size = size});
}

static inline uint32_t define_window(struct stream *s, const char *name, uint32_t communicator)
{
    return defs_add(&s->defs, DEFS_WINDOW,
                    &(struct def_window){.key = s->defs.windows.count,
                                         .model = MODEL_MPI,
                                         .communicator = communicator,
                                         .site = define_site(s, "set_up", "app.c", 7),
                                         .name = name});
}

static inline uint64_t thread_now(const struct stream *s)
{
    return vector_last(&s->scripts.items[s->thread].events)->time;
}

// A traced call of 10 ns with one record, straight after the thread's last event.
#define TRACED(s, region, name, ...)          \
    do {                                      \
        uint64_t now_ = thread_now(s);        \
        enter(s, now_, region);               \
        PUT(s, now_ + 10, name, __VA_ARGS__); \
        leave(s, now_ + 10);                  \
    } while (0)

// Calls of 10 ns that were added up, each with one operation of `bytes`.
static inline void put_sum(struct stream *s, struct record_TRAFFIC sum, uint64_t bytes)
{
    uint64_t now = thread_now(s) + 10 * sum.count;
    PUT(s, now, CALLS, sum.region, sum.count, 10 * sum.count, sum.inner);
    PUT(s, now, TRAFFIC, sum.region, sum.kind, sum.communicator, sum.window, sum.operation,
        sum.peer, size_class(bytes), sum.count, sum.count * bytes, sum.received, sum.low, sum.high,
        sum.inner);
}

static inline bool has_note(const struct report *report, const char *part)
{
    VECTOR_EACH (note, &report->notes)
        if (strstr(note->text, part))
            return true;
    return false;
}
