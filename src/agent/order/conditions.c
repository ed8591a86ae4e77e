// The order of condition variables. A wake-up comes after the last signal and the mutex's last
// holder. A replay does not use the variable: it gives the mutex up, waits for those two, and takes
// the mutex again. So the same thread wakes, whichever the C library would have chosen.
#include "agent/adapters/pthread/call.h"
#include "agent/order/internal.h"
#include "agent/order/waits.h"

#include <errno.h>

// The low bits of glibc's __wrefs.
#define CONDITION_IS_SHARED 1
#define CONDITION_IS_MONOTONIC 2
#define SECOND_NS 1000000000

IMPORT(libc, int, pthread_mutex_lock, (pthread_mutex_t *));
IMPORT(libc, int, pthread_mutex_unlock, (pthread_mutex_t *));

struct wait {
    pthread_cond_t *condition;
    pthread_mutex_t *mutex;
    clockid_t clock;
    const struct timespec *deadline; // or NULL
};

static int wait_really(const struct order_link *link, const struct wait *wait);

static order_object *object_of(const pthread_cond_t *condition)
{
    return order_object_of(condition, condition->__data.__wrefs & CONDITION_IS_SHARED);
}

// The C library's own wait makes these calls where no hook sees them, so none may see these.
static int call_unseen(struct order_call *call, int (*function)(pthread_mutex_t *),
                       pthread_mutex_t *mutex)
{
    uintptr_t frame = exchange_frame;
    exchange_frame = UINTPTR_MAX;
    order_block(call, LANE_BLOCKED);
    int result = function(mutex);
    order_resume(call);
    exchange_frame = frame;
    return result;
}

// No signal woke it in the recording, so none that is replayed may.
static _Noreturn void wait_past_the_log(struct order_call *call, const struct order_link *link,
                                        const struct wait *wait)
{
    order_block(call, LANE_BLOCKED);
    while (wait_really(link, wait) == 0)
        continue;
    order_hold(call);
}

static int replay(struct order_call *call, const struct order_link *link, const struct wait *wait)
{
    if (!wait->deadline && order_peek(call->thread) == POINT_NONE)
        wait_past_the_log(call, link, wait);
    int refusal = call_unseen(call, real_pthread_mutex_unlock, wait->mutex);
    order_fetch(call);
    int recorded = (int)call->values[0];
    if (refusal)
        return refusal;
    if (recorded == ETIMEDOUT && wait->deadline)
        order_sleep_until(call, wait->clock, wait->deadline);
    int result = call_unseen(call, real_pthread_mutex_lock, wait->mutex);
    if (recorded == ECANCELED)
        order_await_cancellation(call);
    return result || recorded != ETIMEDOUT || !wait->deadline ? result : ETIMEDOUT;
}

// The variable may be destroyed as soon as the wait is over.
static int record(struct order_call *call, const struct order_link *link, const struct wait *wait)
{
    order_object *signals = object_of(wait->condition);
    order_object *holders = order_object_of_mutex(wait->mutex);
    struct cancel_watch watch;
    cancel_watch_begin(&watch, call, holders);
    order_block(call, wait->deadline ? LANE_SLEEPS : LANE_BLOCKED);
    int result = wait_really(link, wait);
    order_resume(call);
    cancel_watch_end(&watch);
    if (result == 0)
        order_follow(call, signals);
    if (result == 0 || result == ETIMEDOUT || result == EOWNERDEAD)
        order_take(call, holders);
    return result;
}

static int wait_in_order(const struct order_link *link, const struct wait *wait)
{
    struct order_call call;
    if (!order_begin(&call, link, POINT_WAKE) || !clock_is_valid(wait->clock) ||
        !deadline_is_valid(wait->deadline))
        return wait_really(link, wait);
    order_approach(&call);
    int result = order_replays() ? replay(&call, link, wait) : record(&call, link, wait);
    order_check(&call, 0, "error", (uint64_t)result);
    order_end(&call);
    if (wait->deadline && wait->deadline->tv_sec < order_far_deadline.tv_sec) {
        call.thread->deadline_ns = wait->deadline->tv_sec * SECOND_NS + wait->deadline->tv_nsec;
        call.thread->deadline_clock = wait->clock;
        call.thread->deadline_count = call.thread->count;
    }
    return result;
}

ORDER_LIBC_WITHIN(int, pthread_cond_wait, (pthread_cond_t * condition, pthread_mutex_t *mutex))
{
    return wait_in_order(&link_pthread_cond_wait, &(struct wait){condition, .mutex = mutex});
}

ORDER_LIBC_WITHIN(int, pthread_cond_timedwait,
                  (pthread_cond_t * condition, pthread_mutex_t *mutex,
                   const struct timespec *deadline))
{
    clockid_t clock =
        condition->__data.__wrefs & CONDITION_IS_MONOTONIC ? CLOCK_MONOTONIC : CLOCK_REALTIME;
    return wait_in_order(&link_pthread_cond_timedwait,
                         &(struct wait){condition, mutex, clock, deadline});
}

ORDER_LIBC_WITHIN(int, pthread_cond_clockwait,
                  (pthread_cond_t * condition, pthread_mutex_t *mutex, clockid_t clock,
                   const struct timespec *deadline))
{
    return wait_in_order(&link_pthread_cond_clockwait,
                         &(struct wait){condition, mutex, clock, deadline});
}

static int wait_really(const struct order_link *link, const struct wait *wait)
{
    if (link == &link_pthread_cond_wait)
        return real_pthread_cond_wait(wait->condition, wait->mutex);
    if (link == &link_pthread_cond_timedwait)
        return real_pthread_cond_timedwait(wait->condition, wait->mutex, wait->deadline);
    return real_pthread_cond_clockwait(wait->condition, wait->mutex, wait->clock, wait->deadline);
}

// The event is logged first, so that whoever wakes finds it.
static int notify(const struct order_link *link, int (*real)(pthread_cond_t *),
                  pthread_cond_t *condition)
{
    struct order_call call;
    if (!order_begin(&call, link, POINT_NOTIFY) ||
        (order_is_alone() && !(condition->__data.__wrefs & CONDITION_IS_SHARED)))
        return real(condition);
    order_approach(&call);
    if (order_replays()) { // the waiter needs no real signal, and may then destroy the variable
        order_fetch(&call);
        int result = real(condition);
        order_end(&call);
        return result;
    }
    order_take(&call, object_of(condition));
    order_end(&call);
    return real(condition);
}

ORDER_LIBC_WITHIN(int, pthread_cond_signal, (pthread_cond_t * condition))
{
    return notify(&link_pthread_cond_signal, real_pthread_cond_signal, condition);
}

ORDER_LIBC_WITHIN(int, pthread_cond_broadcast, (pthread_cond_t * condition))
{
    return notify(&link_pthread_cond_broadcast, real_pthread_cond_broadcast, condition);
}

// C++ ignores the result of a timed wait, and looks at the clock instead. So that one reading is
// kept on the side of the deadline that it was on.
static int64_t read_clock(const struct order_link *link, int64_t (*real)(void), clockid_t clock)
{
    struct order_call call;
    int64_t now_ns = real();
    if (!order_begin(&call, link, POINT_DEADLINE) ||
        call.thread->deadline_count != call.thread->count || call.thread->deadline_clock != clock)
        return now_ns;
    int64_t deadline_ns = call.thread->deadline_ns;
    call.thread->deadline_count = 0;
    if (order_replays()) {
        if (!order_is_next(&call))
            return now_ns;
        order_fetch(&call);
        if (call.values[0] && now_ns < deadline_ns) {
            order_sleep_until(&call, clock,
                              &(struct timespec){deadline_ns / SECOND_NS, deadline_ns % SECOND_NS});
            now_ns = real();
        } else if (!call.values[0] && now_ns >= deadline_ns) {
            now_ns = deadline_ns - 1;
        }
    }
    order_value(&call, now_ns >= deadline_ns);
    order_end(&call);
    return now_ns;
}

#define CLOCK(id, symbol, clock)                                           \
    ORDER_WRAPPER_AS(cxx, id, symbol, ORDER_FROM_PROGRAM, int64_t, (void)) \
    {                                                                      \
        return read_clock(&link_##id, real_##id, clock);                   \
    }

CLOCK(steady_now, "_ZNSt6chrono3_V212steady_clock3nowEv", CLOCK_MONOTONIC)
CLOCK(system_now, "_ZNSt6chrono3_V212system_clock3nowEv", CLOCK_REALTIME)
