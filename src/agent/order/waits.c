// Helpers for waits, and the waits that have no object of their own: joins and barriers.
#include "agent/order/waits.h"

#include "agent/adapters/pthread/call.h"
#include "agent/order/internal.h"

#include <errno.h>

#define VISIBLE_CYCLES 4000 // a shorter wait is mostly the clock's own time
#define CANCEL_NAP_NS 1000000

const struct timespec order_far_deadline = {(time_t)1 << 33, 0};

IMPORT(libc, void, _pthread_cleanup_push,
       (struct _pthread_cleanup_buffer *, void (*)(void *), void *));
IMPORT(libc, void, _pthread_cleanup_pop, (struct _pthread_cleanup_buffer *, int));
IMPORT(libc, void, pthread_testcancel, (void));

static API(api_turn, "wait for the replayed order", ROLE_CALL, MODEL_PTHREAD, STATE_SYNC,
           API_PLAIN);

void order_fetch_visibly(struct order_call *call)
{
    if (agent_budget_ppm()) {
        order_fetch(call);
        return;
    }
    uint64_t began = cpu_cycles();
    order_fetch(call);
    if (cpu_cycles() - began < VISIBLE_CYCLES)
        return;
    struct emit e;
    quick_begin(&e, &api_turn, CALLER(), began);
    quick_end(&e, CALLER());
}

void order_sleep_until(struct order_call *call, clockid_t clock, const struct timespec *deadline)
{
    order_block(call, LANE_SLEEPS);
    while (SYSCALL(clock_nanosleep, clock, TIMER_ABSTIME, deadline, 0) == -EINTR)
        continue;
    order_resume(call);
}

static void log_cancellation(void *argument)
{
    struct cancel_watch *watch = argument;
    order_resume(watch->call);
    if (order_replays())
        order_diverge(watch->call, "error", watch->call->values[0], ECANCELED);
    if (watch->object)
        order_take(watch->call, watch->object);
    order_value(watch->call, ECANCELED);
    order_end(watch->call);
}

void cancel_watch_begin(struct cancel_watch *watch, struct order_call *call, order_object *object)
{
    watch->call = call;
    watch->object = object;
    if (real__pthread_cleanup_push)
        real__pthread_cleanup_push(&watch->buffer, log_cancellation, watch);
}

void cancel_watch_end(struct cancel_watch *watch)
{
    if (real__pthread_cleanup_push)
        real__pthread_cleanup_pop(&watch->buffer, 0);
}

void order_await_cancellation(struct order_call *call)
{
    order_end(call);
    for (;;) {
        real_pthread_testcancel();
        SYSCALL(nanosleep, (&(struct timespec){0, CANCEL_NAP_NS}));
    }
}

// Which thread is the serial one is up to the log.
ORDER_LIBC_WITHIN(int, pthread_barrier_wait, (pthread_barrier_t * barrier))
{
    struct order_call call;
    if (!order_begin(&call, &link_pthread_barrier_wait, POINT_BARRIER))
        return real_pthread_barrier_wait(barrier);
    order_approach(&call);
    if (order_replays() && order_peek(call.thread) != POINT_NONE && !order_is_next(&call))
        order_fetch(&call); // which reports the difference, before the barrier can hide it
    order_block(&call, LANE_BLOCKED);
    int result = real_pthread_barrier_wait(barrier);
    order_resume(&call);
    if (order_replays()) {
        order_fetch(&call);
        result = call.values[0] ? PTHREAD_BARRIER_SERIAL_THREAD : 0;
    }
    order_value(&call, result == PTHREAD_BARRIER_SERIAL_THREAD);
    order_end(&call);
    return result;
}

struct join {
    pthread_t thread;
    void **value;
    clockid_t clock;
    const struct timespec *deadline; // NULL unless it is timed
    bool only_tries;
};

static int join_really(const struct join *join);
static int join_until(const struct join *join, const struct timespec *deadline);

static int join_watched(struct order_call *call, const struct join *join, bool blocks)
{
    struct cancel_watch watch;
    cancel_watch_begin(&watch, call, NULL);
    order_block(call, blocks ? LANE_BLOCKED : LANE_SLEEPS);
    int result = blocks ? join_until(join, NULL) : join_really(join);
    order_resume(call);
    cancel_watch_end(&watch);
    return result;
}

static int join_in_order(const struct order_link *link, const struct join *join)
{
    struct order_call call;
    if (!order_begin(&call, link, POINT_JOIN))
        return join_really(join);
    bool blocks = !join->deadline && !join->only_tries;
    order_approach(&call);
    if (blocks && order_is_over(&call)) {
        join_watched(&call, join, true);
        order_hold(&call);
    }
    int result;
    if (!order_replays()) {
        result = join_watched(&call, join, blocks);
    } else {
        order_fetch(&call);
        result = (int)call.values[0];
        if (result == ECANCELED)
            order_await_cancellation(&call);
        if (result == ETIMEDOUT && join->deadline)
            order_sleep_until(&call, join->clock, join->deadline);
        else if (result != EBUSY)
            result = join_watched(&call, join, !result || blocks);
    }
    order_check(&call, 0, "error", (uint64_t)result);
    order_end(&call);
    return result;
}

ORDER_LIBC_WITHIN(int, pthread_join, (pthread_t thread, void **value))
{
    return join_in_order(&link_pthread_join, &(struct join){thread, .value = value});
}

ORDER_LIBC_WITHIN(int, pthread_tryjoin_np, (pthread_t thread, void **value))
{
    return join_in_order(&link_pthread_tryjoin_np,
                         &(struct join){thread, value, .only_tries = true});
}

ORDER_LIBC_WITHIN(int, pthread_timedjoin_np,
                  (pthread_t thread, void **value, const struct timespec *deadline))
{
    return join_in_order(&link_pthread_timedjoin_np,
                         &(struct join){thread, value, CLOCK_REALTIME, .deadline = deadline});
}

ORDER_LIBC_WITHIN(int, pthread_clockjoin_np,
                  (pthread_t thread, void **value, clockid_t clock,
                   const struct timespec *deadline))
{
    if (!clock_is_valid(clock))
        return real_pthread_clockjoin_np(thread, value, clock, deadline);
    return join_in_order(&link_pthread_clockjoin_np,
                         &(struct join){thread, value, clock, .deadline = deadline});
}

static int join_until(const struct join *join, const struct timespec *deadline)
{
    if (!deadline)
        return real_pthread_join(join->thread, join->value);
    return join->clock == CLOCK_REALTIME
               ? real_pthread_timedjoin_np(join->thread, join->value, deadline)
               : real_pthread_clockjoin_np(join->thread, join->value, join->clock, deadline);
}

static int join_really(const struct join *join)
{
    return join->only_tries ? real_pthread_tryjoin_np(join->thread, join->value)
                            : join_until(join, join->deadline);
}

// These call the functions above and beside for their caller, from inside a library.
static void watch_relay(struct call *call)
{
    (void)call;
    order_self->relayed_from = order_self->return_address;
}

#define RELAY(name) ORDER_WATCHER(libc, name, #name, watch_relay)
RELAY(mtx_lock);
RELAY(mtx_trylock);
RELAY(mtx_timedlock);
RELAY(cnd_wait);
RELAY(cnd_timedwait);
RELAY(cnd_signal);
RELAY(cnd_broadcast);
RELAY(call_once);
RELAY(thrd_create);
ORDER_WATCHER(cxx, condition_wait, "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE",
              watch_relay);
ORDER_WATCHER(cxx, thread_join, "_ZNSt6thread4joinEv", watch_relay);

// glibc does not lead this one through pthread_join.
ORDER_LIBC_WITHIN(int, thrd_join, (pthread_t thread, int *value))
{
    struct order_call call;
    if (!order_begin(&call, &link_thrd_join, POINT_JOIN))
        return real_thrd_join(thread, value);
    bool is_over = order_is_over(&call);
    if (order_replays() && !is_over)
        order_fetch(&call);
    order_block(&call, LANE_BLOCKED);
    int result = real_thrd_join(thread, value);
    order_resume(&call);
    if (is_over)
        order_hold(&call);
    order_end(&call);
    return result;
}
