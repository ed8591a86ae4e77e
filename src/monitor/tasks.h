// Follows a process's user-level threads, and writes their records (format/records.def).
//
// A thread's events are on the stack of one task at a time. Hooks announce a switch; where none
// does, a stack pointer that lies elsewhere shows it, a little late. These events are read in the
// order of time over all threads, so each record can say what happened to its task while it was
// away.
#pragma once

#include "base/hash.h"
#include "monitor/stack.h"
#include "protocol/tasks.h"

struct monitor;
struct process;
struct stream;

#define TASKS_MOST (1u << 20) // at one time, in one process
#define TASK_CACHE_BITS 12

struct task_label {
    uint32_t entry, function, name; // a text, a site and a text
};

struct task_waker {
    uint64_t time; // TASK_NEVER while there is none
    uint64_t number;
    uint32_t entry;
    bool is_known;
};
#define TASK_NEVER UINT64_MAX

struct nesting {            // of a task that is a TASK_CONSTRUCT
    uint64_t id, parent_id; // the agent's; `id` is 0 for any other task
    uint64_t others;        // untraced ones that it stands for
    struct dependence *dependences;
    uint32_t children; // that have yet to finish
    uint32_t base;     // the thread's open frames below its own, or 0 while it has none
    enum task_pause pause;
    bool is_mixed, has_finished;
};

struct task {
    uint64_t low, high; // of its stack; equal if it has none of its own
    struct idle_stack frames;
    struct stream *runner; // the thread that it runs on
    struct stream *holder; // the thread that is on its stack
    uint64_t number, handle;
    enum task_state state, next_state; // the second is TASK_RUNNING unless it has said more
    enum task_origin origin;
    uint32_t traits;
    bool is_indexed, is_named, is_own;
    bool may_reach_higher; // a switch led to it, and the top of its stack is not known yet
    bool is_found;         // its label is from a walk up its stack
    bool has_context;      // the layer that prepares its stack has spoken

    uint64_t since;           // it left its thread, or was made; by tasks_clock()
    uint64_t left_at;         // the stack pointer of its last switch, at a return address
    uint64_t object, most_ns; // of TASK_OP_BLOCK
    struct task_waker woken;
    uint32_t epoch, last_thread;

    struct task_label label;
    uint32_t start_site; // of the function that it was given, which may be its library's
    uint32_t site, parent_entry, parent_thread;
    uint64_t parent;
    uint64_t first_sp; // of an inferred one's first call, which `first_region` made
    uint32_t first_region;
    bool first_returns;
    struct task *next_ordered; // in a ring of those with its key, until it starts
    struct nesting nesting;
};

struct tasks { // all zeroes is an empty one
    VECTOR(struct task *) all, spare;
    void *by_stack;               // a tsearch() tree
    struct task **cache;          // by page; an entry may be out of date
    uint64_t bare_low, bare_high; // no stack lies in between
    struct map by_handle, by_id;
    struct map generations;          // see task_dependences.c
    struct map dependence_addresses; // those that are told apart
    struct map awaited;              // raw object -> struct awaited
    struct map entries;              // where tasks were made, and from what -> struct learnt_entry
    struct map ordered;              // key -> the newest TASK_ORDERED task that has yet to start
    uint64_t made;
    uint32_t epoch; // counts the times that the hooks on switches went out or came in
    uint64_t silent_since, silent_ticks;
};

struct task_api {
    uint32_t id, region;
    bool makes; // it is of GROUP_TASK_LIFE
};

struct thread_tasks { // all zeroes until the thread meets a task
    struct task own;
    struct task *running, *on; // they differ while a task with no stack runs, or one is primed
    struct task *latest;       // that it made, until an upper layer adopts it
    struct task *before_silence;
    uint32_t expected_traits;
    uint64_t expected_site;
    uint64_t sp_in_gap;       // at its latest step
    uint32_t found_in;        // the epoch in which it last said where it was
    struct task_api apis[4];  // of its latest steps, by their low bits
    struct map untraced_from; // a region of nested tasks -> 1 + its count at the last traced one
    // TASK_OP_RUN comes a little before the thread really leaves this stack.
    uint64_t leaving_low, leaving_high;
    uint32_t leaving_epoch;
};

// A RAW_TASK event.
void tasks_apply(struct monitor *monitor, struct stream *stream, uint32_t id, uint64_t word,
                 const union raw_slot *following);
// A TASK_DEPEND record.
void tasks_depend(struct stream *stream, const struct record_TASK_DEPEND *record);
// Before an event at `sp`. `function` is the region that it calls, if it is a function; only that
// can show a new task.
void tasks_locate(struct monitor *monitor, struct stream *stream, uint64_t sp, uint32_t function,
                  bool returns);
// Whether the thread is at the very start of a task, whose entry is this function.
bool tasks_is_entry(const struct monitor *monitor, const struct stream *stream, uint64_t sp,
                    uint32_t function);
// Before a timer sample. `functions` are on its stack, innermost first.
void tasks_sample(struct monitor *monitor, struct stream *stream, uint64_t sp, uint64_t time,
                  const uint32_t *functions, size_t count);

// Whether every function that the thread calls must go through tasks_locate().
static inline bool tasks_want_calls(const struct thread_tasks *thread)
{
    return thread->on && (!thread->running->is_named || thread->on->first_sp);
}

void tasks_before_silence(struct monitor *monitor, struct stream *stream);
void tasks_after_silence(struct monitor *monitor, struct stream *stream);
void tasks_end_thread(struct monitor *monitor, struct stream *stream);
void tasks_fini(struct tasks *tasks);

// task_stacks.c: which task a stack pointer belongs to.

static inline struct task **task_stacks_line(const struct tasks *tasks, uint64_t address)
{
    return &tasks->cache[hash_bits(address >> STACK_PAGE_BITS, TASK_CACHE_BITS)];
}

struct task *task_stacks_search(struct tasks *tasks, uint64_t low, uint64_t high);

// Some task whose stack has a byte in [low, high), or NULL.
static inline struct task *task_stacks_find(struct tasks *tasks, uint64_t low, uint64_t high)
{
    if (!tasks->by_stack || low >= high || (low >= tasks->bare_low && high <= tasks->bare_high))
        return NULL;
    struct task *task = *task_stacks_line(tasks, low);
    return task && task->is_indexed && task->low < high && task->high > low
               ? task
               : task_stacks_search(tasks, low, high);
}

// Its stack overlaps no other.
void task_stacks_add(struct tasks *tasks, struct task *task);
void task_stacks_remove(struct tasks *tasks, struct task *task);
// The inferred task that `sp` most likely belongs to, whose stack then takes it in; or NULL.
struct task *task_stacks_stretch(struct monitor *monitor, struct stream *stream, uint64_t sp);
void task_stacks_fini(struct tasks *tasks);

// task_orders.c: tasks that have been made, but whose stacks and handles are not known yet.

void task_orders_add(struct tasks *tasks, uint64_t key, struct task *task);
// The oldest of this key, or NULL.
struct task *task_orders_take(struct tasks *tasks, uint64_t key);
// Their starts will go unseen, and are part of the estimate for the gap.
void task_orders_forget(struct process *process);

// task_names.c: which function a task is named after.

void task_names_start(struct monitor *monitor, struct process *process, struct task *task,
                      uint64_t entry, uint64_t name);
// The task is in this function. True if that gives it its label.
bool task_names_offer(struct monitor *monitor, struct process *process, struct task *task,
                      uint32_t region);
// Gives it the best label to be had without a function.
void task_names_settle(struct monitor *monitor, struct process *process, struct task *task);
// The site of the innermost open function that is not a task library's, or 0.
uint32_t task_names_user_site(const struct monitor *monitor, const struct stack *stack);
// The type of object that the function at this return address waits on. OBJECT_NONE if it only
// passes on a wait that its caller has told of.
enum object_type task_names_awaited(struct monitor *monitor, struct process *process,
                                    uint64_t address);
uint32_t task_names_text(struct monitor *monitor, const char *text);
// The text for the tasks of the construct at this site.
uint32_t task_names_construct(struct monitor *monitor, uint32_t site);
// The site's line has been found.
void task_names_add_line(struct monitor *monitor, uint32_t site);
bool task_names_is_library(const char *function);
bool task_names_lies_in_library(struct monitor *monitor, uint32_t site);
void task_names_fini(struct tasks *tasks);
