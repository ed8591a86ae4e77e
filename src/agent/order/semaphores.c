// The order of semaphores. A post is logged before it is made and a wait after, so at every point
// of the log there have been enough posts.
#include "agent/adapters/pthread/call.h"
#include "agent/order/internal.h"
#include "agent/order/waits.h"

#include <errno.h>
#include <semaphore.h>

struct glibc_semaphore {
    uint64_t value_and_waiters;
    int is_shared;
};

struct attempt {
    const struct order_link *link;
    enum order_point point;
    sem_t *semaphore;
    bool has_clock;
    clockid_t clock;
    const struct timespec *deadline;
};

static bool is_shared(const sem_t *semaphore)
{
    return ((const struct glibc_semaphore *)semaphore)->is_shared;
}

static order_object *object_of(const sem_t *semaphore)
{
    return order_object_of(semaphore, is_shared(semaphore));
}

// Returns the error, or 0.
static int pass_on(const struct attempt *attempt, sem_t *semaphore, const struct timespec *deadline)
{
    uintptr_t second = attempt->has_clock ? (uintptr_t)attempt->clock : (uintptr_t)deadline;
    return (int)order_call_next(attempt->link, (uintptr_t)semaphore, second, (uintptr_t)deadline)
               ? *errno_address()
               : 0;
}

// Any process may post to a shared semaphore, and a signal handler to any.
static int wait_really(struct order_call *call, const struct attempt *attempt, sem_t *semaphore,
                       const struct timespec *deadline)
{
    bool ends_by_itself = (deadline && deadline != &order_far_deadline) ||
                          semaphore != attempt->semaphore || attempt->point == POINT_SEMAPHORE_TRY;
    struct cancel_watch watch;
    cancel_watch_begin(&watch, call, NULL);
    order_block(call, ends_by_itself ? LANE_SLEEPS : LANE_BLOCKED);
    int error = pass_on(attempt, semaphore, deadline);
    order_resume(call);
    cancel_watch_end(&watch);
    return error;
}

static bool has_value(void *semaphore)
{
    return (uint32_t)((volatile struct glibc_semaphore *)semaphore)->value_and_waiters;
}

static int replay(struct order_call *call, const struct attempt *attempt)
{
    if (attempt->point == POINT_SEMAPHORE && order_is_over(call)) {
        wait_really(call, attempt, attempt->semaphore, NULL);
        order_hold(call);
    }
    order_fetch_visibly(call);
    int recorded = (int)call->values[0], saved = *errno_address(), error;
    const struct timespec *no_limit = attempt->deadline ? &order_far_deadline : NULL;
    if (recorded == ECANCELED)
        order_await_cancellation(call);
    if (recorded) { // an empty one fails in the same way, and takes the same time
        sem_t empty = {0};
        return wait_really(call, attempt, &empty, recorded == EINTR ? no_limit : attempt->deadline);
    }
    do {
        if (attempt->point == POINT_SEMAPHORE_TRY)
            order_wait(call, has_value, attempt->semaphore);
        error = wait_really(call, attempt, attempt->semaphore, no_limit);
    } while (error == EINTR || error == EAGAIN);
    if (!error)
        *errno_address() = saved;
    return error;
}

static int acquire(const struct attempt *attempt)
{
    struct order_call call;
    if (!order_begin(&call, attempt->link, attempt->point) ||
        (order_is_alone() && !is_shared(attempt->semaphore)))
        return pass_on(attempt, attempt->semaphore, attempt->deadline) ? -1 : 0;
    order_approach(&call);
    order_object *object = object_of(attempt->semaphore);
    int error = order_replays()
                    ? replay(&call, attempt)
                    : wait_really(&call, attempt, attempt->semaphore, attempt->deadline);
    if (!error)
        order_take(&call, object);
    order_check(&call, 0, "error", (uint64_t)error);
    order_end(&call);
    return error ? -1 : 0;
}

ORDER_LIBC_AROUND(int, sem_wait, (sem_t * semaphore))
{
    return acquire(&(struct attempt){&link_sem_wait, POINT_SEMAPHORE, .semaphore = semaphore});
}

ORDER_LIBC_AROUND(int, sem_trywait, (sem_t * semaphore))
{
    return acquire(
        &(struct attempt){&link_sem_trywait, POINT_SEMAPHORE_TRY, .semaphore = semaphore});
}

ORDER_LIBC_AROUND(int, sem_timedwait, (sem_t * semaphore, const struct timespec *deadline))
{
    return acquire(&(struct attempt){&link_sem_timedwait, POINT_SEMAPHORE_TIMED, semaphore,
                                     .deadline = deadline});
}

ORDER_LIBC_AROUND(int, sem_clockwait,
                  (sem_t * semaphore, clockid_t clock, const struct timespec *deadline))
{
    return acquire(&(struct attempt){&link_sem_clockwait, POINT_SEMAPHORE_TIMED, semaphore, true,
                                     clock, deadline});
}

// A signal handler may post at any moment, so the event is a loose one.
ORDER_LIBC_WITHIN(int, sem_post, (sem_t * semaphore))
{
    struct order_call call;
    if (!order_begin(&call, &link_sem_post, POINT_POST) ||
        (order_is_alone() && !is_shared(semaphore)) || (order_replays() && !order_is_next(&call)))
        return real_sem_post(semaphore);
    order_approach(&call);
    if (order_replays())
        order_fetch(&call);
    order_take(&call, object_of(semaphore));
    order_end(&call);
    return real_sem_post(semaphore);
}

ORDER_LIBC_WITHIN(int, sem_getvalue, (sem_t * semaphore, int *value))
{
    struct order_call call;
    if (!order_begin(&call, &link_sem_getvalue, POINT_SEMAPHORE_VALUE))
        return real_sem_getvalue(semaphore, value);
    order_approach(&call);
    int result = real_sem_getvalue(semaphore, value);
    if (order_replays()) {
        order_fetch(&call);
        *value = (int)call.values[0];
    }
    order_follow(&call, object_of(semaphore));
    order_value(&call, (uint64_t)*value);
    order_end(&call);
    return result;
}
