// What a selection has to know about user-level threads before it is replayed. Private to this
// layer.
//
// A task's name may come long before the selection or after it, on any thread, and an absence is
// written down only when it ends. So all of the events are read once beforehand.
#pragma once

#include "analysis/pass.h"
#include "format/event.h"
#include "format/tasks.h"

struct task_change { // one state of one task, cut to the scope
    uint64_t begin, end;
    uint64_t order; // of being found
    enum task_state state;
    uint32_t thread, site, object, waker_entry;
    uint64_t waker;
    bool is_woken, is_exact;
};

struct task_history {
    VECTOR(struct task_change) changes; // in order of time
    bool is_cut;                        // later ones were left out
};

// Sets `scope->tasks` if the run had any, once the rest of the scope is known.
bool task_scope_resolve(const struct selection *selection, const struct tables *whole,
                        struct report *report, struct scope *scope, struct weft_error *err);
void task_scope_free(struct task_scope *tasks);

bool task_scope_has(const struct scope *scope, uint64_t process, uint64_t task);
// The task is inside the scope at `time`. Fills in its entry, and cuts the absence to the scope.
void task_scope_meet(const struct scope *scope, uint64_t process, uint64_t time,
                     struct record_TASK_IN *in);
// `is_late` as in struct task_books.
void task_scope_add_left(const struct scope *scope, uint64_t process, uint64_t time,
                         const struct record_TASK_LEFT *left, bool is_late);
// Adds the tasks that were met, and the absences that end after the scope.
void task_scope_finish(const struct scope *scope, struct tables *totals);
const struct task_history *task_scope_history(const struct task_scope *tasks);

// task_history.c
bool task_history_read(struct trace *trace, const struct scope *scope, uint64_t process,
                       uint64_t task, struct task_history *out, struct weft_error *err);

// The part of [begin, end) that is inside the scope.
static inline uint64_t scope_overlap(const struct scope *scope, uint64_t begin, uint64_t end)
{
    begin = begin > scope->begin ? begin : scope->begin;
    end = end < scope->end ? end : scope->end;
    return end > begin ? end - begin : 0;
}

static inline uint64_t time_before(uint64_t time, uint64_t ticks)
{
    return time > ticks ? time - ticks : 0;
}

static inline struct record_TASK_IN absence_of(const struct record_TASK_LEFT *left)
{
    return (struct record_TASK_IN){.task = left->task,
                                   .entry = left->entry,
                                   .blocked = left->blocked,
                                   .ready = left->ready,
                                   .object = left->object,
                                   .flags = left->flags & TASK_IN_UNSURE};
}
