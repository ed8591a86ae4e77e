// Boost.Fiber's scheduling; boost_context.c sees its stacks and switches. A fiber's handle is its
// `context`. Only slow paths are hooked, so a lock that is free costs nothing.
#include "agent/adapters/tasks/deadline.h"
#include "agent/tasks.h"

#define IN_FIBERS(rest) "_ZN5boost6fibers" rest

RUNTIME(boost_fiber, .marker = IN_FIBERS("7context6activeEv"));

static TASK_API(api_start, "boost::fibers::fiber::start_", TASK_LIFE);
static TASK_API(api_wait, "boost::fibers::context::suspend", TASK_SWITCH);

#define METHOD(group, mangled, type, name, params) \
    SYMBOL_WRAPPER(GROUP_##group, boost_fiber, IN_FIBERS(mangled), type, name, params)

// A thread's first use of the library gives its own stack a context, and then makes its dispatcher.
METHOD(TASK_LIFE, "9scheduler19attach_main_contextEPNS0_7contextE", void, attach_main,
       (void *scheduler, uintptr_t context))
{
    task_step(TASK_STEP(api_start), TASK_OP_BIND, context);
    task_step(TASK_STEP(api_start), TASK_OP_EXPECT, TASK_SCHEDULER);
    real_attach_main(scheduler, context);
}

// A `fiber` is a pointer to its context. An ended one is resumed once more, to free its stack.
METHOD(TASK_LIFE, "5fiber6start_Ev", void, start, (const uintptr_t *fiber))
{
    task_create(TASK_STEP(api_start), &(struct task_plan){.handle = *fiber,
                                                          .site = CALL_SITE(),
                                                          .traits = TASK_ADOPTED | TASK_WRAPPED |
                                                                    TASK_QUEUED | TASK_LINGERS});
    real_start(fiber);
}

METHOD(TASK_SWITCH, "7context9terminateEv", void *, terminate, (void *result, void *context))
{
    task_introduce(TASK_STEP(api_wait), (uintptr_t)context);
    task_step(TASK_STEP(api_wait), TASK_OP_END_HERE, CALL_FRAME());
    return real_terminate(result, context);
}

METHOD(TASK_SWITCH, "7context8scheduleEPS1_", void, schedule, (void *context, uintptr_t woken))
{
    task_step(TASK_STEP(api_wait), TASK_OP_WAKE, woken);
    real_schedule(context, woken);
}

METHOD(TASK_SWITCH, "7context4joinEv", void, join, (uintptr_t context))
{
    task_block(TASK_STEP(api_wait), raw_object(OBJECT_TASK, context), 0);
    real_join(context);
    task_step(TASK_STEP(api_wait), TASK_OP_CARRY_ON, 0);
}

METHOD(TASK_SWITCH, "7context7suspendEv", void, suspend, (void *context))
{
    task_introduce(TASK_STEP(api_wait), (uintptr_t)context);
    task_block(TASK_STEP(api_wait), 0, 0);
    real_suspend(context);
}

// `lock` is a std::unique_lock, which starts with a pointer to a spinlock inside the object.
METHOD(TASK_SWITCH, "7context7suspendER*", void, suspend_on, (void *context, const uintptr_t *lock))
{
    task_introduce(TASK_STEP(api_wait), (uintptr_t)context);
    task_block_at(TASK_STEP(api_wait), CALL_SITE(), raw_object(OBJECT_OTHER, *lock), 0);
    real_suspend_on(context, lock);
}

static uint64_t ns_until(const int64_t *time_point)
{
    return deadline_left_ns(*time_point, deadline_now_ns(CLOCK_MONOTONIC));
}

METHOD(TASK_SWITCH, "7context10wait_untilE*EEEEEE", bool, sleep_until,
       (void *context, const int64_t *time_point))
{
    task_introduce(TASK_STEP(api_wait), (uintptr_t)context);
    task_block(TASK_STEP(api_wait), raw_object(OBJECT_TIMER, 0), ns_until(time_point));
    return real_sleep_until(context, time_point);
}

METHOD(TASK_SWITCH, "7context10wait_untilE*unique_lock*", bool, wait_until,
       (void *context, const int64_t *time_point, const uintptr_t *lock, void *waker))
{
    task_introduce(TASK_STEP(api_wait), (uintptr_t)context);
    task_block_at(TASK_STEP(api_wait), CALL_SITE(), raw_object(OBJECT_OTHER, *lock),
                  ns_until(time_point));
    return real_wait_until(context, time_point, lock, waker);
}

// Later releases wait through a class that all the objects share, and wake by another way.
METHOD(TASK_SWITCH, "10wait_queue16suspend_and_waitE*", void, queue_wait,
       (void *queue, const uintptr_t *lock, void *context))
{
    task_introduce(TASK_STEP(api_wait), (uintptr_t)context);
    task_block_at(TASK_STEP(api_wait), CALL_SITE(), raw_object(OBJECT_OTHER, *lock), 0);
    real_queue_wait(queue, lock, context);
}

METHOD(TASK_SWITCH, "10wait_queue22suspend_and_wait_untilE*", bool, queue_wait_until,
       (void *queue, const uintptr_t *lock, void *context, const int64_t *time_point))
{
    task_introduce(TASK_STEP(api_wait), (uintptr_t)context);
    task_block_at(TASK_STEP(api_wait), CALL_SITE(), raw_object(OBJECT_OTHER, *lock),
                  ns_until(time_point));
    return real_queue_wait_until(queue, lock, context, time_point);
}

METHOD(TASK_SWITCH, "7context4wakeEm", bool, wake, (uintptr_t context, size_t epoch))
{
    task_step(TASK_STEP(api_wait), TASK_OP_WAKE, context);
    return real_wake(context, epoch);
}

static void expect_earlier(void)
{
    task_expect_queued(&runtime_boost_fiber);
}
ON_ATTACH(expect_earlier);
