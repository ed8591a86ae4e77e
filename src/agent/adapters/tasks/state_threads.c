// State Threads. It switches with a longjmp of its own, which binary/x86_64/nameless.c finds in a
// stripped library, or else with the C library's.
#include "agent/adapters/tasks/deadline.h"
#include "agent/system.h"
#include "agent/tasks.h"

#include <poll.h>

RUNTIME(state_threads, .marker = "st_thread_create");

static TASK_API(api_create, "st_thread_create", TASK_LIFE);
static TASK_API(api_switch, "_st_md_cxt_restore", TASK_SWITCH);

// How the private structures of release 1.9 start.
struct st_links {
    const struct st_links *next, *previous;
};

struct st_stack {
    struct st_links links;
    uintptr_t mapping;
    int mapping_bytes, bytes;
    uintptr_t bottom, top;
};

struct st_thread { // it lies at the top of its stack
    int state, flags;
    uintptr_t start, argument, result;
    const struct st_stack *stack;
    struct st_links links, wait_links;
};

struct st_mutex {
    uintptr_t owner;
};

enum {
    ST_RUNNABLE = 1,
    ST_COND_WAIT = 4,
    ST_ZOMBIE = 6,
};
#define SAVED_SP 6 // in a context's words

// Set once a new thread has been seen to fit them. st_init makes one before anything can wait.
static bool has_known_layout;

IMPORT(state_threads, uintptr_t, st_thread_self, (void));
IMPORT(state_threads, uint64_t, st_utime_last_clock, (void));

// It makes the idle thread, which waits for descriptors and timers.
GROUP_WRAPPER(GROUP_TASK_LIFE, state_threads, int, st_init, (void))
{
    task_step(TASK_STEP(api_create), TASK_OP_EXPECT, TASK_SCHEDULER);
    int result = real_st_init();
    task_step(TASK_STEP(api_create), TASK_OP_EXPECT, 0);
    if (!result && real_st_thread_self)
        task_step(TASK_STEP(api_create), TASK_OP_BIND, real_st_thread_self());
    return result;
}

// An ended thread is resumed once more after its join, to free its stack.
GROUP_WRAPPER(GROUP_TASK_LIFE, state_threads, const struct st_thread *, st_thread_create,
              (uintptr_t start, uintptr_t argument, int joinable, int stack_bytes))
{
    const struct st_thread *thread = real_st_thread_create(start, argument, joinable, stack_bytes);
    uintptr_t handle = (uintptr_t)thread;
    if (thread && thread->start == start && thread->argument == argument &&
        thread->stack->bottom < handle && handle < thread->stack->top) {
        has_known_layout = true;
        task_create(TASK_CALL(api_create),
                    &(struct task_plan){handle, thread->stack->bottom, handle, start, CALL_SITE(),
                                        .traits = TASK_QUEUED | TASK_LINGERS});
    }
    return thread;
}

GROUP_WRAPPER(GROUP_TASK_SWITCH, state_threads, void, st_thread_exit, (void *result))
{
    task_step(TASK_STEP(api_switch), TASK_OP_END_HERE, CALL_FRAME());
    real_st_thread_exit(result);
}

// The star has it looked for among the functions, and not the symbols.
SYMBOL_WRAPPER(GROUP_TASK_SWITCH, state_threads, "_st_md_cxt_restore*", void, restore,
               (const uintptr_t *context, int value))
{
    task_switch(TASK_CALL(api_switch), TASK_OP_SWITCH, context[SAVED_SP], CALL_FRAME());
    real_restore(context, value);
}

// A timeout counts from the scheduler's last look at its clock. That is the time of day unless the
// program has set its own, which must not be called here.
static uint64_t ns_of(uint64_t timeout_us)
{
    const uint64_t hour_us = UINT64_C(3600000000);
    if (timeout_us >> 42)
        return 0;
    uint64_t now_us = (uint64_t)deadline_now_ns(CLOCK_REALTIME) / 1000;
    uint64_t stale_us = real_st_utime_last_clock ? now_us - real_st_utime_last_clock() : 0;
    return deadline_left_ns((int64_t)timeout_us * 1000,
                            stale_us < hour_us ? (int64_t)stale_us * 1000 : 0);
}

// The first thread has no stack, and does not show whether the layout fits.
static void introduce(void)
{
    const struct st_thread *thread =
        real_st_thread_self ? (const void *)real_st_thread_self() : NULL;
    if (thread && !has_known_layout && system_can_read((uintptr_t)thread->stack))
        has_known_layout = thread->stack->bottom < CALL_FRAME() &&
                           CALL_FRAME() < (uintptr_t)thread &&
                           (uintptr_t)thread < thread->stack->top;
    task_introduce(TASK_STEP(api_switch), (uintptr_t)thread);
}

// `may_not_have` says, by the result, whether the call can have returned without a switch.
#define WAIT(name, params, arguments, may_block, object, most_ns, may_not_have) \
    GROUP_WRAPPER(GROUP_TASK_SWITCH, state_threads, int, name, params)          \
    {                                                                           \
        if (agent_started_late())                                               \
            introduce();                                                        \
        if (!(may_block))                                                       \
            return real_##name arguments;                                       \
        task_block(TASK_STEP(api_switch), object, most_ns);                     \
        int result = real_##name arguments;                                     \
        if (may_not_have)                                                       \
            task_step(TASK_STEP(api_switch), TASK_OP_CARRY_ON, 0);              \
        return result;                                                          \
    }
WAIT(st_usleep, (uint64_t timeout_us), (timeout_us), timeout_us, raw_object(OBJECT_TIMER, 0),
     ns_of(timeout_us), result < 0)
WAIT(st_poll, (struct pollfd * polled, int count, uint64_t timeout_us), (polled, count, timeout_us),
     true, raw_object(OBJECT_DESCRIPTOR, count == 1 ? (uintptr_t)polled->fd : 0), ns_of(timeout_us),
     result < 0)
WAIT(st_cond_timedwait, (uintptr_t condition, uint64_t timeout_us), (condition, timeout_us), true,
     raw_object(OBJECT_CONDITION, condition), ns_of(timeout_us), result < 0)
WAIT(st_cond_wait, (uintptr_t condition), (condition), true,
     raw_object(OBJECT_CONDITION, condition), 0, result < 0)
WAIT(st_mutex_lock, (const struct st_mutex *mutex), (mutex), has_known_layout && mutex->owner,
     raw_object(OBJECT_MUTEX, (uintptr_t)mutex), 0, result < 0)
WAIT(st_thread_join, (uintptr_t thread, void **value), (thread, value), true,
     raw_object(OBJECT_TASK, thread), 0, true)

// It hands the mutex to the thread that it wakes.
GROUP_WRAPPER(GROUP_TASK_SWITCH, state_threads, int, st_mutex_unlock,
              (const struct st_mutex *mutex))
{
    int result = real_st_mutex_unlock(mutex);
    if (!result && has_known_layout && mutex->owner)
        task_step(TASK_STEP(api_switch), TASK_OP_WAKE, mutex->owner);
    return result;
}

// A condition is the list of its waiters. Those that are already woken stay in it until they run.
static void note_signal(const struct st_links *waiters, bool wakes_all)
{
    for (const struct st_links *at = waiters->next; at != waiters; at = at->next) {
        uintptr_t thread = (uintptr_t)at - offsetof(struct st_thread, wait_links);
        if (((const struct st_thread *)thread)->state != ST_COND_WAIT)
            continue;
        task_step(TASK_STEP(api_switch), TASK_OP_WAKE, thread);
        if (!wakes_all)
            return;
    }
}

#define SIGNAL(name, wakes_all)                                                                  \
    GROUP_WRAPPER(GROUP_TASK_SWITCH, state_threads, int, name, (const struct st_links *waiters)) \
    {                                                                                            \
        if (has_known_layout)                                                                    \
            note_signal(waiters, wakes_all);                                                     \
        return real_##name(waiters);                                                             \
    }
SIGNAL(st_cond_signal, false)
SIGNAL(st_cond_broadcast, true)

GROUP_WRAPPER(GROUP_TASK_SWITCH, state_threads, void, st_thread_interrupt,
              (const struct st_thread *thread))
{
    if (has_known_layout && thread->state > ST_RUNNABLE && thread->state != ST_ZOMBIE)
        task_step(TASK_STEP(api_switch), TASK_OP_WAKE, (uintptr_t)thread);
    real_st_thread_interrupt(thread);
}

static void expect_earlier(void)
{
    task_expect_queued(&runtime_state_threads);
}
ON_ATTACH(expect_earlier);
