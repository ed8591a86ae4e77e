// Which thread runs a once routine, or initialises a static variable of C++. Whether the others
// find it done already varies, so only the winner has an event, and in a replay the others wait.
#include "agent/order/internal.h"
#include "agent/order/waits.h"

#define ONCE_IS_DONE 2 // a bit of glibc's pthread_once_t

struct once_attempt {
    struct order_call call;
    pthread_once_t *control;
    void (*routine)(void);
};

static bool once_is_done(void *control)
{
    return __atomic_load_n((int *)control, __ATOMIC_ACQUIRE) & ONCE_IS_DONE;
}

// One place may serve many controls, so the event says which call since the last event won.
static uint64_t count_call(struct order_thread *thread)
{
    if (thread->once_count != thread->count)
        thread->once_calls = 0;
    thread->once_count = thread->count;
    return ++thread->once_calls;
}

static void run_routine(void)
{
    struct once_attempt *attempt = order_self->once;
    struct order_call *call = &attempt->call;
    order_resume(call);
    order_take(call, order_object_at(attempt->control)); // an earlier winner may have thrown
    order_value(call, call->thread->once_calls);
    order_end(call);
    attempt->routine();
}

// True if the thread is to go on to the real call as its winner.
static bool await_or_win(struct order_call *call, bool wins, bool (*is_done)(void *), void *control)
{
    if (wins)
        order_fetch(call);
    else
        order_wait(call, is_done, control);
    return wins;
}

ORDER_LIBC_WITHIN(int, pthread_once, (pthread_once_t * control, void (*routine)(void)))
{
    struct once_attempt attempt;
    struct order_call *call = &attempt.call;
    if (!order_begin(call, &link_pthread_once, POINT_ONCE) || order_is_alone())
        return real_pthread_once(control, routine);
    uint64_t calls = count_call(call->thread);
    if (once_is_done(control))
        return 0;
    order_approach(call);
    if (order_replays() &&
        !await_or_win(call, order_is_next(call) && call->values[0] == calls, once_is_done, control))
        return 0;
    attempt.control = control;
    attempt.routine = routine;
    call->thread->once = &attempt;
    uint64_t count = call->thread->count;
    order_block(call, LANE_BLOCKED);
    int result = real_pthread_once(control, run_routine);
    if (order_self == call->thread) // or the routine has forked
        order_resume(call);
    if (order_replays() && order_self->count == count)
        order_diverge(call, "winner", true, false);
    return result;
}

static bool guard_is_done(void *guard)
{
    return __atomic_load_n((char *)guard, __ATOMIC_ACQUIRE);
}

ORDER_WRAPPER_AS(cxx, guard_acquire, "__cxa_guard_acquire", ORDER_FROM_PROGRAM, int, (void *guard))
{
    struct order_call call;
    if (!order_begin(&call, &link_guard_acquire, POINT_GUARD) || order_is_alone())
        return real_guard_acquire(guard);
    order_approach(&call);
    uint64_t mark = (uintptr_t)guard % SESSION_PAGE_BYTES; // one line may have several
    bool is_next =
        order_replays() && order_is_next(&call) && (call.values[0] == mark || !call.is_same_build);
    if (order_replays() && !await_or_win(&call, is_next, guard_is_done, guard))
        return 0;
    order_block(&call, LANE_BLOCKED);
    int wins = real_guard_acquire(guard);
    order_resume(&call);
    if (order_replays() && !wins)
        order_diverge(&call, "winner", true, false);
    if (wins) {
        order_take(&call, order_object_at(guard));
        order_value(&call, mark);
        order_end(&call);
    }
    return wins;
}
