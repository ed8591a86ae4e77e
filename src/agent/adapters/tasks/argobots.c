// Argobots' switches and waits; argobots_life.c has the making of work units. Most switches pass a
// callback, which tells why the ULT leaves. Every wake-up is a push to a pool.
#include "agent/adapters/tasks/argobots.h"
#include "agent/groups.h"

RUNTIME(argobots, .marker = "init_and_switch_with_call_fcontext");

static TASK_API(api_switch, "switch_fcontext", TASK_SWITCH);

#define ABT_POOL_CONTEXT_OP_THREAD_RESUME 0x100000 // as in abt.h
#define BUILT_IN_UNIT 1                            // added to a handle, in the library's own pools
#define MUTEX_TO_WAITER_LOCK 24

#define CALLBACK(name) IMPORT(argobots, void, ABTI_ythread_callback_##name, (void *))
CALLBACK(suspend);
CALLBACK(suspend_unlock);
CALLBACK(suspend_join);
CALLBACK(suspend_replace_sched);
CALLBACK(resume_suspend_to);
IMPORT(argobots, int, ABT_unit_get_thread, (uintptr_t unit, uintptr_t *handle));

// The arguments of the first two are the ULT, and then a lock or the ULT that it joins. Any wait
// but that for a mutex has been told of by its own wrapper.
static void note_leaving(void (*callback)(void *), const uintptr_t *argument, uintptr_t site)
{
    if (callback == real_ABTI_ythread_callback_suspend_unlock ||
        callback == real_ABTI_ythread_callback_suspend_join)
        task_introduce(TASK_STEP(api_switch), argument[0]);
    if (callback == real_ABTI_ythread_callback_suspend_unlock)
        task_block_at(TASK_STEP(api_switch), site,
                      raw_object(OBJECT_MUTEX, argument[1] - MUTEX_TO_WAITER_LOCK), 0);
    else if (callback == real_ABTI_ythread_callback_suspend_join)
        task_block(TASK_STEP(api_switch), raw_object(OBJECT_TASK, argument[1]), 0);
    else if (callback == real_ABTI_ythread_callback_suspend ||
             callback == real_ABTI_ythread_callback_resume_suspend_to ||
             callback == real_ABTI_ythread_callback_suspend_replace_sched)
        task_block(TASK_STEP(api_switch), 0, 0);
}

static void note_switch(const struct abt_context *to, uintptr_t from)
{
    if (!to->sp && groups_are_in(1u << GROUP_TASK_LIFE | 1u << GROUP_TASK_SWITCH))
        abt_note_start(abt_unit_of(to));
    task_switch(TASK_CALL(api_switch), TASK_OP_SWITCH, to->sp ? to->sp : to->top - 1, from);
}

// A stacked scheduler, or a ULT that calls ABT_self_schedule, waits for the unit that it runs.
static void note_child(const struct abt_context *to, const struct abt_context *own, uintptr_t from)
{
    if (!abt_is_scheduler(abt_unit_of(own)))
        task_block(TASK_STEP(api_switch), 0, 0);
    note_switch(to, from);
}

#define SWITCH(name, params) GROUP_WRAPPER(GROUP_TASK_SWITCH, argobots, void, name, params)

SWITCH(switch_fcontext, (const struct abt_context *to, struct abt_context *own))
{
    note_child(to, own, CALL_FRAME());
    real_switch_fcontext(to, own);
}

SWITCH(init_and_switch_fcontext,
       (const struct abt_context *to, uintptr_t entry, uintptr_t top, struct abt_context *own))
{
    note_child(to, own, CALL_FRAME());
    real_init_and_switch_fcontext(to, entry, top, own);
}

// The forms that start a ULT have more arguments.
#define WITH_CALL(name, leaving)                                                               \
    SWITCH(name,                                                                               \
           (const uintptr_t *argument, void (*callback)(void *), const struct abt_context *to, \
            uintptr_t fourth, uintptr_t fifth, uintptr_t sixth))                               \
    {                                                                                          \
        leaving;                                                                               \
        note_switch(to, CALL_FRAME());                                                         \
        real_##name(argument, callback, to, fourth, fifth, sixth);                             \
    }
WITH_CALL(switch_with_call_fcontext, note_leaving(callback, argument, CALL_SITE()))
WITH_CALL(init_and_switch_with_call_fcontext, note_leaving(callback, argument, CALL_SITE()))
WITH_CALL(jump_with_call_fcontext, task_step(TASK_STEP(api_switch), TASK_OP_END_HERE, CALL_FRAME()))
WITH_CALL(init_and_jump_with_call_fcontext,
          task_step(TASK_STEP(api_switch), TASK_OP_END_HERE, CALL_FRAME()))

#define WAIT(name, type)                                                                        \
    GROUP_WRAPPER(GROUP_TASK_SWITCH, argobots, int, name, (uintptr_t object, uintptr_t second)) \
    {                                                                                           \
        task_block(TASK_STEP(api_switch), raw_object(type, object), 0);                         \
        int error = real_##name(object, second);                                                \
        task_step(TASK_STEP(api_switch), TASK_OP_CARRY_ON, 0);                                  \
        return error;                                                                           \
    }
WAIT(ABT_cond_wait, OBJECT_CONDITION)
WAIT(ABT_eventual_wait, OBJECT_FUTURE)
WAIT(ABT_future_wait, OBJECT_FUTURE)
WAIT(ABT_barrier_wait, OBJECT_BARRIER)
WAIT(ABT_rwlock_rdlock, OBJECT_RWLOCK)
WAIT(ABT_rwlock_wrlock, OBJECT_RWLOCK)

// Each kind of pool has static functions of these names. A program that is linked statically may
// have others, so nothing is read through their arguments, and each ends in a tail call.
#define PUSH(name, symbol, skipped)                                                           \
    static void (*real_##name)(uintptr_t, uintptr_t, uint64_t, long, long, long);             \
    static void wrap_##name(uintptr_t pool, uintptr_t unit, uint64_t context, long d, long e, \
                            long f)                                                           \
    {                                                                                         \
        if (context == ABT_POOL_CONTEXT_OP_THREAD_RESUME && unit & BUILT_IN_UNIT)             \
            task_step(TASK_STEP(api_switch), TASK_OP_WAKE, unit - BUILT_IN_UNIT);             \
        real_##name(pool, unit, context, d, e, f);                                            \
    }                                                                                         \
    static struct hook hook_##name CATALOG_ROW(hooks) = {symbol,                              \
                                                         "argobots",                          \
                                                         (void *)wrap_##name,                 \
                                                         (void **)&real_##name,               \
                                                         .kind = HOOK_WRAPPER,                \
                                                         .group = GROUP_TASK_SWITCH,          \
                                                         .passed_over = (skipped)}
PUSH(first_shared, "pool_push_shared*", 0);
PUSH(second_shared, "pool_push_shared*", 1);
PUSH(first_private, "pool_push_private*", 0);
PUSH(second_private, "pool_push_private*", 1);
PUSH(waiting, "pool_push", 0);

// For a pool that the program has defined by an ABT_pool_def.
SWITCH(pool_push_wrapper, (uintptr_t pool, uintptr_t unit, uint64_t context))
{
    uintptr_t handle;
    if (context == ABT_POOL_CONTEXT_OP_THREAD_RESUME && real_ABT_unit_get_thread &&
        !real_ABT_unit_get_thread(unit, &handle))
        task_step(TASK_STEP(api_switch), TASK_OP_WAKE, handle);
    real_pool_push_wrapper(pool, unit, context);
}

static void expect_earlier(void)
{
    task_expect_queued(&runtime_argobots);
}
ON_ATTACH(expect_earlier);
