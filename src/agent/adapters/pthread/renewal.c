// Making and destroying locks. Without these, a lock at a reused address would inherit the order in
// which an earlier one was taken.
#include "agent/adapters/pthread/call.h"

static int renewal_record(const struct api *api, struct caller caller, void *lock, int result)
{
    if (!caller_is_program(caller))
        return result;
    struct tally *tally = allowance_ask(api, 0);
    if (tally) {
        tally_count(tally);
        return result;
    }
    struct emit e;
    quick_begin(&e, api, caller, cpu_cycles());
    if (!result)
        EMIT_RECORD(&e, LOCK_RENEW, (uintptr_t)lock);
    quick_end(&e, caller);
    return result;
}

#define RENEWAL(group, name, params, arguments)                                      \
    QUICK_API(group, name);                                                          \
    GROUP_WRAPPER(group, libc, int, name, params)                                    \
    {                                                                                \
        return renewal_record(&quick_##name, CALLER(), lock, real_##name arguments); \
    }

RENEWAL(GROUP_MUTEX, pthread_mutex_init, (void *lock, const void *kind), (lock, kind))
RENEWAL(GROUP_MUTEX, pthread_mutex_destroy, (void *lock), (lock))
RENEWAL(GROUP_RWLOCK, pthread_rwlock_init, (void *lock, const void *kind), (lock, kind))
