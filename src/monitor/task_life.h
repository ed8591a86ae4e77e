// A task's life: its states, its switches and their records. Private to the files on tasks.
#pragma once

#include "monitor/state.h"

static const struct task_waker nobody = {.time = TASK_NEVER};

// It stands still while measuring is off.
static inline uint64_t tasks_clock(const struct stream *stream)
{
    const struct tasks *tasks = &stream->process->tasks;
    uint64_t time = tasks->silent_since ? tasks->silent_since : stream->stack.time;
    return time > tasks->silent_ticks ? time - tasks->silent_ticks : 0;
}

bool tasks_switches_are_out(const struct process *process);
void tasks_begin_thread(struct stream *stream);

static inline struct thread_tasks *tasks_of_thread(struct stream *stream)
{
    if (!stream->tasks.on)
        tasks_begin_thread(stream);
    return &stream->tasks;
}

static inline struct task_waker task_waker_at(const struct task *task, uint64_t time)
{
    return (struct task_waker){time, task->number, task->number ? task->label.entry : 0, true};
}

static inline struct task_waker task_waker_of(struct stream *stream)
{
    return task_waker_at(tasks_of_thread(stream)->running, tasks_clock(stream));
}

void task_announce(struct monitor *monitor, struct stream *stream, struct task *task);
void task_notify_waiters(struct stream *stream, uint64_t object);
// Of several notifications, the latest is the one that let the task go on.
void task_take_notification(struct tasks *tasks, struct task *task);
void task_drop_handle(struct tasks *tasks, struct task *task);
void task_set_handle(struct tasks *tasks, struct task *task, uint64_t handle);
bool task_outlives_its_end(const struct task *task);
// Its number, its maker and its first wait begin now.
void task_begin_life(struct stream *stream, struct task *task, enum task_origin origin);
void task_switch_to(struct monitor *monitor, struct stream *stream, struct task *to, bool is_seen);
// For a task that will not run again. An end that was not seen came at an unknown time.
void task_leave_behind(struct monitor *monitor, struct stream *stream, struct task *task,
                       bool has_ended, bool time_is_known);
void task_destroy(struct monitor *monitor, struct stream *stream, struct task *task,
                  bool time_is_known);
// It has ended or was never told of, and no thread is on its stack.
void task_forget(struct process *process, struct task *task);
// Whichever tasks had that memory have ended.
void task_vacate_stack(struct monitor *monitor, struct stream *stream, uint64_t low, uint64_t high);
struct task *task_new(struct monitor *monitor, struct stream *stream, uint64_t low, uint64_t high);

// task_nested.c: the operations from TASK_OP_SPAWN on.
void task_nested_apply(struct monitor *monitor, struct stream *stream, uint32_t id, uint64_t word,
                       const union raw_slot *following);
void task_nested_forget(struct tasks *tasks, struct task *task);

// task_found.c: a TASK_OP_CREATE with TASK_FOUND, and a switch away from `sp`.
void task_found_apply(struct monitor *monitor, struct stream *stream,
                      const union raw_slot *following);
void task_found_leaves(struct process *process, struct task *task, uint64_t sp);
// Whether the running task's stack may be taken to reach up to `sp`, as it then does.
bool task_found_reaches(struct process *process, struct task *task, uint64_t sp);

// task_dependences.c
// `family` is the same for siblings.
void task_dependences_add(struct tasks *tasks, struct task *task, uint64_t family, uint64_t address,
                          enum depend_mode mode);
// As the task begins: finds what it waited for last, and until when.
void task_dependences_resolve(struct task *task);
void task_dependences_release(struct tasks *tasks, struct task *task, struct task_waker by);
