// QEMU's coroutines. A stack is made by makecontext, entered once to call sigsetjmp, and from then
// on switched to by siglongjmp. It goes back to a pool when its coroutine ends.
#include "agent/adapters/tasks/deadline.h"
#include "agent/tasks.h"

RUNTIME(qemu, .marker = "qemu_coroutine_create");

static TASK_API(api_create, "qemu_coroutine_create", TASK_LIFE);
static TASK_API(api_switch, "qemu_coroutine_switch", TASK_SWITCH);

#define COROUTINE_TERMINATE 2
#define QEMU_CLOCK_REALTIME 0 // the others can stop or jump

GROUP_WRAPPER(GROUP_TASK_LIFE, qemu, void *, qemu_coroutine_new, (void))
{
    task_step(TASK_STEP(api_create), TASK_OP_EXPECT, TASK_PRIMED | TASK_WRAPPED);
    void *coroutine = real_qemu_coroutine_new();
    task_step(TASK_STEP(api_create), TASK_OP_EXPECT, 0);
    return coroutine;
}

GROUP_WRAPPER(GROUP_TASK_LIFE, qemu, uintptr_t, qemu_coroutine_create,
              (uintptr_t entry, void *argument))
{
    uintptr_t coroutine = real_qemu_coroutine_create(entry, argument);
    task_create(TASK_CALL(api_create), &(struct task_plan){.handle = coroutine,
                                                           .entry = entry,
                                                           .site = CALL_SITE(),
                                                           .traits = TASK_ADOPTED | TASK_POOLED});
    return coroutine;
}

GROUP_WRAPPER(GROUP_TASK_SWITCH, qemu, int, qemu_coroutine_switch,
              (void *from, void *to, int action))
{
    task_introduce(TASK_STEP(api_switch), (uintptr_t)from);
    if (action == COROUTINE_TERMINATE)
        task_step(TASK_STEP(api_switch), TASK_OP_END_HERE, CALL_FRAME());
    return real_qemu_coroutine_switch(from, to, action);
}

#define WAKE(name)                                                                           \
    GROUP_WRAPPER(GROUP_TASK_SWITCH, qemu, void, name, (void *context, uintptr_t coroutine)) \
    {                                                                                        \
        task_step(TASK_STEP(api_switch), TASK_OP_WAKE, coroutine);                           \
        real_##name(context, coroutine);                                                     \
    }
WAKE(aio_co_enter) // aio_co_wake comes here too
WAKE(aio_co_schedule)

#define WAIT(name, may_block, awaited, most_ns)                        \
    GROUP_WRAPPER(GROUP_TASK_SWITCH, qemu, void, name,                 \
                  (uintptr_t object, uintptr_t second, int64_t third)) \
    {                                                                  \
        bool is_told = may_block;                                      \
        if (is_told)                                                   \
            task_block(TASK_STEP(api_switch), awaited, most_ns);       \
        real_##name(object, second, third);                            \
        if (is_told)                                                   \
            task_step(TASK_STEP(api_switch), TASK_OP_CARRY_ON, 0);     \
    }
// A CoMutex starts with the number of coroutines that hold or want it.
WAIT(qemu_co_mutex_lock, *(const volatile unsigned *)object, raw_object(OBJECT_MUTEX, object), 0)
WAIT(qemu_co_queue_wait_impl, true, raw_object(OBJECT_CONDITION, object), 0)
WAIT(qemu_co_rwlock_rdlock, true, raw_object(OBJECT_RWLOCK, object), 0)
WAIT(qemu_co_rwlock_wrlock, true, raw_object(OBJECT_RWLOCK, object), 0)
WAIT(qemu_co_rwlock_upgrade, true, raw_object(OBJECT_RWLOCK, object), 0)
WAIT(qemu_co_sleep_ns_wakeable, true, raw_object(OBJECT_TIMER, 0),
     (int)second == QEMU_CLOCK_REALTIME ? deadline_left_ns(third, 0) : 0)
