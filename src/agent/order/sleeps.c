// Which sleep or pthread_testcancel a thread is cancelled in. Only that one is an event, the first
// part of the thread's end. In a replay it waits for the request, and the others do not act on it.
#include "agent/order/internal.h"
#include "agent/order/waits.h"
#include "base/hash.h"

IMPORT(libc, int, pthread_setcancelstate, (int, int *));

typedef long sleep_function(long, long, long, long);

// The calls since the last event are counted by site, since a loop that polls the clock or an
// atomic variable takes more turns in one run than in another.
static uint32_t count_call(const struct order_call *call)
{
    struct order_thread *thread = call->thread;
    if (thread->sleep_count != thread->count)
        memset(thread->sleep_calls, 0, sizeof thread->sleep_calls);
    thread->sleep_count = thread->count;
    return ++thread->sleep_calls[hash_bits(call->site, ORDER_SLEEP_SITE_BITS)];
}

static long sleep_in_order(const struct order_link *link, long a, long b, long c, long d)
{
    sleep_function *real = (sleep_function *)*link->real;
    struct order_call call;
    // A call with no site is the agent's own.
    if (!order_begin(&call, link, POINT_THREAD_END) || !call.site || order_is_alone() ||
        !real_pthread_setcancelstate)
        return real(a, b, c, d);
    uint32_t calls = count_call(&call);
    if (!order_replays()) {
        struct cancel_watch watch;
        order_value(&call, calls);
        cancel_watch_begin(&watch, &call, NULL);
        long result = real(a, b, c, d);
        cancel_watch_end(&watch);
        return result;
    }
    if (order_is_next(&call) && call.value_count && calls >= call.values[0]) {
        order_fetch(&call);
        order_await_cancellation(&call);
    }
    int state;
    real_pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    long result = real(a, b, c, d);
    real_pthread_setcancelstate(state, &state);
    return result;
}

#define SLEEP(name)                                                 \
    ORDER_LIBC_WITHIN(long, name, (long a, long b, long c, long d)) \
    {                                                               \
        return sleep_in_order(&link_##name, a, b, c, d);            \
    }

SLEEP(sleep)
SLEEP(usleep)
SLEEP(nanosleep)
SLEEP(clock_nanosleep)
SLEEP(pthread_testcancel)
