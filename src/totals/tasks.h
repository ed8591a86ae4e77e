// The parts of the totals of user-level threads that need no thread's stream. A selection adds
// those for itself, since they may lie on either side of its edges.
#pragma once

#include "format/event.h"
#include "format/tasks.h"
#include "totals/tables.h"

// Who made a task, or woke one. These numbers are stored.
enum task_actor {
    ACTOR_UNKNOWN,
    ACTOR_THREAD, // code that is no task's
    ACTOR_TASK,
};

#define TASK_ACTOR_BITS 2

// The type is 0 for a task that was suspended with no object.
static inline uint64_t task_wait_key(uint64_t object_type, enum task_actor waker)
{
    return (object_type & 0xff) << TASK_ACTOR_BITS | waker;
}

struct task_books {
    const struct defs *defs;
    struct tables *tables;
    uint64_t process;
    bool is_late; // the group of hooks that the record comes from has been out before
};

void tasks_add_name(const struct task_books *books, const struct record_TASK_NAME *name);
// The absence that `in` describes, without the switch.
void tasks_add_absence(const struct task_books *books, const struct record_TASK_IN *in,
                       bool is_finished);
void tasks_add_left(const struct task_books *books, const struct record_TASK_LEFT *left);
static inline struct record_TASK_IN task_last_absence(const struct record_TASK_LEFT_IN *left)
{
    return (struct record_TASK_IN){
        .task = left->task, .blocked = left->ticks, .flags = left->flags | TASK_IN_SEEN};
}
// The region was open during that absence.
void tasks_add_away(struct tables *tables, uint64_t region, const struct record_TASK_IN *in);
