// Qthreads, with its own switch. A task gets its stack only when a worker first runs it, so it is
// ordered by its function and the place for its result, and started later. Its handle is its
// qthread_t.
#include "agent/adapters/tasks/stackless.h"

RUNTIME(qthreads, .marker = "qt_swapctxt");

static TASK_API(api_spawn, "qthread_spawn", TASK_LIFE);
static TASK_API(api_switch, "qt_swapctxt", TASK_SWITCH);

// How the private structures start, in releases 1.20 to 1.23.
struct qt_context {
    uintptr_t saved[7], sp, pc, controls;
    uintptr_t stack, stack_bytes;
};

struct qthread {
    uintptr_t function, argument, result;
    const struct qt_running {
        uintptr_t stack; // 0 for a simple task
        struct qt_context context;
    } * running;
    uintptr_t team, preconditions;
    uint32_t id;
    uint16_t shepherd, flags;
    uint8_t state;
};

enum {
    QT_NEW = 1,
    QT_SYSTEM_CALL = 13,
};

IMPORT(qthreads, void, qthread_master, (void *worker));

#define LIFE(type, name, params) GROUP_WRAPPER(GROUP_TASK_LIFE, qthreads, type, name, params)
#define SWITCH(type, name, params) GROUP_WRAPPER(GROUP_TASK_SWITCH, qthreads, type, name, params)

static void note_order(uintptr_t function, uintptr_t result, uintptr_t site)
{
    task_create(TASK_STEP(api_spawn), &(struct task_plan){.handle = task_key(function, result),
                                                          .entry = function,
                                                          .site = site,
                                                          .traits = TASK_ORDERED | TASK_QUEUED});
}

LIFE(int, qthread_spawn,
     (uintptr_t function, void *argument, size_t bytes, uintptr_t result, size_t precondition_count,
      void *preconditions, unsigned shepherd, unsigned flags))
{
    if (!precondition_count)
        note_order(function, result, CALL_SITE());
    int error = real_qthread_spawn(function, argument, bytes, result, precondition_count,
                                   preconditions, shepherd, flags);
    if (error && !precondition_count)
        task_step(TASK_STEP(api_spawn), TASK_OP_WITHDRAW, task_key(function, result));
    return error;
}

// These only call qthread_spawn.
#define FORK(name)                                                         \
    LIFE(int, name, (long a, long b, long c, long d, long e))              \
    {                                                                      \
        task_step(TASK_STEP(api_spawn), TASK_OP_EXPECT_SITE, CALL_SITE()); \
        return real_##name(a, b, c, d, e);                                 \
    }
FORK(qthread_fork)
FORK(qthread_fork_to)
FORK(qthread_fork_copyargs)
FORK(qthread_fork_copyargs_to)
FORK(qthread_fork_syncvar)
FORK(qthread_fork_syncvar_to)
FORK(qthread_fork_syncvar_copyargs)
FORK(qthread_fork_syncvar_copyargs_simple)

// A task that has preconditions is made when they all hold.
LIFE(int, qthread_check_feb_preconds, (const struct qthread *task))
{
    bool had_some = task->preconditions;
    int must_wait = real_qthread_check_feb_preconds(task);
    if (had_some && !must_wait)
        note_order(task->function, task->result, CALL_SITE());
    return must_wait;
}

// The first thread's scheduler has a context too. The others run on their threads' own stacks.
LIFE(void, qt_makectxt,
     (struct qt_context * context, void (*entry)(void *), int count, const struct qthread *task,
      long second))
{
    struct task_plan plan = {.low = context->stack, .high = context->stack + context->stack_bytes};
    if (entry == real_qthread_master) {
        plan.traits = TASK_SCHEDULER;
        task_create(TASK_STEP(api_spawn), &plan);
    } else if (count == 1 && (uintptr_t)task->running ==
                                 (uintptr_t)context - offsetof(struct qt_running, context)) {
        plan.handle = (uintptr_t)task;
        plan.entry = task->function;
        plan.site = task_key(task->function, task->result);
        plan.traits = TASK_STARTED | TASK_QUEUED;
        task_create(TASK_CALL(api_spawn), &plan);
    }
    real_qt_makectxt(context, entry, count, task, second);
}

LIFE(void, qthread_wrapper, (uintptr_t handle))
{
    const struct qthread *task = (const struct qthread *)handle;
    if (task->running->stack)
        real_qthread_wrapper(handle);
    else
        stackless_run(&api_spawn, task->function, task_key(task->function, task->result),
                      real_qthread_wrapper, handle);
}

SWITCH(int, qt_swapctxt, (struct qt_context * own, const struct qt_context *to))
{
    task_switch(TASK_CALL(api_switch), TASK_OP_SWITCH, to->sp, CALL_FRAME());
    return real_qt_swapctxt(own, to);
}

// A task's last switch is through a bare label, which takes no hook. This is what comes next.
SWITCH(void, qthread_thread_free, (const struct qthread *task))
{
    if (task->running && task->running->stack) {
        task_step(TASK_STEP(api_switch), TASK_OP_END_HERE, task->running->context.sp);
        task_switch(TASK_CALL(api_switch), TASK_OP_SWITCH, CALL_FRAME(), task->running->context.sp);
    }
    real_qthread_thread_free(task);
}

SWITCH(void, qt_threadqueue_enqueue, (void *queue, const struct qthread *task))
{
    if (task->state != QT_NEW)
        task_step(TASK_STEP(api_switch), TASK_OP_WAKE, (uintptr_t)task);
    real_qt_threadqueue_enqueue(queue, task);
}

SWITCH(void, qthread_back_to_master, (const struct qthread *task))
{
    task_introduce(TASK_STEP(api_switch), (uintptr_t)task);
    if (task->state == QT_SYSTEM_CALL)
        task_block(TASK_STEP(api_switch), raw_object(OBJECT_OTHER, 0), 0);
    real_qthread_back_to_master(task);
}

// Locks, sincs and barriers are made of the first two.
#define WAIT(name, type, object)                                                        \
    SWITCH(int, name, (uintptr_t first, uintptr_t second))                              \
    {                                                                                   \
        task_block_at(TASK_STEP(api_switch), CALL_SITE(), raw_object(type, object), 0); \
        int error = real_##name(first, second);                                         \
        task_step(TASK_STEP(api_switch), TASK_OP_CARRY_ON, 0);                          \
        return error;                                                                   \
    }
WAIT(qthread_readFF, OBJECT_FULL_EMPTY, second)
WAIT(qthread_readFE, OBJECT_FULL_EMPTY, second)
WAIT(qthread_writeEF, OBJECT_FULL_EMPTY, first)
WAIT(qthread_writeFF, OBJECT_FULL_EMPTY, first)
WAIT(qthread_syncvar_readFF, OBJECT_FULL_EMPTY, second)
WAIT(qthread_syncvar_readFE, OBJECT_FULL_EMPTY, second)
WAIT(qthread_syncvar_writeEF, OBJECT_FULL_EMPTY, first)
WAIT(qthread_lock, OBJECT_MUTEX, first)
WAIT(qthread_queue_join, OBJECT_CONDITION, first)

static void expect_earlier(void)
{
    task_expect_queued(&runtime_qthreads);
}
ON_ATTACH(expect_earlier);
