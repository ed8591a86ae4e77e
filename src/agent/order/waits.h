// What the order's wrappers of the C library's waits share.
#pragma once

#include "agent/order/order.h"

#include <pthread.h>
#include <time.h>

#define ORDER_LIBC_AROUND(type, name, params) \
    ORDER_WRAPPER_AS(libc, name, #name, ORDER_AROUND | ORDER_FROM_PROGRAM, type, params)
#define ORDER_LIBC_WITHIN(type, name, params) \
    ORDER_WRAPPER_AS(libc, name, #name, ORDER_FROM_PROGRAM, type, params)

// For a call that succeeded in time when it was recorded.
extern const struct timespec order_far_deadline __attribute__((visibility("hidden")));

// Processes map a shared object at different addresses, but at the same place in a page.
static inline order_object *order_object_of(const void *address, bool is_shared)
{
    return is_shared ? order_object_of_host((uintptr_t)address % SESSION_PAGE_BYTES)
                     : order_object_at(address);
}

order_object *order_object_of_mutex(const pthread_mutex_t *mutex);

// order_fetch() for a wrapper with ORDER_AROUND, whose wait for its turn the ordinary wrapper
// cannot see. A full trace shows it as a call of its own.
void order_fetch_visibly(struct order_call *call);

// A wait that timed out takes its time again, since the program may look at the clock.
void order_sleep_until(struct order_call *call, clockid_t clock, const struct timespec *deadline);

// Around a cancellation point. If the thread leaves that by cancellation or a jump, the event is
// logged with ECANCELED, after taking `object` if there is one.
struct cancel_watch {
    struct _pthread_cleanup_buffer buffer;
    struct order_call *call;
    order_object *object;
};

void cancel_watch_begin(struct cancel_watch *watch, struct order_call *call, order_object *object);
void cancel_watch_end(struct cancel_watch *watch);
// Replays such an event, once it has been fetched.
_Noreturn void order_await_cancellation(struct order_call *call);
