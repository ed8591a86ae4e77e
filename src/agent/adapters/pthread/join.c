// Joining a thread.
#include "agent/adapters/pthread/call.h"

#include <pthread.h>

static void join_begin(const struct api *api, struct caller caller)
{
    struct emit e;
    emit_begin(&e);
    emit_enter(&e, api, caller.frame);
    emit_commit(&e);
}

static int join_end(struct caller caller, pthread_t thread, int result)
{
    struct emit e;
    emit_begin(&e);
    if (result == 0)
        EMIT_RECORD(&e, THREAD_JOIN, thread, caller_site(caller));
    emit_leave(&e, caller.frame);
    emit_commit(&e);
    return result;
}

#define JOIN(name, params, arguments)                           \
    WAITING_API(GROUP_NONE, name);                              \
    WRAPPER(libc, int, name, params)                            \
    {                                                           \
        struct caller caller = CALLER();                        \
        if (!caller_is_program(caller))                         \
            return real_##name arguments;                       \
        join_begin(&waiting_##name, caller);                    \
        return join_end(caller, thread, real_##name arguments); \
    }

JOIN(pthread_join, (pthread_t thread, void **value), (thread, value))
JOIN(pthread_timedjoin_np, (pthread_t thread, void **value, const struct timespec *deadline),
     (thread, value, deadline))
JOIN(pthread_clockjoin_np,
     (pthread_t thread, void **value, clockid_t clock, const struct timespec *deadline),
     (thread, value, clock, deadline))

QUICK_API(GROUP_NONE, pthread_tryjoin_np);
WRAPPER(libc, int, pthread_tryjoin_np, (pthread_t thread, void **value))
{
    struct caller caller = CALLER();
    int result = real_pthread_tryjoin_np(thread, value);
    if (result == 0 && caller_is_program(caller)) {
        join_begin(&quick_pthread_tryjoin_np, caller);
        return join_end(caller, thread, result);
    }
    quick_call(&quick_pthread_tryjoin_np, caller);
    return result;
}
